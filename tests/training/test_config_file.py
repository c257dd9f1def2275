"""Config files and overrides."""

from training_tools import EDGES, write_config_file

from threegan_jax.training.config_file import load_config


def test_overrides_take_the_type_of_their_field():
    fields = [
        "minutes=2",
        "on_earlier=false",
        "model.widths=[4,8]",
        "data.tint=0.2",
        "optimizer.options.b1=0",
    ]
    config = load_config(
        "smoke", ["--config.init=123", "--config.stages.*.batch=3", *(f"{EDGES}.{x}" for x in fields)]
    )
    edges = config.stages.edges
    assert (config.init, edges.batch, config.stages.texture.batch) == ("123", 3, 3)
    assert (repr(edges.minutes), edges.on_earlier, edges.model.widths) == ("2.0", False, (4, 8))
    assert (edges.data.tint, edges.optimizer.options.b1) == (0.2, 0)


def test_overriding_steps_clears_minutes():
    edges = load_config("smoke", [f"{EDGES}.minutes=5", f"{EDGES}.steps=7"]).stages.edges
    assert (edges.steps, edges.minutes) == (7, 0)


def test_config_file_imports_the_modules_beside_it(tmp_path):
    for batch in 3, 7:
        directory = tmp_path / str(batch)
        directory.mkdir()
        (directory / "my_settings.py").write_text(f"BATCH = {batch}")
        path = write_config_file(directory, "from my_settings import BATCH\nstage.batch = BATCH")
        path.write_text("import my_settings\n" + path.read_text())
        assert load_config(str(path)).stages.edges.batch == batch
