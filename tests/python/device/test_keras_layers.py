"""A model of each of Keras's layer families trains to the losses that it reaches on XLA:CPU.

`make test` runs a few of them, and `make test-keras` all.
"""

import os

import jax
import keras
import numpy as np
import pytest
from keras import layers as kl
from parity import stoker_device

VECTOR, SEQUENCE, IMAGE, VOLUME, TOKENS = (12,), (7, 6), (9, 8, 4), (5, 6, 4, 2), (7,)
VOCABULARY = 11


def attention(layer):
    return lambda x: layer(x, x, use_causal_mask=True)


def merged(x):
    pair = [kl.Dense(5)(x), kl.Dense(5)(x)]
    merges = kl.Add, kl.Average, kl.Maximum, kl.Minimum, kl.Multiply, kl.Subtract
    return kl.Concatenate()([merge()(pair) for merge in merges] + [kl.Dot(1, normalize=True)(pair)])


def activations(x):
    names = [
        "elu",
        "selu",
        "gelu",
        "silu",
        "mish",
        "softplus",
        "softsign",
        "hard_sigmoid",
        "log_softmax",
        "sparsemax",
    ]
    each = [*map(kl.Activation, names), kl.PReLU(), kl.LeakyReLU(), kl.ReLU(1.0), kl.Softmax()]
    return kl.Concatenate()([layer(x) for layer in each])


FAMILIES = {
    "dense": (
        VECTOR,
        lambda: [kl.Dense(9, "relu"), kl.EinsumDense("ab,bcd->acd", (3, 4), bias_axes="d")],
    ),
    "activations": (VECTOR, lambda: [kl.Dense(6), activations]),
    "merging": (VECTOR, lambda: [merged]),
    "conv1d": (
        SEQUENCE,
        lambda: [kl.Conv1D(6, 3, padding="causal", dilation_rate=2), kl.Conv1D(4, 2, 2, groups=2)],
    ),
    "conv2d": (
        IMAGE,
        lambda: [kl.Conv2D(6, 3, 2, "same", activation="relu"), kl.Conv2D(4, 2, groups=2)],
    ),
    "conv3d": (VOLUME, lambda: [kl.Conv3D(4, 2), kl.Conv3DTranspose(3, 2, 2)]),
    "transposed": (
        IMAGE,
        lambda: [
            kl.Conv2DTranspose(3, 3, 2, "same"),
            kl.Reshape((-1, 3)),
            kl.Conv1DTranspose(2, 4, 3),
        ],
    ),
    "depthwise": (
        IMAGE,
        lambda: [kl.Conv2D(4, 1), kl.DepthwiseConv2D(3, 2, "same", 2), kl.SeparableConv2D(5, 2)],
    ),
    "depthwise1d": (SEQUENCE, lambda: [kl.SeparableConv1D(5, 2), kl.DepthwiseConv1D(3)]),
    "pooling1d": (
        SEQUENCE,
        lambda: [
            kl.Dense(4),
            kl.MaxPooling1D(3, 1),
            kl.AveragePooling1D(2, padding="same"),
            kl.GlobalMaxPooling1D(),
        ],
    ),
    "pooling2d": (
        IMAGE,
        lambda: [
            kl.Dense(4),
            kl.MaxPooling2D(3, 2, "same"),
            kl.AveragePooling2D(3, 1, "same"),
            kl.GlobalAveragePooling2D(),
        ],
    ),
    "pooling3d": (VOLUME, lambda: [kl.Dense(4), kl.MaxPooling3D(2, 1), kl.AveragePooling3D(2)]),
    "reshaping": (
        IMAGE,
        lambda: [
            kl.Dense(4),
            kl.ZeroPadding2D(),
            kl.UpSampling2D(interpolation="bilinear"),
            kl.Cropping2D(3),
            kl.Permute((3, 1, 2)),
        ],
    ),
    "norms": (
        IMAGE,
        lambda: [
            kl.Dense(8),
            kl.BatchNormalization(),
            kl.GroupNormalization(2),
            kl.LayerNormalization(),
            kl.RMSNormalization(),
            kl.UnitNormalization(),
        ],
    ),
    "spectral_norm": (VECTOR, lambda: [kl.SpectralNormalization(kl.Dense(5))]),
    "noise": (
        IMAGE,
        lambda: [
            kl.Dense(4),
            kl.Dropout(0.2),
            kl.SpatialDropout2D(0.2),
            kl.GaussianNoise(0.1),
            kl.AlphaDropout(0.1),
        ],
    ),
    "augmentation": (
        IMAGE,
        lambda: [
            kl.RandomFlip(),
            kl.RandomRotation(0.1),
            kl.RandomZoom(0.2),
            kl.Resizing(5, 5),
            kl.Dense(4),
        ],
    ),
    "embedding": (
        TOKENS,
        lambda: [kl.Embedding(VOCABULARY, 5, mask_zero=True), kl.GlobalAveragePooling1D()],
    ),
    "lstm": (TOKENS, lambda: [kl.Embedding(VOCABULARY, 5, mask_zero=True), kl.LSTM(6)]),
    "gru": (
        SEQUENCE,
        lambda: [kl.Bidirectional(kl.GRU(5, return_sequences=True)), kl.SimpleRNN(4)],
    ),
    "conv_lstm": (VOLUME, lambda: [kl.TimeDistributed(kl.Dense(2)), kl.ConvLSTM2D(3, 2)]),
    "attention": (SEQUENCE, lambda: [attention(kl.MultiHeadAttention(2, 4, dropout=0.1))]),
    "grouped_attention": (SEQUENCE, lambda: [attention(kl.GroupQueryAttention(4, 4, 2))]),
    "plain_attention": (
        SEQUENCE,
        lambda: [kl.Dense(4), lambda x: kl.AdditiveAttention()([kl.Attention(True)([x, x]), x])],
    ),
    "spectrogram": ((40, 1), lambda: [kl.Dense(1), kl.STFTSpectrogram("psd", 16, 8, 16)]),
    "ctc": (SEQUENCE, lambda: [kl.Dense(5)]),
}
MIXED = ["dense", "conv2d", "depthwise", "norms", "lstm", "attention"]
CASES = [(family, "float32") for family in FAMILIES]
CASES += [(family, policy) for policy in ("mixed_bfloat16", "mixed_float16") for family in MIXED]
QUICK = [("lstm", "float32"), ("depthwise", "mixed_bfloat16")]
TOLERANCES = {"float32": 1e-4, "mixed_float16": 5e-3, "mixed_bfloat16": 3e-2}


def losses(family, policy, device):
    shape, make_layers = FAMILIES[family]
    chance = np.random.default_rng(0)
    x = chance.normal(size=(24, *shape)).astype("f")
    if shape == TOKENS:
        x = chance.integers(0, VOCABULARY, x.shape, np.int32)
    y = chance.integers(1, 5, (24, 3) if family == "ctc" else 24, np.int32)
    with jax.default_device(device):
        keras.utils.set_random_seed(0)
        keras.config.set_dtype_policy(policy)
        try:
            output = start = keras.Input(shape, dtype=x.dtype.name)
            for layer in make_layers():
                output = layer(output)
            if family != "ctc":
                output = kl.Dense(5, "softmax", dtype="float32")(kl.Flatten()(output))
            model = keras.Model(start, output)
            loss = "ctc" if family == "ctc" else "sparse_categorical_crossentropy"
            model.compile(keras.optimizers.Adam(3e-3), loss)
        finally:
            keras.config.set_dtype_policy("float32")
        history = model.fit(x, y, batch_size=8, epochs=5, shuffle=False, verbose=0)
        assert {weight.value.device for weight in model.weights} == {device}
    return history.history["loss"]


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize(("family", "policy"), CASES if os.getenv("ALL_KERAS_LAYERS") else QUICK)
def test_losses_match_the_cpu(family, policy):
    expected = losses(family, policy, jax.devices("cpu")[0])
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(
        losses(family, policy, stoker_device()), expected, TOLERANCES[policy]
    )
