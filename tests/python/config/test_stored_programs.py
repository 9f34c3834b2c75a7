"""The executable cache, saved executables, and the reports of a compilation."""

import csv
import itertools
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable

from stoker.config import applied

pytestmark = pytest.mark.usefixtures("device")
X = np.arange(12, dtype="f").reshape(3, 4)


def step(x):
    return jax.lax.fori_loop(0, 3, lambda _, y: jnp.tanh(y @ x.T) @ x, x)


def compile_step(**options):
    """From one place, since a program holds the lines that called it."""
    jax.clear_caches()
    return jax.jit(step, compiler_options=options).lower(X).compile()


def test_the_cache_keeps_a_good_entry_and_rebuilds_a_damaged_one(tmp_path, capfd):
    folder, first = tmp_path / "new" / "cache", None
    damages = [None, None, lambda b: b[:40], lambda b: b[:90] + b"?" + b[91:], lambda b: b""]
    with applied({"flags.executable_cache_path": folder}):
        for damage in damages:
            if damage:
                first[0].write_bytes(damage(first[1]))
            np.testing.assert_allclose(np.asarray(compile_step()(X))[0], X.sum(0))
            (entry,) = folder.iterdir()
            first = first or (entry, entry.read_bytes(), entry.stat().st_mtime_ns)
            assert entry.read_bytes() == first[1]
            assert damage or entry.stat().st_mtime_ns == first[2]
            assert ("writing it again" in capfd.readouterr().err) == bool(damage)


def test_only_options_that_shape_the_program_are_in_the_key(tmp_path):
    counts = []
    with applied({"flags.executable_cache_path": tmp_path}):
        for options in ({}, {"stoker_log_cycle_count": 0}, {"stoker_tiles": 3}):
            compile_step(**options)
            counts.append(len(list(tmp_path.iterdir())))
    assert counts == [1, 1, 2]


def test_an_unwritable_cache_warns_but_an_unwritable_output_folder_fails(tmp_path, capfd):
    (tmp_path / "file").touch()
    with applied({"flags.executable_cache_path": tmp_path / "file"}):
        compile_step()
    assert "the executable cache is not written" in capfd.readouterr().err
    with pytest.raises(jax.errors.JaxRuntimeError, match="file/jit_step-"):
        compile_step(stoker_serialization_output_folder=str(tmp_path / "file"))


def test_pre_compiling_fills_the_cache_and_gives_zeros(tmp_path):
    options = {"flags.executable_cache_path": tmp_path, "device_connection.type": "pre_compile"}
    with applied(options):
        result = jax.jit(step, donate_argnums=0)(jax.device_put(X))
    np.testing.assert_array_equal(result, np.zeros_like(X))
    assert [path.read_bytes()[:8] for path in tmp_path.glob("jit_step-*")] == [b"STKEXEC\1"]


def test_jax_serialises_an_executable_with_its_options(capfd):
    compiled = compile_step(stoker_log_cycle_count=0)
    payload, *trees = serialize_executable.serialize(compiled)

    def load(payload):
        return serialize_executable.deserialize_and_load(payload, *trees, backend="stoker")

    np.testing.assert_array_equal(load(payload)(X), compiled(X))
    assert capfd.readouterr().err.count("cycle count") == 2
    with pytest.raises(jax.errors.JaxRuntimeError, match="checksum is wrong"):
        load(payload.replace(b"StableHLO", b"StableHL0"))


def test_processes_share_both_caches(python, run_python, tmp_path):
    script = """
        import jax, numpy as np
        events = []
        jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
        print(jax.jit(lambda x: x * x)(np.float32(3)), sum("cache_hits" in e for e in events))
    """
    variables = {
        "STOKER_FLAGS": f"--executable_cache_path={tmp_path}/ours",
        "JAX_COMPILATION_CACHE_DIR": f"{tmp_path}/jax",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for process in [python(script, **variables) for _ in range(2)]:
        assert process.communicate(timeout=120)[0].startswith("9.0 ")
    assert run_python(script, **variables) == ("9.0 1\n", "")
    assert len(list((tmp_path / "ours").iterdir())) == 1


def test_dumps_agree_with_each_other(tmp_path, capfd):
    names = ("save_vertex_graph", "tensor_map_file_path", "save_interval_report")
    with applied({"flags.dump_schedule_as_dot": True, **{f"flags.{n}": tmp_path for n in names}}):
        compiled = compile_step()
    graph, intervals, tensor_map = (path.read_text() for path in sorted(tmp_path.iterdir()))
    schedule = capfd.readouterr().err
    steps = re.compile(r"(p\d+s\d+) \[shape=box")
    assert schedule.startswith('digraph "jit_step" {')
    assert steps.findall(schedule) == steps.findall(graph) != []
    assert "test_stored_programs.py:" in graph
    plans = json.loads(tensor_map)["plans"]
    assert plans[0]["workspace_bytes"] == compiled.memory_analysis().temp_size_in_bytes
    rows = list(csv.DictReader(intervals.splitlines()))
    buffers = [f"p{plan['plan']}b{each['buffer']}" for plan in plans for each in plan["tensors"]]
    assert [f"p{row['plan']}b{row['buffer']}" for row in rows] == buffers
    assert {row["bytes"] for row in rows} >= {str(X.nbytes)}
    for row, buffer in zip(rows, buffers, strict=True):
        edges = re.findall(rf"{buffer} -> p\d+s(\d+)|p\d+s(\d+) -> {buffer};", graph)
        users = sorted(int(number) for number in itertools.chain(*edges) if number)
        assert (users[0], users[-1]) == (int(row["first_step"]), int(row["last_step"]))


def test_cycles_are_logged_for_each_run(capfd):
    with applied({"flags.log_cycle_count": 0}):
        compiled = compile_step()
    compiled(X), compiled(X), compile_step()(X)
    assert len(re.findall(r"stoker: jit_step: cycle count [1-9]\d*\n", capfd.readouterr().err)) == 2
    with pytest.raises(jax.errors.JaxRuntimeError, match="a tile from 0 to 2"):
        compile_step(stoker_log_cycle_count=3, stoker_tiles=3)


@pytest.mark.parametrize(("mode", "shown"), [(True, True), ("false", False), ("auto", False)])
def test_the_progress_bar(capfd, mode, shown):
    with applied({"flags.show_progress_bar": mode}):
        compile_step()
    assert bool(re.search(r"\[#{20}\] done .* jit_step\n", capfd.readouterr().err)) == shown
