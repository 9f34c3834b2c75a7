"""docs/limits.md tells the truth: a limit can be reached, and what passes it is refused."""

import functools
import re
import struct
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stoker
import stoker.tf as tf
from stoker import errors
from stoker.data import Dataset

PAGE = Path(__file__).parents[3] / "docs/limits.md"


def stages(count):
    dataset = functools.reduce(lambda d, _: d.shuffle(2), range(count), Dataset.range(3))
    return list(dataset)


def axes(count):
    return list(Dataset.range(1).map(lambda n: tf.reshape(n, [1] * (count - 1))).batch(1))


def conditions(count):
    def position(n):
        return next((i for i in range(count) if n == i), count)

    return list(Dataset.range(2).map(position))


def array_axes(count):
    return stoker.Strategy().run(lambda x: x + jnp.ones((1,) * count), [1.0])


REACHED = {
    "Stages in a row": stages,
    "Axes of a tensor": axes,
    "`cycle_length`": lambda count: list(Dataset.range(2).interleave(Dataset.range, count)),
    "Python's `if` on traced values": conditions,
    "`prefetch_depth`": lambda count: stoker.InfeedQueue(Dataset.range(1), count),
    "Shapes": array_axes,
}


def stated(subject):
    number = re.search(rf"^\| {subject} \|\D*([\d,]+)", PAGE.read_text(), re.MULTILINE)[1]
    return int(number.replace(",", ""))


@pytest.mark.parametrize("subject", REACHED)
def test_a_stated_limit_is_exact(subject):
    REACHED[subject](stated(subject))
    with pytest.raises((errors.OpError, TypeError, ValueError, jax.errors.JaxRuntimeError)):
        REACHED[subject](stated(subject) + 1)


def test_a_pattern_is_refused_before_any_request():
    with pytest.raises(errors.InvalidArgumentError, match=str(stated("A pattern in a store"))):
        tf.io.gfile.glob("gs://bucket/" + "*/" * 2000)


def test_an_image_is_refused_by_its_header():
    png = bytearray(tf.image.encode_png(np.zeros((1, 1, 3), np.uint8)).numpy())
    png[16:24] = struct.pack(">II", 20_000, 20_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(errors.InvalidArgumentError, match=f"{stated('An image')} GiB"):
        tf.io.decode_png(bytes(png))
