"""A proxy that makes the test's REST catalog behave like those in service: guarded, prefixed, unsafe or away."""

import json
import re
from typing import Any
from urllib.parse import parse_qs, urlsplit

from harness.base import Record
from harness.catalog_auth import OAuth, SigV4
from harness.catalog_vending import Vending
from harness.hadoop import exchange
from harness.http_proxy import HttpProxy, Request, reply

TABLES = re.compile(r"/v1/namespaces/[^/]+/tables")
TABLE = re.compile(rf"{TABLES.pattern}/[^/]+")
CREDENTIALS = re.compile(rf"({TABLE.pattern})/credentials")
CREDENTIALS_ENDPOINT = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"
#: How often a commit that is not atomic may be overtaken by another.
RENUMBERINGS = 10

#: A status, and a body for JSON or None.
type Answer = tuple[int, Any]


class Refusal(Exception):
    def __init__(self, status: int, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason
        self.body = {"error": {"message": reason, "type": kind, "code": status}}


class CatalogFront(HttpProxy):
    """Serves at `url` inside a `with`. The modes combine, and each is an attribute that may change meanwhile.

    - `token`, `oauth`: a request needs this bearer token, or one from /v1/oauth/tokens, or it gets 401.
    - `sigv4`: a request needs a signature, or it gets 403. A bearer token then goes in Original-Authorization.
    - `warehouse`: /v1/config must name it, and gives `prefix`, which every other path must have.
    - `vending`: a load or a create that asks for credentials gets them, and so does a table's /credentials.
    - `atomic=False`: a commit's requirements are dropped, so of two racers both get 200 and the later one wins.
    - `down`: every request gets 503.

    HttpProxy's own faults work too. In a `rule`, `send` leads through the modes.
    """

    def __init__(
        self,
        catalog_url: str,
        *,
        token: str | None = None,
        oauth: OAuth | None = None,
        sigv4: SigV4 | None = None,
        warehouse: str | None = None,
        prefix: str = "catalogs/main",
        vending: Vending | None = None,
        atomic: bool = True,
    ) -> None:
        super().__init__(catalog_url.removeprefix("http://"))
        self.catalog_url = catalog_url
        self.token, self.oauth, self.sigv4 = token, oauth, sigv4
        self.warehouse, self.prefix = warehouse, prefix
        self.vending, self.atomic = vending, atomic
        self.down = False
        #: The status and reason of each request that the front itself refused.
        self.refusals: list[tuple[int, str]] = []

    def _send(self, request: Request) -> bytes:
        try:
            status, body = self._answer(request)
        except Refusal as refusal:
            self.refusals.append((refusal.status, refusal.reason))
            status, body = refusal.status, refusal.body
        if body is None or request.method == "HEAD":
            return reply(status)
        return reply(status, json.dumps(body).encode(), **{"content-type": "application/json"})

    def _answer(self, request: Request) -> Answer:
        url = urlsplit(request.target)
        if self.down:
            raise Refusal(503, "ServiceUnavailableException", "the catalog is down")
        if self.oauth and url.path == "/v1/oauth/tokens":
            status, granted = self.oauth.grant(request)
            if status != 200:
                self.refusals.append((status, granted["error"]))
            return status, granted
        self._authenticate(request)
        if url.path == "/v1/config":
            return self._config(url.query)

        path = self._without_prefix(url.path)
        if not self.atomic and request.method == "POST" and TABLE.fullmatch(path):
            return self._commit_blindly(path, json.loads(request.body))
        if self.vending and request.method == "GET" and (table := CREDENTIALS.fullmatch(path)):
            return self._credentials(self.vending, table[1])
        status, body = self._ask(request.method, f"{path}?{url.query}".removesuffix("?"), request.body)
        if self.vending and status == 200 and _wants_credentials(request, path):
            self.vending.add_to(body)
        return status, body

    def _authenticate(self, request: Request) -> None:
        if self.sigv4 and (fault := self.sigv4.fault(request)):
            raise Refusal(403, "ForbiddenException", fault)
        if self.token is None and self.oauth is None:
            return
        header = "Original-Authorization" if self.sigv4 else "Authorization"
        scheme, _, token = request.headers.get(header, "").partition(" ")
        known = token == self.token or (self.oauth is not None and self.oauth.accepts(token))
        if scheme.lower() != "bearer" or not known:
            raise Refusal(401, "NotAuthorizedException", "the token is missing, unknown, expired or revoked")

    def _config(self, query: str) -> Answer:
        if self.warehouse is not None and parse_qs(query).get("warehouse") != [self.warehouse]:
            raise Refusal(404, "NoSuchWarehouseException", "the warehouse is missing or unknown")
        status, config = self._ask("GET", "/v1/config")
        if self.warehouse is not None:
            config["overrides"]["prefix"] = self.prefix
        if self.vending and CREDENTIALS_ENDPOINT not in config["endpoints"]:
            config["endpoints"].append(CREDENTIALS_ENDPOINT)
        return status, config

    def _without_prefix(self, path: str) -> str:
        if self.warehouse is None:
            return path
        start = f"/v1/{self.prefix}/"
        if not path.startswith(start):
            raise Refusal(404, "NotFoundException", f"{path} is not under {start}")
        return "/v1/" + path.removeprefix(start)

    def _credentials(self, vending: Vending, table_path: str) -> Answer:
        status, loaded = self._ask("GET", table_path)
        if status != 200:
            return status, loaded
        return status, {"storage-credentials": vending.storage_credentials(loaded["metadata"]["location"])}

    def _commit_blindly(self, path: str, commit: Record) -> Answer:
        # Without assert-create, the catalog would not take the commit for a creation.
        commit["requirements"] = [item for item in commit["requirements"] if item["type"] == "assert-create"]
        snapshots = [update["snapshot"] for update in commit["updates"] if update["action"] == "add-snapshot"]
        for _ in range(RENUMBERINGS):
            status, body = self._ask("POST", path, json.dumps(commit).encode())
            if status not in (400, 409) or not snapshots or commit["requirements"]:
                break
            # The catalog also refuses a snapshot whose numbers another has taken.
            if not _renumber(snapshots, self._ask("GET", path)[1]["metadata"]):
                break
        return status, body

    def _ask(self, method: str, target: str, body: bytes = b"") -> Answer:
        status, text = exchange(self.catalog_url, method, target, body or None)
        return status, json.loads(text) if text else None


def _wants_credentials(request: Request, path: str) -> bool:
    loads = request.method == "GET" and TABLE.fullmatch(path)
    creates = request.method == "POST" and TABLES.fullmatch(path)
    asked = request.headers.get("X-Iceberg-Access-Delegation", "").replace(" ", "").split(",")
    return bool(loads or creates) and "vended-credentials" in asked


def _renumber(snapshots: list[Record], metadata: Record) -> bool:
    """Moves their sequence numbers and row ids past the table's, and tells whether that was needed."""
    sequences = metadata["last-sequence-number"] + 1 - snapshots[0]["sequence-number"]
    if sequences <= 0:
        return False
    rows = metadata.get("next-row-id", 0) - snapshots[0].get("first-row-id", 0)
    for snapshot in snapshots:
        snapshot["sequence-number"] += sequences
        if "first-row-id" in snapshot:
            snapshot["first-row-id"] += rows
    return True
