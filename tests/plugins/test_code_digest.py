import pytest

from threegan_jax.plugins.code_digest import compute_code_digest
from threegan_jax.plugins.loading import run_file

MAIN = """
import dataclasses, functools
import flax.linen as nn
import jax
import numpy as np
import my_package.inner
from my_package.inner import imported

TABLE = {"weights": np.array([1, 10]), "names": {"a", "b"}}
DEFAULT = 20
UNUSED = 30

@dataclasses.dataclass
class Settings:
    gain: int = 40

class Block(nn.Module):
    width: int = 50

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.width)(x) + 60

class Plain:
    def __init__(self, offset):
        self.offset = offset

    @staticmethod
    def shift(x):
        return x + 65

@jax.jit
def jitted(x):
    return x + 70

def recursive(x, y=DEFAULT):
    return recursive(x - 1) if x else y

def make_closure(values):
    return lambda: values

def unused():
    return 80

settings, plain, closure = Settings(), Plain(85), make_closure([90])
bound = functools.partial(recursive, y=95)

def function(x):
    import my_lazy
    parts = [TABLE[name] for name in x]
    parts += [settings, plain, Block, jitted, closure, bound, imported]
    return parts, my_package.inner.VALUE, my_lazy.VALUE
"""
FILES = {
    "main.py": MAIN,
    "my_package/__init__.py": "",
    "my_package/inner.py": "VALUE = 11\nOTHER = 22\nGLOBAL = 33\ndef imported(): return GLOBAL",
    "my_lazy.py": "VALUE = 44",
}


def compute_digest(directory, old="", new=""):
    (directory / "my_package").mkdir(parents=True)
    for name, text in FILES.items():
        (directory / name).write_text(text.replace(old, new))
    return compute_code_digest(run_file(str(directory / "main.py"))["function"])


@pytest.mark.parametrize("number", [10, 20, 40, 50, 60, 65, 70, 85, 90, 95, 11, 33, 44])
def test_digest_changes_with_anything_that_the_function_uses(number, tmp_path):
    assert compute_digest(tmp_path / "a") != compute_digest(tmp_path / "b", str(number), "7")


@pytest.mark.parametrize("number", [30, 80, 22])
def test_digest_ignores_unused_code_and_the_files_location(number, tmp_path):
    assert compute_digest(tmp_path / "a") == compute_digest(tmp_path / "b", str(number), "7")
