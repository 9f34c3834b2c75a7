"""What public pipelines use that no single call can show: crops, loops, tables and scopes."""

import collections
import io

import numpy as np
import pytest
from PIL import Image

import stoker.tf as tf

rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {"subsampling": n}) for n in range(3)]
    + [("RGB", {"progressive": True}), ("L", {}), ("CMYK", {})],
)
def test_a_window_has_the_whole_images_pixels(mode, options):
    file = io.BytesIO()
    Image.fromarray(rng.integers(0, 256, (67, 99, 3), np.uint8)).convert(mode).save(
        file, "JPEG", **options
    )
    starts = rng.integers(0, (67, 99), (150, 2))
    windows = np.concatenate([starts, rng.integers(1, (68, 100) - starts)], 1)
    for settings in ({}, {"fancy_upscaling": False}):
        whole = tf.io.decode_jpeg(file.getvalue(), 3, **settings)
        crops = tf.data.Dataset.from_tensor_slices(windows).map(
            lambda window, settings=settings: tf.io.decode_and_crop_jpeg(
                file.getvalue(), window, 3, **settings
            )
        )
        for (top, left, height, width), crop in zip(windows, crops, strict=True):
            np.testing.assert_array_equal(crop, whole[top : top + height, left : left + width])


@pytest.mark.parametrize("boxes", [np.zeros((1, 0, 4), "f"), np.float32([[[0.1, 0.5, 0.4, 0.9]]])])
def test_crops_have_tensorflows_distribution(tensorflow, boxes):
    def crops(tf):
        def crop(_):
            begin, size, corners = tf.image.sample_distorted_bounding_box(
                [300, 500, 3], boxes, 3, 0.6, (0.5, 1.5), (0.08, 0.9), 5, True
            )
            return tf.concat(
                [tf.cast(tf.concat([begin, size], 0), tf.float32) / 500, corners[0, 0]], 0
            )

        return next(iter(tf.data.Dataset.range(4000).map(crop).batch(4000))).numpy()

    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(
            statistic(crops(tf), 0), statistic(crops(tensorflow), 0), atol=0.02
        )


def test_a_stateless_crop_depends_on_its_seed_alone():
    def crop(seed):
        found = tf.image.stateless_sample_distorted_bounding_box(
            [90, 90, 3], [[[0, 0, 1, 1]]], seed
        )
        return np.asarray(found.bboxes).tolist()

    assert (
        crop([1, 2])
        == crop([1, 2])
        != crop(tf.random.fold_in([1, 2], 0))
        != crop(tf.random.fold_in([1, 2], 1))
    )


def test_a_loop_draws_anew_and_checks_in_each_turn():
    def draws(count):
        def step(i, array):
            tf.debugging.assert_less(i, 5, "too far")
            return i + 1, array.write(i, tf.random.uniform((), seed=1))

        array = tf.TensorArray(tf.float32, count)
        return tf.while_loop(lambda i, _: i < count, step, (0, array))[1].stack()

    iterator = iter(tf.data.Dataset.from_tensor_slices([5, 5, 6]).map(draws))
    assert len({*next(iterator).tolist(), *next(iterator).tolist()}) == 10
    with pytest.raises(tf.errors.InvalidArgumentError, match="too far"):
        next(iterator)


def test_a_costly_pattern_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="too costly"):
        tf.strings.regex_full_match("a" * 60 + "cb", "(a|aa)+b")


@pytest.mark.parametrize("text", ["a\t7\né\t9\n", "\ufeffa\t7\r\né\t9\r\n\r\n"])
def test_a_vocabulary_file_as_editors_save_it(tensorflow, tmp_path, text):
    def looked_up(tf, path, column):
        entries = tf.lookup.TextFileInitializer(str(path), tf.string, 0, tf.int64, column)
        table = tf.lookup.StaticVocabularyTable(entries, 5)
        return table[tf.strings.split(["é x a", "", "yy"])].to_list(), int(table.size())

    (tmp_path / "saved").write_bytes(text.encode())
    (tmp_path / "clean").write_bytes("a\t7\né\t9\n".encode())
    for column in (1, tf.lookup.TextFileIndex.LINE_NUMBER):
        assert looked_up(tf, tmp_path / "saved", column) == looked_up(
            tensorflow, tmp_path / "clean", column
        )


def test_nest_is_tensorflows(tensorflow):
    pair = collections.namedtuple("pair", "a b")
    structure = {"z": [1, None], "a": pair(2, (3,)), "m": collections.OrderedDict(b=4, a=5)}
    for use in (
        lambda nest: nest.flatten(structure),
        lambda nest: nest.pack_sequence_as(structure, list("abcdef")),
        lambda nest: nest.map_structure(lambda a, b: f"{a}{b}", structure, structure),
    ):
        assert repr(use(tf.nest)) == repr(use(tensorflow.nest))
    with pytest.raises(ValueError, match="structures differ"):
        tf.nest.map_structure(max, [1], [1, 2])


def test_scopes_keep_their_checks():
    def checked(x):
        assert not tf.executing_eagerly()
        assert tf.get_static_value(x) is None
        with tf.name_scope("a"), tf.init_scope(), tf.control_dependencies([tf.gather([1], x)]):
            return x

    iterator = iter(tf.data.Dataset.range(2).map(checked))
    assert next(iterator) == 0
    assert tf.executing_eagerly()
    with pytest.raises(tf.errors.InvalidArgumentError, match="gather"):
        next(iterator)
    assert tf.distribute.InputContext(num_replicas_in_sync=4).get_per_replica_batch_size(8) == 2


def test_pixels_below_256_warn_that_it_wraps():
    with pytest.warns(UserWarning, match="256 does not fit uint8"):
        assert not tf.less(tf.constant([0, 255], tf.uint8), 256).any()
