"""Config as a tree of options, and STOKER_FLAGS."""

import argparse
import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import stoker
from stoker import _core
from stoker.config import DeviceConnectionType, SelectionOrder, applied, get_option


def test_a_config_is_inert_until_applied_and_after():
    config = stoker.Config()
    config.compiler.tiles = np.int32(3)
    assert get_option("compiler.tiles") is None
    config.apply()
    config.compiler.tiles = 5
    assert get_option("compiler.tiles") == 3
    stoker.configure(stoker.Config())
    assert get_option("compiler.tiles") is None


def test_values_read_back_and_unset():
    config = stoker.Config({"device_connection.type": "On-Demand"})
    assert config.device_connection.type is DeviceConnectionType.ON_DEMAND
    del config.device_connection.type
    assert config.device_connection.type is DeviceConnectionType.ALWAYS
    config.select_units.append(0)
    assert (config.select_units, stoker.Config().select_units) == ([0], [])
    assert "num_io_tiles" in dir(config.io_tiles)


@pytest.mark.parametrize("clone", [copy.copy, lambda c: pickle.loads(pickle.dumps(c))])
def test_copies_are_independent(clone):
    config = stoker.Config({"selection_order": SelectionOrder.HOOF, "select_units": [1]})
    twin = clone(config)
    assert twin == config
    twin.select_units.append(0)
    twin.io_tiles.num_io_tiles = 1
    assert (config.select_units, config.io_tiles.num_io_tiles) == ([1], 0)


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("io_tiles", 1, ValueError, "io_tiles is a category"),
        ("io_tiles.num_io_tiles", "1", TypeError, "takes int, not '1'"),
        ("io_tiles.num_io_tiles", True, TypeError, "takes int"),
        ("io_tiles.num_io_tiles", -1, ValueError, "num_io_tiles must be an integer from 0 to"),
        ("compiler.reference", 1, TypeError, "takes bool"),
        ("select_units", [0, "1"], TypeError, "items of int"),
        ("auto_select_units", [1, 0], ValueError, "from 1 to 64"),
        ("selection_order", "spiral", ValueError, "one of auto,zigzag,snake,hoof"),
        ("selection_order", DeviceConnectionType.NEVER, TypeError, "takes SelectionOrder"),
        ("io_tile.num_io_tiles", 1, AttributeError, "did you mean 'io_tiles.num_io_tiles'"),
        ("esr", True, ValueError, "did you mean 'floating_point_behaviour.esr'"),
        ("floating_point_behavior", 1, ValueError, "did you mean 'floating_point_behaviour'"),
    ],
)
def test_a_bad_assignment_names_its_fault(name, value, error, message):
    config = stoker.Config()
    with pytest.raises(error, match=message):
        setattr(config, name, value)
    assert config == stoker.Config()


def test_metadata():
    config = stoker.Config()
    option = config.io_tiles.get_attribute_metadata("num_io_tiles")
    assert option is config.get_attribute_metadata("io_tiles.num_io_tiles")
    assert (option.name, option.type, option.default) == ("io_tiles.num_io_tiles", "int", 0)
    assert "kept for its input" in option.__doc__
    assert not option.deprecated
    assert config.get_attribute_metadata("select_units").type == "int, list or tuple"
    category = config.get_attribute_metadata("io_tiles")
    assert (category.type, category.default) == (None, None)
    assert not hasattr(config, "nothing")


def test_argparse(capsys):
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int)
    stoker.Config.add_arguments(parser)
    words = "--epochs 2 --auto_select_units 1,2 --floating_point_behaviour.esr --log_cycle_count=0"
    assert stoker.Config.from_arguments(parser.parse_args(words.split())) == stoker.Config(
        {
            "auto_select_units": [1, 2],
            "floating_point_behaviour.esr": True,
            "flags.log_cycle_count": 0,
        }
    )
    assert "kept for its input" in " ".join(parser.format_help().split())
    with pytest.raises(SystemExit):
        parser.parse_args(["--selection_order", "spiral"])
    assert "must be one of" in capsys.readouterr().err


def test_a_failed_configuration_leaves_the_last():
    with applied({"compiler.tiles": 3}):
        with pytest.raises(ValueError, match="not both"):
            stoker.Config({"select_units": 0, "auto_select_units": 1}).apply()
        assert get_option("compiler.tiles") == 3
    assert get_option("compiler.tiles") is None


def read_flags(text):
    _core.set_lower_flags(text.encode())
    try:
        stoker.configure(None)
        options = _core.applied_options()
        del options["compiler.verify_plan"]  # which all tests run with
        return options
    finally:
        _core.set_lower_flags(b"")


@pytest.mark.parametrize(
    "text",
    [
        "--dump_schedule_as_dot --save_vertex_graph='/a b' --log_cycle_count=-1",
        '"--dump_schedule_as_dot=True --save_vertex_graph=/a\\ b --log_cycle_count=-1"',
        ' --dump-schedule-as-dot=1\t"--save_vertex_graph=/a b"\r\n--log_cycle_count -1\n',
        '-dump_schedule_as_dot yes \\\n --save_vertex_graph "/a b"\u00a0--log_cycle_count="-01"',
        "--nodump_schedule_as_dot --save_vertex_graph='/a b' --log_cycle_count=-1 "
        "--dump_schedule_as_dot=ON",
    ],
)
def test_flags_as_people_type_them(text):
    assert read_flags(text) == {
        "flags.dump_schedule_as_dot": "true",
        "flags.save_vertex_graph": "/a b",
        "flags.log_cycle_count": "-1",
    }


def test_lists_paths_and_negations_in_flags(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    assert read_flags("--no-help --save_vertex_graph=~/a --tensor_map_file_path=b") == {
        "flags.help": "false",
        "flags.save_vertex_graph": "/home/me/a",
        "flags.tensor_map_file_path": os.getcwd() + "/b",
    }
    option = stoker.Config().get_attribute_metadata("select_units")
    assert [option._parse(text) for text in ("0,1", "[0, 1]", "(0,1,)")] == [[0, 1]] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--executable_cache_pth=x", "did you mean '--executable_cache_path'"),
        ("--num_io_tiles=1", "did you mean '--io_tiles.num_io_tiles'"),
        ("--zzzzqqq", "--help lists them"),
        ("help", "'help' is not a flag"),
        ("\u2013help", "is not a flag"),
        ("--save_vertex_graph", "needs a value"),
        ("--save_vertex_graph --help", "needs a value"),
        ("--save_vertex_graph = x", "without spaces"),
        ("--save_vertex_graph='x", "not closed"),
        ("--save_vertex_graph=\u201cx\u201d", "curly quotes"),
        ("--help,--compiler.reference", "No such flag"),
        ("--help=maybe", "--help must be True or False, not 'maybe'"),
        ("--on_demand_device_timeout=1,000", "must be an integer"),
        ("--on_demand_device_timeout=5s", "must be an integer"),
        ("--on_demand_device_timeout=", "must be an integer"),
        ("--select_units=0,,1", "must be an integer"),
        ("--select_units=0, 1", "'1' is not a flag"),
    ],
)
def test_bad_flags_name_their_fault(text, message):
    with pytest.raises(stoker.errors.InvalidArgumentError, match=message):
        read_flags(text)


def test_the_environment_lies_under_a_config(run_python):
    output, errors = run_python(
        """
        import sys, stoker
        from stoker.config import get_option
        print(get_option("compiler.tiles"))
        stoker.Config({"compiler.tiles": 4}).apply()
        print(get_option("compiler.tiles"), get_option("compiler.reference"), "jax" in sys.modules)
        """,
        STOKER_FLAGS="--help --compiler.tiles=3 --compiler.reference",
    )
    assert output.split() == ["3", "4", "True", "False"]
    for name, *_ in _core.option_table():
        assert f"\n  --{name.removeprefix('flags.')}" in errors


def test_get_option_reports_bad_flags(run_python):
    output, _ = run_python(
        """
        import stoker
        try:
            print(stoker.config.get_option("compiler.tiles"))
        except stoker.errors.InvalidArgumentError as error:
            print(error)
        """,
        STOKER_FLAGS="--compiler.tiles=many",
    )
    assert "STOKER_FLAGS" in output
    assert "'many'" in output


def test_bad_flags_stop_the_device_but_not_jax(run_python):
    output, _ = run_python(
        """
        import jax
        print(jax.numpy.ones(2).sum())
        try:
            jax.devices("stoker")
        except RuntimeError as error:
            print(error)
        """,
        STOKER_FLAGS="--hlep",
        JAX_PLATFORMS="",
    )
    assert output.startswith("2.0\n")
    assert "STOKER_FLAGS: No such flag: '--hlep'; did you mean '--help'?" in output


def test_the_generated_pages_are_current(project):
    script = project / "scripts" / "option_pages.py"
    subprocess.run([sys.executable, script, "--check"], check=True)
