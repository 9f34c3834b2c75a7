import runpy
import shutil
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stoker
from stoker import errors, ipu
from stoker.custom_ops import CustomOp

PROJECT = Path(__file__).resolve().parents[3]
COMMAND = PROJECT / "build/dev/bin/stoker"
EXAMPLE = runpy.run_path(PROJECT / "examples/custom_op.py")
COUNT, ADDRESS = (jax.ShapeDtypeStruct((), dtype) for dtype in (np.int32, np.uint32))
X = np.linspace(-2, 2, 15, dtype=np.float32).reshape(3, 5)


def build(library, *flags):
    source, include = Path(__file__).with_name("probes.c"), stoker.custom_ops.include_dir()
    command = ["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-I", include, *flags]
    subprocess.run([*command, source, "-o", library], check=True)
    return library


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    return build(tmp_path_factory.mktemp("probes") / "probes.so")


@pytest.fixture(scope="module")
def snakes(tmp_path_factory):
    return EXAMPLE["build"](tmp_path_factory.mktemp("snake"))


def run(function, *args, **options):
    return stoker.Strategy().run(jax.jit(function, **options), args)


def test_the_example(capsys):
    EXAMPLE["main"]()
    assert capsys.readouterr().out == "frequency: 1.500\n"


@pytest.mark.parametrize("separate", [False, True])
def test_values_and_gradients(snakes, separate):
    def check(snake):
        loss = jax.value_and_grad(lambda x, a: jnp.sum(snake(2 * x, a) ** 2), (0, 1))
        return lambda x, a: (loss(x, a), jax.vmap(loss, (1, None))(x, a))

    ours = run(check(CustomOp(snakes, "snake", separate_gradients=separate)), X, 0.7)
    theirs = jax.jit(check(lambda x, a: x + jnp.sin(a * x) ** 2 / a))(X, 0.7)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-4), ours, theirs)


def test_in_a_tf_function_with_gradients(snakes):
    import tensorflow as tf

    def the_ipus(x, a):
        outs = {"output_types": [tf.float32], "output_shapes": [x.shape]}
        return ipu.custom_ops.precompiled_user_op([x, a], snakes, outs=outs, op_name="snake")[0]

    def differentiate(snake, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(snake(2 * x, a) ** 2)
        return loss, *tape.gradient(loss, [x, a])

    x, a = tf.constant(X), tf.Variable(0.7)
    expected = differentiate(lambda x, a: x + tf.sin(a * x) ** 2 / a, x)
    for snake in (CustomOp(snakes, "snake"), the_ipus):
        got = stoker.Strategy().run(tf.function(differentiate), [snake, x])
        for pair in zip(got, expected, strict=True):
            np.testing.assert_allclose(*pair, 1e-4, 1e-4)


def test_the_ipus_spelling_with_chosen_gradients(snakes):
    def loss(x, a):
        outs = {"output_types": [np.float32], "output_shapes": [x.shape]}
        (y,) = ipu.custom_ops.precompiled_user_op(
            [x, a], snakes, outs=outs, op_name="snake", inputs_with_gradients=[0]
        )
        return y.sum()

    by_x, by_a = run(jax.grad(loss, (0, 1)), X, 1.0)
    np.testing.assert_allclose(by_x, 1 + np.sin(2 * X), atol=1e-6)
    assert by_a == 0


def test_only_stateless_calls_are_merged_dropped_or_hoisted(probes):
    def calls(op):
        def function():
            first = op(outs=COUNT)
            op(outs=COUNT, attributes="unused")
            looped = jax.lax.map(lambda _: op(outs=COUNT), jnp.zeros(3))
            return op(outs=COUNT) - first, looped - looped[0]

        return jax.tree.map(lambda x: x.tolist(), run(function))

    assert calls(CustomOp(probes, "ticket")) == (5, [0, 1, 2])
    assert calls(CustomOp(probes, "pure_ticket")) == (0, [0, 0, 0])


@pytest.mark.parametrize("reference", [False, True])
def test_an_alias_spares_other_readers(probes, reference):
    bump = CustomOp(probes, "bump")

    def function(x):
        y = x + 1
        bumped = [bump(v, v, outs=(v, ADDRESS))[0] for v in (x, y)]
        looped = jax.lax.fori_loop(0, 3, lambda _, v: v + bump(y, v, outs=(y, ADDRESS))[0], x)
        return bumped, y, looped

    bumped, y, looped = run(function, X, compiler_options={"stoker_reference": reference})
    expected = X
    for _ in range(3):
        expected = expected + X + 1 + expected[0, 0]
    np.testing.assert_allclose([*bumped, y, looped], [X - 2, X, X + 1, expected], atol=1e-5)


def test_an_alias_updates_a_donated_argument_where_it_lies(probes):
    bump = CustomOp(probes, "bump")
    with stoker.Strategy().scope():
        x = jnp.zeros(1000) + 1
    before = x.unsafe_buffer_pointer()
    y, address = run(lambda x: bump(x, 2.0, outs=(x, ADDRESS)), x, donate_argnums=0)
    assert int(address) == before % 2**32
    np.testing.assert_array_equal(y, 3)


def test_attributes_arrive_whole(probes):
    text = b'1 a,\n\0\xff"b'
    echoed = CustomOp(probes, "echo")(outs=np.zeros(len(text), np.uint8), attributes=text)
    assert bytes(np.asarray(echoed)) == text


def test_only_hashable_ops_are_stored(probes, tmp_path):
    def use(name):
        return run(lambda: CustomOp(probes, name)(outs=COUNT))

    cache = {"flags.executable_cache_path": str(tmp_path)}
    with stoker.config.applied(cache):
        assert use("ticket") > 0
        assert not list(tmp_path.iterdir())
        use("pure_ticket")
        assert len(list(tmp_path.iterdir())) == 1
    with (
        stoker.config.applied({**cache, "device_connection.type": "pre_compile"}),
        pytest.raises(errors.FailedPreconditionError, match="ticket is not hashable"),
    ):
        use("ticket")


@pytest.mark.skipif(not COMMAND.exists(), reason="needs `make build`")
def test_a_saved_step_runs_only_with_its_own_library(snakes, probes, tmp_path):
    snake, bump = CustomOp(snakes, "snake"), CustomOp(probes, "bump")
    path, data = tmp_path / "step", stoker.data.Dataset.from_tensors(np.float32(1))
    with pytest.raises(ValueError, match="stateless and hashable"):
        stoker.save_step(path, lambda s, x: (bump(s, x, outs=(s, ADDRESS))[0], {}), X, data)
    stoker.save_step(path, lambda a, x: (a, {"y": snake(x, a)}), np.float32(2), data)

    def train(ops):
        command = [COMMAND, "run", path, "--custom-ops", ops]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert f"y {1 + np.sin(2) ** 2 / 2:.6g}" in train(f"{probes}:bump,{snakes}:snake").stdout
    assert "has not loaded the custom op snake" in train(f"{probes}:bump").stderr


@pytest.mark.filterwarnings("ignore:.*they will share cores")
def test_a_claim_of_equality_across_replicas_can_be_checked(probes):
    op = CustomOp(probes, "same_ticket", check_replicas=True)
    assert run(lambda: op(outs=COUNT)) > 0
    with (
        stoker.config.applied({"auto_select_units": [2]}),
        pytest.raises(errors.OpError, match="differs"),
    ):
        run(lambda: op(outs=COUNT))


def test_a_failure_reaches_the_caller(snakes):
    snake = CustomOp(snakes, "snake")
    with pytest.raises(errors.InternalError, match=r"snake failed: .* positive, not -1"):
        run(snake, X, -1.0)
    assert run(snake, 0.0, 1.0) == 0


def test_bad_calls(probes, snakes):
    bump, snake = CustomOp(probes, "bump"), CustomOp(snakes, "snake")
    with pytest.raises(ValueError, match="needs outs"):
        bump(X, X)
    with pytest.raises(ValueError, match="first input's shape"):
        snake(X, 1.0, outs=X.T)
    with pytest.raises(ValueError, match="names output 0"):
        bump(X, X, outs=[])
    with pytest.raises(errors.InvalidArgumentError, match="cannot alias"):
        bump(X, X, outs=(X.T, ADDRESS))
    with pytest.raises(TypeError, match="does not export bump_grad"):
        run(jax.grad(lambda x: bump(x, x, outs=(x, ADDRESS))[0].sum()), X)
    with pytest.raises(ValueError, match="only on the stoker device"):
        jax.jit(snake)(jax.device_put(X, jax.devices("cpu")[0]), 1.0)


def test_bad_libraries(probes, tmp_path):
    for flag, message in [
        ("-DLEVEL=4", "is 4, but must be 5"),
        ("-DLEVEL=6", "is 6, but must be 5"),
        ("-Dcustom_op_api_level=other", "does not export custom_op_api_level"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=message):
            CustomOp(build(tmp_path / "bad.so", flag), "ticket")
    with pytest.raises(errors.NotFoundError, match="does not export Build"):
        CustomOp(probes)
    with pytest.raises(errors.NotFoundError, match=r"missing\.so"):
        CustomOp(tmp_path / "missing.so")
    with pytest.raises(errors.InvalidArgumentError, match="ELF"):
        CustomOp(__file__)
    CustomOp(shutil.copy(probes, tmp_path / "rebuilt.so"), "echo")
    (tmp_path / "rebuilt.so").unlink()
    with pytest.raises(errors.FailedPreconditionError, match="has changed"):
        CustomOp(build(tmp_path / "rebuilt.so", "-O1"), "echo")
