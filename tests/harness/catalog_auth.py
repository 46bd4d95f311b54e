"""The two ways in which catalog_front.py can have a client prove who it is, beyond a fixed token."""

import base64
import hashlib
import re
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.client import HTTPMessage
from typing import Any
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.base import Record
from harness.http_proxy import Request

AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)")
CLOCK_SKEW = timedelta(minutes=5)


@dataclass
class OAuth:
    """OAuth 2's client credentials, in the form or as Basic authentication. `scope`, if set, must be asked for."""

    client_id: str = "hogshead"
    client_secret: str = "test-secret"
    expires_in: int = 5
    scope: str | None = None
    #: Every token that was given, in order.
    given: list[str] = field(default_factory=list, init=False)
    _deadlines: dict[str, float] = field(default_factory=dict, init=False)

    def revoke(self) -> None:
        """Every token given so far."""
        self._deadlines.clear()

    def accepts(self, token: str) -> bool:
        return time.monotonic() < self._deadlines.get(token, 0)

    def grant(self, request: Request) -> tuple[int, Record]:
        """The status and body of the token endpoint's reply."""
        if request.method != "POST" or request.headers.get_content_type() != "application/x-www-form-urlencoded":
            return 400, {"error": "invalid_request", "error_description": "POST a form"}
        form = dict(parse_qsl(request.body.decode()))
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        client = form.get("client_id"), form.get("client_secret")
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            name, _, secret = base64.b64decode(encoded).decode().partition(":")
            client = unquote_plus(name), unquote_plus(secret)
        if client != (self.client_id, self.client_secret):
            return 401, {"error": "invalid_client"}
        if self.scope is not None and form.get("scope") != self.scope:
            return 400, {"error": "invalid_scope"}
        token = secrets.token_hex(16)
        self._deadlines[token] = time.monotonic() + self.expires_in
        self.given.append(token)
        return 200, {
            "access_token": token,
            "token_type": "bearer",
            "expires_in": self.expires_in,
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
        }


@dataclass
class SigV4:
    """Amazon's signature, as every service but S3 has it: the path is encoded a second time."""

    service: str = "glue"
    region: str = "us-east-1"
    access_key: str = "testtest"
    secret_key: str = "testtest"
    session_token: str | None = None

    def fault(self, request: Request) -> str | None:
        """What is wrong with the request's signature, if anything."""
        headers = request.headers
        parts = AUTHORIZATION.fullmatch(headers.get("Authorization", ""))
        if not parts:
            return "the request is not signed"
        credential, signed, signature = parts[1], parts[2].split(";"), parts[3]
        stamp = headers.get("X-Amz-Date", "")
        if (
            not re.fullmatch(r"\d{8}T\d{6}Z", stamp)
            or abs(datetime.now(UTC) - datetime.fromisoformat(stamp)) > CLOCK_SKEW
        ):
            return f"X-Amz-Date is {stamp!r}"
        expected = f"{self.access_key}/{stamp[:8]}/{self.region}/{self.service}/aws4_request"
        if credential != expected:
            return f"the credential is {credential}, not {expected}"
        if headers.get("X-Amz-Security-Token") != self.session_token:
            return "the session token is wrong"
        if not {"host", "x-amz-date"} <= set(signed):
            return "host and x-amz-date must be signed"
        # botocore takes this header on trust.
        digest = hashlib.sha256(request.body).hexdigest()
        if headers.get("X-Amz-Content-SHA256", digest) != digest:
            return "X-Amz-Content-SHA256 is not that of the body"

        url = urlsplit(request.target)
        query = urlencode(parse_qsl(url.query, keep_blank_values=True), quote_via=quote)
        received = AWSRequest(request.method, f"http://{headers['Host']}{url.path}?{query}", data=request.body)
        received.context["timestamp"] = stamp
        signer = _Signer(self, headers, signed)
        canonical = signer.canonical_request(received)
        if signature != signer.signature(signer.string_to_sign(received, canonical), received):
            return f"the signature does not match this canonical request:\n{canonical}"
        return None


class _Signer(SigV4Auth):
    """Signs the headers that the client chose, where botocore would choose its own."""

    def __init__(self, keys: SigV4, headers: HTTPMessage, signed: list[str]) -> None:
        super().__init__(Credentials(keys.access_key, keys.secret_key), keys.service, keys.region)
        self.chosen = HTTPMessage()
        for name in signed:
            for value in headers.get_all(name, []):
                self.chosen[name] = value

    def headers_to_sign(self, request: AWSRequest) -> Any:
        return self.chosen
