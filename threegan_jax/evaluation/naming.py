"""Parses the command line's methods: `[NAME=]SOURCE[:LABELS]`."""

from pathlib import Path

from threegan_jax.errors import InputError
from threegan_jax.evaluation.methods import Method, from_model, from_results, make_votes_model, telea
from threegan_jax.inference.snapshot import make_prior_model

MODES = ("none", "predicted", "true", "layout")


def parse_model(text: str, labels: str | None = None) -> Method:
    """SOURCE is telea, prior, votes, or any model. `labels` applies to a trained model with no suffix."""
    name, source, suffix_labels = _split_argument(text)
    match source:
        case "telea" if suffix_labels not in (None, "none"):
            raise InputError(f"{text}: Telea's method takes no labels")
        case "telea":
            return telea(name)
        case "prior":
            return from_model(name, make_prior_model(), suffix_labels)
        case "votes":
            return from_model(name, make_votes_model(), suffix_labels or "true")
        case _:
            return from_model(name, source, suffix_labels or labels)


def parse_results(text: str) -> Method:
    """SOURCE is a directory of results."""
    name, directory, labels = _split_argument(text)
    return from_results(name, directory, labels or "unknown")


def _split_argument(text: str) -> tuple[str, str, str | None]:
    """A path that exists is never split, so `runs/lr=0.1` needs no quoting."""
    source, _, mode = text.rpartition(":")
    if mode not in MODES or not source or Path(text).exists():
        source, mode = text, ""
    name = ""
    if "=" in source and not Path(source).exists():
        name, source = source.split("=", 1)
    if not source:
        raise InputError(f"{text!r} names no model or directory")
    path = Path(source)
    directory = path.name if path.name not in ("", "..") else path.resolve().name
    return name.strip() or (f"{directory}:{mode}" if mode else directory), source, mode or None
