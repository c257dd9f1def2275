"""Downloads the public sets, and extracts archives."""

import logging
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

from threegan_jax.datasets.preparation.public_sets import PUBLIC_SETS
from threegan_jax.errors import InputError, RunError

TIMEOUT_SECONDS = 60

logger = logging.getLogger(__name__)


def download_set(name: str, cache_directory: Path, mirror: str | None) -> Path:
    """Returns the archive of `PUBLIC_SETS[name]` in `cache_directory`, downloading it if necessary."""
    import pooch

    public = PUBLIC_SETS[name]
    if public.url is None:
        raise InputError(
            f"{name} has no public address: get it from its authors, and name its directory or archive"
        )
    file_name = public.url.rpartition("/")[2]
    url = f"{mirror.rstrip('/')}/{file_name}" if mirror else public.url
    logger.info(f"{url}\n  {public.terms}")
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)
    try:
        path = Path(pooch.retrieve(url, public.sha256, file_name, cache_directory, downloader=downloader))
    except (OSError, ValueError) as error:
        raise RunError(f"cannot download {url}: {error}; fetch it yourself, and name the archive") from error
    if not zipfile.is_zipfile(path):
        path.unlink()
        raise RunError(f"{url} is not a complete zip archive; it was not kept")
    return path


def extract_archive(archive: Path, scratch_directory: Path) -> Path:
    """Returns a new directory with the archive's content, or the archive's only top-level directory."""
    directory = Path(tempfile.mkdtemp(dir=scratch_directory), archive.stem)
    directory.mkdir()
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, directory, "zip")
        else:
            shutil.unpack_archive(archive, directory, "tar", filter="data")
    except shutil.ReadError as error:
        raise InputError(f"{archive} is not a directory, nor a complete zip or tar archive") from error
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"cannot extract {archive}: {error}") from error
    children = [path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    return children[0] if len(children) == 1 and children[0].is_dir() else directory
