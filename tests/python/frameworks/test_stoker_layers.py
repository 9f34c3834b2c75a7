"""stoker.layers in models, beside Keras's own layers."""

import keras
import numpy as np
import pytest

import stoker
from stoker import ipu, layers, nn

RNG = np.random.default_rng(0)
IDS = RNG.integers(9, size=(16, 5)).astype(np.int32)
TARGETS = RNG.normal(size=(16, 3)).astype(np.float32)


@pytest.fixture(autouse=True)
def _on_the_device():
    with stoker.Strategy().scope():
        yield


def make_model(*stack):
    model = keras.Sequential([keras.Input((5,), dtype="int32"), *stack])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model


def losses(model):
    history = model.fit(IDS, TARGETS, batch_size=8, epochs=3, shuffle=False, verbose=0)
    return history.history["loss"]


def test_a_model_trains_as_with_keras_layers_and_is_saved(tmp_path):
    ours = make_model(
        ipu.keras.layers.Embedding(9, 4),
        layers.GroupNormalization(2),
        ipu.layers.PopnnLSTM(4, return_sequences=True, activation="tanh"),
        layers.InstanceNormalization(center=False),
        layers.LayerNormalization(scale=False),
        layers.GRU(3, reset_after=False),
    )
    theirs = make_model(
        keras.layers.Embedding(9, 4),
        keras.layers.GroupNormalization(2),
        keras.layers.LSTM(4, return_sequences=True),
        keras.layers.GroupNormalization(4, center=False),
        keras.layers.GroupNormalization(1, scale=False),
        keras.layers.GRU(3, reset_after=False),
    )
    np.testing.assert_array_equal(ours.layers[2].bias.numpy().ravel(), theirs.layers[2].cell.bias)
    for source, target in zip(ours.trainable_weights, theirs.trainable_weights, strict=True):
        target.assign(source.numpy().reshape(target.shape))
    np.testing.assert_allclose(losses(ours), losses(theirs), 1e-3)
    ours.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded.predict_on_batch(IDS), ours.predict_on_batch(IDS))


def test_a_host_embedding_trains_only_in_fit():
    table = RNG.normal(size=(9, 3)).astype(np.float32)
    pool = keras.layers.GlobalAveragePooling1D
    theirs = make_model(keras.layers.Embedding(9, 3, weights=[table.copy()]), pool())
    ours = make_model(layers.HostEmbedding(nn.HostEmbedding(table, 0.1)), pool())
    ours.evaluate(IDS, TARGETS, verbose=0)
    np.testing.assert_allclose(losses(ours), losses(theirs), 1e-5)
    np.testing.assert_allclose(table, theirs.get_weights()[0], atol=1e-6)


def test_a_stateful_layer_carries_on():
    x = RNG.normal(size=(6, 2, 3)).astype(np.float32)
    layer = layers.LSTM(4, stateful=True, time_major=True, return_state=True)
    whole = layer(x)
    layer.reset_state()
    layer(x[:3])
    np.testing.assert_allclose(layer(x[3:]), whole, atol=1e-6)


def test_dropout_acts_only_in_training():
    x = np.ones((4, 3, 50), np.float32)
    for layer in (layers.Dropout(0.5, seed=(1, 2)), layers.GRU(2, dropout=0.5)):
        np.testing.assert_array_equal(layer(x), layer(x))
        assert not np.array_equal(layer(x, training=True), layer(x, training=True))


def test_the_ipus_defaults_and_limits():
    config = ipu.layers.GroupNormalization().get_config()
    assert layers.GroupNormalization.from_config(config).strided_channel_grouping
    with pytest.raises(ValueError, match="only go_backwards=False"):
        ipu.layers.PopnnGRU(3, go_backwards=True)


def test_the_ipus_op_level_state_is_cell_then_output():
    x = RNG.normal(size=(4, 2, 3)).astype(np.float32)
    for make in (ipu.ops.rnn_ops.PopnnGRU, ipu.rnn_ops.PopnnLSTM):
        rnn = make(5, weights_initializer="glorot_normal")
        outputs, state = rnn(x)
        np.testing.assert_allclose(rnn(x[2:], rnn(x[:2])[1])[0], outputs[2:], atol=1e-6)
    np.testing.assert_array_equal(state[1], outputs[-1])
