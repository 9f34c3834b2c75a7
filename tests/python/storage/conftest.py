import contextlib

import numpy as np
import pytest
from faulty_store import SECRET, FaultyStore

import stoker.config
from stoker.io import TFRecordWriter


@pytest.fixture
def flags():
    """Sets flags for the rest of the test."""
    chosen = {}
    with contextlib.ExitStack() as stack:

        def set_flags(**values):
            chosen.update({f"flags.{name}": value for name, value in values.items()})
            stack.enter_context(stoker.config.applied(chosen))

        yield set_flags


@pytest.fixture
def store(monkeypatch, flags):
    """A faulty server, which gs:// and s3:// both reach."""
    with FaultyStore() as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        flags(gcs_endpoint=server.url, store_read_ahead=8 << 20)
        yield server


@pytest.fixture(params=["gs", "s3", "http"])
def bucket(request, store):
    return f"{store.url}/bucket" if request.param == "http" else f"{request.param}://bucket"


@pytest.fixture(scope="session")
def framed(tmp_path_factory):
    """The bytes of a file of these records."""
    path = tmp_path_factory.mktemp("framed") / "file"

    def frame(records, compression=None):
        with TFRecordWriter(path, compression) as writer:
            for record in records:
                writer.write(record)
        return path.read_bytes()

    return frame


@pytest.fixture(scope="session")
def records():
    """About 6 MB, so several ranges."""
    rng = np.random.default_rng(0)
    return [rng.bytes(size) for size in rng.integers(0, 6000, 2000)]


@pytest.fixture
def issuer(store, monkeypatch, tmp_path):
    """The server of tokens. Requests to the store now carry credentials."""
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setenv("HOME", str(tmp_path))
    store.objects["bucket/file"] = b"data"
    with FaultyStore() as server:
        monkeypatch.setenv("GCE_METADATA_HOST", server.url.removeprefix("http://"))
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", server.url)
        yield server


@pytest.fixture
def aws_keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session")
