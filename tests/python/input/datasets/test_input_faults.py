"""What machines do to the input engine. tests/c/faults fails each single call."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stoker.tf as tf
from stoker import errors
from stoker.data import Dataset, TFRecordDataset


def run_with_mount(folder, script):
    """Runs a script in a namespace of its own, where the folder is a file system of 1 MiB."""
    mount = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs user and mount namespaces")
    command = [*private, sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def test_a_full_disk_loses_no_file_and_gets_its_room_back(tmp_path):
    script = f"""
        import os, numpy as np, stoker.tf as tf, stoker.io
        os.chdir({str(tmp_path)!r})
        stoker.io.write_examples("old", {{"x": np.arange(3)}}, shards=1)
        (name,) = os.listdir()
        try:
            stoker.io.write_examples("old", {{"x": np.arange(10**5)}}, shards=1)
        except tf.errors.ResourceExhaustedError as error:
            print(name in error.message and "No space left" in error.message)
        print(len(list(tf.data.TFRecordDataset(name))))
        iterator = iter(tf.data.Dataset.range(10**7).batch(10**4).cache("kept"))
        first = sum(next(iterator).sum() for _ in range(100))
        print(os.listdir() == [name], first + sum(map(np.sum, iterator)) == sum(range(10**7)))
    """
    done = run_with_mount(tmp_path, script)
    assert done.stdout.split() == ["True", "3", "True", "True"]
    assert "going on without a cache" in done.stderr


def test_a_quota_of_one_cpu_gives_one_tile():
    script = """
        import pathlib, stoker.data
        root = pathlib.Path("/sys/fs/cgroup")
        (root / "cpu").mkdir()
        for name in ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
            (root / name).write_text("100000 100000")
        dataset = stoker.data.Dataset.range(10**4).map(lambda n: n * 2, 8).shuffle(99).prefetch(4)
        iterator = iter(dataset)
        print(sum(iterator), iterator.explain().threads)
    """
    assert run_with_mount("/sys/fs/cgroup", script).stdout.split() == ["99990000", "1"]


def test_links_stay_and_their_file_is_replaced_whole(tmp_path, write_records):
    path = write_records([b"old"])
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/near").symlink_to(f"../{os.path.basename(path)}")
    (tmp_path / "far").symlink_to(tmp_path / "folder/near")
    with tf.io.TFRecordWriter(tmp_path / "far") as writer:
        writer.write(b"new")
        assert list(TFRecordDataset(path)) == [b"old"]
    assert list(TFRecordDataset(path)) == [b"new"]
    assert (tmp_path / "far").is_symlink()
    with open(path, "rb") as held:
        with tf.io.TFRecordWriter(f"/dev/fd/{held.fileno()}") as writer:
            writer.write(b"through")
        assert b"through" in held.read()


@pytest.mark.parametrize("change", ["renamed over", "deleted", "overwritten"])
def test_a_file_that_changes_while_it_is_read(write_records, change):
    records = [b"%1008d" % i for i in range(20_000)]  # 1 KiB each, so reads end between two
    path, other = write_records(records), write_records([b"other"])
    iterator = iter(TFRecordDataset(path, buffer_size=1012 + (31 << 10)))
    assert next(iterator) == records[0]
    if change == "overwritten":
        shutil.copyfile(other, path)
        with pytest.raises(errors.FailedPreconditionError, match=r"part-0.*shrank"):
            list(iterator)
    else:
        os.replace(other, path) if change == "renamed over" else os.remove(path)
        assert list(iterator) == records[1:]


def test_ten_thousand_shards_under_a_limit_of_256_descriptors(run_python, write_records, tmp_path):
    path = write_records([b"x", b"y"])
    for number in range(10_000):
        os.link(path, tmp_path / f"shard-{number}")
    script = """
        import resource, stoker.tf as tf
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        files = tf.data.Dataset.list_files("shard-*")
        for dataset in (
            tf.data.TFRecordDataset(files),
            files.interleave(tf.data.TFRecordDataset, 100, num_parallel_calls=100),
        ):
            print(sum(map(len, dataset.shuffle(1000).batch(500))))
    """
    assert run_python(script).split() == ["20000", "20000"]


def test_a_lack_of_descriptors_is_never_taken_for_missing_data(run_python, write_records):
    script = f"""
        import resource, stoker.tf as tf
        dataset = tf.data.TFRecordDataset({write_records([b"x"])!r}).ignore_errors()
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
        for attempt in (lambda: list(dataset), lambda: tf.io.gfile.glob("part-*")):
            try:
                print(attempt())
            except tf.errors.ResourceExhaustedError as error:
                print(error.message)
    """
    assert run_python(script).count("Too many open files") == 2


def test_a_record_over_the_limit_can_still_be_ignored_and_resumed_past(write_records):
    paths = [write_records([b"a", b"too long"]), write_records([b"b", b"c"])]
    iterator = iter(TFRecordDataset(paths, max_record_bytes=4).ignore_errors())
    assert [next(iterator), next(iterator)] == [b"a", b"b"]
    iterator.set_state(iterator.get_state())
    assert list(iterator) == [b"c"]


def test_offsets_beyond_4_gib(tmp_path):
    """A hole stands for the header, so nothing large is written or read."""
    start, path = 5 << 30, tmp_path / "sparse"
    with open(path, "wb") as file:
        file.seek(start)
        file.write(b"".join(b"%08d" % i for i in range(3000)) + b"cut")
    dataset = tf.data.FixedLengthRecordDataset(path, 8, header_bytes=start)
    first, second = iter(dataset), iter(dataset)
    assert [int(next(first)) for _ in range(2999)] == list(range(2999))
    second.set_state(first.get_state())
    assert next(second) == b"00002999"
    with pytest.raises(errors.DataLossError, match=f"record 3000 at byte {start + 24000}"):
        next(second)
    with tf.io.gfile.GFile(path, "rb") as file:
        file.seek(start + 8)
        assert (file.read(8), file.tell()) == (b"00000001", start + 16)


@pytest.mark.parametrize("name", ["données d'été", "100%s %n 数据", os.fsdecode(b"latin \xe9")])
def test_any_name_is_a_path(tmp_path, name):
    folder = tmp_path / name
    tf.io.gfile.makedirs(folder)
    with tf.io.TFRecordWriter(folder / name, "GZIP") as writer:
        writer.write(b"x")
    assert tf.io.gfile.glob(folder / "*") == [str(folder / name)]
    dataset = Dataset.list_files(folder / "*").interleave(TFRecordDataset).cache(tmp_path / name)
    assert list(dataset) == [b"x"]
    os.remove(folder / name)
    assert list(dataset) == [b"x"]
    with pytest.raises(errors.NotFoundError, match=name[:5]):
        list(TFRecordDataset(folder / name))


def test_64_threads_share_a_dataset_and_its_caches(tmp_path):
    squares = Dataset.range(3000).map(lambda n: n * n).cache(tmp_path / "kept")
    dataset = squares.cache().shuffle(100).batch(64)
    shared, gate = iter(dataset.repeat(8)), threading.Barrier(64)

    def work(_):
        gate.wait()
        return sum(map(np.sum, dataset)), sum(map(np.sum, shared))

    with ThreadPoolExecutor(64) as threads:
        own, parts = zip(*threads.map(work, range(64)), strict=True)
    total = sum(n * n for n in range(3000))
    assert (set(own), sum(parts)) == ({total}, 8 * total)
    assert len(os.listdir(tmp_path)) == 1


def test_a_fork_amid_busy_threads_harms_neither_side(run_python):
    script = """
        import os, signal, sys, threading, stoker.tf as tf
        dataset = tf.data.Dataset.range(3000).map(lambda n: n + 1).cache().shuffle(50).batch(100)
        busy = iter(dataset.repeat().filter(lambda batch: batch[0] < 0))
        threading.Thread(target=next, args=[busy], daemon=True).start()
        writer = tf.io.TFRecordWriter("out")
        writer.write(b"x")
        for _ in range(5):
            if not os.fork():
                signal.alarm(60)
                try:
                    next(busy)
                except tf.errors.FailedPreconditionError:
                    sys.exit(int(sum(batch.sum() for batch in dataset)) != 4501500)
            print(os.wait()[1], flush=True)
        writer.close()
        print(len(list(tf.data.TFRecordDataset("out"))))
    """
    assert run_python(script).split() == ["0"] * 5 + ["1"]


@pytest.mark.parametrize("ending", ["", "ctypes.CDLL(None).exit(0)"])
def test_exit_with_live_iterators(run_python, write_records, tmp_path, ending):
    os.mkfifo(tmp_path / "silent")
    script = f"""
        import ctypes, threading, stoker.tf as tf
        records = tf.data.TFRecordDataset({write_records([b"1234"] * 999)!r}).repeat()
        numbers = records.map(lambda r: tf.io.decode_raw(r, tf.uint8) + 1).shuffle(99).batch(9)
        idle, cached = iter(numbers), iter(numbers.cache("kept"))
        blocked = iter(tf.data.TFRecordDataset("silent"))
        for iterator in (iter(numbers), blocked):
            threading.Thread(target=all, args=[map(len, iterator)], daemon=True).start()
        print(next(idle).shape, next(cached).shape, flush=True)
        {ending}
    """
    assert run_python(script) == "(9, 4) (9, 4)\n"
    assert not list(tmp_path.glob("kept*"))
