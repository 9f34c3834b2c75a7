"""What differs between releases of JAX, and what JAX gives only to platforms that it knows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parity import assert_matches_cpu, kernel_names, run_on_stoker, stoker_device

from stoker._jax import private

ROOT = Path(__file__).resolve().parents[3]
IS_NEW = jax.__version_info__ >= (0, 12)


def run_python(script):
    environment = os.environ | {"JAX_PLATFORMS": ""}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_every_private_name_is_listed_and_exists():
    for name in private.HOMES:
        getattr(private, name)
    pattern = re.compile(r"^\s*(from|import) (jax\._src|jaxlib)", re.MULTILINE)
    assert not [path for path in ROOT.glob("python/**/*.py") if pattern.search(path.read_text())]


def test_an_old_jax_is_refused_to_those_who_ask_for_the_device():
    ended = run_python(
        "import jax, stoker; jax.__version__ = '0.9.2'\n"
        "print(jax.devices()[0].platform, flush=True); stoker.Strategy()"
    )
    assert ended.stdout == "cpu\n"
    assert "needs JAX 0.10 or later, not 0.9.2: run `pip install --upgrade jax`" in ended.stderr


def test_a_later_jax_loses_only_what_it_has_changed():
    ended = run_python(
        "import jax, stoker; from jax._src import compilation_cache as cache\n"
        "jax.__version__ = '0.99.0'; kept = cache.is_cache_used\n"
        "del cache.is_cache_used; jax.devices(); cache.is_cache_used = kept\n"
        "print(stoker.Strategy().run(lambda x: x + 1, [1]))"
    )
    assert ended.stdout == "2\n"
    assert ended.stderr.count("\n") == 1
    assert re.search(r"persistent cache.*0\.99\.0.*is_cache_used.*pip install", ended.stderr)


def test_linear_algebra_needs_only_numpy():
    ended = run_python(
        "import jax, stoker\n"
        "print(stoker.Strategy().run(jax.numpy.linalg.cholesky, [jax.numpy.eye(1) * 4]))\n"
        "print(any('lapack.so.3' in line for line in open('/proc/self/maps')))"
    )
    assert ended.stdout == "[[2.]]\nFalse\n", ended.stderr


def test_random_numbers_match():
    assert_matches_cpu(lambda key: jax.random.normal(key, (999,)), jax.random.PRNGKey(0))


def test_each_primitive_that_only_the_cpu_lowers_is_in_the_docs():
    import jax.experimental.sparse.linalg
    from jax._src.interpreters import mlir

    stoker_device()
    rules = mlir._platform_specific_lowerings
    lacking = [
        p.name for p in rules["cpu"] if p not in rules["stoker"] and p not in mlir._lowerings
    ]
    page = (ROOT / "docs/ops.md").read_text()
    assert lacking
    assert [name for name in lacking if f"`{name}`" not in page] == []
    matrix = np.float32([2, 1, 3]), np.int32([0, 1, 1]), np.int32([0, 2, 3])
    solved = run_on_stoker(jax.experimental.sparse.linalg.spsolve, *matrix, np.float32([4, 6]))
    assert solved.tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "float32", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_dlpack_shares_the_memory_and_keeps_it(dtype, shape):
    values = np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)
    x = jax.device_put(values, stoker_device())
    shared, copied = np.from_dlpack(x), np.from_dlpack(x, copy=True)
    assert not shared.size or shared.ctypes.data == x.unsafe_buffer_pointer() != copied.ctypes.data
    assert (shared.flags.writeable, copied.flags.writeable) == (False, True)
    jax.jit(jnp.zeros_like, donate_argnums=0, keep_unused=True)(x)
    np.testing.assert_array_equal(shared, values, strict=True)


def test_dlpack_carries_bfloat16_and_refuses_what_it_cannot():
    x = jax.device_put(jnp.arange(64, dtype="bfloat16"), stoker_device())
    taken = jax.dlpack.from_dlpack(x)
    assert (taken.dtype, taken.device.platform, taken.tolist()) == (x.dtype, "cpu", x.tolist())
    assert "dltensor" in repr(x.__dlpack__())
    with pytest.raises(BufferError, match="int4"):
        jax.device_put(jnp.zeros(2, "int4"), stoker_device()).__dlpack__()


if IS_NEW:

    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    def test_fma_rounds_once(dtype):
        step = 2.0 ** -(np.finfo(dtype).nmant // 2 + 2)
        a, c = np.full(4099, 1 + step, dtype), np.full(4099, -1 - 2 * step, dtype)
        with jax.enable_x64():
            for options in [{"reference": True}, *({"kernels": name} for name in kernel_names())]:
                assert set(run_on_stoker(jax.lax.fma, a, a, c, **options).tolist()) == {step**2}

    def test_powers_and_logarithms_of_two():
        whole = np.arange(-126, 128, dtype="f")
        x = np.random.default_rng(0).uniform(-120, 120, 20001).astype("f")
        for name in kernel_names():
            powers = run_on_stoker(jax.lax.exp2, whole, kernels=name)
            np.testing.assert_array_equal(powers, 2.0 ** whole.astype("d"))
            np.testing.assert_array_equal(run_on_stoker(jnp.log2, powers, kernels=name), whole)
            for ours, exact, values in [(jnp.exp2, np.exp2, x), (jnp.log2, np.log2, abs(x))]:
                got = np.asarray(run_on_stoker(ours, values, kernels=name))
                np.testing.assert_array_max_ulp(got, exact(values.astype("d")).astype("f"), 3)
