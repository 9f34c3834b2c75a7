"""Reads and parses the tabular records over HTTP. Usage: remote.py LATENCY DIR [ROW ...]

The server is a child process on loopback, which waits LATENCY seconds before each reply and shares
the machine's cores. An epoch has each file under eight names, about 2 GB. Prints one JSON line a
row: the median records a second of three epochs.
"""

import json
import os
import signal
import statistics
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import stoker.tf as tf

LATENCY, FOLDER = float(sys.argv[1]), Path(sys.argv[2])
PARALLEL_READS = {"interleaved": 8, "in_turn": None}


class Ranges(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        time.sleep(LATENCY)
        path = FOLDER / Path(self.path).name
        size = path.stat().st_size
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        count = min(last + 1, size) - first
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + count - 1}/{size}")
        self.send_header("Content-Length", count)
        self.end_headers()
        with path.open("rb") as file:
            self.connection.sendfile(file, first, count)


class Server(ThreadingHTTPServer):
    request_queue_size = 256


def parse(records):
    spec = {"booleanFeatures": tf.io.FixedLenFeature((), tf.string)}
    spec["label"] = tf.io.FixedLenFeature((), tf.float32)
    row = tf.io.parse_example(records, spec)
    return tf.io.decode_raw(row["booleanFeatures"], tf.uint8), row["label"]


def rate(urls, row):
    records = tf.data.TFRecordDataset(urls, num_parallel_reads=PARALLEL_READS[row])
    dataset = records.shuffle(2048).batch(2048).map(parse)
    start = time.perf_counter()
    count = sum(len(labels) for _, labels in dataset)
    return count / (time.perf_counter() - start)


if __name__ == "__main__":
    os.environ["no_proxy"] = "127.0.0.1"
    server = Server(("127.0.0.1", 0), Ranges)
    if not (child := os.fork()):
        server.serve_forever()
    try:
        root, files = f"http://127.0.0.1:{server.server_port}", sorted(FOLDER.glob("tabular-*"))
        urls = [f"{root}/{copy}/{path.name}" for copy in range(8) for path in files]
        for row in sys.argv[3:] or PARALLEL_READS:
            median = statistics.median(rate(urls, row) for _ in range(3))
            print(json.dumps({"row": row, "records_per_s": round(median)}), flush=True)
    finally:
        os.kill(child, signal.SIGTERM)
