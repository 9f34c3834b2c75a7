"""However a writer ends, the name holds the whole new file or the older one."""

import contextlib
import gzip
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from faulty_store import read

import stoker._core
import stoker.tf as tf
from stoker import errors
from stoker.io import gfile

WRITERS = {
    "records": tf.io.TFRecordWriter,
    "gzip": lambda path: tf.io.TFRecordWriter(path, "GZIP"),
    "bytes": lambda path: gfile.GFile(path, "wb"),
}


@pytest.fixture(params=WRITERS)
def writer(request):
    return WRITERS[request.param]


@pytest.fixture(params=["local", "gs", "s3"])
def root(request, store, aws_keys, tmp_path):
    return str(tmp_path) if request.param == "local" else f"{request.param}://bucket"


def contents(root):
    return {name: read(f"{root}/{name}") for name in gfile.listdir(root)}


def put(path, data):
    with gfile.GFile(path, "wb") as file:
        file.write(data)


@contextlib.contextmanager
def full_disk():
    """No file grows past 1 MiB."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("flushes", [0, 2])
def test_an_exception_leaves_the_older_file(root, writer, flushes):
    put(f"{root}/file", b"old")
    with contextlib.suppress(KeyboardInterrupt), writer(f"{root}/file") as file:
        for _ in range(flushes):
            file.write(b"new")
            file.flush()
            assert read(f"{root}/file") != b"old"
        file.write(b"new")
        raise KeyboardInterrupt
    file.close()
    assert contents(root) == {"file": b"old"}


def test_without_an_older_file_only_what_was_flushed_stays(root):
    with contextlib.suppress(ZeroDivisionError), contextlib.ExitStack() as stack:
        for name in ("log", "unflushed"):
            file = stack.enter_context(gfile.GFile(f"{root}/{name}", "w"))
            file.write("so far")
            if name == "log":
                file.flush()
        raise ZeroDivisionError
    assert contents(root) == {"log": b"so far"}


def test_an_object_is_put_back_with_its_encoding(store):
    store.objects, store.gzipped = {"bucket/file": gzip.compress(b"old")}, {"bucket/file"}
    with contextlib.suppress(KeyboardInterrupt), gfile.GFile("gs://bucket/file", "w") as file:
        file.flush()
        raise KeyboardInterrupt
    assert read("gs://bucket/file") == b"old"


def test_an_exception_that_ends_loops_is_warned_of(tmp_path, writer):
    with (
        pytest.warns(RuntimeWarning, match="StopIteration left its `with` block"),
        contextlib.suppress(StopIteration),
        writer(tmp_path / "file"),
    ):
        next(iter([]))
    assert not os.listdir(tmp_path)


def test_a_failed_write_keeps_its_error_to_the_end(root, writer):
    put(f"{root}/file", b"old")
    file, data = writer(f"{root}/file"), os.urandom(1 << 21)
    with full_disk(), pytest.raises(errors.ResourceExhaustedError, match=r"file: .*cannot write"):
        file.write(data), file.write(data)
    for call in (lambda: file.write(b"x"), file.flush, file.close):
        with pytest.raises(errors.ResourceExhaustedError):
            call()
    assert contents(root) == {"file": b"old"}


def test_a_wrong_argument_spoils_nothing(tmp_path):
    with gfile.GFile(tmp_path / "file", "w") as file:
        with pytest.raises(TypeError):
            file.write(3)
        file.write("whole")
    assert contents(tmp_path) == {"file": b"whole"}


@pytest.mark.parametrize(("ending", "expected"), [("", b"new"), ("1 / 0", b"old")])
def test_an_unclosed_writer_is_published_unless_the_program_fails(tmp_path, ending, expected):
    script = f"""if True:
        from stoker.io.gfile import GFile
        outer = GFile("outer", "w")
        def work():
            inner = GFile("inner", "w")
            inner.write("new"), outer.write("new")
            {ending}
        work()
    """
    for name in ("inner", "outer"):
        put(tmp_path / name, b"old")
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert contents(tmp_path) == {"inner": expected, "outer": expected}
    assert (b"the program failed before closing it" in done.stderr) == bool(ending)


@pytest.mark.parametrize("flushes", [False, True])
def test_a_writer_dropped_after_a_caught_exception_leaves_a_longer_file(root, writer, flushes):
    def write(size, fails=False):
        file = writer(f"{root}/file")
        file.write(os.urandom(size))
        if flushes:
            file.flush()
        if fails:
            raise KeyError

    def write_and_catch(size):
        try:
            file = writer(f"{root}/file")
            file.write(os.urandom(size))
            raise KeyError
        except KeyError:
            pass

    write(5000), write_and_catch(6000)
    assert len(read(f"{root}/file")) >= 6000
    write(1000)  # nothing could have been caught
    good = contents(root)
    assert 1000 <= len(good["file"]) < 2000
    for fail in (
        lambda: write(10, True),
        lambda: write_and_catch(10),
        lambda: writer(f"{root}/file").write({}["key"]),
    ):
        with pytest.warns(RuntimeWarning, match="never closed"), contextlib.suppress(KeyError):
            fail()
        assert contents(root) == good


def test_a_relative_name_is_fixed_when_the_file_is_opened(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    with gfile.GFile("file", "w") as file:
        file.write("here")
        os.chdir("elsewhere")
    assert (tmp_path / "file").read_text() == "here"


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_no_shard_is_replaced_when_one_cannot_be_written(root, compression):
    tf.io.write_examples(f"{root}/set", {"n": np.arange(4)}, shards=4)
    before, columns = contents(root), {"n": [b"", b"", b"", os.urandom(1 << 21)]}
    with full_disk(), pytest.raises(errors.ResourceExhaustedError, match="set-00003-of-00004"):
        tf.io.write_examples(f"{root}/set", columns, shards=4, compression=compression)
    assert contents(root) == before
    paths = tf.io.write_examples(f"{root}/set", columns, shards=4, compression=compression)
    assert contents(root).keys() == before.keys()
    assert len(list(tf.data.TFRecordDataset(paths))[3]) > 1 << 21


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_shards_are_taken_back_when_the_last_is_refused(store, aws_keys, scheme):
    store.objects = {f"bucket/set-0000{shard}-of-00004": b"old" for shard in (0, 3)}
    before = dict(store.objects)
    store.fault = lambda request: 403 if request.body and "00003-of" in request.target else None
    with pytest.raises(errors.PermissionDeniedError, match="set-00003") as caught:
        tf.io.write_examples(f"{scheme}://bucket/set", {"n": np.arange(4)}, shards=4)
    assert store.objects == before
    assert not hasattr(caught.value, "__notes__")


def test_local_shards_are_taken_back_when_the_last_cannot_get_its_name(tmp_path, monkeypatch):
    def block_the_last(writer):
        seal(writer)
        if len(os.listdir(tmp_path)) >= 4:
            (tmp_path / "set-00002-of-00003").mkdir(exist_ok=True)

    seal = stoker._core.seal
    monkeypatch.setattr(stoker._core, "seal", block_the_last)
    put(tmp_path / "set-00000-of-00003", b"old")
    with pytest.raises(errors.FailedPreconditionError, match="cannot give the file its name"):
        tf.io.write_examples(tmp_path / "set", {"n": np.arange(3)}, shards=3)
    (tmp_path / "set-00002-of-00003").rmdir()
    assert contents(tmp_path) == {"set-00000-of-00003": b"old"}


def test_a_file_and_then_its_folder_are_synced(tmp_path):
    spy = r"""
        #include <stdio.h>
        #include <unistd.h>
        int fsync(int fd) {
          char link[64], path[4096] = "";
          sprintf(link, "/proc/self/fd/%d", fd);
          return readlink(link, path, 4095) < 0 || puts(path) < 0;
        }
    """
    library = tmp_path / "spy.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=spy, text=True, check=True)
    script = "from stoker.io.gfile import GFile; GFile('new', 'w').write('x')"
    variables = os.environ | {"LD_PRELOAD": str(library)}
    synced = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables)
    draft, folder = synced.decode().splitlines()
    assert draft.startswith(f"{tmp_path}/.stoker-draft-")
    assert folder == str(tmp_path)
