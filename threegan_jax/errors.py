"""The exceptions that a command reports in one line, without a traceback."""

from collections.abc import Mapping


class InputError(ValueError):
    """Invalid usage or an invalid file. The message names the cause; commands exit with status 2."""


class RunError(RuntimeError):
    """A failure on valid input; commands exit with status 1."""


def get_choice[T](parameter: str, name: str, choices: Mapping[str, T]) -> T:
    """Returns `choices[name]`.

    Raises:
        InputError: naming `parameter` and listing the keys of `choices`, if `name` is not one of them.
    """
    if name not in choices:
        raise InputError(f"unknown {parameter} {name!r}; choose from {', '.join(choices)}")
    return choices[name]
