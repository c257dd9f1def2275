"""`threegan prepare`, and the sources that read what it writes."""

import hashlib
import http.server
import itertools
import json
import shutil
import threading
import zipfile
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from etils import epath
from PIL import Image

from threegan_jax import classes, cli
from threegan_jax.datasets import factory, open_source, procedural, stored
from threegan_jax.datasets.options import Options
from threegan_jax.datasets.preparation.public_sets import PUBLIC_SETS
from threegan_jax.datasets.samples import get_split
from threegan_jax.errors import InputError
from threegan_jax.image_files.labels import write_labels
from threegan_jax.inference.segmentation import segment
from threegan_jax.inference.snapshot import make_model, make_prior_model, save_model
from threegan_jax.scene import mask_inputs
from threegan_jax.stages import build_stage

SMALL = Options(size=32)


def find_stems(split, count, prefix="wall"):
    names = (f"{prefix}{number}" for number in itertools.count())
    return list(itertools.islice((name for name in names if get_split(name) == split), count))


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(pixels)).save(path)


def run_prepare(*arguments):
    return cli.main(["prepare", *map(str, arguments), "--skip-tfds"])


def read_entries(output, split="train"):
    return stored.StoredSet(epath.Path(output, "pack")).entries[split]


def read_stored_labels(output):
    files = stored.StoredSet(epath.Path(output, "pack")).read_files("labels", "train")
    return [stored.decode_image(file, 0) for file in files]


def read_contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    directory = tmp_path_factory.mktemp("originals")
    for seed, stem in enumerate(find_stems("train", 4) + find_stems("validation", 2) + find_stems("test", 2)):
        scene = procedural.make_occluded_facade(seed, *[(64, 96), (80, 56)][seed % 2])
        save_image(directory / "images" / f"{stem}.png", scene.photo)
        write_labels(directory / "labels" / f"{stem}.png", scene.labels)
    return directory


@pytest.fixture
def own(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "own")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def prepared(originals, tmp_path_factory):
    directory = tmp_path_factory.mktemp("prepared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("threegan_jax.datasets.tfds._PHOTOS_PER_SHARD", 2)  # their order must survive shards
        status = cli.main(
            ["prepare", str(originals), "-o", str(directory), "--benchmark", str(directory / "bench")]
        )
    assert status == 0
    return directory


def test_every_source_gives_the_same_batches_but_for_compression(originals, prepared):
    sources = [
        open_source(*args, 3) for args in [("auto", originals), ("pack", prepared), ("tfds", prepared)]
    ]
    assert len({source.fingerprint for source in sources}) == 3
    exact, *others = (
        [*itertools.islice(source.batches("edges", SMALL, 5, range(2, 6)), 3), source.validation(SMALL, 4)]
        for source in sources
    )
    for batches in others:
        for batch, expected in zip(batches, exact, strict=True):
            assert np.abs(batch.image - expected.image).mean() < 0.02
            np.testing.assert_array_equal(batch.labels, expected.labels)
            np.testing.assert_array_equal(batch.hole, expected.hole)


def test_tf_data_resumes_exactly_across_its_pipelines(prepared, monkeypatch):
    monkeypatch.setattr("threegan_jax.datasets.tfds._STEPS_PER_PIPELINE", 2)
    source = open_source("tfds", prepared, 0)
    uninterrupted = list(itertools.islice(source.batches("edges", SMALL, 0, range(4)), 4))
    np.testing.assert_array_equal(
        next(source.batches("edges", SMALL, 3, range(4))).image, uninterrupted[3].image
    )


def test_tfds_itself_reads_the_set_with_its_test_split(originals, prepared):
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(prepared / "tfds")
    sizes = {name: split.num_examples for name, split in builder.info.splits.items()}
    assert sizes == {"train": 4, "validation": 2, "test": 2}
    for example in tfds.as_numpy(builder.as_dataset("test")):
        expected = Image.open(originals / "labels" / f"{example['name'].decode()}.png")
        np.testing.assert_array_equal(example["labels"][..., 0], expected)
    assert set(stored.StoredSet(epath.Path(prepared / "pack")).entries) == {"train", "validation"}


def test_auto_takes_the_pack_unless_it_is_large(prepared, monkeypatch):
    assert open_source("auto", prepared, 0).fingerprint.startswith("pack-")
    assert open_source("auto", prepared / "tfds", 0).fingerprint.startswith("tfds-")
    monkeypatch.setattr(factory, "MAX_PHOTOS_IN_MEMORY", 3)
    assert open_source("auto", prepared, 0).fingerprint.startswith("tfds-")


def test_the_benchmark_has_the_test_photos_and_a_mask_in_each_interval(originals, prepared):
    assert {path.stem for path in (prepared / "bench/images").iterdir()} == set(find_stems("test", 2))
    stem = find_stems("test", 1)[0]
    expected = (
        Image.open(originals / f"images/{stem}.png").crop((16, 0, 80, 64)).resize((256, 256), Image.LANCZOS)
    )
    np.testing.assert_array_equal(Image.open(prepared / f"bench/images/{stem}.png"), expected)
    for low in range(0, 60, 10):
        mask = np.asarray(Image.open(prepared / f"bench/masks/{low:02}-{low + 10}/{stem}.png"))
        assert low < 100 * (mask > 0).mean() < low + 10


def test_a_benchmark_keeps_photos_that_share_a_stem(tmp_path, out):
    for index, name in enumerate([*find_stems("train", 1), *find_stems("validation", 1) * 2]):
        save_image(tmp_path / f"photos/{index}/{name}.png", np.full((40, 40, 3), index))
    bench = tmp_path / "bench"
    assert (
        run_prepare(tmp_path / "photos", "-o", out, "--benchmark", bench, "--benchmark-split", "validation")
        == 0
    )
    assert {Image.open(path).getpixel((0, 0))[0] for path in (bench / "images").iterdir()} == {1, 2}


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archive_and_directory_give_the_same_pack(own, prepared, out, kind):
    archive = shutil.make_archive(str(own.parent / "my photos"), kind, own.parent, own.name)
    assert run_prepare(archive, "-o", out) == 0
    assert read_contents(out / "pack") == read_contents(prepared / "pack")


def test_fingerprint_depends_on_the_content(own, prepared, out):
    assert run_prepare(own, own, "-o", out) == 0
    assert open_source("pack", out, 1).fingerprint == open_source("pack", prepared, 0).fingerprint
    path = own / "images" / f"{find_stems('train', 1)[0]}.png"
    directory_fingerprint = open_source("auto", own, 0).fingerprint
    save_image(path, np.asarray(Image.open(path))[::-1])
    assert run_prepare(own, "-o", out) == 0
    assert open_source("pack", out, 0).fingerprint != open_source("pack", prepared, 0).fingerprint
    assert open_source("auto", own, 0).fingerprint != directory_fingerprint


def test_a_pack_in_many_parts_reads_the_same(originals, prepared, out, monkeypatch):
    monkeypatch.setattr(stored, "PART_BYTES", 4000)
    assert run_prepare(originals, "-o", out) == 0
    assert len(list(out.glob("pack/images-train-*"))) > 1
    multipart, whole = (
        next(open_source("pack", x, 0).batches("s", SMALL, 0, range(4))) for x in (out, prepared)
    )
    np.testing.assert_array_equal(multipart.image, whole.image)


def test_all_bad_files_are_named_and_the_earlier_output_is_kept(own, out, capsys):
    assert run_prepare(own, "-o", out) == 0
    before = read_contents(out)
    truncated, mislabelled = find_stems("train", 2)
    (own / f"images/{truncated}.png").write_bytes((own / f"images/{truncated}.png").read_bytes()[:500])
    write_labels(own / f"labels/{mislabelled}.png", np.zeros((10, 50)))
    save_image(own / "images/icon.png", np.zeros((16, 16, 3)))
    for options, status in ([], 2), (["--skip-bad"], 0):
        assert read_contents(out) == before
        assert run_prepare(own, "-o", out, *options) == status
        message = capsys.readouterr().err
        assert all(
            name in message for name in (f"images/{truncated}.png", f"labels/{mislabelled}.png", "icon.png")
        )
    assert [entry.name for entry in read_entries(out)] == find_stems("train", 4)[2:]


def test_user_directory_is_never_replaced(own, out, capsys):
    before = read_contents(own)
    assert run_prepare("procedural:1", "-o", out, "--benchmark", own) == 2
    assert "prepare did not write it" in capsys.readouterr().err
    assert run_prepare(own, "-o", out, "--benchmark", out) == 2
    assert read_contents(own) == before and not read_contents(out)


def test_a_rerun_never_deletes_its_own_source(prepared, tmp_path, out, capsys):
    bench = shutil.copytree(prepared / "bench", tmp_path / "bench")
    assert run_prepare(bench, "procedural:1", "-o", out, "--benchmark", bench) == 2
    assert "would be replaced" in capsys.readouterr().err
    assert read_contents(bench) == read_contents(prepared / "bench")


def test_a_benchmark_inside_the_source_is_not_read_as_photos(own, out):
    photos = own / "images"
    assert run_prepare(photos, "-o", out, "--benchmark", photos / "bench") == 0
    assert run_prepare(photos, "-o", out) == 0
    assert len(read_entries(out)) + len(read_entries(out, "validation")) == 6


def test_skipping_tfds_leaves_no_stale_one(own, prepared, out):
    shutil.copytree(prepared, out)
    assert run_prepare(own, "-o", out) == 0
    with pytest.raises(InputError, match="holds no tfds data"):
        open_source("tfds", out, 0)


def test_labels_from_another_directory_with_a_class_map(tmp_path, out):
    labelled, unlabelled = find_stems("train", 2)
    for stem in labelled, unlabelled:
        save_image(tmp_path / f"photos/north/{stem}.JPG", np.zeros((600, 900, 3)))
    save_image(tmp_path / f"drawn/north/{labelled}.png", np.full((60, 90), 17))
    (tmp_path / "map.json").write_text('{"17": "window"}')
    options = "--labels", tmp_path / "drawn", "--class-map", tmp_path / "map.json"
    assert run_prepare(tmp_path / "photos", "-o", out, *options) == 0
    actual = [(labels.shape, np.unique(labels).tolist()) for labels in read_stored_labels(out)]
    assert actual == [((448, 672), [classes.WINDOW]), ((448, 672), [classes.UNLABELLED])]
    assert open_source("auto", out, 0).validation(SMALL, 4).image.shape == (4, 32, 32, 3)


def test_only_unlabelled_photos_are_model_labelled(own, tmp_path, out, capsys):
    architecture = {"kind": "segmenter", "widths": (4, 4, 4), "head": (4, 4, 4)}
    scene = mask_inputs(np.zeros((1, 32, 32, 3)), np.zeros((1, 32, 32, 1)))
    variables = jax.jit(build_stage(architecture).generator.init)(jax.random.key(0), scene)
    save_model(make_model({"segmenter": architecture}, {"segmenter": variables}), tmp_path / "model")
    stem = find_stems("train", 1)[0]
    (own / f"labels/{stem}.png").unlink()
    assert run_prepare(own, "-o", out, "--segment", "--model", tmp_path / "model") == 0
    assert [entry.origin for entry in read_entries(out)] == ["model-labelled", "own", "own", "own"]
    expected = segment(np.asarray(Image.open(own / f"images/{stem}.png")), model=tmp_path / "model")
    np.testing.assert_array_equal(read_stored_labels(out)[0], expected)

    save_model(make_prior_model(), tmp_path / "prior")
    assert run_prepare(own, "-o", out, "--segment", "--model", tmp_path / "prior") == 2
    assert "has none" in capsys.readouterr().err


def write_public_sets(root):
    """One training photo of each set, all window, in the set's own layout and colours."""
    cmp, ecp, other = (find_stems("train", 1, prefix)[0] for prefix in ("cmp_b", "monge_", "street"))
    for photo, labels, colour in [
        (f"base/{cmp}.jpg", f"base/{cmp}.png", (0, 85, 255)),
        (f"ecp/images/{ecp}.jpg", f"ecp/masks/{ecp}_mask.png", (255, 0, 0)),
        (f"db/images/08_etrims-ds/{other}.jpg", f"db/annotations/08_etrims-ds/{other}.png", (0, 0, 128)),
        (f"labelmefacade-a0/images/{other}.jpg", f"labelmefacade-a0/labels/{other}.png", (0, 0, 128)),
    ]:
        save_image(root / photo, np.zeros((40, 50, 3)))
        save_image(root / labels, np.full((40, 50, 3), colour))
    return root


def test_public_sets_are_recognised_and_their_terms_shown(tmp_path, out, capsys):
    assert run_prepare(write_public_sets(tmp_path / "sets"), "-o", out) == 0
    assert {entry.origin for entry in read_entries(out)} == {"cmp", "ecp", "etrims", "labelmefacade"}
    assert all((labels == classes.WINDOW).all() for labels in read_stored_labels(out))
    message = capsys.readouterr().err
    assert "CC BY-SA" in message and "non-commercial" in message


@pytest.mark.parametrize(
    ("ground", "label"), [((90, 90, 90), classes.UNLABELLED), ((60, 120, 50), classes.VEGETATION)]
)
def test_grey_road_labelled_as_vegetation_becomes_unlabelled(tmp_path, out, ground, label):
    stem = find_stems("train", 1)[0]
    save_image(tmp_path / f"labelmefacade/images/{stem}.jpg", np.full((40, 50, 3), ground))
    save_image(tmp_path / f"labelmefacade/labels/{stem}.png", np.full((40, 50, 3), (0, 128, 0)))
    assert run_prepare(tmp_path / "labelmefacade", "-o", out) == 0
    assert (read_stored_labels(out)[0] == label).all()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The served archive of a tiny CMP, and the options that download it."""
    served = tmp_path / "served"
    archive = served / "CMP_facade_DB_base.zip"
    shutil.make_archive(str(archive.with_suffix("")), "zip", write_public_sets(tmp_path / "sets"), "base")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
        local = replace(PUBLIC_SETS["cmp"], url=f"{address}/elsewhere/{archive.name}", sha256=checksum)
        monkeypatch.setitem(PUBLIC_SETS, "cmp", local)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield archive, ["cmp", "--mirror", address, "--downloads", tmp_path / "cache"]
        server.shutdown()


def test_a_download_is_checked_and_kept(mirror, tmp_path, out, capsys):
    archive, options = mirror
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / archive.name).write_bytes(b"cut short")
    assert run_prepare(*options, "-o", out) == 0
    assert "CC BY-SA" in capsys.readouterr().err
    archive.unlink()
    assert run_prepare(*options, "-o", out) == 0
    assert [entry.origin for entry in read_entries(out)] == ["cmp"]


def test_a_wrong_or_missing_download_is_not_kept(mirror, tmp_path, out, capsys):
    archive, options = mirror
    with zipfile.ZipFile(archive, "a") as changed:
        changed.writestr("extra", "")
    assert run_prepare(*options, "-o", out) == 1
    assert "does not match the known hash" in capsys.readouterr().err
    archive.unlink()
    assert run_prepare(*options, "-o", out) == 1
    assert "404" in capsys.readouterr().err
    assert not read_contents(tmp_path / "cache")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nowhere", "not a local directory or archive"),
        ("ecp", "no public address"),
        ("empty", "holds no JPEG"),
        ("cut.zip", "complete zip or tar"),
        ("own/images --labels empty", "has the relative path and stem"),
        ("own/images --labels nowhere", "is not a directory"),
        ("own own --labels own/labels", "one source"),
        ("own --class-map cmpp", "class map"),
        ("own --model somewhere", "somewhere"),
        ("held_out", "training split"),
        ("procedural:1 --benchmark bench", "test split"),
    ],
)
def test_bad_requests_name_their_cause(own, out, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(own.parent)
    (own.parent / "empty").mkdir()
    (own.parent / "cut.zip").write_bytes(b"PK\x03\x04 and no more")
    save_image(own.parent / f"held_out/{find_stems('test', 1)[0]}.png", np.zeros((40, 40, 3)))
    assert run_prepare(*arguments.split(), "-o", out) == 2
    assert cause in capsys.readouterr().err
    assert not read_contents(out)


@pytest.mark.parametrize(("kind", "files"), [("pack", "images-train-*"), ("tfds", "*-train.tfrecord-00001")])
def test_damaged_set_is_rejected_before_the_first_step(prepared, out, kind, files):
    [path] = (shutil.copytree(prepared, out) / kind).glob(files)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        open_source(kind, out, 0).batches("edges", SMALL, 0, range(4))


def test_open_source_rejects_invalid_data(prepared, out):
    index = shutil.copytree(prepared, out) / "pack" / stored.INDEX
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 99}))
    for kind, directory, cause in [
        ("pack", out, "version 99"),
        ("auto", out / "bench", "not an index of training data"),
        ("auto", out / "nowhere", "holds no pack or tfds"),
        ("auto", None, "--data"),
        ("packed", out, "choose from"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_source(kind, directory, 0)


def test_real_sets_give_the_published_split_and_benchmark(real_data, tmp_path, out):
    assert (
        run_prepare(real_data("ecp"), real_data("etrims"), "-o", out, "--benchmark", tmp_path / "bench") == 0
    )
    assert (len(read_entries(out)), len(read_entries(out, "validation"))) == (130, 23)
    ours = sorted((tmp_path / "bench").glob("*/*.png"))
    assert len(ours) == 2 * 11
    for path in ours:
        published = real_data("benchmark") / path.relative_to(tmp_path / "bench")
        np.testing.assert_array_equal(Image.open(path), Image.open(published))
