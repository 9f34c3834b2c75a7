"""Against other people's idea of the stores, filled and read back by other clients."""

import urllib.request

import boto3
import pytest
from gcp_storage_emulator.server import create_server
from moto.server import ThreadedMotoServer

import stoker.tf as tf
from stoker import errors


@pytest.fixture
def moto(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    client = boto3.Session().client("s3", endpoint_url=url, region_name="us-east-1")
    client.create_bucket(Bucket="bucket")
    yield (
        "s3://bucket",
        lambda key, data: client.put_object(Bucket="bucket", Key=key, Body=data),
        lambda key: client.get_object(Bucket="bucket", Key=key)["Body"].read(),
    )
    server.stop()


@pytest.fixture
def gcs_emulator(monkeypatch):
    server = create_server("127.0.0.1", 0, in_memory=True, default_bucket="bucket")
    server.start()
    host = f"127.0.0.1:{server._api._httpd.server_port}"
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", host)

    def call(path, key, tail="", data=None):
        url = f"http://{host}{path}{urllib.parse.quote(key, safe='')}{tail}"
        headers = {"Content-Type": "application/octet-stream"}
        with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as reply:
            return reply.read()

    yield (
        "gs://bucket",
        lambda key, data: call(
            "/upload/storage/v1/b/bucket/o?uploadType=media&name=", key, "", data
        ),
        lambda key: call("/storage/v1/b/bucket/o/", key, "?alt=media"),
    )
    server.stop()


@pytest.mark.parametrize("emulator", ["moto", "gcs_emulator"])
def test_listing_reading_and_writing(request, emulator, framed, records):
    root, put, get = request.getfixturevalue(emulator)
    put("data/a/part 0+é", framed(records))
    put("data/a/part 1", framed(records[:50], "GZIP"))
    put("data/b/part 2", framed([], "ZLIB"))
    put("data/b/other", b"not records")
    names = tf.data.Dataset.list_files(f"{root}/data/*/part*", shuffle=False)
    assert len(names) == 3
    assert list(tf.data.TFRecordDataset(names).as_numpy_iterator()) == records + records[:50]
    with tf.io.TFRecordWriter(f"{root}/new/é 1") as writer:
        for record in records:
            writer.write(record)
    assert get("new/é 1") == framed(records)
    with pytest.raises(errors.NotFoundError, match="absent"):
        list(tf.data.TFRecordDataset(f"{root}/absent"))
