"""Selecting units, and attaching to them."""

import json
import os
import signal
import subprocess
import threading
import time

import jax
import numpy as np
import pytest

import stoker
from stoker.config import applied

pytestmark = pytest.mark.filterwarnings("ignore:.*they will share cores")
CORES = sorted(os.sched_getaffinity(0))
needs_two_cores = pytest.mark.skipif(stoker.devices()[0].compute_tiles < 2, reason="one core")


@pytest.fixture
def locks(tmp_path):
    return {"flags.device_lock_path": str(tmp_path), "flags.machine_units": 2}


@pytest.fixture
def holder(python, locks):
    """Another process, which holds unit 0 until its input closes."""
    process = python(f"""
        import sys, stoker
        stoker.Config({ {**locks, "select_units": 0} }).apply()
        print("held", flush=True)
        sys.stdin.read()
    """)
    assert process.stdout.readline() == "held\n"
    return process


def negate():
    return float(jax.jit(jax.lax.neg)(np.float32(2)))


@pytest.mark.parametrize(
    ("order", "units"),
    [
        ("auto", (0, 1, 2, 3, 4, 5, 6, 7)),
        ("zigzag", (0, 1, 2, 3, 4, 5, 6, 7)),
        ("snake", (0, 1, 3, 2, 4, 5, 7, 6)),
        ("hoof", (0, 2, 4, 6, 7, 5, 3, 1)),
    ],
)
def test_selection_order(order, units):
    with applied({"auto_select_units": 8, "selection_order": order}):
        assert stoker.devices()[0].units == units


@pytest.mark.parametrize(
    ("number", "units"),
    [(15, [15]), (16, [0, 1]), (23, [14, 15]), (25, range(4, 8)), (30, range(16))],
)
def test_ids_of_several_units(locks, number, units):
    with applied({**locks, "flags.machine_units": 16, "select_units": number}):
        assert stoker.devices()[0].units == tuple(units)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select_units": 3}, "no ID 3: with 2 units the IDs are 0 to 2"),
        ({"select_units": [1, 2]}, "IDs 1 and 2 both hold unit 1"),
        ({"select_units": [0, 0]}, "both hold unit 0"),
        ({"select_units": 0, "flags.machine_units": 3}, "power of two"),
        ({"auto_select_units": [64, 1]}, "64 units in all"),
        ({"device_connection.type": "pre_compile"}, "needs executable_cache_path"),
    ],
)
def test_bad_selections(locks, options, message):
    with pytest.raises(ValueError, match=message):
        stoker.Config({**locks, **options}).apply()


@pytest.mark.skipif(len(CORES) >= 64, reason="enough cores")
def test_more_units_than_cores_work_with_a_warning(device):
    with pytest.warns(UserWarning, match="64 units on .* they will share cores"):
        stoker.Config({"auto_select_units": 64}).apply()
    assert negate() == -2


@needs_two_cores
def test_io_tiles_come_out_of_compute(device, capfd):
    tiles = stoker.devices()[0].compute_tiles
    with applied({"io_tiles.num_io_tiles": 1, "compiler.print_plan": True}):
        (ours,) = stoker.devices()
        jax.jit(jax.lax.exp)(np.ones(1 << 22, "f"))
    assert (ours.compute_tiles, ours.io_tiles) == (tiles - 1, 1)
    assert not set(ours.io_cores) & set(ours.compute_cores)
    assert f"on {tiles} tiles" not in capfd.readouterr().err


def test_only_explicit_selection_locks(holder, locks, device):
    stoker.Config({**locks, "auto_select_units": 2}).apply()
    assert negate() == -2
    with pytest.raises(stoker.errors.UnavailableError, match=f"process {holder.pid} holds core"):
        stoker.Config({**locks, "select_units": 2}).apply()
    holder.kill()
    holder.wait()
    stoker.Config({**locks, "select_units": 2}).apply()
    assert stoker.devices()[0].attached


@needs_two_cores
def test_the_command_lists_ids_and_holders(holder, locks, project):
    def listed():
        flags = f"--device_lock_path={locks['flags.device_lock_path']}"
        command = [project / "build/dev/bin/stoker", "devices", "--units", "2", "--json"]
        return json.loads(subprocess.check_output(command, env={"STOKER_FLAGS": flags}))

    with applied({**locks, "select_units": 1}):
        first, second, both = listed()
    assert (first["holder"], second["holder"]) == (holder.pid, os.getpid())
    assert (both["id"], both["units"], both["cores"]) == (2, [0, 1], CORES)
    assert sorted(first["cores"] + second["cores"]) == CORES
    assert [each["free"] for each in listed()] == [False, True, False]


def test_on_demand_times_out_then_attaches_when_the_holder_ends(holder, locks, device, capfd):
    options = {**locks, "select_units": 0, "device_connection.type": "on_demand"}
    stoker.Config({**options, "flags.on_demand_device_timeout": 30}).apply()
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"INTERNAL.*attach to device 0 in 30 ms"):
        negate()
    capfd.readouterr()
    stoker.Config({**options, "flags.on_demand_device_poll_time": 1}).apply()
    assert not stoker.devices()[0].attached
    threading.Timer(0.3, holder.stdin.close).start()
    assert negate() == -2
    assert stoker.devices()[0].attached
    assert capfd.readouterr().err.count("waiting for device 0") <= 1


def test_on_demand_rests_between_tries(holder, locks, device, capfd):
    waiting = {"flags.on_demand_device_poll_time": 700, "device_connection.type": "on_demand"}
    stoker.Config({**locks, **waiting, "select_units": 0}).apply()
    compiled = jax.jit(jax.lax.neg).lower(np.float32(2)).compile()
    threading.Timer(0.1, holder.kill).start()
    start = time.monotonic()
    compiled(np.float32(2))
    # Only a lower bound, which no load on the machine can break.
    assert time.monotonic() - start >= 0.7 or "waiting" not in capfd.readouterr().err


def test_ctrl_c_ends_the_wait(holder, locks, python):
    options = {**locks, "select_units": 0, "device_connection.type": "on_demand"}
    process = python(f"""
        import jax, stoker
        stoker.Config({options}).apply()
        try:
            jax.lax.neg(2.0)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert any("waiting for device 0" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "interrupted\n"


def test_never_compiles_but_does_not_run(holder, locks, device):
    stoker.Config({**locks, "select_units": 0, "device_connection.type": "never"}).apply()
    compiled = jax.jit(jax.lax.neg).lower(np.float32(2)).compile()
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"device_connection\.type is never"):
        compiled(np.float32(2))


def test_devices_change_after_jax_has_started(run_python):
    run_python("""
        import jax, numpy as np, stoker
        double = jax.jit(lambda x: x * 2)
        old = double(np.float32(1))
        stoker.Config({"compiler.tiles": 3}).apply()
        assert double(old) == 4
        stoker.Config({"auto_select_units": [1, 1, 2]}).apply()
        assert [d.units for d in stoker.devices()] == [(0,), (1,), (2, 3)]
        assert [d.id for d in jax.devices()] == [0, 1, 2]
        x = np.asarray(old)
        for device in jax.devices():
            x = double(jax.device_put(x, device))
            assert x.device == device
        assert x == 16
        stoker.configure(None)
        assert len(jax.devices()) == 1 and double(np.asarray(x)) == 32
    """)
