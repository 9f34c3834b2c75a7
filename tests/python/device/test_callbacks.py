"""Python callbacks from compiled code, and the rest of what JAX offers around a function."""

import concurrent.futures
import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback
from parity import assert_matches_cpu, assert_trees_close, run_on_stoker, stoker_device

X = np.arange(6, dtype="f").reshape(2, 3)


@pytest.fixture(autouse=True)
def _on_stoker():
    with jax.default_device(stoker_device()):
        yield


@pytest.mark.parametrize("ordered", [False, True])
def test_prints_come_in_order_on_every_trip(ordered, capsys):
    def body(i, total):
        jax.debug.print("trip", ordered=ordered)
        lax.cond(
            i % 2 == 1, lambda: jax.debug.print("{} {}", i, total, ordered=ordered), lambda: None
        )
        return total + 2

    run_on_stoker(lambda x: lax.fori_loop(0, 4, body, x), 1)
    jax.effects_barrier()
    assert capsys.readouterr().out == "trip\ntrip\n1 3\ntrip\ntrip\n3 7\n"


@pytest.mark.parametrize("dtype", ["bool", "int4", "bfloat16", "float32", "complex64"])
def test_pure_callbacks_take_and_give_arrays(dtype):
    def program(x):
        like = x.T, x[:0]
        return jax.pure_callback(lambda x: (np.asarray(x).T, np.asarray(x)[:0]), like, x)

    x = X.astype(dtype)
    assert_trees_close(run_on_stoker(program, x), (x.T, x[:0]))


def test_io_callbacks_are_neither_merged_nor_dropped():
    seen = []

    def count(x):
        seen.append(x)
        return np.int32(len(seen))

    def program(x):
        return [io_callback(count, np.int32(0), x + 1) for _ in range(3)][1:]

    assert run_on_stoker(program, X) == [2, 3]
    assert_trees_close(seen, [X + 1] * 3)


def test_a_callback_may_use_the_device():
    def inner(x):
        return run_on_stoker(lambda x: x @ x.T, np.asarray(x))

    x = np.ones((300, 300), "f")
    assert_trees_close(run_on_stoker(lambda x: jax.pure_callback(inner, x, x @ x), x), x * 300**3)


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (lambda x: {}["missing"], "KeyError: 'missing'"),
        (lambda x: x[0], r"Incorrect output shape.*\(2, 3\).*\(3,\)"),
        (np.int32, "Incorrect output dtype"),
    ],
)
def test_a_failing_callback_fails_the_call(callback, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        run_on_stoker(lambda x: jax.pure_callback(callback, x, x), X)
    assert_matches_cpu(jnp.sin, X)


def test_a_callback_lives_as_long_as_its_executable():
    def compile_with(function):
        lowered = jax.jit(lambda x: jax.pure_callback(function, x, x)).lower(X)
        return lowered.compile(), weakref.ref(function)

    compiled, function = compile_with(lambda x: x + 1)
    jax.clear_caches()
    gc.collect()
    assert_trees_close(compiled(X), X + 1)
    del compiled
    jax.clear_caches()
    gc.collect()
    assert function() is None


def test_threads_call_back_at_once():
    program = jax.jit(lambda x: jax.pure_callback(np.square, x, x + 1) * 2)
    inputs = [jax.device_put(X + i, stoker_device()) for i in range(64)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(program, inputs))
    assert_trees_close(results, [(X + i + 1) ** 2 * 2 for i in range(64)])


def test_checkify_reports_the_first_error():
    def program(x, i):
        checkify.check(i > 0, "{i} is not positive", i=i)
        return x[i]

    checked = checkify.checkify(program, checkify.all_checks)
    assert run_on_stoker(checked, X, 1)[0].get() is None
    assert "0 is not positive" in run_on_stoker(checked, X, 0)[0].get()
    assert "out-of-bounds" in run_on_stoker(checked, X, 5)[0].get()


def test_checkpointed_gradients():
    layer = jax.checkpoint(lambda x: jnp.tanh(x @ x.T) @ x)
    assert_matches_cpu(jax.grad(lambda x: layer(layer(x)).sum()), X / 9)


def test_a_compiled_function_describes_itself():
    compiled = jax.jit(lambda x: jnp.tanh(x @ x.T)).lower(X).compile()
    assert "float32[2,2] = dot_general" in compiled.as_text()
    assert compiled.cost_analysis() == {"flops": 2 * 2 * 2 * 3 + 4}
