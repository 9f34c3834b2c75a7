"""Seeds for parsers/payloads.c."""

import struct
from io import BytesIO

import numpy as np
from PIL import Image

from stoker import image, io, train
from stoker.io._messages import delimited


def feature(kind, *values):
    return train.Feature(**{f"{kind}_list": {"value": values}})


def example(**features):
    return train.Example(features={"feature": features}).SerializeToString()


def listed_tensor(code, field, values):
    """As tf.make_tensor_proto writes one: without content."""
    return bytes([8, code]) + delimited(2, delimited(2, b"\x08\x03")) + delimited(field, values)


def saved(frames, kind, **options):
    frames[0].save(
        file := BytesIO(), kind, save_all=len(frames) > 1, append_images=frames[1:], **options
    )
    return file.getvalue()


def seeds():
    scalars = {"i": feature("int64", 300), "f": feature("float", 0.5), "b": feature("bytes", b"x")}
    lists = {
        "i": feature("int64", 1, -2),
        "f": feature("float", 1, np.inf),
        "b": feature("bytes", b"", b"\xff\xc3\xa9"),
        "a key of over sixteen bytes": feature("int64", 1, 1),
    }
    steps = {key: {"feature": [value, lists[key]]} for key, value in scalars.items()}
    sequence = train.SequenceExample({"feature": scalars}, {"feature_list": steps})
    yield "scalars", b"e" + example(**scalars)
    yield "lists", b"e" + example(**lists)
    yield "sequence", b"e" + sequence.SerializeToString()
    yield "tensor-floats", b"t" + io.serialize_tensor(np.ones((2, 3), "f"))
    yield "tensor-strings", b"t" + io.serialize_tensor(np.array([b"a", b"bc"], object))
    yield "tensor-listed", b"t" + listed_tensor(3, 7, b"\x01\x82\x01")
    yield "csv", b'c1,-2.5e3,"a ""b""",7'
    layout = struct.pack("<IHHIIHH", 16, 1, 2, 8000, 32000, 4, 16)
    yield "wav", b"cRIFF,\0\0\0WAVEfmt " + layout + b"data\x08\0\0\0" + bytes(range(8))
    yield "number", b"c 1234 "
    pixels = np.arange(9 * 10 * 3, dtype=np.uint8).reshape(9, 10, 3)
    yield "png", b"i" + image.encode_png(pixels[:3, :4])
    yield "png-wide", b"i" + image.encode_png(pixels[:2, :2, :2].astype(np.uint16))
    frames = [Image.fromarray(pixels[:4, :5]), Image.fromarray(pixels[4:8, :5])]
    yield "bmp", b"i" + saved(frames[:1], "BMP")
    yield "gif", b"i" + saved(frames, "GIF")
    yield "webp", b"i" + saved(frames[:1], "WEBP")
    yield "webp-animated", b"i" + saved(frames, "WEBP", lossless=True)
    yield "jpeg", b"i" + image.encode_jpeg(pixels, quality=20, optimize_size=True)
    yield "jpeg-progressive", b"i" + image.encode_jpeg(pixels[..., :1], progressive=True)
