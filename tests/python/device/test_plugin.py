"""The device as JAX sees it: discovery, transfers, donation, memory and threads."""

import concurrent.futures
import gc
import os
import subprocess
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parity import assert_matches_cpu, assert_trees_close, run_on_stoker, stoker_device

double_in_place = jax.jit(lambda x: x * 2, donate_argnums=0)


def put(array):
    return jax.device_put(array, stoker_device())


def aligned_ramp(size):
    raw = np.empty(4 * size + 64, np.uint8)
    array = raw[-raw.ctypes.data % 64 :][: 4 * size].view("f")
    array[:] = np.arange(size)
    return array


def run_python(script, platforms=""):
    environment = os.environ | {"JAX_PLATFORMS": platforms}
    command = [sys.executable, "-c", f"{script}\nprint((jax.numpy.ones(2) + 1).device.platform)"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split(), done.stderr


def test_installing_does_not_change_the_default_device():
    output, noise = run_python("import jax; print(jax.devices('stoker')[0].platform)")
    assert output[0] == "stoker"
    assert output[1] != "stoker"
    assert "stoker" not in noise.lower()


def test_jax_platforms_selects_the_device_without_a_warning():
    assert run_python("import jax", "stoker,cpu") == (["stoker"], "")


def test_jax_works_when_the_plugin_cannot_load():
    output, noise = run_python("import sys, jax; sys.modules['stoker._core'] = None")
    assert output != ["stoker"]
    assert "The stoker device is unavailable" in noise
    assert "Traceback" not in noise


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint8", "bfloat16", "float32", "complex128"])
def test_uploads_follow_the_hosts_strides(dtype):
    base = np.random.default_rng(0).integers(0, 7, (5, 37, 3, 41)).astype(dtype)
    views = [base, base.T, base[::-1, 1::2], base[..., ::-3], base[:, :0], base[1, 2, 0, 3, ...]]
    views += [base.transpose(0, 3, 2, 1), np.broadcast_to(base[0, :, :1], (2, 37, 6, 41))]
    with jax.enable_x64():
        assert_trees_close([put(view) for view in views], views, rtol=0, atol=0)


def test_large_uploads_are_split_among_the_tiles():
    base = np.arange(3 * 501 * 703, dtype=np.int32).reshape(3, 501, 703)
    views = [base, base.T, base.ravel()[1:], base[:, :, 5:], base.transpose(1, 2, 0)]
    assert_trees_close([put(view) for view in views], views)


def test_arrays_move_between_stoker_and_the_cpu():
    array = np.arange(12, dtype="f").reshape(3, 4)
    there = put(jax.device_put(array, jax.devices("cpu")[0]))
    copy = jax.device_put(there, stoker_device(), may_alias=False)
    assert copy.unsafe_buffer_pointer() != there.unsafe_buffer_pointer()
    assert_trees_close(jax.device_put(copy, jax.devices("cpu")[0]), array)


def test_numpy_reads_in_place_and_outlives_the_array():
    x = put(np.arange(5, dtype="f"))
    view = np.asarray(x)
    assert view.ctypes.data == x.unsafe_buffer_pointer()
    x.delete()
    del x
    successors = [put(np.zeros(5, "f")) for _ in range(3)]
    assert view.tolist() == [0, 1, 2, 3, 4]
    assert view.ctypes.data not in [each.unsafe_buffer_pointer() for each in successors]


def test_aligned_host_memory_is_borrowed_and_never_written():
    host = aligned_ramp(100_000)
    x = put(host)
    assert x.unsafe_buffer_pointer() == host.ctypes.data
    assert_trees_close(double_in_place(x), np.arange(100_000, dtype="f") * 2)
    assert x.is_deleted()
    assert_trees_close(host, np.arange(100_000, dtype="f"))


def test_borrowed_memory_is_held_as_long_as_the_array():
    host = aligned_ramp(100_000)
    owner, x = weakref.ref(host.base), put(host)
    del host
    gc.collect()
    assert owner() is not None
    del x
    gc.collect()
    assert owner() is None


def test_a_copy_does_not_follow_the_host():
    host = aligned_ramp(100_000)
    with jax.default_device(stoker_device()):
        copies = jnp.array(host), put(host[:1000]), put(host[1:])
    host[:] = -1
    ramp = np.arange(100_000, dtype="f")
    assert_trees_close(copies, (ramp, ramp[:1000], ramp[1:]))


@pytest.mark.filterwarnings("error")
def test_donation_updates_in_place_and_deletes_the_input():
    x = put(np.ones(100, "f"))
    address = x.unsafe_buffer_pointer()
    y = double_in_place(x)
    assert y.unsafe_buffer_pointer() == address
    assert_trees_close(y, np.full(100, 2, "f"))
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        double_in_place(x)


def test_donation_leaves_a_numpy_view_alone():
    x = put(np.ones(100, "f"))
    view = np.asarray(x)
    assert_trees_close((double_in_place(x), view), (np.full(100, 2, "f"), np.ones(100, "f")))
    assert x.is_deleted()


@pytest.mark.parametrize("donated", [0, 1])
def test_one_array_can_be_donated_and_read_in_one_call(donated):
    ramp = np.arange(1000, dtype="f")
    x = put(ramp)
    results = jax.jit(lambda a, b: (a + b[::-1], a - 2 * b), donate_argnums=donated)(x, x)
    assert_trees_close(results, (np.full(1000, 999, "f"), -ramp))
    assert x.is_deleted()


def test_donating_one_array_twice_is_an_error_as_in_xla():
    x = put(np.ones(4, "f"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="donate the same buffer twice"):
        jax.jit(lambda a, b: (a + b, a - b), donate_argnums=(0, 1))(x, x)
    assert_trees_close(x, np.ones(4, "f"))


def test_a_call_beyond_memory_fails_and_keeps_its_donated_argument():
    x = put(np.ones(4, "f"))
    huge = jax.jit(lambda x: (x + 1, jnp.broadcast_to(x, (2**22, 2**22, 4))), donate_argnums=0)
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        huge(x)
    assert_trees_close(x, np.ones(4, "f"))


def test_a_repeated_step_takes_nothing_from_the_heap():
    step = jax.jit(lambda w, x: (w + jnp.tanh(x @ w).sum(), x.T), donate_argnums=0)
    w, batch, counts = put(np.eye(64, dtype="f")), np.ones((65, 64), "f")[:, ::-1], []
    for _ in range(8):
        w, _ = step(w, put(batch))
        counts.append(stoker_device().memory_stats()["num_allocs"])
    assert len(set(counts[2:])) == 1


def test_memory_analysis():
    analysis = double_in_place.lower(put(np.ones(100, "f"))).compile().memory_analysis()
    sizes = "argument_size_in_bytes", "output_size_in_bytes", "alias_size_in_bytes"
    assert [getattr(analysis, size) for size in sizes] == [400] * 3


def test_threads_share_an_executable_and_its_arguments():
    step = jax.jit(lambda total, w: total + w @ w, donate_argnums=0)
    w = put(np.ones((48, 48), "f"))

    def work(start):
        total = put(np.full((48, 48), start, "f"))
        for _ in range(100):
            total = step(total, w)
        return np.unique(total).tolist()

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [[4800 + start] for start in range(4)]


@pytest.mark.parametrize("choice", [{"tiles": 1}, {"tiles": 5}, {"reference": True}])
def test_compile_options(choice):
    assert_matches_cpu(lambda x: jnp.tanh(x @ x.T), np.eye(33, 7, dtype="f"), **choice)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stoker_tiles": 0}, "stoker_tiles must be an integer from 1 to 1024"),
        ({"stoker_tiles": "2"}, "stoker_tiles must be an integer"),
        ({"stoker_reference": 1}, "must be True or False"),
        ({"stoker_tile": 2}, "No such compile option: 'stoker_tile'"),
    ],
)
def test_bad_compile_options(options, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.jit(jnp.negative, compiler_options=options)(put(np.ones(2, "f")))


def test_results_that_repeat_or_pass_an_argument_through():
    x = np.arange(6, dtype="f")
    assert_trees_close(run_on_stoker(lambda x: (x, (y := x + 1), y), x), (x, x + 1, x + 1))
