import collections
import itertools
import os
import random

import numpy as np
import pytest

import stoker
import stoker.tf as tf
from stoker import errors
from stoker.data import (
    Dataset,
    FixedLengthRecordDataset,
    TextLineDataset,
    TFRecordDataset,
    join_states,
)


@pytest.fixture(autouse=True)
def indexes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    return tmp_path / "caches/stoker/indexes"


@pytest.fixture
def numbered(write_records):
    """Files with these counts of records, which are numbers padded to various lengths."""

    def write(*counts):
        numbers = itertools.count()
        return [
            write_records(b"%d" % n + b" " * (n % 37) for n in itertools.islice(numbers, count))
            for count in counts
        ]

    return write


def numbers(elements):
    return [int(value) for element in elements for value in np.ravel(np.array(element, object))]


def test_every_record_comes_once_in_an_order_that_the_seed_fixes(numbered):
    files = numbered(700, 0, 1, 299)
    dataset = TFRecordDataset(files).global_shuffle(7)
    first, second = numbers(dataset), numbers(dataset)
    assert len(dataset) == 1000
    assert sorted(first) == sorted(second) == list(range(1000))
    assert first != second
    assert abs(np.corrcoef(first, range(1000))[0, 1]) < 0.1
    listed = TFRecordDataset(Dataset.list_files(files), num_parallel_reads=2)
    assert numbers(listed.global_shuffle(7).repeat(2)) == first + second
    assert first[:6] == [920, 130, 115, 782, 840, 386]  # saved states depend on it
    fixed = TFRecordDataset(files).global_shuffle(reshuffle_each_iteration=False)
    assert numbers(fixed) == numbers(fixed) != numbers(TFRecordDataset(files).global_shuffle())
    assert list(TFRecordDataset(files[1]).global_shuffle().repeat()) == []


def test_all_orders_are_equally_likely(numbered):
    orders = TFRecordDataset(numbered(2, 2)).global_shuffle(1).repeat(4800).batch(4)
    counts = np.array(list(collections.Counter(map(tuple, orders.as_numpy_iterator())).values()))
    assert len(counts) == 24
    assert ((counts - 200) ** 2 / 200).sum() < 50  # chi-squared, at 0.1%


@pytest.mark.parametrize(
    "text",
    [b"a\nb\n", b"\xef\xbb\xbfa\r\n\r\n\nb\rc\r\nlast", b"a\n\r", b"\n", b"", b"\xef\xbb\xbf"],
)
def test_lines_are_those_of_reading_in_order(tmp_path, text):
    (tmp_path / "text").write_bytes(text)
    lines = TextLineDataset(tmp_path / "text")
    assert sorted(lines.global_shuffle()) == sorted(lines)


def test_fixed_lengths_and_more_files_than_stay_open(tmp_path):
    for file in range(150):
        (tmp_path / f"f{file}").write_bytes(b"head" + bytes([file, 0, file, 1, file, 2]) + b"end")
    records = FixedLengthRecordDataset(Dataset.list_files(f"{tmp_path}/f*"), 2, 4, 3)
    before = len(os.listdir("/proc/self/fd"))
    assert sorted(records.global_shuffle()) == sorted(records)
    assert len(os.listdir("/proc/self/fd")) == before


def test_the_index_is_kept_away_from_the_data_and_rebuilt_when_unfit(numbered, indexes, tmp_path):
    (path,) = numbered(50)

    def read():
        return sorted(numbers(TFRecordDataset(path).global_shuffle()))

    read()
    (index,) = indexes.iterdir()
    sound, inode = index.read_bytes(), index.stat().st_ino
    assert read() == list(range(50))
    assert index.stat().st_ino == inode
    assert sorted(os.listdir(tmp_path)) == ["caches", "part-0"]
    for at in (0, 8, 16, 24, 40, len(sound) - 1):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            index.write_bytes(damaged)
            assert read() == list(range(50))
            assert index.read_bytes() == sound
    stat = os.stat(path)
    with tf.io.TFRecordWriter(path) as writer:  # the same size, and then the same time
        for record in list(TFRecordDataset(path))[::-1]:
            writer.write(record)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert read() == list(range(50))
    assert index.read_bytes() != sound


def test_an_index_that_cannot_be_kept_is_a_warning(numbered, tmp_path, monkeypatch):
    files = numbered(5, 5)
    monkeypatch.setenv("XDG_CACHE_HOME", files[0])
    with pytest.warns(RuntimeWarning, match=r"cannot keep its index.*index_dir"):
        assert len(list(TFRecordDataset(files).global_shuffle())) == 10
    TFRecordDataset(files).global_shuffle(index_dir=tmp_path / "a/b")
    assert len(os.listdir(tmp_path / "a/b")) == 2


def test_what_cannot_be_indexed_is_named_at_once(numbered, tmp_path):
    (path,) = numbered(5)
    (packed,) = stoker.io.write_examples(tmp_path / "packed", {"x": [1]}, compression="GZIP")
    os.mkfifo(tmp_path / "pipe")
    os.truncate(path, os.path.getsize(path) - 1)
    for name, error, cause in [
        (packed, errors.InvalidArgumentError, "packed: a GZIP file"),
        (path, errors.DataLossError, "part-0: record 4 at byte"),
        (tmp_path / "absent", errors.NotFoundError, "absent"),
        (tmp_path / "pipe", errors.InvalidArgumentError, "pipe: only a plain file"),
    ]:
        with pytest.raises(error, match=cause):
            TFRecordDataset(name).global_shuffle()
    with pytest.raises(ValueError, match="no end"):
        TFRecordDataset(Dataset.list_files(path).repeat()).global_shuffle()
    with pytest.raises(TypeError, match="must directly follow"):
        TFRecordDataset(path).batch(2).global_shuffle()


def test_a_damaged_record_costs_only_itself_and_a_changed_file_is_noticed(numbered):
    (path,) = numbered(300)
    with open(path, "r+b") as file:
        file.seek(17 + 12)
        file.write(b"x")
    dataset = TFRecordDataset(path).global_shuffle()
    with pytest.raises(errors.DataLossError, match=r"part-0: record 1 at byte 17: .*checksum"):
        list(dataset)
    assert sorted(numbers(dataset.ignore_errors())) == [0, *range(2, 300)]
    with open(path, "ab") as file:
        file.write(b"more")
    with pytest.raises(errors.FailedPreconditionError, match="when the dataset was built"):
        list(dataset)


def test_it_resumes_exactly_and_shows_in_explain(numbered):
    files = numbered(400, 300)

    def build():
        return TFRecordDataset(files).global_shuffle().shard(3, 1).repeat(3).shuffle(9).batch(10)

    for place in (0, 1, 23, 24, 69, 70):
        iterator, resumed = iter(build()), iter(build())
        list(itertools.islice(iterator, place))
        resumed.set_state(iterator.get_state())
        assert numbers(resumed) == numbers(iterator)
    stages = build().explain().stages
    assert (stages[0].name, stages[0].elements) == ("global_shuffle.shard(3)", 699)


def test_shards_need_one_order(numbered, monkeypatch):
    files = numbered(100)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(errors.InvalidArgumentError, match="has no seed"):
        TFRecordDataset(files).global_shuffle().shard(2, 0)
    monkeypatch.setattr("stoker.data._sharing.next_agreement", lambda: 0)
    shares = [TFRecordDataset(files).global_shuffle()._shard_together(3, i) for i in range(3)]
    for _ in range(2):
        assert sorted(numbers(itertools.chain(*shares))) == list(range(100))


def parse(record):
    return tf.strings.to_number(tf.strings.strip(record), tf.int64)


ENDINGS = [
    lambda records, rows: records.repeat(3).map(parse).batch(rows).prefetch(2),
    lambda records, rows: records.batch(rows).map(parse).ignore_errors().repeat(3),
    lambda records, rows: (
        records.map(parse).filter(lambda n: n % 3 != 1).repeat(3).padded_batch(rows).batch(1)
    ),
]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("count", [7, 1000])
def test_any_number_of_processes_takes_over_with_no_record_lost_or_repeated(
    numbered, ending, count
):
    source, rng = TFRecordDataset(numbered(count - 3, 3)), random.Random(count)
    expected = sorted(numbers(ending(source, 1)))
    for _ in range(6):
        seen, state = [], None
        for turns_left in range(4, -1, -1):
            hands, rows = rng.choice([1, 2, 3, 5] if count > 7 else [1, 2]), rng.randint(1, 9)
            shuffled = source.global_shuffle(3)
            readers = [iter(ending(shuffled.shard(hands, i), rows)) for i in range(hands)]
            for reader in readers:
                if state:
                    reader.set_state(state)
                steps = rng.randint(0, count // hands // rows + 1) if turns_left else None
                seen += numbers(itertools.islice(reader, steps))
                reader.set_state(reader.get_state())
                seen += numbers(itertools.islice(reader, 1))
            states = [reader.get_state() for reader in readers]
            state = join_states(rng.sample(states, hands))
            assert len(state) < 600
        assert sorted(seen) == expected


def test_a_joined_state_keeps_the_unseeded_order_and_shares_the_rest_evenly(numbered):
    source = TFRecordDataset(numbered(103))
    alone = source.global_shuffle()
    list(alone)
    reader = iter(alone)
    list(itertools.islice(reader, 20))
    state, rest, later = join_states([reader.get_state()]), numbers(reader), numbers(alone)
    shards, parts = [source.global_shuffle().shard(4, i) for i in range(4)], []
    for shard in shards:
        reader = iter(shard)
        reader.set_state(state)
        parts.append(numbers(reader))
    assert numbers(parts) == rest
    assert {len(part) for part in parts} == {20, 21}
    assert [numbers(shard) for shard in shards] == [later[i::4] for i in range(4)]


def test_states_that_do_not_belong_together_are_refused(numbered):
    source = TFRecordDataset(numbered(20))
    shards = [source.global_shuffle(1).shard(2, i) for i in range(2)]
    first, second = (iter(shard).get_state() for shard in shards)
    joined = join_states([first, second])
    for states, cause in [
        ([first], "one of 2 shards, and 1 states"),
        ([first, first], "state 1: an earlier one is for shard 0"),
        ([first, iter(shards[1]).get_state()], "another run or epoch"),
        ([first, iter(source.global_shuffle(2).shard(2, 1)).get_state()], "files, seed"),
        ([iter(source.global_shuffle(1).shuffle(2)).get_state()], "pipeline must be"),
        ([joined], "joined already"),
    ]:
        with pytest.raises(errors.FailedPreconditionError, match=cause):
            join_states(states)
    for dataset, state, cause in [
        (source.global_shuffle(1).shard(3, 0), first, "one of 2 shards.*join_states"),
        (shards[1], first, "different pipeline"),
        (source.global_shuffle(2), joined, "different pipeline"),
        (source.global_shuffle(1).take(5), joined, "needs a pipeline"),
    ]:
        with pytest.raises(errors.FailedPreconditionError, match=cause):
            iter(dataset).set_state(state)


def test_ten_times_the_data_takes_the_same_memory(run_python, write_records):
    path = write_records([bytes(2000)] * 4000)

    def peak(copies):
        return int(
            run_python(f"""
                import re, stoker.data
                records = stoker.data.TFRecordDataset([{path!r}] * {copies})
                for _ in records.global_shuffle().batch(64):
                    pass
                print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
            """)
        )

    assert peak(20) - peak(2) < 8000  # kB, of 144 MB more
