"""The generators of a work directory's newest checkpoints, which need not be the selected ones."""

from etils import epath
from flax.traverse_util import unflatten_dict

from threegan_jax.errors import InputError
from threegan_jax.inference.snapshot import Model, load_model, make_model, merge_models
from threegan_jax.training.checkpoints import PATH_SEPARATOR, load_latest_checkpoint
from threegan_jax.training.logs import log_to_stderr
from threegan_jax.training.workdir import Workdir


def load_last_model(path: epath.PathLike) -> Model:
    """Loads each stage's averaged generator from its newest checkpoint.

    Args:
        path: a work directory.

    Returns:
        The model. A stage that was copied from `init` has no checkpoint, and is included as it was copied.
    """
    workdir = Workdir(path)
    if not (record := workdir.read_record()):
        raise InputError(f"{path} is no work directory, so it has no checkpoints")
    models = []
    for name in record["order"]:
        with log_to_stderr():
            checkpoint = load_latest_checkpoint(workdir.get_checkpoint_directory(name))
        if checkpoint:
            state = unflatten_dict(checkpoint.arrays, sep=PATH_SEPARATOR)
            variables = state["generator"]["variables"] | {"params": state["average"]}
            models.append(make_model({name: record["config"]["stages"][name]["model"]}, {name: variables}))
        elif workdir.has_best(name):
            models.append(load_model(workdir.get_best_directory(name)))
        else:
            raise InputError(f"{path} has no weights for its {name} stage yet; train it first")
    return merge_models(models)
