"""Images in files."""

from typing import Any

from stoker import dtypes
from stoker.image._colour import convert_image_dtype
from stoker.image._geometry import crop_to_bounding_box
from stoker.ops import strings
from stoker.ops._functions import shapes
from stoker.ops._functions.control import cond, map_fn
from stoker.ops._functions.elementwise import cast
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one, tracing
from stoker.ops._tracing.values import operand, operation, required

_JPEG, _PNG, _GIF, _BMP, _WEBP = (1 << n for n in range(5))  # as in src/io/images/image.h
_ONLY_FRAME, _FIRST_FRAME, _ALL_FRAMES, _ALL_IF_FRAMED = range(4)


def _decode(
    contents: Any, channels: Any, dtype: dtypes.DType = dtypes.uint8, **settings: Any
) -> Traced:
    file = shapes.checked_shape(operand(contents, dtypes.string), ())
    count = int(channels or 0)
    if not 0 <= count <= 4:
        raise ValueError(f"channels must be from 0 to 4, not {channels}")
    if dtype not in (dtypes.uint8, dtypes.uint16):
        raise TypeError(f"pixels are uint8 or uint16, not {dtype}")
    shape: Any = [None, None, count or None]
    if (frames := settings.get("frames")) in (_ALL_FRAMES, _ALL_IF_FRAMED):
        shape = [None, *shape] if frames == _ALL_FRAMES else None
    return apply_one(
        "decode_image",
        [file],
        shape,
        dtype,
        channels=count,
        wide=dtype is dtypes.uint16,
        **settings,
    )


@operation
def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
) -> Any:
    """uint8 pixels. As in TensorFlow, this decodes a PNG too, and `try_recover_truncated` fills
    every row, so that any `acceptable_fraction` is met."""
    if ratio not in (1, 2, 4, 8):
        raise ValueError(f"ratio must be 1, 2, 4 or 8, not {ratio}")
    if dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise ValueError(f"dct_method must be INTEGER_FAST or INTEGER_ACCURATE, not {dct_method!r}")
    return _decode(
        contents,
        channels,
        ratio=ratio,
        blocky=not fancy_upscaling,
        accurate=dct_method == "INTEGER_ACCURATE",
        salvage_ppm=round(acceptable_fraction * 1e6) if try_recover_truncated else None,
    )


@operation
def decode_and_crop_jpeg(
    contents: Any, crop_window: Any, channels: int = 0, *more: Any, **options: Any
) -> Any:
    """The window is top, left, height and width. The other arguments are decode_jpeg's."""
    window = shapes.checked_shape(shapes.integers(crop_window, "crop_window"), [4])
    whole = decode_jpeg(contents, channels, *more, **options)
    node, file = whole._output.node, operand(contents, dtypes.string)
    if node.settings["salvage_ppm"] is not None:  # what a cut file lacks depends on all of it
        return crop_to_bounding_box(whole, *window)
    dims = shapes.described(window[2:]) + whole.shape[2:]
    return apply_one("decode_window", [file, window], dims, whole.dtype, **node.settings)


@operation
def decode_png(contents: Any, channels: int = 0, dtype: Any = dtypes.uint8) -> Any:
    """uint8 or uint16 pixels. As in TensorFlow, this decodes a JPEG too."""
    return _decode(contents, channels, dtypes.as_dtype(dtype))


@operation
def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    expand_animations: bool = True,
) -> Any:
    """A JPEG, PNG, GIF, BMP or WebP. Floats run from 0 to 1. With `expand_animations` a GIF or
    WebP has an axis for its frames, but not in a dataset's function: there it must have one."""
    kind, file = dtypes.as_dtype(dtype), operand(contents, dtypes.string)
    frames = _FIRST_FRAME if not expand_animations else _ONLY_FRAME if tracing() else _ALL_IF_FRAMED

    def narrow() -> Any:
        every = _JPEG | _PNG | _GIF | _BMP | _WEBP
        return convert_image_dtype(_decode(file, channels, formats=every, frames=frames), kind)

    if kind is dtypes.uint8:
        return narrow()
    return cond(
        strings.substr(file, 0, 4) == b"\x89PNG",
        lambda: convert_image_dtype(decode_png(file, channels, dtypes.uint16), kind),
        narrow,
    )


@operation
def decode_gif(contents: Any) -> Any:
    """uint8 frames of three channels. As in TensorFlow, a JPEG or PNG gives one."""
    return _decode(contents, 3, frames=_ALL_FRAMES)


@operation
def decode_bmp(contents: Any, channels: int = 0) -> Any:
    return _decode(contents, channels, formats=_BMP)


@operation
def decode_webp(contents: Any, channels: int = 0, dtype: Any = dtypes.uint8) -> Any:
    """uint8 frames, of three channels or four."""
    if dtypes.as_dtype(dtype) is not dtypes.uint8:
        raise TypeError(f"a WebP's pixels are uint8, not {dtype}")
    return _decode(contents, channels, formats=_WEBP, frames=_ALL_FRAMES)


@operation
def is_jpeg(contents: Any) -> Any:
    return strings.substr(contents, 0, 3) == b"\xff\xd8\xff"


@operation
def extract_jpeg_shape(contents: Any, output_type: Any = dtypes.int32) -> Any:
    """Height, width and channels, from the header alone."""
    file = operand(contents, dtypes.string)
    file = required(file, is_jpeg(file), "extract_jpeg_shape: the string is no JPEG")
    return cast(apply_one("decode_image", [file], [3], dtypes.int64, shape_only=True), output_type)


@operation
def encode_jpeg(
    image: Any,
    format: str = "",
    quality: Any = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str | bytes = "",
) -> Any:
    if density_unit not in ("in", "cm"):
        raise ValueError(f"density_unit must be in or cm, not {density_unit!r}")
    x = operand(image, dtypes.uint8)
    if format not in ("", "grayscale", "rgb"):
        raise ValueError(f"format must be grayscale or rgb, not {format!r}")
    x = shapes.checked_shape(x, [None, None, {"grayscale": 1, "rgb": 3}.get(format)])
    return apply_one(
        "encode_image",
        [x, shapes.integers(quality, "quality")],
        (),
        dtypes.string,
        progressive=bool(progressive),
        optimize=bool(optimize_size),
        full_colour=not chroma_downsampling,
        density_unit=1 + (density_unit == "cm"),
        x_density=int(x_density),
        y_density=int(y_density),
        xmp=xmp_metadata,
    )


@operation
def encode_png(image: Any, compression: int = -1) -> Any:
    x = operand(image)
    if (x.shape.rank or 0) > 3:
        return map_fn(lambda one: encode_png(one, compression), x)
    operands = [x, shapes.integers(compression, "compression")]
    return apply_one("encode_image", operands, (), dtypes.string, png=True)


@operation
def adjust_jpeg_quality(image: Any, jpeg_quality: Any, dct_method: str = "") -> Any:
    """The image as it would be after a JPEG of that quality."""
    x = operand(image)
    file = encode_jpeg(convert_image_dtype(x, dtypes.uint8, saturate=True), quality=jpeg_quality)
    return shapes.checked_shape(
        convert_image_dtype(decode_jpeg(file, dct_method=dct_method), x.dtype, saturate=True),
        x.shape,
    )
