"""Keras's preprocessing layers give in a map what they give at once, and adapt to our datasets."""

import numpy as np
import pytest
from twins import assert_same, plain

import stoker.tf as tf

TEXTS = np.array([b"The cat, the <br />HAT!", b"", "a café: b a".encode(), b"zebra the a"], object)
WORDS = np.array([[b"a", b"b", b""], [b"x", b"a", b"a"], [b"y", b"zz", b"b"]], object)
NUMBERS = np.int64([[5, 0, 7], [7, -4, 12], [5, 5, 3]])
IMAGES = np.random.default_rng(0).integers(0, 256, (2, 9, 7, 3)).astype("f")


@pytest.mark.parametrize(
    ("name", "options", "values"),
    [
        ("TextVectorization", {"max_tokens": 6, "output_sequence_length": 7}, TEXTS),
        ("TextVectorization", {"ngrams": 2, "output_mode": "count"}, TEXTS),
        ("TextVectorization", {"split": "character", "standardize": "lower"}, TEXTS[:, None]),
        ("StringLookup", {"max_tokens": 6, "num_oov_indices": 3, "mask_token": ""}, WORDS),
        ("StringLookup", {"max_tokens": 4, "output_mode": "multi_hot"}, WORDS),
        ("StringLookup", {"vocabulary": list("abcdef"), "invert": True}, NUMBERS),
        ("IntegerLookup", {"max_tokens": 5, "num_oov_indices": 2, "mask_token": 0}, NUMBERS),
        ("IntegerLookup", {"max_tokens": 3, "output_mode": "one_hot"}, NUMBERS[:, :1]),
        ("Rescaling", {"scale": 1 / 127.5, "offset": -1}, IMAGES),
        ("Resizing", {"height": 5, "width": 11}, IMAGES),
    ],
)
def test_a_layer_in_a_map(tensorflow, name, options, values):
    import keras

    ours, theirs = (getattr(keras.layers, name)(**options) for _ in range(2))
    dataset = tf.data.Dataset.from_tensors(values)
    if hasattr(ours, "adapt") and "vocabulary" not in options:
        ours.adapt(dataset)
        theirs.adapt(tensorflow.data.Dataset.from_tensors(values))
        assert ours.get_vocabulary() == theirs.get_vocabulary()
    expected = tensorflow.data.Dataset.from_tensors(values).map(theirs).get_single_element()
    assert_same(plain(dataset.map(ours).get_single_element()), plain(expected), 1e-4)
