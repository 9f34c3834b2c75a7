"""Seeds for parsers/records.c."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np

from stoker import io


def write_examples(path, **options):
    columns = {"i": np.arange(6), "f": np.arange(12, dtype="f").reshape(6, 2), "b": [b"ab"] * 6}
    io.write_examples(path, columns, **options)
    return Path(path).read_bytes()


def seeds():
    text = b"one,1\r\n\ntwo,2\n" * 3 + b"last"
    named = b"\x1f\x8b\x08\x1c\0\0\0\0\0\3\2\0xyname\0comment\0" + gzip.compress(text)[10:]
    yield "examples", b"r\0\0" + write_examples("plain")
    yield "examples-packed", b"r\x40\x09" + write_examples("plain")
    yield "examples-gzip", b"r\0\0" + write_examples("packed", compression="GZIP")
    yield "lines", b"r\x11\x20" + text
    yield "lines-zlib", b"r\x0d\x03" + zlib.compress(text)
    yield "fixed", b"r\x02\x53" + bytes(range(26))
    yield "members", b"z\0" + named + gzip.compress(text, 0, mtime=0)
    yield "zlib", b"z\x25" + zlib.compress(Path(__file__).read_bytes()[:600])
    yield "index", b"i\1STKINDEX" + struct.pack("<6q", 1, 7, 2, 0, 17, 40) + bytes(4)
