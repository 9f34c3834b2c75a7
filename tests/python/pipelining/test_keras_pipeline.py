"""A Sequential model that is cut into stages, against Keras's own steps on XLA:CPU."""

import warnings

import jax
import numpy as np
import pytest

import stoker
from stoker import pipelining

CPU = jax.devices("cpu")[0]


@pytest.fixture(scope="module", autouse=True)
def strategy():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*share cores")
        with stoker.config.applied({"auto_select_units": 2}):
            yield stoker.Strategy()


@pytest.fixture
def keras():
    import keras

    return keras


def assert_same_weights(ours, theirs):
    for a, b in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-5)


def test_a_cut_model_trains_evaluates_predicts_and_reloads(strategy, keras, tmp_path):
    def make():
        keras.utils.set_random_seed(0)
        layers = keras.layers
        return keras.Sequential(
            [
                keras.Input((4,), dtype="int32"),
                layers.Embedding(9, 6, mask_zero=True),
                pipelining.RecomputationCheckpoint(),
                layers.Dense(5, "tanh", kernel_regularizer="l2"),
                layers.GlobalAveragePooling1D(),
                layers.Dense(3, "softmax"),
            ]
        )

    def use(model, *data):
        model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", metrics=["acc"])
        history = model.fit(*data, shuffle=False, verbose=0).history
        scores = model.evaluate(x[:32], y[:32], verbose=0)
        return [*history["loss"], *history["acc"], *scores], model.predict(x[:6], verbose=0)

    random = np.random.default_rng(0)
    x, y = random.integers(9, size=(614, 4), dtype=np.int32), random.integers(3, size=614)
    x[:, 0] = 1
    with jax.default_device(CPU):
        plain = make()
        scores, predictions = use(plain, x, y)
    with strategy.scope():
        mode = pipelining.RecomputationMode.RecomputeAndBackpropagateInterleaved
        cut = pipelining.PipelineSequential.cut(make(), [3], 4, recomputation_mode=mode)
        ours = use(cut, stoker.data.Dataset.from_tensor_slices((x, y)).batch(32))
        cut.save(tmp_path / "model.keras")
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(ours[0], scores, rtol=1e-4)
    np.testing.assert_allclose(ours[1], predictions, rtol=1e-3)
    assert_same_weights(cut, plain)
    assert_same_weights(loaded, plain)
    assert [len(stage) for stage in loaded.stages] == [3, 2]


def test_state_moves_on_with_each_micro_batch(strategy, keras):
    def stages():
        keras.utils.set_random_seed(0)
        layers = keras.layers
        first = [keras.Input((4,)), layers.Dense(6), layers.BatchNormalization(momentum=0.5)]
        return [
            [*first, layers.Dropout(0.3, seed=1)],
            [layers.BatchNormalization(), layers.Dense(1)],
        ]

    x = np.random.default_rng(0).normal(size=(96, 4)).astype(np.float32)
    with jax.default_device(CPU):
        plain = keras.Sequential([layer for stage in stages() for layer in stage])
        plain.compile(keras.optimizers.SGD(0.1, gradient_accumulation_steps=4), "mse")
        plain.fit(x, x[:, 0], batch_size=8, shuffle=False, verbose=0)
    with strategy.scope():
        piped = pipelining.PipelineSequential(stages(), 4)
        piped.compile(keras.optimizers.SGD(0.1), "mse")
        piped.fit(x, x[:, 0], batch_size=32, shuffle=False, verbose=0)
    assert_same_weights(piped, plain)


def test_bad_cuts_are_refused(keras):
    model = keras.Sequential([keras.layers.Dense(2), keras.layers.Dense(2)])
    for cuts in ([0], [2], [1, 1], []):
        with pytest.raises(ValueError, match=r"cuts must rise|two stages"):
            pipelining.PipelineSequential.cut(model, cuts, 2)
