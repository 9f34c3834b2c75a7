"""The names of compressions, and the options for writing them."""

from dataclasses import KW_ONLY, dataclass

from stoker import errors

_CODES = {None: 0, "": 1, "GZIP": 2, "ZLIB": 3}  # stk_compression


def compression_code(name: str | bytes | None) -> int:
    text = name.decode(errors="replace") if isinstance(name, bytes) else name
    if text not in _CODES:
        raise errors.InvalidArgumentError(
            f'compression must be "GZIP", "ZLIB", "" or None, not {name!r}'
        )
    return _CODES[text]


@dataclass
class TFRecordOptions:
    """How a writer compresses. The numbers are zlib's; None leaves its default."""

    compression_type: str | None = None
    _: KW_ONLY
    compression_level: int | None = None
    window_bits: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None


def deflate_parameters(options: str | TFRecordOptions | None) -> tuple[int, ...]:
    """The fields of a stk_deflate_options."""
    if not isinstance(options, TFRecordOptions):
        options = TFRecordOptions(options)
    given_or_default = [
        (options.compression_level, -1),
        (options.window_bits, 15),
        (options.mem_level, 9),
        (options.compression_strategy, 0),
    ]
    numbers = (default if given is None else given for given, default in given_or_default)
    return compression_code(options.compression_type), *numbers
