import numpy as np
import pytest
from twins import assert_maps_alike, assert_same, plain

import stoker.tf as tf
from stoker import errors

rng = np.random.default_rng(0)
IMAGES = rng.integers(0, 256, (3, 13, 18, 3), np.uint8)
METHODS = ["nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian"]


def picture(height, width, channels, dtype=np.uint8):
    waves = np.sin(np.arange(height * width * channels).reshape(height, width, channels) ** 0.7)
    return ((waves + 1) / 2 * np.iinfo(dtype).max).astype(dtype)


@pytest.fixture(scope="module")
def jpegs(tensorflow):
    encode = tensorflow.io.encode_jpeg
    files = [encode(picture(33, 47, 3)), encode(picture(8, 9, 1)), encode(picture(1, 1, 3))]
    files.append(encode(picture(40, 21, 3), progressive=True, chroma_downsampling=False))
    return [file.numpy() for file in files]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"channels": 1},
        {"channels": 3, "ratio": 2},
        {"fancy_upscaling": False},
        {"dct_method": "INTEGER_ACCURATE"},
    ],
)
def test_jpeg_pixels_are_tensorflows(tensorflow, jpegs, options):
    def decode(tf, file):
        return tf.io.decode_jpeg(file, **options), tf.io.extract_jpeg_shape(file)

    assert_maps_alike(tensorflow, decode, jpegs)


@pytest.mark.parametrize("channels", [0, 1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_pixels_are_tensorflows(tensorflow, channels, dtype):
    files = [tensorflow.io.encode_png(picture(5, 7, n, dtype)).numpy() for n in (1, 2, 3, 4)]

    def decode(tf, file):
        wide = tf.io.decode_image(file, channels, tf.float32)
        return tf.io.decode_png(file, channels, dtype), tf.io.decode_image(file, channels), wide

    assert_maps_alike(tensorflow, decode, files)


def test_tensorflow_reads_what_is_encoded(tensorflow):
    for pixels in (picture(9, 4, 2), picture(70, 90, 3, np.uint16)):
        decoded = tensorflow.io.decode_png(tf.io.encode_png(pixels).numpy(), dtype=pixels.dtype)
        np.testing.assert_array_equal(decoded, pixels)
    pixels = picture(120, 150, 3)
    files = [module.io.encode_jpeg(pixels, quality=80).numpy() for module in (tf, tensorflow)]
    np.testing.assert_array_equal(*map(tensorflow.io.decode_jpeg, files))


def test_damaged_images_are_errors_that_name_their_record(write_records):
    jpeg, png = tf.io.encode_jpeg(picture(64, 64, 3)), tf.io.encode_png(picture(9, 9, 3))
    bad = [
        b"",
        b"GIF89a",
        *(file[: len(file) * n // 8] for file in (jpeg, png) for n in range(1, 8)),
    ]
    iterator = iter(tf.data.TFRecordDataset(write_records([*bad, png])).map(tf.io.decode_image))
    for number in range(len(bad)):
        with pytest.raises(errors.InvalidArgumentError, match=f"record {number} .*(JPEG|PNG|GIF)"):
            next(iterator)
    assert next(iterator).shape == (9, 9, 3)
    cut = jpeg[: len(jpeg) * 7 // 8]
    saved = tf.io.decode_jpeg(cut, try_recover_truncated=True, acceptable_fraction=0.4)
    np.testing.assert_array_equal(saved[:16], tf.io.decode_jpeg(jpeg)[:16])


@pytest.mark.parametrize("method", [*METHODS, "mitchellcubic"])
def test_resize_agrees_with_tensorflow(tensorflow, method):
    def resize(tf, image):
        sources = image, image[None, :, :, :1], tf.cast(tf.tile(image[:1], [1, 1, 3]), tf.float32)
        return tuple(
            tf.image.resize(source, size, method, antialias=antialias)
            for source, size in zip(
                sources * 2, [(5, 7), (29, 11), (2, 40), (26, 36), (1, 1), (3, 5)], strict=True
            )
            for antialias in (False, True)
        )

    assert_maps_alike(tensorflow, resize, IMAGES, 2e-3)


CASES = {
    "geometry": lambda image, x: (
        image.flip_left_right(x),
        image.flip_up_down(x),
        image.transpose(x),
        *(image.rot90(x, k) for k in range(4)),
        image.central_crop(x, 0.6),
        image.crop_to_bounding_box(x, 1, 2, 5, 6),
        image.pad_to_bounding_box(x, 1, 2, 20, 21),
        image.resize_with_crop_or_pad(x, 8, 23),
        image.resize_with_crop_or_pad(x, 16, 5),
    ),
    "aspect": lambda image, x: (
        image.resize_with_pad(x, 9, 30),
        image.resize(x, (10, 10), preserve_aspect_ratio=True),
    ),
    "colour": lambda image, x: (
        image.adjust_brightness(x, 0.2),
        image.adjust_contrast(x, 1.7),
        image.adjust_saturation(x, 1.4),
        image.adjust_hue(x, -0.3),
        image.adjust_gamma(x, 0.5),
        image.grayscale_to_rgb(image.rgb_to_grayscale(x)),
    ),
    "types": lambda image, x: (
        *(image.convert_image_dtype(x, kind) for kind in ("float32", "uint8", "uint16", "int8")),
        image.per_image_standardization(x),
        image.rgb_to_hsv(image.convert_image_dtype(x, "float32")),
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", ["bytes", "floats", "batches"])
def test_agrees_with_tensorflow(tensorflow, name, kind):
    assert_maps_alike(
        tensorflow,
        lambda tf, x: CASES[name](tf.image, x),
        IMAGES if kind == "bytes" else IMAGES.astype("f") / 255,
        1 if (name, kind) == ("colour", "bytes") else 1e-4,  # rounding may tip a level
        lambda rows: rows.batch(2) if kind == "batches" else rows,
    )


def test_random_crops_and_flips_cover_all_outcomes():
    image = np.arange(12, dtype=np.uint8).reshape(3, 4, 1)

    def augment(x):
        return tf.image.random_crop(tf.image.random_flip_left_right(x), [2, 2, 1])

    crops = tf.data.Dataset.from_tensors(image).repeat(400).map(augment)
    assert crops.element_spec == tf.TensorSpec([2, 2, 1], tf.uint8)
    windows = [
        x[i : i + 2, j : j + 2] for x in (image, image[:, ::-1]) for i in (0, 1) for j in (0, 1, 2)
    ]
    assert {crop.tobytes() for crop in crops} == {window.tobytes() for window in windows}


def test_one_seed_flips_an_image_and_its_mask_together():
    def flip(x):
        image, seed = tf.image, [tf.cast(x[0, 0, 0, 0], tf.int32), 1]
        pair = (image.random_flip_up_down(x, seed=4) for _ in range(2))
        return *pair, *(image.stateless_random_brightness(x, 0.3, seed) for _ in range(2))

    batch = np.repeat(IMAGES, 20, 0)
    (a, b, c, d), *_ = tf.data.Dataset.from_tensors(batch).map(flip)
    assert_same(plain([a, c]), plain([b, d]))
    assert 15 < sum(np.array_equal(x, y) for x, y in zip(a, batch, strict=True)) < 45


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_jpeg_is_recovered_on_request(progressive):
    image = np.random.default_rng(0).integers(150, 250, (96, 96, 3), np.uint8)
    whole = tf.io.encode_jpeg(image, progressive=progressive).numpy()
    cut = whole[: len(whole) * 2 // 3]
    found, expected = tf.io.decode_jpeg(cut, try_recover_truncated=True), tf.io.decode_jpeg(whole)
    if progressive:
        assert found.mean() == pytest.approx(expected.mean(), abs=1)
    else:
        np.testing.assert_array_equal(found[:32], expected[:32])
        assert (found[-1] == 128).all()
