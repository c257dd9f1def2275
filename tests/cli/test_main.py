"""What `main` does for every command: plugins, and errors in one line."""

import jax
import pytest

from threegan_jax import cli


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_that_loads_a_model_takes_a_plugin(command, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")  # as on a terminal
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    assert "--plugin" in capsys.readouterr().out


def test_plugin_may_be_a_module(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_plugin_module.py").write_text("print('registered')")
    monkeypatch.syspath_prepend(tmp_path)
    assert cli.main(["export", "shipped", "-o", str(tmp_path / "out"), "--plugin", "my_plugin_module"]) == 0
    assert capsys.readouterr().out == "registered\n"


@pytest.mark.parametrize("plugin", ["absent.py", "absent.module", "some/directory"])
def test_missing_plugin_is_named(plugin, tmp_path, capsys):
    assert cli.main(["export", "shipped", "-o", str(tmp_path), "--plugin", plugin]) == 2
    assert plugin in capsys.readouterr().err


@pytest.mark.parametrize(
    "error",
    [MemoryError(), jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory\nallocating 9 GiB")],
)
def test_running_out_of_memory_is_one_line(error, monkeypatch, capsys):
    def raise_error(args):
        raise error

    monkeypatch.setattr("threegan_jax.cli.export.run", raise_error)
    assert cli.main(["export", "run", "-o", "out"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("threegan: out of memory")
