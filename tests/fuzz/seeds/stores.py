"""Seeds for parsers/stores.c. The credentials are made up."""

import json


def reply(body="", status=200, **headers):
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    text = body if isinstance(body, str) else json.dumps(body)
    return f"HTTP/1.1 {status} X\r\n{''.join(lines)}\n{text}"


def xml(**fields):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in fields.items())


def script(lead, *parts):
    return lead + "\f".join(parts).encode()


def seeds():
    def part(body, first, **headers):
        return reply(body, 206, content_range=f"bytes {first}-11/12", **headers)

    yield (
        "read-gcs",
        script(
            b"r\0",
            reply({"error": {"errors": [{"reason": "backendError"}]}}, 503, retry_after=1),
            part("abcde!", 0, x_goog_generation=7),
            part("fghijkl", 5, x_goog_generation=7),
        ),
    )
    yield (
        "read-s3",
        script(
            b"r\5",
            reply(xml(Code="PermanentRedirect"), 301, x_amz_bucket_region="eu-west-1"),
            part("fgh", 5, etag='"a"'),
            part("ijkl", 8, etag='"a"'),
        ),
    )
    whole = reply("abcdefghijkl", content_length=12, last_modified="Monday")
    yield "read-web", script(b"r\x1a", whole, whole, reply("", 416, content_range="bytes */12"))
    yield (
        "list-gcs",
        script(
            b"l\2",
            reply({"prefixes": ["a/"], "nextPageToken": "t"}),
            reply({"items": [{"name": "c"}]}),
            reply({"items": [{"name": "a/b1"}]}),
        ),
    )
    more = xml(IsTruncated="true", NextContinuationToken="t&amp;&#x41;", EncodingType="url")
    yield (
        "list-s3",
        script(
            b"l\3",
            reply(xml(ListBucketResult=more + xml(CommonPrefixes=xml(Prefix="a%2B+/")))),
            reply(xml(ListBucketResult=xml(Contents=xml(Key="c")))),
            reply(xml(ListBucketResult=xml(Contents=xml(Key="a+ /b1")))),
        ),
    )
    token = reply({"access_token": "token", "expires_in": 3600})
    uri = {"token_uri": "http://store.invalid"}
    account = {"type": "service_account", "client_email": "a", "private_key": "none", **uri}
    user = {"type": "authorized_user", "client_id": "a", "refresh_token": "b", **uri}
    yield "google-account", script(b"c\0", json.dumps(account), token)
    yield "google-user", script(b"c\0", json.dumps(user), reply({"error": "invalid_grant"}, 400))
    yield "google-metadata", script(b"c\1", "", token)
    key = {"AccessKeyId": "id", "SecretAccessKey": "none", "Expiration": "2100-01-01T00:00:00Z"}
    profile = "[profile work]\r\nregion = cn-north-1\naws_access_key_id=id\naws_secret_access_key=x"
    yield "aws-profile", script(b"c\3", f"\ufeff[default]\nrole_arn = a\n{profile}")
    yield "aws-instance", script(b"c\2", "", reply("session"), reply("role\n"), reply(key))
    yield "aws-web-identity", script(b"c\4", "token\n", reply(xml(**key, SessionToken="t")))
    yield "aws-container", script(b"c\5", "token\n", reply(key))
