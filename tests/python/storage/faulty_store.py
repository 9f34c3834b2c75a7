"""A server on loopback that speaks enough of GCS, S3 and plain HTTP, and fails when told to."""

import calendar
import hashlib
import json
import re
import socket
import struct
import threading
import time
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from stoker.io import gfile

PAGE = 3
SECRET = "secret/+Key"


def read(path):
    with gfile.GFile(path, "rb") as file:
        return file.read()


def as_json(status=200, **values):
    return status, {"Content-Type": "application/json"}, json.dumps(values).encode()


def as_error(status, code, more=""):
    return status, {}, f"<Error><Code>{code}</Code>{more}</Error>".encode()


@dataclass
class Request:
    method: str
    target: str
    path: str
    query: dict
    headers: Any
    body: bytes

    @property
    def signer(self):
        """The key's id, the token and the region."""
        if not (scope := re.search(r"=(.*?)/\d{8}/(.*?)/", self.headers["Authorization"] or "")):
            return None
        return scope[1], self.headers["x-amz-security-token"], scope[2]

    def is_signed_with(self, secret):
        """Checks what arrived as S3 does, with botocore's arithmetic."""
        key_id, _, region = self.signer
        authorization = self.headers["Authorization"]
        names = re.search("SignedHeaders=([^,]*)", authorization)[1].split(";")
        amazons = {name for name in map(str.lower, self.headers) if name.startswith("x-amz-")}
        url = urlsplit(self.target)._replace(scheme="http", netloc=self.headers["Host"]).geturl()
        copy = AWSRequest(self.method, url, {name: self.headers[name] for name in names})
        copy.context["timestamp"] = date = self.headers["x-amz-date"]
        auth = S3SigV4Auth(Credentials(key_id, secret), "s3", region)
        signature = auth.signature(auth.string_to_sign(copy, auth.canonical_request(copy)), copy)
        payloads = "UNSIGNED-PAYLOAD", hashlib.sha256(self.body).hexdigest()
        return (
            {"host", *amazons} <= set(names)
            and self.headers["x-amz-content-sha256"] in payloads
            and abs(calendar.timegm(time.strptime(date, "%Y%m%dT%H%M%SZ")) - time.time()) < 900
            and authorization.endswith(f"Signature={signature}")
        )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        store, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        request = Request(self.command, self.path, unquote(url.path), query, self.headers, body)
        with store.lock:
            store.requests.append(request)
            fault = store.fault(request)
        if request.signer and not request.is_signed_with(store.secret):
            fault = as_error(403, "SignatureDoesNotMatch")
        time.sleep(store.latency)
        if isinstance(fault, int):
            fault = fault, {}, b""
        status, headers, body = fault if isinstance(fault, tuple) else store.answer(request, fault)
        if fault == "silence":
            return self.hang()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault in ("reset", "stall") else body)
        self.close_connection = fault in ("reset", "unsized")
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if fault == "stall":
            self.hang()

    do_POST = do_PUT = do_DELETE = do_GET

    def hang(self):
        self.close_connection = True
        try:
            self.rfile.read(1)  # until the client goes
        finally:
            self.server.hung_up.set()


class FaultyStore(ThreadingHTTPServer):
    """Serves `objects`, by "bucket/key". `fault(request)` returns None, a status, a whole reply, or
    one of reset, stall, silence, whole (ignore the range), unsized (and its length), short, endless
    (give no total). It refuses what is signed with another key than `secret`."""

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.objects, self.requests, self.gzipped, self.secret = {}, [], set(), SECRET
        self.fault, self.latency = lambda request: None, 0
        self.lock, self.hung_up = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass  # clients hang up on purpose

    def answer(self, request, fault):
        query = request.query
        if match := re.fullmatch(r"/storage/v1/b/([^/]+)/o", request.path):
            keys, folders, token = self.page(match[1], query, query.get("pageToken"))
            page = {"items": [{"name": key} for key in keys], "prefixes": folders}
            return 200, {}, json.dumps(page | ({"nextPageToken": token} if token else {})).encode()
        if "list-type" in query:
            return 200, {}, self.s3_page(request).encode()
        name = re.sub(r"^(?:/download)?/storage/v1/b/([^/]+)/o", r"/\1", request.path)[1:]
        if match := re.fullmatch(r"/upload/storage/v1/b/([^/]+)/o", request.path):
            name = f"{match[1]}/{query['name']}"
        if request.method == "DELETE":
            return (404 if self.objects.pop(name, None) is None else 204), {}, b""
        if request.method != "GET":
            (self.gzipped.add if "contentEncoding" in query else self.gzipped.discard)(name)
            self.objects[name] = request.body
            return 200, {}, b"{}"
        if name not in self.objects:
            return 404, {}, b""
        status, headers, body = self.read(request, self.objects[name], fault)
        if name in self.gzipped and status < 300:
            headers["Content-Encoding"] = "gzip"
        return status, headers, body

    def page(self, bucket, query, token):
        prefix = query.get("prefix", "")
        keys = (name.removeprefix(f"{bucket}/") for name in self.objects)
        pattern = re.compile(re.escape(prefix) + "[^/]*/?")
        names = sorted({match[0] for key in keys if (match := pattern.match(key))})
        if not token:
            return [], [], "a+/=&0"  # an empty page is not the end
        first = int(token.rpartition("&")[2])
        part = names[first : first + PAGE]
        folders = [name for name in part if name.endswith("/") and name != prefix]
        token = f"a+/=&{first + PAGE}" if first + PAGE < len(names) else None
        return [name for name in part if name not in folders], folders, token

    def s3_page(self, request):
        query = request.query
        keys, folders, token = self.page(
            request.path.strip("/"), query, query.get("continuation-token")
        )
        return "".join(
            [
                "<ListBucketResult><EncodingType>url</EncodingType><Prefix>x</Prefix>",
                f"<IsTruncated>{'true' if token else 'false'}</IsTruncated>",
                f"<NextContinuationToken>{(token or '').replace('&', '&amp;')}",
                "</NextContinuationToken>",
                *(f"<Contents><Key>{quote_plus(key)}</Key></Contents>" for key in keys),
                *(
                    f"<CommonPrefixes><Prefix>{quote_plus(f)}</Prefix></CommonPrefixes>"
                    for f in folders
                ),
                "</ListBucketResult>",
            ]
        )

    def read(self, request, data, fault):
        version = str(zlib.crc32(data[:4096]))
        is_gcs = "alt" in request.query
        headers = {"x-goog-generation": version} if is_gcs else {"ETag": f'"{version}"'}
        wanted = request.query.get("ifGenerationMatch", request.headers.get("If-Match", version))
        if wanted.strip('"') != version:
            return 412, {}, b""
        if fault in ("whole", "unsized"):
            return 200, headers | ({"Content-Length": None} if fault == "unsized" else {}), data
        first, last = request.headers.get("Range", "0-").removeprefix("bytes=").split("-")
        first, end = int(first), min(int(last or len(data)) + 1, len(data))
        if first >= len(data) and fault == "endless":
            return 416, {}, b"out of range"
        if first >= len(data):
            return 416, {"Content-Range": f"bytes */{len(data)}"}, b"out of range"
        if fault == "short":
            end = min(end, first + 700_001)
        headers["Content-Range"] = (
            f"bytes {first}-{end - 1}/{'*' if fault == 'endless' else len(data)}"
        )
        return 206, headers, memoryview(data)[first:end]
