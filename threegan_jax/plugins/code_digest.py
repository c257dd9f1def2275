"""A digest of a user's function with the helpers, classes and constants that it refers to.

References are read from the bytecode, so unrelated code in the same file does not change the digest.
Libraries contribute only names, so neither does an upgrade.
"""

import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import importlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from threegan_jax.plugins.loading import MODULE_NAME

_GENERATED_METHODS = ("__annotate__", "__annotate_func__")
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


def compute_code_digest(function: Any) -> str:
    """Returns 8 hexadecimal digits that change when `function` or any user code or constant it uses does."""
    return hashlib.sha256("\0".join(_Traversal(function).visit(function)).encode()).hexdigest()[:8]


def compute_source_digest(function: Any) -> str:
    """Like `compute_code_digest`, but it also changes with any edit to the files that hold that code."""
    traversal = _Traversal(function)
    digest = hashlib.sha256("\0".join(traversal.visit(function)).encode())
    for path in filter(Path.is_file, map(Path, sorted(traversal.files))):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _Traversal:
    """Yields strings that describe a value and, recursively, the user code and data reachable from it."""

    def __init__(self, root: Any) -> None:
        self.files: set[str] = set()
        self._root_package = _get_package(getattr(root, "func", root))  # it may be installed like a library
        self._ancestors: list[Any] = []
        self._visited_code: set[Any] = set()

    def visit(self, value: Any) -> Iterator[str]:
        if isinstance(value, bool | int | float | complex | str | bytes | range | slice | PurePath | None):
            yield repr(value)
        elif not any(value is ancestor for ancestor in self._ancestors):
            self._ancestors.append(value)
            yield from self._visit_object(value)
            self._ancestors.pop()

    def _visit_object(self, value: Any) -> Iterator[str]:
        if isinstance(value, type):
            yield from self._visit_class(value)
        elif isinstance(value, ModuleType):
            yield value.__name__  # `_visit_function` follows the attributes that are used
        elif isinstance(value, np.dtype | enum.Enum):
            yield str(value)
        elif isinstance(value, functools.partial):
            yield from self.visit((value.func, value.args, value.keywords))
        elif inspect.ismethod(value):
            yield from self.visit((value.__func__, value.__self__))
        elif isinstance(value, FunctionType) and self._is_user_code(value, value.__code__.co_filename):
            yield from self._visit_function(value)
        elif callable(value) and hasattr(value, "__wrapped__"):  # jit, cache, or a method that Flax wraps
            yield from self.visit(value.__wrapped__)
        elif isinstance(value, classmethod):
            yield from self.visit(value.__func__)
        elif isinstance(value, property | functools.cached_property):
            yield from self.visit(value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, FunctionType):
            yield value.__name__
            # Such as the rates of an Optax schedule, or the user function inside `jax.grad`.
            for cell in _get_closure(value).values():
                if isinstance(cell, int | float | FunctionType):
                    yield from self.visit(cell)
        elif hasattr(type(value), "__array__"):
            with contextlib.suppress(TypeError):  # an array of random keys has no NumPy form
                array = np.asarray(value)
                yield str(array.shape)
                yield "" if array.dtype.hasobject else hashlib.sha256(array.tobytes()).hexdigest()
        elif isinstance(value, set | frozenset):
            yield from sorted("".join(self.visit(item)) for item in value)
        elif isinstance(value, tuple | list):
            yield f"[{len(value)}"
            for item in value:
                yield from self.visit(item)
        elif isinstance(value, Mapping) or type(value).__name__ in ("ConfigDict", "FrozenConfigDict"):
            yield from self.visit(list(value.items()))
        else:
            yield from self.visit(type(value))
            if dataclasses.is_dataclass(value):
                yield from self.visit([getattr(value, x.name, None) for x in dataclasses.fields(value)])
            elif self._is_user_class(type(value)) or type(value).__name__ in ("SimpleNamespace", "Namespace"):
                yield from self.visit(getattr(value, "__dict__", None))

    def _visit_function(self, function: FunctionType) -> Iterator[str]:
        if function in self._visited_code:
            return
        self._visited_code.add(function)
        self.files.add(function.__code__.co_filename)
        try:
            yield inspect.getsource(function.__code__)
        except OSError:  # defined at a prompt
            yield function.__qualname__
        codes = list(_list_code_objects(function.__code__))
        references = _get_closure(function)
        for instruction in (x for code in codes for x in dis.get_instructions(code)):
            name = instruction.argval
            if instruction.opname in _GLOBAL_LOADS and name in function.__globals__:
                references[name] = function.__globals__[name]
            elif instruction.opname == "IMPORT_NAME" and name:
                with contextlib.suppress(ImportError):  # a relative or an optional import
                    references[f"import {name}"] = importlib.import_module(name)
        yield from self.visit((function.__defaults__, function.__kwdefaults__))
        attribute_names = sorted({name for code in codes for name in code.co_names})
        for name, value in sorted(references.items()):
            if not name.startswith("__"):  # such as `__file__`, which changes when the file is moved
                yield from self._visit_reference(value, attribute_names, ())

    def _visit_reference(self, value: Any, names: list[str], parents: tuple[Any, ...]) -> Iterator[str]:
        """Of a user's module, visits only the attributes in `names`."""
        if not isinstance(value, ModuleType):
            yield from self.visit(value)
        elif value not in parents and self._is_user_code(value, getattr(value, "__file__", None)):
            for name in names:
                if name in vars(value) and not name.startswith("__"):
                    yield from self._visit_reference(vars(value)[name], names, (*parents, value))

    def _visit_class(self, cls: type) -> Iterator[str]:
        yield cls.__name__
        if cls in self._visited_code or not self._is_user_class(cls):
            return
        self._visited_code.add(cls)
        yield from self.visit([base for base in cls.__bases__ if self._is_user_class(base)])
        for name, value in sorted(vars(cls).items()):
            code = getattr(inspect.unwrap(value) if callable(value) else value, "__code__", None)
            if code is not None:  # dataclasses and Flax add methods and attributes of their own
                is_own = self._is_user_code(cls, code.co_filename) and name not in _GENERATED_METHODS
            else:
                is_own = not name.startswith("_") and name not in ("name", "parent", "scope")
            if is_own:
                yield name
                yield from self.visit(value)

    def _is_user_class(self, cls: type) -> bool:
        if cls.__module__ in (MODULE_NAME, "__main__"):
            return True
        return self._is_user_code(cls, getattr(sys.modules.get(cls.__module__), "__file__", None))

    def _is_user_code(self, value: Any, file: str | None) -> bool:
        package = _get_package(value)
        if package in ("threegan_jax", "optax") or file is None or file.startswith(("<frozen", "<string>")):
            return False
        if package == self._root_package and package in Path(file).with_suffix("").parts:
            return True
        is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
        return not is_installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def _get_package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return (name or "").partition(".")[0]


def _get_closure(function: FunctionType) -> dict[str, Any]:
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable is not assigned yet
            closure[name] = cell.cell_contents
    return closure


def _list_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_code_objects(constant)
