import gzip
import io
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest

import stoker.tf as tf
from stoker import errors

PACKERS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}


@pytest.fixture(scope="module")
def tensorflow():
    return pytest.importorskip("tensorflow")


@pytest.fixture
def file(tmp_path):
    def write(content, name="file"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return write


def read(dataset):
    """What comes before the first error, and that."""
    seen = []
    try:
        seen.extend(dataset.as_numpy_iterator())
    except errors.OpError as error:
        return seen, error
    return seen, None


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_tensorflow_reads_ours_and_we_read_its(tensorflow, tmp_path, records, compression):
    some, path = records[:200], str(tmp_path / "file")
    for writing, reading in ((tf, tensorflow), (tensorflow, tf)):
        options = writing.io.TFRecordOptions(compression, compression_level=1)
        with writing.io.TFRecordWriter(path, options) as writer:
            for record in some:
                writer.write(record)
        assert read(reading.data.TFRecordDataset(path, compression)) == (some, None)


@pytest.mark.parametrize("stated", [None, "", "GZIP", "ZLIB"])
def test_each_file_speaks_for_itself(file, framed, stated):
    disguised = [bytes(0x088B1F), bytes(0x9C78)]  # their lengths spell the two magic numbers
    contents = [pack(framed([b"x"])) for pack in PACKERS.values()]
    contents += [b"", gzip.compress(b""), *(framed([record]) for record in disguised)]
    names = [file(content, str(i)) for i, content in enumerate(contents)]
    assert read(tf.data.TFRecordDataset(names, stated)) == ([b"x"] * 3 + disguised, None)


def test_unknown_compressions_and_levels_are_refused(tmp_path):
    with pytest.raises(errors.InvalidArgumentError, match=r"\"GZIP\".*not 'gzip'"):
        tf.data.TFRecordDataset("file", "gzip")
    with pytest.raises(errors.InvalidArgumentError, match=r"compression_level \(10\)"):
        tf.io.TFRecordWriter(tmp_path / "file", tf.io.TFRecordOptions("GZIP", compression_level=10))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_members_join_and_every_cut_is_reported(file, framed, compression):
    some, pack = [b"first" * 9, b"second", b""], PACKERS[compression]
    plain = framed(some)
    first, whole = pack(plain[:20]), pack(plain[:20]) + pack(b"") + pack(plain[20:])
    assert read(tf.data.TFRecordDataset(file(whole))) == (some, None)
    for content in [*(whole[:size] for size in range(1, len(whole))), whole + b"junk", first]:
        seen, error = read(tf.data.TFRecordDataset(file(content)))
        assert isinstance(error, errors.DataLossError)
        assert f"file: record {len(seen)} at byte {len(framed(seen))}: " in error.message
        assert seen == some[: len(seen)]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_no_flipped_bit_changes_a_line_silently(file, compression):
    lines = [b"%d" % (n**3) for n in range(30)]
    whole = PACKERS[compression](b"\n".join(lines))
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        seen, error = read(tf.data.TextLineDataset(file(flipped), compression))
        assert isinstance(error, errors.DataLossError) or seen == lines


def test_a_gzip_header_may_have_every_field(file):
    packed = gzip.compress(b"line")
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\xff\xff" + bytes(65535) + b"name\0comment\0"
    header += zlib.crc32(header).to_bytes(4, "little")[:2]
    assert gzip.GzipFile(fileobj=io.BytesIO(header + packed[10:])).read() == b"line"
    assert read(tf.data.TextLineDataset(file(header + packed[10:]))) == ([b"line"], None)


def test_a_flushed_file_is_not_taken_for_whole(tmp_path):
    with tf.io.TFRecordWriter(tmp_path / "file", "GZIP") as writer:
        writer.write(b"so far")
        writer.flush()
        seen, error = read(tf.data.TFRecordDataset(tmp_path / "file"))
    assert seen == [b"so far"]
    assert "cut short" in error.message


def test_examples_are_written_in_compressed_shards(tmp_path):
    paths = tf.io.write_examples(
        tmp_path / "set", {"n": np.arange(99)}, shards=5, compression="GZIP"
    )
    plain = tf.io.write_examples(tmp_path / "plain", {"n": np.arange(99)})
    unpacked = b"".join(gzip.decompress((tmp_path / path).read_bytes()) for path in paths)
    assert unpacked == (tmp_path / plain[0]).read_bytes()


def test_bombs_stay_in_bounded_memory(file, framed):
    records = gzip.compress(framed([bytes(1 << 16)] * 256)) * 32
    zeroes = gzip.compress(bytes(1 << 24)) * 64
    script = f"""if True:
        import re, stoker.tf as tf
        print(sum(map(len, tf.data.TFRecordDataset({file(records, "records")!r}))) >> 20)
        for kind in (tf.data.TFRecordDataset, tf.data.TextLineDataset):
            try: next(iter(kind({file(zeroes, "zeroes")!r})))
            except tf.errors.OpError as error: print(error.message)
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    megabytes, as_records, as_lines, peak_kb = printed.splitlines()
    assert megabytes == "512"
    assert "not a TFRecord file" in as_records
    assert "max_record_bytes is 67108864" in as_lines
    assert int(peak_kb) < 250_000


@pytest.mark.parametrize(
    ("content", "guess"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "it is a Git LFS pointer"),
        (b"80,age\nfirst,1\n", "it is text"),  # starts like ZLIB
        (gzip.compress("\ufeffnom;âge\r\n".encode()), "it is text"),
        ("a,b\n".encode("utf-16"), "it is UTF-16 text"),
        (gzip.compress(gzip.compress(b"")), "it is compressed twice"),
        (b"a,b\n", "or cut short"),
    ],
    ids=range(6),
)
def test_other_files_are_called_what_they_are(file, content, guess):
    _, error = read(tf.data.TFRecordDataset(file(content)))
    assert isinstance(error, errors.DataLossError)
    assert "not a TFRecord file" in error.message
    assert guess in error.message


@pytest.mark.parametrize("compression", PACKERS)
def test_lines_and_fixed_lengths_match_tensorflow(tensorflow, file, compression):
    rng, pack = np.random.default_rng(1), PACKERS[compression]
    sizes = [0, 0, 600_000, *rng.integers(0, 90, 2500)]
    text = b"".join(b"\xe9" * size + (b"\n", b"\r\n")[size % 2] for size in sizes)
    texts = [file(pack(content), f"text-{len(content)}") for content in (text, b"a\nb", b"\n")]
    tables = [file(pack(rng.bytes(20 + 7 * rows + 5)), f"table-{rows}") for rows in (0, 1, 2500)]
    for make in (
        lambda data, **more: data.TextLineDataset(texts, compression, **more),
        lambda data, **more: data.FixedLengthRecordDataset(
            tables, 7, 20, 5, compression_type=compression, **more
        ),
    ):
        for reads in (None, 2):
            expected = np.concatenate(
                list(make(tensorflow.data, num_parallel_reads=reads).batch(9999))
            )
            for size in (None, 3):
                ours = make(tf.data, num_parallel_reads=reads, buffer_size=size)
                assert read(ours) == (expected.tolist(), None)
        first, second = make(tf.data).as_numpy_iterator(), make(tf.data).as_numpy_iterator()
        for _ in range(2100):
            next(first)
        second.set_state(first.get_state())
        assert list(second) == list(first)


def test_faults_in_lines_and_fixed_lengths(file):
    lines, fixed = tf.data.TextLineDataset, tf.data.FixedLengthRecordDataset
    for dataset, expected, message in [
        (lines(file(b"abc\r\nabcd\n", "0"), max_record_bytes=3), [b"abc"], "record 1 at byte 5: "),
        (lines(file(b"plain\n", "1"), "GZIP"), [], "not a GZIP file"),
        (lines(file("a\nb".encode("utf-16"), "2")), [], "convert it to UTF-8"),
        (fixed(file(b"hhaabbc", "3"), 2, 2), [b"aa", b"bb"], "record 2 at byte 6: the last record"),
        (fixed(file(b"h", "4"), 2, 2), [], "ends before byte 2"),
        (fixed(file(b"hhf", "5"), 2, 2, 3), [], "1 of the footer's 3 bytes"),
    ]:
        seen, error = read(dataset)
        assert seen == expected
        assert message in error.message
    assert read(fixed(file(b"\x1f\x8b\x08"), 3, compression_type="")) == ([b"\x1f\x8b\x08"], None)
    assert read(lines(file(b"80\n"))) == ([b"80"], None)
    with pytest.raises(errors.InvalidArgumentError, match="record_bytes"):
        fixed("file", 0)


def test_fixed_lengths_are_inflated_only_if_they_are_gzip(file):
    fixed, rng = tf.data.FixedLengthRecordDataset, np.random.default_rng(0)
    tails = [bytes(29), b"\x03" * 2997, *(rng.bytes(29) for _ in range(20))]
    for raw in [*(b"\x1f\x8b\x08" + tail for tail in tails), gzip.compress(b"a").ljust(32, b"\0")]:
        assert read(fixed(file(raw), len(raw))) == ([raw], None)
    packed = gzip.compress(b"aabb")
    assert read(fixed(file(packed), 2)) == ([b"aa", b"bb"], None)
    assert "cut short" in read(fixed(file(packed[:-2], "cut.gz"), 2))[1].message
