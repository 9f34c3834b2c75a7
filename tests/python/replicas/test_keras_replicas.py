"""Keras over replicas, against the same examples on a single unit."""

import jax
import keras
import numpy as np
import pytest
from replica_cases import assert_close, fit, measure, on_each, random_rows, units

from stoker import errors, ipu, replicas
from stoker._jax import updates
from stoker.data import Dataset


def test_fit_gives_the_weights_and_metrics_of_one_unit():
    expected = fit(1, 16)
    assert_close(fit(2, 8), expected)
    assert_close(fit(8, 2, steps_per_execution=3, source="unknown length"), expected)


def test_replicas_without_a_batch_count_for_nothing():
    """The last step of an epoch has a batch for three replicas of four."""
    assert_close(fit(4, 4, examples=44, steps_per_execution=2), fit(1, 16, examples=44))


def test_metrics_that_are_not_sums_see_the_batches_in_order():
    assert_close(measure(4), measure(1))


@pytest.mark.parametrize(
    ("update", "only_adds"),
    [
        (lambda a, b, x: [a + x + 1, b - x], True),
        (lambda a, b, x: [a, jax.debug.callback(lambda b: None, b) or b + x], True),
        (lambda a, b, x: [a, x - b], False),
        (lambda a, b, x: [a + a, b], False),
        (lambda a, b, x: [b + x, a + x], False),
        (lambda a, b, x: [a, x], False),
        (lambda a, b, x: [a, (b + x).astype("int32").astype("float32")], False),
    ],
)
def test_only_plain_sums_take_the_short_way(update, only_adds):
    @jax.jit
    def step(state, x):
        recorded, doubled = updates.record(lambda old: (update(*old, x), 2 * old[0]), state)
        assert recorded.only_adds() == only_adds
        return recorded(state[::-1]), doubled

    a, b, x = np.float32([1, 2, 4])
    assert_close(step([a, b], x), (update(b, a, x), 2 * a))


def test_each_replica_has_its_own_dropout():
    with units(2):
        model = keras.Sequential(
            [
                keras.Input((64,)),
                keras.layers.Dropout(0.5),
                keras.layers.Dense(1, None, False, "zeros"),
            ]
        )
        model.compile(keras.optimizers.SGD(1.0), "mae")
        ones = np.ones((2, 64), "f"), np.ones((2, 1), "f")
        model.fit(Dataset.from_tensor_slices(ones).batch(1), verbose=0, shuffle=False)
    assert set(model.get_weights()[0].ravel()) == {0, 1, 2}


def test_a_step_that_cannot_be_averaged_is_refused():
    class Model(keras.Sequential):
        def train_step(self, state, data):
            return {}, state

    with units(2):
        model = Model([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        pairs = Dataset.from_tensor_slices((np.ones((4, 1), "f"),) * 2).batch(2)
        with pytest.raises(ValueError, match="must call stateless_apply"):
            model.fit(pairs, verbose=0, shuffle=False)


def test_a_stateful_layer_is_refused():
    with units(2):
        recurrent = keras.layers.SimpleRNN(1, stateful=True, name="memory")
        model = keras.Sequential([keras.Input((1, 1), 2), recurrent])
        model.compile("sgd", "mse")
        pairs = Dataset.from_tensor_slices((np.ones((4, 1, 1), "f"), np.ones(4, "f"))).batch(2)
        with pytest.raises(ValueError, match="layer memory carries its state"):
            model.fit(pairs, verbose=0, shuffle=False)


def test_an_averaging_optimiser_in_a_loop_of_ones_own():
    rows = random_rows(4, 3)
    with units(4) as strategy:
        optimizer = replicas.averaging(keras.optimizers.SGD(1.0), group_size=2)
        optimizer.build([keras.Variable(np.zeros(3, "f"))])
        state = [variable.value for variable in optimizer.variables]

        def update(gradient):
            return optimizer.stateless_apply(state, [gradient], [jax.numpy.zeros(3)])[0][0]

        weights = on_each(strategy, update, rows)
    assert_close(weights, -np.repeat(rows.reshape(2, 2, 3).mean(1), 2, 0))


def test_the_layer_that_assumes_equality():
    layer = ipu.layers.AssumeEqualAcrossReplicas(check=True)
    with units(2) as strategy:
        assert_close(on_each(strategy, layer, np.ones((2, 3))), np.ones((2, 3)))
        with pytest.raises(errors.InvalidArgumentError, match="assumed equal"):
            on_each(strategy, layer, random_rows(2, 3))
