"""Google's credentials, against google-auth, and what all credentials share."""

import base64
import datetime
import ipaddress
import json
import os
import ssl
import time
from urllib.parse import parse_qsl

import google.auth
import google.auth.transport.requests
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from faulty_store import SECRET, FaultyStore, as_json, read

from stoker import errors
from stoker.io import gfile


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


def test_a_metadata_server_that_is_starting_is_waited_for(store, issuer, monkeypatch):
    def start_up(request):
        if len(issuer.requests) < 3:
            return 503
        time.sleep(1.2)
        return as_json(access_token="late", expires_in=3600)

    issuer.fault = start_up
    monkeypatch.delenv("NO_GCE_CHECK")
    read("gs://bucket/file")
    assert bearers(store) == ["Bearer late"]


def test_a_metadata_server_that_stays_busy_is_not_taken_for_absent(store, issuer, monkeypatch):
    issuer.fault = lambda request: 503
    monkeypatch.delenv("NO_GCE_CHECK")
    with pytest.raises(errors.UnavailableError, match="metadata server: gave up after 5 attempts"):
        read("gs://bucket/file")
    assert not store.requests


def asked_of(issuer):
    """The last request for a token, without what depends on the time."""
    form = dict(parse_qsl(issuer.requests[-1].body.decode()))
    for part in form.pop("assertion", "").split(".")[:-1]:
        form |= json.loads(base64.urlsafe_b64decode(part + "=="))
    return {key: value for key, value in form.items() if key not in ("iat", "exp", "aud", "scope")}


@pytest.mark.filterwarnings("ignore:Your application has authenticated")
@pytest.mark.parametrize("variable", ["", "from-variable"])
@pytest.mark.parametrize("kind", ["authorized_user", "service_account"])
def test_tokens_and_quota_projects_are_google_auths(
    store, issuer, google_file, key, monkeypatch, kind, variable
):
    fields = {"client_id": "i", "client_secret": "s", "refresh_token": SECRET, "project_id": "p"}
    fields |= {"client_email": "a@b.test", "private_key": pem(key).decode(), "private_key_id": "k"}
    google_file(type=kind, quota_project_id="from-file", **fields)
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", variable)
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    hiccups = [{"error": "internal_failure"}, {"error_description": "temporarily_unavailable"}]
    issuer.fault = lambda _: (
        as_json(400, **hiccups.pop()) if hiccups else as_json(access_token="t", expires_in=3600)
    )
    read("gs://bucket/file")
    ours, expected = asked_of(issuer), {}
    send = google.auth.transport.requests.Request()
    credentials, _ = google.auth.default(["scope"])
    credentials.refresh(lambda url, **more: send(f"{issuer.url}/token", **more))
    credentials.apply(expected)
    assert ours == asked_of(issuer)
    for name in ("authorization", "x-goog-user-project"):
        assert store.requests[0].headers[name] == expected.get(name)


def test_a_requester_pays_bucket_is_billed_to_the_named_project(store, flags):
    refusal = {"message": "Bucket is a requester pays bucket but no user project provided."}
    store.fault = lambda request: (
        None if request.query.get("userProject") == "my:project" else as_json(400, error=refusal)
    )
    with pytest.raises(errors.InvalidArgumentError, match="gcs_user_project"):
        read("gs://bucket/file")
    flags(gcs_user_project="my:project")
    with gfile.GFile("gs://bucket/file", "wb") as file:
        file.write(b"paid")
    assert read(*gfile.glob("gs://bucket/f*")) == b"paid"


@pytest.mark.parametrize(
    ("scheme", "variable"),
    [("gs", "GOOGLE_APPLICATION_CREDENTIALS"), ("s3", "AWS_WEB_IDENTITY_TOKEN_FILE")],
)
def test_a_missing_file_of_credentials_is_no_missing_object(
    issuer, monkeypatch, tmp_path, scheme, variable
):
    monkeypatch.setenv(variable, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_ROLE_ARN", "role")
    with pytest.raises(errors.UnauthenticatedError, match=variable):
        gfile.exists(f"{scheme}://bucket/file")


def test_a_key_file_may_be_saved_on_windows(store, google_file, monkeypatch, tmp_path):
    google_file(type="authorized_user")
    text = (tmp_path / "key").read_text().replace(", ", ",\r\n")
    (tmp_path / "key").write_text(text, "utf-16")
    with pytest.raises(errors.InvalidArgumentError, match="UTF-16"):
        read("gs://bucket/file")
    (tmp_path / "key").write_text(text, "utf-8-sig")
    read("gs://bucket/file")
    assert bearers(store) == ["Bearer token1"]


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


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_credentials_follow_no_redirect(store, google_file, aws_keys, scheme):
    google_file(type="authorized_user")
    with FaultyStore() as other:
        store.fault = lambda request: (302, {"Location": f"{other.url}/bucket/file"}, b"")
        with pytest.raises(errors.FailedPreconditionError, match="redirect"):
            read(f"{scheme}://bucket/file")
    assert all(bearers(store))
    assert not other.requests


def test_tls_is_verified_and_never_given_up(store, key, aws_keys, monkeypatch, tmp_path):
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
        secure.objects["bucket/file"] = b"secure"
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        monkeypatch.setenv("https_proxy", store.url)  # for any other host
        monkeypatch.setenv("S3_ENDPOINT", secure.url.removeprefix("https://"))
        with pytest.raises(errors.FailedPreconditionError, match="AWS_CA_BUNDLE"):
            read("s3://bucket/file")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(both))
        assert read("s3://bucket/file") == b"secure"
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
