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


@pytest.mark.parametrize(
    ("name", "options", "values"),
    [
        ("Hashing", {"num_bins": 7, "mask_value": ""}, WORDS),
        ("Hashing", {"num_bins": 5, "salt": 3, "output_mode": "count"}, NUMBERS),
        ("Normalization", {}, IMAGES),
        ("Discretization", {"num_bins": 4}, IMAGES[0, 0]),
        ("CategoryEncoding", {"num_tokens": 13, "output_mode": "multi_hot"}, abs(NUMBERS)),
        ("CenterCrop", {"height": 4, "width": 5}, IMAGES),
        ("Resizing", {"height": 4, "width": 6, "crop_to_aspect_ratio": True}, IMAGES),
        ("AutoContrast", {}, IMAGES),
    ],
)
def test_the_other_layers_in_batches_of_open_size(tensorflow, name, options, values):
    import keras

    found = []
    for library in (tf, tensorflow):
        layer = getattr(keras.layers, name)(**options)
        dataset = library.data.Dataset.from_tensor_slices(values).batch(2)
        if hasattr(layer, "adapt"):
            layer.adapt(dataset)
        found.append(plain(list(dataset.map(layer))))
    assert_same(*found, 1e-3)


AUGMENTATIONS = {
    "RandomFlip": (),
    "RandomRotation": (0.2,),
    "RandomZoom": (0.3,),
    "RandomTranslation": (0.2, 0.2),
    "RandomCrop": (5, 4),
    "RandomContrast": (0.5,),
    "RandomBrightness": (0.3,),
    "RandomShear": (0.2, 0.2),
    "RandomErasing": (),
    "RandomHue": (0.5,),
    "MixUp": (),
    "CutMix": (),
}


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_an_augmentation_has_keras_own_distribution(name):
    import keras

    layer = getattr(keras.layers, name)(*AUGMENTATIONS[name], seed=1)
    ramps = np.float32(np.indices((2, 9, 7, 3)).T @ [60, 14, 8, 9]).T
    dataset = tf.data.Dataset.from_tensor_slices(ramps).repeat(200).batch(2)
    found = np.stack(list(dataset.map(layer)))
    expected = np.stack([layer(ramps) for _ in range(200)])
    assert found.shape == expected.shape
    for measure in (np.mean, np.std):
        assert abs(measure(found, 0) - measure(expected, 0)).mean() < 0.2 * expected.std(0).mean()


def test_a_layer_made_of_layers():
    import keras

    dataset = tf.data.Dataset.from_tensors(IMAGES).repeat(6).map(keras.layers.RandAugment())
    found = np.stack(list(dataset))
    assert 0 <= found.min() < found.max() <= 255
    assert len({x.tobytes() for x in found}) > 3


def test_seeded_layers_draw_alike_and_afresh_in_each_epoch():
    import keras

    def epochs():
        first, second = (
            keras.Sequential([keras.layers.RandomBrightness(0.3, seed=4)]) for _ in "ab"
        )
        dataset = tf.data.Dataset.from_tensor_slices(IMAGES)
        dataset = dataset.map(lambda x: (first(x, training=True), second(x), first(x)))
        return np.array([list(dataset), list(dataset)])

    found = epochs()
    np.testing.assert_array_equal(found, epochs())
    np.testing.assert_array_equal(found[:, :, 0], found[:, :, 1])
    assert len({x.tobytes() for x in found[:, :, 1:].reshape(8, -1)}) == 8


def test_an_augmentation_rests_outside_training():
    import keras

    layer = keras.layers.Pipeline([keras.layers.RandomFlip(), keras.layers.Rescaling(2.0)])
    dataset = tf.data.Dataset.from_tensors(IMAGES).map(lambda x: layer(x, training=False))
    np.testing.assert_array_equal(dataset.get_single_element(), 2 * IMAGES)
