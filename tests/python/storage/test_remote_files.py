import gzip
import itertools
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from faulty_store import FaultyStore

import stoker.tf as tf
from stoker import _core, errors
from stoker.io import gfile


def read(names, **options):
    return list(tf.data.TFRecordDataset(names, **options).as_numpy_iterator())


def test_an_epoch_has_every_record_once_when_one_request_in_ten_fails(
    store, bucket, flags, framed, records
):
    flags(store_timeout=400)
    shards = [[bytes([shard]) + record for record in records] for shard in range(6)]
    for i, shard in enumerate(shards):
        store.objects[f"bucket/part-{i}"] = framed(shard)
    faults = [429, 503, "reset", "stall", "silence"]
    schedule = itertools.cycle(each for fault in faults for each in [fault, *[None] * 9])
    store.fault, store.latency = lambda request: next(schedule), 0.05
    names = [f"{bucket}/part-{i}" for i in range(6)]
    if not bucket.startswith("http"):
        names = tf.data.Dataset.list_files(f"{bucket}/part-*", shuffle=False)
    assert read(names, num_parallel_reads=6) == list(itertools.chain(*zip(*shards, strict=True)))
    assert len(store.requests) > 10 * (len(faults) - 1)


@pytest.mark.parametrize(
    "habit",
    [["endless"], ["whole"], ["unsized"], ["short"], [None, None, "whole"], ["reset", "whole"]],
    ids=str,
)
def test_servers_that_do_not_keep_to_the_range(store, framed, records, habit):
    store.objects["file"] = framed(records)
    schedule = itertools.cycle(habit)
    store.fault = lambda request: next(schedule)
    assert read(f"{store.url}/file") == records


def test_files_follow_each_other_and_failures_keep_their_place(store, bucket, framed, records):
    contents = [framed(records[:9], "GZIP"), b"", None, framed(records[9:20], "ZLIB")]
    store.objects = {f"bucket/{i}": data for i, data in enumerate(contents) if data is not None}
    iterator = tf.data.TFRecordDataset([f"{bucket}/{i}" for i in range(4)]).as_numpy_iterator()
    assert list(itertools.islice(iterator, 9)) == records[:9]
    with pytest.raises(errors.NotFoundError, match=f"{bucket}/2: the server answered 404"):
        next(iterator)
    assert list(iterator) == records[9:20]
    assert len(store.requests) == 4


def test_ranges_and_later_files_are_fetched_while_others_are_on_their_way(store, framed, records):
    store.objects = {"first": framed(records), "second": framed([b"x"])}
    later = {"/first": threading.Event(), "/second": threading.Event()}

    def hold_the_second_range(request):
        first = int(request.headers["Range"][6:].partition("-")[0])
        if request.path == "/second" or first > 2 << 20:
            later[request.path].set()
        return "silence" if first == 2 << 20 else None

    store.fault = hold_the_second_range
    iterator = iter(tf.data.TFRecordDataset([f"{store.url}/{name}" for name in store.objects]))
    assert len(list(itertools.islice(iterator, 300))) == 300
    assert all(event.wait(10) for event in later.values())
    del iterator
    assert store.hung_up.wait(10), "the abandoned transfer goes on"


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_replaced_object_is_never_spliced(store, bucket, framed, records, is_deleted):
    store.objects["bucket/file"] = framed(records)
    replacement = {} if is_deleted else {"bucket/file": framed(records[::-1])}

    def replace_after_one_request(request):
        if len(store.requests) > 1:
            store.objects = replacement

    store.fault = replace_after_one_request
    seen = []
    with pytest.raises(errors.FailedPreconditionError, match=r"file: record \d+ at .* replaced"):
        seen.extend(tf.data.TFRecordDataset(f"{bucket}/file").as_numpy_iterator())
    assert seen == records[: len(seen)]


@pytest.mark.parametrize(
    ("fault", "error", "message", "requests"),
    [
        (503, errors.UnavailableError, "gave up after 2 attempts: the server answered 503", 2),
        ("silence", errors.DeadlineExceededError, "silent for 200 ms", 2),
        (403, errors.PermissionDeniedError, "403", 1),
        ((206, {"Content-Range": "bytes 5-6/9"}, b"ab"), errors.DataLossError, "another range", 1),
        ((416, {"Content-Range": "bytes */9"}, b""), errors.DataLossError, "another range", 1),
        (202, errors.FailedPreconditionError, "202, without the file", 1),
        ((302, {"Location": "/file"}, b""), errors.FailedPreconditionError, "10 redirects", 11),
    ],
)
def test_a_lasting_fault_is_an_error(store, flags, fault, error, message, requests):
    flags(store_attempts=2, store_timeout=200 if fault == "silence" else 20_000)
    store.fault = lambda request: fault
    with pytest.raises(error, match=message):
        read(f"{store.url}/file")
    assert len(store.requests) == requests


def test_a_host_that_never_answered_is_given_up_early():
    with pytest.raises(errors.UnavailableError, match="gs://bucket/x: gave up after 4 attempts"):
        read("gs://bucket/x")


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_globs_match_as_they_do_on_disk(store, tmp_path, scheme):
    keys = [f"train-{i}" for i in range(10)] + ["a b+é&<%41", "a*", ".hidden", "x/1/f", "x/2/f"]
    keys += ["x/2/g", "xy/1/f", "x.txt"]
    for key in keys:
        store.objects[f"bucket/{key}"] = b"."
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).touch()
    store.objects["bucket/x/"] = b""  # how consoles mark a folder
    patterns = ["*", "train-[!3-7]", "a*", r"a\*", "*/*/f", "x/?/*", "*/1/f", "x", "x/*", "*/"]
    for pattern in [*patterns, "x/2/g", "none", "none*", "a b+é*"]:
        local = [path.removeprefix(str(tmp_path)) for path in gfile.glob(f"{tmp_path}/{pattern}")]
        remote = gfile.glob(f"{scheme}://bucket/{pattern}")
        assert remote == [f"{scheme}://bucket{path}" for path in local], pattern


def test_a_redirect_is_followed_without_the_password(store, framed):
    with FaultyStore() as other:
        other.objects["moved"] = framed([b"here"])
        store.fault = lambda request: (302, {"Location": f"{other.url}/moved"}, b"see there")
        assert read(store.url.replace("//", "//user:hunter2@") + "/file") == [b"here"]
    assert store.requests[0].headers["Authorization"]
    assert "Authorization" not in other.requests[0].headers


def test_a_redirect_within_a_server_keeps_the_password(store, framed):
    store.objects["c d"] = framed([b"here"])
    hops = {"/a/file": "../b", "/b": f"{store.url}/c%20d"}
    store.fault = lambda request: (
        (307, {"Location": hops[request.path]}, b"") if request.path in hops else None
    )
    assert read(store.url.replace("//", "//user:hunter2@") + "/a/file") == [b"here"]
    assert [bool(request.headers["Authorization"]) for request in store.requests] == [True] * 3


@pytest.mark.parametrize("path", ["s3://id:hunter2@bucket/x", "s3://id:hun/ter2@bucket/x"])
def test_keys_in_a_stores_path_are_not_shown(path):
    with pytest.raises(errors.InvalidArgumentError, match=r"^s3://bucket/x: a bucket's name"):
        gfile.GFile(path)


@pytest.mark.parametrize("size", [0, 5, 2 << 20, (2 << 20) + 1])
def test_a_server_need_not_tell_the_size(store, size):
    store.objects["file"] = data = os.urandom(size)
    store.fault = lambda request: "endless"
    with gfile.GFile(f"{store.url}/file", "rb") as file:
        file.seek(5 << 20)
        assert file.read() == b""
        file.seek(0)
        assert file.read() == data


def test_an_object_with_a_content_encoding_is_expanded_as_googles_client_does(store, framed):
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    text = b"".join(b"line %d\n" % number for number in range(200_000))
    store.objects = {"bucket/text": gzip.compress(text, 1), "bucket/set": framed([b"x"], "GZIP")}
    store.gzipped = set(store.objects)
    client = storage.Client("p", AnonymousCredentials(), client_options={"api_endpoint": store.url})
    assert client.bucket("bucket").blob("text").download_as_bytes(checksum=None) == text
    assert tf.io.read_file("gs://bucket/text") == text
    with gfile.GFile("gs://bucket/text", "rb") as file:
        for offset in (len(text) - 9, 3, 1 << 21):
            file.seek(offset)
            assert file.read(9) == text[offset : offset + 9]
    for stated in (None, "GZIP"):
        assert read("gs://bucket/set", compression_type=stated) == [b"x"]
        lines = tf.data.TextLineDataset("gs://bucket/text", stated)
        assert list(lines.skip(199_999).as_numpy_iterator()) == [b"line 199999"]
    assert tf.io.read_file("s3://bucket/text") == store.objects["bucket/text"]  # as botocore does


def test_seeking_never_splices_two_versions(store, bucket):
    store.objects["bucket/file"] = bytes(5 << 20)
    with gfile.GFile(f"{bucket}/file", "rb") as file:
        store.objects["bucket/file"] = b"1" * (5 << 20)
        file.seek(4 << 20)
        with pytest.raises(errors.FailedPreconditionError, match="replaced"):
            file.read(1)


def test_an_identity_changes_with_the_content(store, bucket):
    identities = set()
    for content in (b"", b"one", b"two"):
        store.objects["bucket/file"] = content
        identities.add(identity := _core.identify_file(f"{bucket}/file".encode()))
        assert identity[0] == len(content)
    assert len(identities) == 3


@pytest.mark.parametrize(
    ("has_functions", "scheme", "flaw"),
    [
        (False, "http", "is too old"),
        (True, "https", "was built without TLS"),
        (True, "http", "lacks"),
    ],
)
def test_a_libcurl_that_cannot_serve_is_named(store, tmp_path, has_functions, scheme, flaw):
    header = (Path(__file__).parents[3] / "src/io/remote/libraries.h").read_text()
    results = dict.fromkeys(re.findall(r"X\((\w+_\w+)\)", header) * has_functions, 0)
    results |= {"easy_init": 1, "slist_append": 1, "easy_setopt": 48}  # CURLE_UNKNOWN_OPTION
    source = "".join(f"long curl_{name}() {{ return {value}; }}" for name, value in results.items())
    source += 'char *facts[9] = {0, "7.61.1"}; void *curl_version_info() { return facts; }'
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcurl.so.4"]
    subprocess.run(command, input=source, text=True, check=True)
    url = store.url.replace("http", scheme)
    script = f"from stoker import _core; _core.open_source(b'{url}/file', 0)"
    variables = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True)
    assert re.search(f"/file: libcurl 7.61.1 {flaw}.* install libcurl4", done.stderr.decode())


def test_errors_show_neither_password_nor_signature(store):
    url = store.url.replace("//", "//user:hunter2@") + "/file?signature=hunter2"
    calls = (read, tf.io.read_file, tf.data.Dataset.list_files, gfile.GFile, tf.io.TFRecordWriter)
    for call in calls * 2:
        with pytest.raises(errors.OpError, match=f"{store.url}/file") as caught:
            call(url)
        assert "hunter2" not in str(caught.value)
        if call is tf.io.TFRecordWriter:
            store.fault = lambda request: (403, {}, b"<Code>hunter2</Code>")


def test_logs_and_unknown_schemes_show_no_secret_either(store, capfd):
    url = store.url.replace("//", "//user:hunter2@") + "/file?signature=hunter2"
    store.objects["file"] = b"not a record file"
    dataset = tf.data.TFRecordDataset([url, url.replace("http", "ftp")])
    iterator = iter(dataset.ignore_errors(log_warning=True).cache(url))
    assert list(iterator) == []
    told = capfd.readouterr().err + str(iterator.explain())
    assert told.count(f"//127.0.0.1:{store.server_port}/file?...") >= 2
    assert "hunter2" not in told


def test_reading_resumes_in_the_middle_of_an_object(store, framed, records):
    store.objects = {"plain": framed(records), "gzip": framed(records[:500], "GZIP")}
    for name, stop, count in (("plain", 1800, 2000), ("gzip", 400, 500)):
        dataset = tf.data.TFRecordDataset(f"{store.url}/{name}")
        first, second = dataset.as_numpy_iterator(), dataset.as_numpy_iterator()
        assert list(itertools.islice(first, stop)) == records[:stop]
        second.set_state(first.get_state())
        assert list(second) == records[stop:count]


def test_ctrl_c_interrupts_a_listing(store):
    def interrupt(request):
        os.kill(os.getpid(), signal.SIGUSR1)
        return "silence"

    store.fault = interrupt
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tf.data.Dataset.list_files("gs://bucket/*")
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert len(store.requests) == 1


def test_libcurl_loads_at_first_use_and_survives_fork_and_exit(store, framed, records, tmp_path):
    store.objects["file"] = framed(records)
    (tmp_path / "file").write_bytes(framed(records))
    script = f"""if True:
        import os, stoker.data
        def count(path): return sum(1 for _ in stoker.data.TFRecordDataset(path))
        assert count("{tmp_path}/file") == 2000
        assert "libcurl.so" not in open("/proc/self/maps").read()
        unfinished = iter(stoker.data.TFRecordDataset("{store.url}/file"))
        next(unfinished)
        if not os.fork():
            raise SystemExit(count("{store.url}/file") != 2000)
        assert os.wait()[1] == 0 and count("{store.url}/file") == 2000
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


@pytest.mark.parametrize("where", ["gs://bucket", "s3://bucket", "local"])
def test_gfile(store, tmp_path, where):
    root = str(tmp_path) if where == "local" else where
    folder = gfile.join(root, "sub [1]")
    gfile.makedirs(folder)
    with gfile.GFile(f"{folder}/notes", "w") as file:
        file.write("é1\r\nsecond")
        assert not gfile.exists(f"{folder}/notes")
    gfile.copy(f"{folder}/notes", f"{folder}/copy")
    with pytest.raises(errors.AlreadyExistsError):
        gfile.copy(f"{folder}/notes", f"{folder}/copy")
    assert gfile.listdir(folder) == ["copy", "notes"]
    assert [gfile.isdir(path) for path in (root, folder, f"{folder}/copy")] == [True, True, False]
    assert [gfile.exists(path) for path in (root, folder, f"{folder}/cop")] == [True, True, False]
    with gfile.GFile(f"{folder}/copy") as file:
        assert (file.read(1), file.readlines()) == ("é", ["1\n", "second"])
    with gfile.GFile(f"{folder}/copy", "rb") as file:
        file.seek(5)
        assert (file.read(), file.tell()) == (b"second", 11)
    for call in (gfile.GFile, gfile.listdir):
        with pytest.raises(errors.NotFoundError, match="absent"):
            call(f"{root}/absent")
