import base64
import datetime
import ipaddress
import json
import os
import ssl
from urllib.parse import parse_qsl

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from faulty_store import FaultyStore

from stoker import errors
from stoker.io import gfile

SECRET = "secret/+Key"


def read(path):
    with gfile.GFile(path, "rb") as file:
        return file.read()


def as_json(**values):
    return 200, {}, json.dumps(values).encode()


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


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


def pem(key):
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


@pytest.fixture
def google_file(issuer, monkeypatch, tmp_path):
    def write(is_named=True, **fields):
        path = tmp_path / ".config/gcloud/application_default_credentials.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"token_uri": f"{issuer.url}/token", **fields}))
        if is_named:
            monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path.rename(tmp_path / "key")))

    issuer.fault = lambda _: as_json(access_token=f"token{len(issuer.requests)}", expires_in=3600)
    return write


def bearers(store):
    return [request.headers["Authorization"] for request in store.requests]


def test_a_service_account_signs_its_assertion(store, issuer, google_file, key):
    google_file(type="service_account", client_email="a@b.test", private_key=pem(key).decode())
    assert read("gs://bucket/file") == read("gs://bucket/file") == b"data"
    assert bearers(store) == ["Bearer token1"] * 2
    signed, _, signature = dict(parse_qsl(issuer.requests[0].body))[b"assertion"].rpartition(b".")
    key.public_key().verify(
        base64.urlsafe_b64decode(signature + b"=="), signed, padding.PKCS1v15(), hashes.SHA256()
    )
    claims = json.loads(base64.urlsafe_b64decode(signed.split(b".")[1] + b"=="))
    assert (claims["iss"], claims["aud"]) == ("a@b.test", f"{issuer.url}/token")


def test_a_users_token_is_renewed_once_when_it_is_refused(store, issuer, google_file):
    google_file(False, type="authorized_user", client_id="i", refresh_token=SECRET)
    store.fault = lambda request: 401 if request.headers["Authorization"][-1] == "1" else None
    assert read("gs://bucket/file") == b"data"
    assert dict(parse_qsl(issuer.requests[0].body.decode()))["refresh_token"] == SECRET
    store.fault = lambda request: (401, {}, str(request.headers).encode())
    with pytest.raises(
        errors.UnauthenticatedError, match=r"401 to a request with gcloud's[a-z ]*$"
    ):
        read("gs://bucket/file")
    assert bearers(store) == [f"Bearer token{n}" for n in (1, 2, 2, 3)]


def test_the_metadata_server_is_asked_unless_it_is_switched_off(store, issuer, monkeypatch):
    issuer.fault = lambda request: as_json(access_token=request.headers["Metadata-Flavor"])
    read("gs://bucket/file")
    assert not issuer.requests
    monkeypatch.delenv("NO_GCE_CHECK")
    read("gs://bucket/file")
    issuer.fault = lambda request: 404
    monkeypatch.setenv("NO_GCE_CHECK", "false")
    read("gs://bucket/file")
    assert bearers(store) == [None, "Bearer Google", None]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "authorized_user", "refresh_token": SECRET}, "400 invalid_grant"),
        ({"type": "service_account", "client_email": "a", "private_key": SECRET}, "not an RSA key"),
        ({"type": SECRET}, "must be service_account or authorized_user"),
    ],
)
def test_bad_google_credentials_are_named_but_not_quoted(issuer, google_file, fields, message):
    google_file(**fields)
    reply = json.dumps({"error": "invalid_grant", "error_description": SECRET}).encode()
    issuer.fault = lambda request: (400, {}, reply)
    with pytest.raises(errors.OpError, match=f"APPLICATION_CREDENTIALS: .*{message}") as caught:
        read("gs://bucket/file")
    assert SECRET not in str(caught.value)


def assert_signed(store, request, key_id, token=None, region="us-east-1"):
    """As botocore would have signed it."""
    authorization = request.headers["Authorization"]
    names = authorization.split("SignedHeaders=")[1].split(",")[0].split(";")
    assert {"host", "x-amz-date", "x-amz-content-sha256"} <= set(names)
    assert f"Credential={key_id}/" in authorization
    assert request.headers["x-amz-security-token"] == token
    headers = {name: request.headers[name] for name in names}
    copy = AWSRequest(request.method, store.url + request.target, headers)
    copy.context["timestamp"] = request.headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials(key_id, SECRET), "s3", region)
    text = signer.string_to_sign(copy, signer.canonical_request(copy))
    assert authorization.endswith(f"Signature={signer.signature(text, copy)}")


@pytest.fixture
def aws_keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session")


def test_every_kind_of_s3_request_is_signed_as_botocore_does(store, issuer, aws_keys):
    data = os.urandom(3 << 20)
    with gfile.GFile("s3://bucket/a b/../é+~=", "wb") as file:
        file.write(data)
    assert read(*gfile.glob("s3://bucket/a b/../é*")) == data
    assert any("If-Match" in request.headers for request in store.requests)
    for request in store.requests:
        assert_signed(store, request, "ID", "session")


def test_a_bucket_is_followed_to_its_region(store, issuer, aws_keys):
    store.objects["elsewhere/file"] = b"data"
    moved = 301, {"x-amz-bucket-region": "eu-west-3"}, b""
    store.fault = lambda request: None if "eu-west-3" in request.headers["Authorization"] else moved
    assert read("s3://elsewhere/file") == read("s3://elsewhere/file") == b"data"
    assert len(store.requests) == 3
    assert_signed(store, store.requests[-1], "ID", "session", "eu-west-3")


def test_profiles(store, issuer, monkeypatch, tmp_path):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        f"\ufeff[default]\r\naws_access_key_id=ONE\r\naws_secret_access_key = {SECRET} \r\n"
        f"[work]\n#aws_access_key_id=OLD\naws_access_key_id = TWO\naws_secret_access_key={SECRET}"
    )
    (tmp_path / ".aws/config").write_text(
        "[profile work]\nregion=eu-north-1\n[profile s]\nsso_session=x"
    )
    read("s3://bucket/file")
    assert_signed(store, store.requests[-1], "ONE")
    monkeypatch.setenv("AWS_PROFILE", "work")
    read("s3://bucket/file")
    assert_signed(store, store.requests[-1], "TWO", region="eu-north-1")
    for name, message in (("s", "aws configure export-credentials"), ("typo", 'no profile "typo"')):
        monkeypatch.setenv("AWS_PROFILE", name)
        with pytest.raises(errors.OpError, match=message):
            read("s3://bucket/file")


@pytest.mark.parametrize("place", ["web identity", "container", "instance"])
def test_roles_and_their_renewal(store, issuer, monkeypatch, tmp_path, place):
    (tmp_path / "proof").write_text("proof\n")
    variables = {
        "web identity": {"AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "proof", "AWS_ROLE_ARN": "arn"},
        "container": {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/role",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": tmp_path / "proof",
        },
        "instance": {"AWS_EC2_METADATA_DISABLED": "false"},
    }
    for name, value in variables[place].items():
        monkeypatch.setenv(name, str(value))
    role = {"AccessKeyId": "OLD", "SecretAccessKey": SECRET, "Expiration": "2999-01-01T00:00:00Z"}

    def issue(request):
        if request.method == "PUT":
            return 200, {}, b"proof"
        if request.body.endswith(b"WebIdentityToken=proof"):
            fields = role | {"SessionToken": "t"}
            return 200, {}, "".join(f"<{k}>{v}</{k}>" for k, v in fields.items()).encode()
        if "proof" not in request.headers.values():
            return 401
        return as_json(**role, Token="t") if request.path.endswith("/role") else (200, {}, b"role")

    issuer.fault = issue
    read("s3://bucket/file")
    assert_signed(store, store.requests[-1], "OLD", "t")
    role["AccessKeyId"], expired = "NEW", (400, {}, b"<Code>ExpiredToken</Code>")
    store.fault = lambda request: expired if "=OLD/" in request.headers["Authorization"] else None
    assert read("s3://bucket/file") == b"data"
    assert_signed(store, store.requests[-1], "NEW", "t")


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_credentials_follow_no_redirect(store, google_file, aws_keys, scheme):
    google_file(type="authorized_user")
    with FaultyStore() as other:
        store.fault = lambda request: (302, {"Location": f"{other.url}/bucket/file"}, b"")
        with pytest.raises(errors.FailedPreconditionError, match="redirect"):
            read(f"{scheme}://bucket/file")
    assert all(bearers(store))
    assert not other.requests


def test_tls_is_verified_and_never_given_up(store, key, monkeypatch, tmp_path):
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, False).sign(key, hashes.SHA256())
    both = tmp_path / "server.pem"
    both.write_bytes(certificate.public_bytes(serialization.Encoding.PEM) + pem(key))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(both)
    with FaultyStore(context) as secure:
        secure.objects["file"] = data = os.urandom(5 << 20)
        with pytest.raises(errors.FailedPreconditionError, match="certificate"):
            read(f"{secure.url}/file")
        monkeypatch.setenv("CURL_CA_BUNDLE", str(both))
        assert read(f"{secure.url}/file") == data
        with pytest.raises(errors.FailedPreconditionError, match="certificate"):
            read(f"https://localhost:{secure.server_port}/file")
        secure.fault = lambda request: "whole"
        assert read(f"{secure.url}/file") == data
        secure.fault = lambda request: (302, {"Location": f"{store.url}/file"}, b"")
        with pytest.raises(errors.FailedPreconditionError, match="less secure"):
            read(f"{secure.url}/file")
    assert not store.requests
