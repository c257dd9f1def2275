"""Reading records by offset. `test_prepare.py` compares the batches with the other sources'."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from bucket_tools import local_bucket  # noqa: F401

from threegan_jax.datasets import open_source
from threegan_jax.datasets.options import Options
from threegan_jax.errors import InputError

PREPARED = Path(__file__).parents[1] / "fixtures/v1/training/prepared/tfds"


def read_batch(directory):
    return next(open_source("tfds", directory, 0).batches("texture", Options(size=32), 0, range(64)))


def test_flipped_bit_in_a_record_is_reported(tmp_path):
    (shard,) = shutil.copytree(PREPARED, tmp_path / "tfds").glob("*train.tfrecord*")
    content = bytearray(shard.read_bytes())
    content[1000] ^= 1
    shard.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_batch(tmp_path / "tfds")


@pytest.mark.usefixtures("local_bucket")
def test_set_in_a_bucket_gives_the_same_batches(tmp_path):
    shutil.copytree(PREPARED, tmp_path / "buckets/bucket/tfds")
    np.testing.assert_array_equal(read_batch("gs://bucket/tfds").image, read_batch(PREPARED).image)
