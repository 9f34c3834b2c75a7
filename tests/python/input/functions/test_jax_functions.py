"""A function in jax.numpy gives in a map what it gives on XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stoker.tf as tf

X = np.random.default_rng(0).normal(size=(7, 5, 4)).astype("f")
LABELS = np.arange(7)
WEIGHTS = jnp.asarray(X[0].T)


def noisy(x, label):
    key = jax.random.fold_in(jax.random.key(0), label.sum())
    return x + jax.random.normal(key, x.shape[-1:]), label


FUNCTIONS = {
    "arithmetic": lambda x, y: {"a": jnp.tanh(x) * 2, "b": jax.nn.relu(x @ WEIGHTS), "y": y},
    "methods": lambda x, y: jnp.sort(x.reshape(x.shape[0], -1).at[0].set(1).astype(jnp.int32)),
    "promotion": lambda x, y: jnp.mean(x, (-1, -2)) + y * 0.5 + x.shape[0],
    "jit": jax.jit(lambda x, y: jax.lax.fori_loop(0, 3, lambda i, z: z * x + i, x)),
    "random": noisy,
}


@pytest.mark.parametrize("batch", [None, 3])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gives_what_jax_gives(name, batch):
    dataset = tf.data.Dataset.from_tensor_slices((X, LABELS))
    dataset = dataset.batch(batch) if batch else dataset
    mapped = dataset.map(FUNCTIONS[name])
    for args, found in zip(dataset.as_numpy_iterator(), mapped.as_numpy_iterator(), strict=True):
        expected = FUNCTIONS[name](*map(jnp.asarray, args))
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 2e-5, 2e-6), found, expected)


def test_mixes_with_tensorflows_functions():
    def mixed(text):
        number = tf.strings.to_number(text, tf.int64)
        wave = jnp.cos(tf.cast(tf.range(number), tf.float32))
        if wave.sum() > 1:
            wave = -wave
        return tf.pad(wave, [[1, 0]]), number * 2**40, text

    found = list(tf.data.Dataset.from_tensor_slices(["2", "4"]).map(mixed).as_numpy_iterator())
    np.testing.assert_allclose(found[0][0], [0, -1, -np.cos(1)], 1e-6)
    np.testing.assert_allclose(found[1][0], [0, *np.cos(range(4))], 1e-6)
    assert [row[1:] for row in found] == [(2**41, b"2"), (2**42, b"4")]


def test_what_the_function_closes_over_is_read_once():
    dataset = tf.data.Dataset.range(5).batch(3)
    for scale in (2, 5):
        dataset = dataset.map(lambda x: jnp.multiply(x, scale))  # noqa: B023
    assert np.concatenate(list(dataset)).tolist() == [0, 10, 20, 30, 40]


def test_open_sizes_that_differ_are_never_taken_for_one():
    pairs = tf.data.Dataset.range(2, 3).map(lambda n: (tf.range(n), tf.range(n + 1)))
    joined = pairs.map(lambda a, b: jnp.concatenate([a, b])).get_single_element()
    assert joined.tolist() == [0, 1, 0, 1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="open sizes of one axis"):
        pairs.map(jnp.add).get_single_element()


def test_effects_are_refused():
    with pytest.raises(TypeError, match="cannot print"):
        tf.data.Dataset.range(2).map(lambda x: (jax.debug.print("{}", jnp.sin(x)), x)[1])
