import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import stoker
from stoker import ipu

MODEL = {"flags.use_ipu_model": True}
SMALL_IPU = {**MODEL, "ipu_model.version": "ipu1", "ipu_model.tiles_per_ipu": 4}  # 1 MiB


def f32(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


@pytest.fixture(autouse=True)
def _on_the_device():
    with jax.default_device(jax.devices("stoker")[0]):
        yield


def compiled(fn, *args, **options):
    """A new function each time, since JAX keeps what it has compiled."""
    return jax.jit(lambda *args: fn(*args), **options).lower(*args).compile()


def memory(fn, *args, target="ipu2"):
    return stoker.explain(fn, *args, target=target)["memory"]


@pytest.mark.parametrize("chip", ["ipu1", "ipu2", "tpu"])
def test_results_are_real_and_the_cycle_count_is_the_estimate(chip, capfd):
    def program(x):
        return jnp.tanh(x @ x)

    x = np.random.default_rng(0).normal(size=(33, 33)).astype(np.float32)
    with stoker.config.applied({**MODEL, "ipu_model.version": chip, "flags.log_cycle_count": 0}):
        np.testing.assert_allclose(compiled(program, x)(x), np.tanh(x @ x), atol=1e-4)
        report = stoker.explain(program, x)
    assert report["program"]["target"] == chip
    assert (
        f"estimated cycle count {report['cycles']['estimated_total']}\n" in capfd.readouterr().err
    )


@pytest.mark.parametrize(
    ("chip", "tiles", "size"), [("ipu1", 1216, 262144), ("ipu2", 1472, 638976)]
)
def test_an_ipu_holds_exactly_its_published_memory(chip, tiles, size):
    negate = jax.jit(lambda x: -x, donate_argnums=0)
    full = memory(negate, f32(tiles, size // 4), target=chip)
    assert (full["estimated_to_fit"], full["estimated_peak_tile_bytes"]) == (True, size)
    assert not memory(negate, f32(tiles, size // 4 + 1), target=chip)["estimated_to_fit"]


@pytest.mark.parametrize(
    ("chip", "dtype", "teraflops"),
    [
        ("ipu1", "float16", 124.5),
        ("ipu1", "float32", 31.1),
        ("ipu2", "float16", 250),
        ("ipu2", "float32", 62.5),
    ],
)
def test_a_large_matmul_computes_at_the_published_peak(chip, dtype, teraflops):
    x = jax.ShapeDtypeStruct((4096, 4096), dtype)
    cycles = stoker.explain(jnp.matmul, x, x, target=chip)["cycles"]
    nanoseconds = (
        cycles["estimated_nanoseconds"] * cycles["estimated_compute"] / cycles["estimated_total"]
    )
    assert 2 * 4096**3 / nanoseconds / 1e3 == pytest.approx(teraflops, rel=0.01)


def test_memory_counts_only_what_is_stored_and_alive():
    x, share = f32(1472, 1472), 4 * 1472

    def peak(fn, **options):
        return memory(jax.jit(fn, **options), x)["estimated_peak_tile_bytes"] // share

    def square_four_times(x):
        for _ in range(4):
            x = x @ x
        return x

    assert peak(lambda x: jnp.tanh(jnp.exp(x) * x)) == 2
    assert peak(square_four_times) == 2
    assert peak(lambda x: x @ x @ x) == 3
    assert peak(lambda x: lax.fori_loop(0, 9, lambda _, x: x + 1, x), donate_argnums=0) == 1
    assert peak(lambda x: lax.cond(x[0, 0] > 0, jnp.exp, jnp.tanh, x)) == 2


def test_a_program_that_does_not_fit_names_its_tensors_and_the_remedies():
    def outer(x):
        return jnp.outer(x, x)

    with stoker.config.applied(SMALL_IPU):
        compiled(outer, f32(500))
        with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED") as caught:
            compiled(outer, f32(600))
    lines = str(caught.value).splitlines()
    assert re.search(r"model of ipu1: tile \d would hold an estimated 360,600 bytes", lines[0])
    assert "1,440,000 bytes: float32[600,600] from multiply at " in lines[1]
    assert f"{__file__}:{outer.__code__.co_firstlineno + 1}:" in lines[1]
    assert "float32[600], argument 0" in lines[2]
    assert "enable_remote_buffers" in lines[3]


def test_padding_decides_whether_a_tpu_of_a_given_size_is_enough():
    options = {
        "use_ipu_model": True,
        "ipu_model.version": "tpu",
        "ipu_model.tpu_memory_bytes": 2**20,
    }
    options = {f"stoker_{name}": value for name, value in options.items()}

    def build(x):
        return jax.jit(lambda x: -x).lower(x).compile(options)

    build(f32(8, 4096))
    with pytest.raises(jax.errors.JaxRuntimeError, match="estimated 4,194,304 bytes"):
        build(f32(4096, 8))


def test_the_tpus_clock_is_a_parameter():
    with stoker.config.applied({"ipu_model.tpu_clock_mhz": 500}):
        cycles = stoker.explain(jnp.exp, f32(64, 64), target="tpu")["cycles"]
    assert cycles["estimated_nanoseconds"] == pytest.approx(2 * cycles["estimated_total"], abs=2)


def test_the_connections_version_checks_memory_without_the_model_device():
    with stoker.config.applied({"device_connection.version": "ipu1"}):
        assert not ipu.utils.running_on_ipu_model()
        with pytest.raises(jax.errors.JaxRuntimeError, match="does not fit the model of ipu1"):
            compiled(jnp.exp, f32(10000, 10000))
    with pytest.raises(ValueError, match="must be ipu1, ipu2, tpu or empty"):
        stoker.Config().device_connection.version = "ipu3"


def test_remote_buffers_take_idle_state_at_the_cost_of_transfers():
    step = jax.jit(lambda state: [jnp.exp(x) for x in state], donate_argnums=0)
    state = [f32(256, 256)] * 6
    remote = {**SMALL_IPU, "device_connection.enable_remote_buffers": True}
    with stoker.config.applied(SMALL_IPU):
        resident = stoker.explain(step, state)
    with stoker.config.applied(remote):
        offloaded = stoker.explain(step, state)
        assert stoker.explain(step, state[:4])["memory"]["estimated_remote_bytes"] == 0
    with stoker.config.applied({**remote, "optimizations.minimum_remote_tensor_size": 2**18 + 1}):
        assert not stoker.explain(step, state)["memory"]["estimated_to_fit"]
    assert not resident["memory"]["estimated_to_fit"]
    assert resident["cycles"]["estimated_host_transfer"] == 0
    assert offloaded["memory"]["estimated_to_fit"]
    moved = 2 * offloaded["memory"]["estimated_remote_bytes"]
    assert offloaded["cycles"]["estimated_host_transfer"] == round(moved / 16e9 * 1.6e9) > 0


def test_the_sweep_shows_too_few_and_too_many_io_tiles():
    def step(w, x):
        return w + x.T @ jnp.tanh(x @ w)

    report = stoker.explain(
        jax.jit(step, donate_argnums=0),
        f32(2048, 2048),
        f32(2048, 2048),
        target="ipu2",
        sweep_io_tiles=True,
    )
    rows = {row["io_tiles"]: row for row in report["io_tile_sweep"]}
    assert (rows[16]["overlaps"], rows[32]["overlaps"]) == (False, True)  # 16 MiB needs 30
    (best,) = (count for count, row in rows.items() if row["fastest"])
    assert 32 <= best < 512
    assert rows[0]["estimated_total"] == report["cycles"]["estimated_total"]
    assert rows[512]["estimated_peak_tile_bytes"] > 1.5 * rows[0]["estimated_peak_tile_bytes"]
    with pytest.raises(stoker.errors.InvalidArgumentError, match="needs the target ipu1 or ipu2"):
        stoker.explain(jnp.exp, f32(2), target="tpu", sweep_io_tiles=True)


def test_an_infeed_runs_and_is_counted_for_each_trip(capfd):
    config = ipu.config.IPUConfig()
    config.flags.use_ipu_model = True
    config.ipu_model.print_report = True
    config.io_tiles.num_io_tiles = 128
    config.io_tiles.place_ops_on_io_tiles = True
    config.apply()
    assert ipu.utils.running_on_ipu_model()
    assert stoker.devices()[0].io_tiles == 0
    infeed = stoker.InfeedQueue(stoker.data.Dataset.from_tensors(np.ones(32000, "f4")).repeat())
    total = stoker.Strategy().run(
        lambda: stoker.loops.repeat(10, lambda total, x: total + x.sum(), [0.0], infeed)
    )
    assert np.ravel(total)[0] == 320000
    report = capfd.readouterr().err
    assert re.search(r"estimated io tile bytes +1,000\n", report)
    assert re.search(r"estimated host transfer +53,00\d\n", report)  # 1.28 MB at 32 GB/s


def test_the_model_warns_of_what_an_ipu_could_not_do(capfd):
    with stoker.config.applied({**SMALL_IPU, "io_tiles.num_io_tiles": 1}):
        compiled(jnp.exp, f32(100))
        assert not capfd.readouterr().err
        compiled(jnp.exp, jax.ShapeDtypeStruct((80000,), jnp.bfloat16))
    errors = capfd.readouterr().err
    assert "uses bfloat16, which ipu1 does not have" in errors
    assert "cannot hold its streams' estimated 320,000 bytes" in errors


def test_io_tiles_must_leave_some_for_compute():
    with (
        stoker.config.applied({**SMALL_IPU, "io_tiles.num_io_tiles": 4}),
        pytest.raises(jax.errors.JaxRuntimeError, match="none of the 4 tiles"),
    ):
        compiled(jnp.exp, f32(2))


def test_a_function_on_the_reference_evaluator_is_modelled_too():
    with (
        stoker.config.applied({**SMALL_IPU, "compiler.reference": True}),
        pytest.raises(jax.errors.JaxRuntimeError, match="does not fit"),
    ):
        compiled(jax.nn.relu, f32(600, 600))
