"""The TFDS data set, and the tf.data pipeline that decodes crops of it on the host."""

import io
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from etils import epath
from PIL import Image
from tensorflow_datasets.core.utils import gcs_utils

from threegan_jax.datasets.augmentation import Patches
from threegan_jax.datasets.label_codes import pack_labels
from threegan_jax.datasets.plans import Crops
from threegan_jax.datasets.samples import Entry, Sample
from threegan_jax.datasets.stored import TFDS, VERSION, SetWriter, StoredSet
from threegan_jax.errors import InputError
from threegan_jax.storage import is_remote

gcs_utils._is_gcs_disabled = True  # never look for this set in the public catalogue
tf.config.set_visible_devices([], "GPU")  # JAX needs their memory

_PHOTOS_PER_SHARD = 256
_STEPS_PER_PIPELINE = 256
_DOWNLOAD_THREADS = 4
# Sets of release 0.1 have no "objects".
_FILE_FEATURES = {name: tf.io.FixedLenFeature((), tf.string, b"") for name in ("image", "labels", "objects")}


def encode_photo(sample: Sample) -> bytes:
    """Returns the photo as JPEG, because a crop of it decodes several times faster than WebP."""
    file = io.BytesIO()
    Image.fromarray(sample.image).save(file, "JPEG", quality=92)
    return file.getvalue()


class TfdsWriter(SetWriter):
    def __init__(self, directory: epath.Path) -> None:
        super().__init__(directory, TFDS)
        identity = tfds.core.DatasetIdentity(
            "facades", tfds.core.Version(f"{VERSION}.0.0"), str(directory), __name__
        )
        features = {
            "name": tfds.features.Text(),
            "origin": tfds.features.Text(),
            "image": tfds.features.Image(shape=(None, None, 3), encoding_format="jpeg"),
            "labels": tfds.features.Image(shape=(None, None, 1), encoding_format="png"),
            "objects": tfds.features.Tensor(shape=(), dtype=np.str_),  # a PNG file, or empty
        }
        info = tfds.core.DatasetInfo(
            builder=identity,
            description="Façades with labels in eight classes; 255 is unlabelled.",
            features=tfds.features.FeaturesDict(features),
        )
        self._records = tfds.core.SequentialWriter(info, _PHOTOS_PER_SHARD)

    def add_photo(self, split: str, entry: Entry, image: bytes, labels: bytes, objects: bytes) -> None:
        if split not in self._entries:
            self._records.initialize_splits([split])
        self._add_entry(split, entry, image, labels, objects)
        example = {"name": entry.name.encode(errors="replace"), "origin": entry.origin}
        self._records.add_examples(
            {split: [example | {"image": image, "labels": labels, "objects": objects}]}
        )

    def close(self) -> None:
        self._records.close_all()
        super().close()


class TfdsStore:
    """Reads each photo from its shard when a batch needs it, so that only an index stays in memory.

    Records are read by byte offset. A batch therefore depends only on its plan, as with the other stores:
    a resume is exact without any iterator state, and each process reads only its own rows.
    """

    def __init__(self, stored: StoredSet, split: str) -> None:
        self.entries: Sequence[Entry] = stored.entries[split]
        self._directory = stored.directory
        self._side = max(min(entry.height, entry.width) for entry in self.entries)
        try:
            shards = tfds.builder_from_directory(stored.directory).info.splits[split].filepaths
            if is_remote(stored.directory):
                shards = self._download_shards(shards)
            offsets = [_list_record_offsets(Path(shard)) for shard in shards]
        except (tf.errors.NotFoundError, FileNotFoundError, EOFError) as error:
            raise self._make_damage_error(error) from error
        if (count := sum(map(len, offsets))) != len(self.entries):
            raise self._make_damage_error(f"its {split} split has {count} records, not {len(self.entries)}")
        self._shards = tf.constant([os.fspath(shard) for shard in shards])
        self._shard_indices = tf.constant(np.repeat(np.arange(len(shards)), list(map(len, offsets))))
        self._offsets = tf.constant(np.concatenate(offsets), tf.int64)

    def read_patches(self, crops: Iterable[Crops]) -> Iterator[Patches]:
        crops, side = iter(crops), self._side
        # A pipeline gets many steps' crops as tensors, so that its threads never call back into Python.
        while steps := list(itertools.islice(crops, _STEPS_PER_PIPELINE)):
            pipeline = (
                tf.data.Dataset.from_tensor_slices(tuple(map(np.concatenate, zip(*steps, strict=True))))
                .map(self._read_patch, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
                .padded_batch(len(steps[0].photo), ((side, 3 * side), (side, side), (4,)))
                .prefetch(2)
            )
            try:
                for image, labels, box in pipeline.as_numpy_iterator():
                    yield Patches(image.reshape(-1, side, side, 3), labels, box)
            except tf.errors.DataLossError as error:
                raise self._make_damage_error("a record's checksum is wrong") from error

    @tf.function(autograph=False)
    def _read_patch(self, photo: tf.Tensor, box: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        # The raw operation, because `tf.data.TFRecordDataset` takes no offsets. It verifies the checksums.
        records = tf.raw_ops.TFRecordDatasetV2(
            filenames=self._shards[self._shard_indices[photo]],
            compression_type="",
            buffer_size=0,
            byte_offsets=self._offsets[photo],
        )
        record = tf.data.experimental.from_variant(records, tf.TensorSpec((), tf.string)).take(1)
        files = tf.io.parse_single_example(record.get_single_element(), _FILE_FEATURES)
        image = tf.io.decode_and_crop_jpeg(files["image"], box, 3, dct_method="INTEGER_ACCURATE")
        ids, objects = tf.io.decode_png(files["labels"], 1), files["objects"]
        codes = tf.cond(objects == b"", lambda: ids, lambda: pack_labels(ids, tf.io.decode_png(objects, 1)))
        labels = tf.slice(tf.squeeze(codes, 2), box[:2], box[2:])
        return tf.reshape(image, (box[2], -1)), labels, box * (0, 0, 1, 1)  # two axes are padded faster

    def _download_shards(self, shards: Sequence[epath.Path]) -> list[epath.Path]:
        """Copies the shards to a temporary directory: one request for each record would be too slow."""
        directory = epath.Path(tempfile.mkdtemp(prefix="threegan-"))
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        with ThreadPoolExecutor(_DOWNLOAD_THREADS) as pool:
            list(pool.map(lambda shard: (directory / shard.name).write_bytes(shard.read_bytes()), shards))
        return [directory / shard.name for shard in shards]

    def _make_damage_error(self, cause: object) -> InputError:
        return InputError(f"{self._directory} is damaged; run `threegan prepare` again: {cause}")


def _list_record_offsets(path: Path) -> list[int]:
    """Returns the offset of each TFRecord. A record is an 8-byte length, two 4-byte CRCs and its data."""
    offsets, offset, size = [], 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while offset < size:
            offsets.append(offset)
            file.seek(offset)
            offset += int.from_bytes(file.read(8), "little") + 16
    if offset != size:
        raise EOFError(f"{path.name} ends inside a record")
    return offsets
