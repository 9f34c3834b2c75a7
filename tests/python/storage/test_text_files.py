"""Line ends and byte-order marks, against TensorFlow."""

import base64
import gzip
import itertools

import pytest

import stoker.tf as tf
from stoker import errors
from stoker.io import gfile

MARK = b"\xef\xbb\xbf"


def lines(path, **options):
    return list(tf.data.TextLineDataset(path, **options).as_numpy_iterator())


def test_every_short_text_has_tensorflows_lines(tmp_path):
    tensorflow = pytest.importorskip("tensorflow")
    pieces = [b"a", b"\r", b"\n"]
    texts = [b"".join(text) for size in range(6) for text in itertools.product(pieces, repeat=size)]
    texts = [text for text in texts if b"\n" in text or b"\r" not in text[:-1]]
    plain, marked = ([f"{tmp_path}/{kind}{i}" for i in range(len(texts))] for kind in "pm")
    for text, one, other in zip(texts, plain, marked, strict=True):
        (tmp_path / one).write_bytes(text)
        (tmp_path / other).write_bytes(MARK + text)
        with tensorflow.io.gfile.GFile(one) as theirs, gfile.GFile(other) as ours:
            assert ours.readlines() == theirs.readlines()
    expected = list(tensorflow.data.TextLineDataset(plain).as_numpy_iterator())
    assert lines(plain) == lines(marked) == lines(marked, buffer_size=1) == expected


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_reading_resumes_at_every_line(tmp_path, pack):
    (tmp_path / "file").write_bytes(pack(MARK + b"a\rb\r\r\n\r\n" + MARK + b"c\n\rd\r"))
    expected = [b"ab", b"", MARK + b"c", b"d"] * 2
    dataset = tf.data.TextLineDataset([tmp_path / "file"] * 2, buffer_size=1)
    for stop in range(len(expected) + 1):
        first, second = dataset.as_numpy_iterator(), dataset.as_numpy_iterator()
        seen = list(itertools.islice(first, stop))
        second.set_state(first.get_state())
        assert seen + list(second) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\rb\r", "CR alone"), (MARK + b"a\rb" * 9, "CR alone"), ("a".encode("utf-16"), "UTF-16")],
)
def test_text_that_cannot_be_read_as_lines_says_why(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    for read in (
        lines,
        lambda path: lines(path, max_record_bytes=4),
        lambda path: list(gfile.GFile(path)),
    ):
        with pytest.raises(errors.InvalidArgumentError, match=f"file: .*{message}"):
            read(tmp_path / "file")


def test_only_lines_of_text_lose_their_returns(tmp_path):
    (tmp_path / "file").write_bytes(MARK + b"a\r\n")
    assert gfile.GFile(tmp_path / "file").read() == "a\r\n"
    assert gfile.GFile(tmp_path / "file", "rb").readlines() == [MARK + b"a\r\n"]


# What release 0.1.0 saved after this many lines. It also counted an empty one at two files' ends.
OLD_STATES = {
    1: ("U1RLSQGEkI3oraSw4pgBz+r257emiMoH88CPwOb/tNMIAAABAOeGk9Q="),
    3: ("U1RLSQGEkI3oraSw4pgBz+r257emiMoH88CPwOb/tNMIAAADAQECAQEJAAA6IL3M"),
    4: ("U1RLSQGEkI3oraSw4pgBz+r257emiMoH88CPwOb/tNMIAAAEAQICAQILAABMQJWe"),
    5: ("U1RLSQGEkI3oraSw4pgBz+r257emiMoH88CPwOb/tNMIAAAFAQMCAQAAAQCM/xJ8"),
}


@pytest.mark.parametrize("stop", OLD_STATES)
def test_a_state_of_the_first_release_loses_no_line(tmp_path, monkeypatch, stop):
    monkeypatch.chdir(tmp_path)
    contents = {"0": b"a\rb\r\r\nc\n\r", "1": b"", "2": b"d\ne\n"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(MARK + content)
    iterator = tf.data.TextLineDataset(list(contents)).as_numpy_iterator()
    iterator.set_state(base64.b64decode(OLD_STATES[stop]))
    assert list(iterator) == [b"ab", b"c", b"", b"", b"d", b"e"][stop:]
