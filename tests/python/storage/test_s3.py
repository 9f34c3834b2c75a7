"""Signatures, settings, credentials and retries, against botocore. The store checks every
signature."""

import os
from urllib.parse import urlsplit

import botocore.exceptions
import botocore.session
import pytest
from botocore.retries import standard
from faulty_store import SECRET, as_error, as_json, read

from stoker import errors
from stoker.io import gfile

pytestmark = pytest.mark.usefixtures("issuer")
ROLE = {"AccessKeyId": "ROLE", "SecretAccessKey": SECRET, "Expiration": "2999-01-01T00:00:00Z"}


def test_every_kind_of_request_is_signed(store, aws_keys):
    data = os.urandom(3 << 20)
    for name, content in (("a b/../é+~=*?#%41", data), ("a b/..//", b""), ("a b/.././x", b"x")):
        with gfile.GFile(f"s3://bucket/{name}", "wb") as file:
            file.write(content)
        assert read(f"s3://bucket/{name}") == store.objects[f"bucket/{name}"] == content
    assert read(*gfile.glob("s3://bucket/a b/../é*")) == data
    assert any("If-Match" in request.headers for request in store.requests)
    assert {request.signer for request in store.requests} == {("ID", "session", "us-east-1")}
    store.secret = "another"
    with pytest.raises(errors.PermissionDeniedError, match="SignatureDoesNotMatch"):
        read("s3://bucket/file")


def test_keys_and_secrets_of_every_length_are_signed(store, aws_keys, monkeypatch):
    for size in range(1, 130):  # all the ways in which a hash's last block can end
        store.secret, store.objects[f"bucket/{'k' * size}"] = "s" * size, b"data"
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", store.secret)
        assert read(f"s3://bucket/{'k' * size}") == b"data"


@pytest.mark.parametrize(
    ("bucket", "moved"),
    [
        ("in-header", (301, {"x-amz-bucket-region": "eu-west-3"}, b"")),
        ("in-body", as_error(400, "AuthorizationHeaderMalformed", "<Region>eu-west-3</Region>")),
    ],
)
def test_a_bucket_is_followed_to_its_region(store, aws_keys, bucket, moved):
    store.objects[f"{bucket}/file"] = b"data"
    store.fault = lambda request: None if request.signer[2] == "eu-west-3" else moved
    assert read(f"s3://{bucket}/file") == read(f"s3://{bucket}/file") == b"data"
    assert len(store.requests) == 3


def test_what_botocore_tries_again_is_tried_again(store, flags):
    flags(store_attempts=1)
    passing = [
        *standard.TransientRetryableChecker._TRANSIENT_ERROR_CODES,
        *standard.ThrottledRetryableChecker._THROTTLED_ERROR_CODES,
    ]
    for code in [*passing, "InvalidRequest"]:
        store.fault = lambda request, code=code: as_error(400, code)
        kind = errors.UnavailableError if code in passing else errors.InvalidArgumentError
        with pytest.raises(kind, match=code):
            read("s3://bucket/file")
    flags(store_attempts=2)
    faults = [None, as_error(400, "Throttling")]
    store.fault = lambda request: faults.pop()
    assert read("s3://bucket/file") == b"data"


def test_a_requester_pays_only_by_agreeing_to(store, aws_keys, flags):
    store.fault = lambda request: (
        as_error(403, "AccessDenied")
        if request.headers["x-amz-request-payer"] != "requester"
        else None
    )
    with pytest.raises(errors.PermissionDeniedError, match="s3_requester_pays"):
        read("s3://bucket/file")
    flags(s3_requester_pays=True)
    with gfile.GFile("s3://bucket/file", "wb") as file:
        file.write(b"paid")
    assert read(*gfile.glob("s3://bucket/f*")) == b"paid"


def keys(name, more=""):
    return f"aws_access_key_id = {name}\naws_secret_access_key = {SECRET}\n{more}"


HERE = "endpoint_url = http://localhost:PORT/1\n"
SERVICES = "[services mine]\ndynamodb =\n  endpoint_url = http://localhost:PORT/2\ns3 =\n  " + HERE
# The variables, the credentials file and the config file.
SETTINGS = {
    "services": (
        {},
        "",
        f"[default]\n{keys('A')}{HERE.replace('/1', '/3')}services = mine\n{SERVICES}",
    ),
    "variable over services": (
        {"AWS_ENDPOINT_URL": "http://localhost:PORT/4/base/", "AWS_DEFAULT_REGION": "eu-north-1"},
        "",
        f"[default]\n{keys('A')}services = mine\nregion = us-west-2\n{SERVICES}",
    ),
    "default profile": (
        {"AWS_DEFAULT_PROFILE": "a b", "AWS_PROFILE": "c"},
        f"[default]\n{keys('A')}[a b]\n{keys('B')}[c]\n{keys('C')}",
        f'[a b]\nregion = wrong\n[profile "a b"]\nREGION: ca-central-1\n{HERE}',
    ),
    "keys of one file": (
        {"AWS_CONFIG_FILE": "~/.aws/config"},
        f"[default]\n; aws_session_token = no\n{keys('A')}",
        f"[profile default]\n{keys('B', 'aws_session_token = stale')}\n{HERE}",
    ),
    "older token": (
        {"AWS_ACCESS_KEY_ID": "E", "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SECURITY_TOKEN": "t"},
        f"[default]\n{keys('A')}",
        "[default]\nendpoint_url = http://localhost:PORT/80\n",
    ),
    "virtual": (
        {},
        "",
        f"[default]\ns3 =\n  addressing_style = virtual\n  region = no\n{keys('A')}{HERE}",
    ),
    "virtual at an address": (
        {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:PORT/5"},
        "",
        f"[default]\n{keys('A')}s3 =\n\taddressing_style = virtual\n",
    ),
}


@pytest.fixture
def aws_files(monkeypatch, tmp_path):
    def write(credentials, config):
        (tmp_path / ".aws").mkdir(exist_ok=True)
        (tmp_path / ".aws/credentials").write_text(credentials)
        (tmp_path / ".aws/config").write_text(config)

    return write


@pytest.fixture(scope="module")
def new_session():
    """botocore's sessions, which load its models only once."""
    loader = botocore.session.Session().get_component("data_loader")

    def make():
        session = botocore.session.Session()
        session.register_component("data_loader", loader)
        return session

    return make


@pytest.mark.parametrize("case", SETTINGS)
def test_settings_give_botocores_request(store, aws_files, new_session, monkeypatch, case):
    variables, credentials, config = SETTINGS[case]
    port = str(store.server_port)
    aws_files(credentials, config.replace("PORT", port))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    proxies = dict.fromkeys(["http_proxy", "https_proxy"], store.url)  # which sees each whole URL
    for name, value in (variables | proxies | {"no_proxy": "", "NO_PROXY": ""}).items():
        monkeypatch.setenv(name, value.replace("PORT", port))
    store.fault = lambda request: (200, {}, b"data")
    read("s3://bucket/a key")
    new_session().create_client("s3").get_object(Bucket="bucket", Key="a key")
    ours, theirs = (
        (each.headers["Host"], urlsplit(each.target).path, each.signer) for each in store.requests
    )
    assert ours == theirs


def test_tensorflows_endpoint_is_used(store, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("https_proxy", store.url)
    monkeypatch.setenv("S3_ENDPOINT", store.url.removeprefix("http://"))
    monkeypatch.setenv("S3_USE_HTTPS", "0")
    assert read("s3://bucket/file") == b"data"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (keys("A", "login_session = x"), "login_session.*export-credentials"),
        (keys("A", "credential_process = x"), "credential_process.*export-credentials"),
        (keys("A", "sso_role_name = x"), "sso_role_name.*export-credentials"),
        (keys("A", "role_arn = x"), "role_arn.*export-credentials"),
        ("services = typo", r"no \[services typo\]"),
        ("s3 =\n addressing_style = typo", "addressing_style must be"),
    ],
)
def test_a_profile_that_cannot_be_followed_sends_nothing(store, aws_files, config, message):
    aws_files("", f"[default]\n{config}")
    with pytest.raises(errors.OpError, match=message):
        read("s3://bucket/file")
    assert not store.requests


@pytest.mark.parametrize("line_end", ["\r\n", "\r", " \n\n"])
def test_files_as_editors_save_them(store, aws_files, tmp_path, line_end):
    text = f"[default]\n{keys('A')}region = eu-north-1".replace("\n", line_end)
    aws_files("", "")
    (tmp_path / ".aws/config").write_text(text, "utf-16")
    with pytest.raises(errors.InvalidArgumentError, match="config: the text is UTF-16"):
        read("s3://bucket/file")
    aws_files("", "\ufeff" + text)
    read("s3://bucket/file")
    assert store.requests[0].signer == ("A", None, "eu-north-1")


def test_a_profiles_web_identity_outlasts_a_hiccup(store, issuer, aws_files, tmp_path):
    (tmp_path / "proof").write_text("\ufeffproof\r\n")
    aws_files("", f"[default]\nrole_arn = arn\nweb_identity_token_file = {tmp_path}/proof")
    xml = "".join(f"<{key}>{value}</{key}>" for key, value in ROLE.items()).encode()
    replies = [(200, {}, xml), as_error(400, "IDPCommunicationError")]
    issuer.fault = lambda request: replies.pop()
    read("s3://bucket/file")
    assert store.requests[0].signer[0] == "ROLE"
    assert issuer.requests[1].body.endswith(
        b"RoleArn=arn&RoleSessionName=stoker&WebIdentityToken=proof"
    )


@pytest.mark.parametrize(
    ("to_token", "v1_disabled"), [("silence", "false"), (403, "false"), (403, "true")]
)
def test_an_instance_without_imdsv2(store, issuer, new_session, monkeypatch, to_token, v1_disabled):
    def issue(request):
        if request.method == "PUT":
            return to_token
        is_role = request.path.endswith("/role")
        return as_json(**ROLE, Token="t", Code="Success") if is_role else (200, {}, b"role")

    issuer.fault = issue
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    monkeypatch.setenv("AWS_EC2_METADATA_V1_DISABLED", v1_disabled)
    read("s3://bucket/file")
    ours = [(request.method, request.path) for request in issuer.requests]
    issuer.requests.clear()
    try:
        expected = new_session().get_credentials().access_key, "t", "us-east-1"
    except botocore.exceptions.MetadataRetrievalError:
        expected = None
    assert store.requests[0].signer == expected
    assert ours == [(request.method, request.path) for request in issuer.requests]


def test_a_containers_token_goes_only_where_botocore_sends_it(issuer, new_session, monkeypatch):
    unknown = issuer.url.replace(
        "127.0.0.1", "127.1"
    )  # the same server, by a name that neither knows
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", unknown)
    with pytest.raises(errors.InvalidArgumentError, match="must use HTTPS"):
        read("s3://bucket/file")
    with pytest.raises(ValueError, match="Unsupported host"):
        new_session().get_credentials()
    assert not issuer.requests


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
    assert store.requests[-1].signer == ("ONE", None, "us-east-1")
    monkeypatch.setenv("AWS_PROFILE", "work")
    read("s3://bucket/file")
    assert store.requests[-1].signer == ("TWO", None, "eu-north-1")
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
    assert store.requests[-1].signer == ("OLD", "t", "us-east-1")
    role["AccessKeyId"], expired = "NEW", (400, {}, b"<Code>ExpiredToken</Code>")
    store.fault = lambda request: expired if "=OLD/" in request.headers["Authorization"] else None
    assert read("s3://bucket/file") == b"data"
    assert store.requests[-1].signer == ("NEW", "t", "us-east-1")
