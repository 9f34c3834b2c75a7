import io
import struct

import numpy as np
import pytest
from PIL import Image

import stoker.tf as tf
from stoker import errors


def picture(mode, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (19, 21, 4), np.uint8)
    pixels[..., 3] |= 1
    return Image.fromarray(pixels).convert("RGB" if mode == "P" else mode).convert(mode)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def animation(kind, **options):
    """Its later frames change only a part."""
    frames = [picture("RGBA") for _ in range(3)]
    for number, frame in enumerate(frames[1:]):
        frame.paste(picture("RGBA", 1).crop((0, 0, 5, 4)), (3 + number, 7))
    frames = frames if kind == "WEBP" else [frame.convert("RGB") for frame in frames]
    return saved(frames[0], kind, save_all=True, append_images=frames[1:], **options)


def upside_down(bmp):
    return bmp[:22] + struct.pack("<i", -19) + bmp[26:]


FILES = {
    "bmp": saved(picture("RGB"), "BMP"),
    "bmp top down": upside_down(saved(picture("RGB"), "BMP")),
    "bmp grey": saved(picture("L"), "BMP"),
    "bmp alpha": saved(picture("RGBA"), "BMP"),
    "gif interlaced": saved(picture("P"), "GIF", interlace=True),
    "gif keyed": saved(picture("P"), "GIF", interlace=False, transparency=3),
    "gif animated": animation("GIF", optimize=True),
    "webp": saved(picture("RGB"), "WEBP"),
    "webp alpha": saved(picture("RGBA"), "WEBP", lossless=True),
    "webp animated": animation("WEBP", lossless=True),
}


def assert_same(found, wanted):
    np.testing.assert_array_equal(found.numpy(), wanted.numpy(), strict=True)


def in_a_map(function, file):
    return tf.data.Dataset.from_tensors(file).map(function).get_single_element()


@pytest.mark.parametrize("name", FILES)
def test_pixels_are_tensorflows(tensorflow, name):
    file, own = FILES[name], f"decode_{name.split()[0]}"
    assert_same(in_a_map(getattr(tf.io, own), file), getattr(tensorflow.io, own)(file))
    assert_same(tf.io.decode_image(file), tensorflow.io.decode_image(file))
    cases = [{}] if "webp" in name else [{}, {"channels": 3}, {"dtype": "uint16"}]
    for options in cases[: 2 if "top down" in name else 3] + [{"channels": 4}] * ("bmp" in name):
        found = in_a_map(lambda x: tf.io.decode_image(x, **options, expand_animations=False), file)  # noqa: B023
        assert_same(found, tensorflow.io.decode_image(file, **options, expand_animations=False))


@pytest.mark.parametrize("image", [picture("1"), picture("P"), picture("RGB").quantize(9)])
def test_a_bmp_has_the_colours_of_its_palette(image):
    assert_same(
        tf.io.decode_bmp(saved(image, "BMP"), 3), tf.constant(np.array(image.convert("RGB")))
    )


def test_a_map_takes_stills_of_any_format_and_refuses_animations():
    for name, file in FILES.items():
        if "animated" not in name:
            assert in_a_map(lambda x: tf.io.decode_image(x, 3), file).shape == (19, 21, 3)
            continue
        with pytest.raises(errors.InvalidArgumentError, match=r"3 frames.*expand_animations=False"):
            in_a_map(tf.io.decode_image, file)
    assert tf.io.decode_jpeg(FILES["gif keyed"]).shape == (19, 21, 3)
    assert tf.io.decode_gif(saved(picture("L"), "PNG")).shape == (1, 19, 21, 3)
    with pytest.raises(errors.InvalidArgumentError, match="found a BMP image; decode_image"):
        tf.io.decode_jpeg(FILES["bmp"])


@pytest.mark.parametrize("name", ["bmp", "gif keyed", "webp", "webp animated"])
def test_a_cut_file_is_an_error(name):
    cuts = [FILES[name][:size] for size in range(0, len(FILES[name]) - 2, 7)]
    decode = getattr(tf.io, f"decode_{name.split()[0]}")
    assert not list(tf.data.Dataset.from_tensor_slices(cuts).map(decode).ignore_errors())


def test_a_header_cannot_claim_more_than_the_limit():
    frame = b"," + struct.pack("<HHHHB", 0, 0, 12000, 12000, 0) + b"\2\1\0\0"
    with pytest.raises(errors.InvalidArgumentError, match="larger than 1 GiB"):
        tf.io.decode_gif(b"GIF89a" + struct.pack("<HHBBB", 1, 1, 128, 0, 0) + bytes(6) + frame * 3)
    with pytest.raises(errors.InvalidArgumentError, match="cut short"):
        tf.io.decode_bmp(
            FILES["bmp"][:18] + struct.pack("<ii", 2**31 - 1, -(2**31)) + FILES["bmp"][26:]
        )
