"""The test's REST catalog and its front do what they promise, with pyiceberg as the client."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import boto3
import pyarrow as pa
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import ClientError
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError, OAuthError, UnauthorizedError

from harness.base import http, wait_for
from harness.catalog_auth import OAuth, SigV4
from harness.catalog_front import CatalogFront
from harness.catalog_vending import Vending
from harness.iceberg_catalog import Catalog, CatalogError, table_path
from harness.kafka import unique

SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}
SIGNING = {
    "rest.sigv4-enabled": "true",
    "rest.signing-name": "glue",
    "rest.signing-region": "us-east-1",
    "client.region": "us-east-1",
    "client.access-key-id": "testtest",
    "client.secret-access-key": "testtest",
}
SET_PROPERTY = [{"action": "set-properties", "updates": {"a": "1"}}]


@pytest.fixture
def name(catalog):
    name = f"{unique('db')}.inner.table"
    catalog.create(name, SCHEMA)
    return name


def client(front, **properties):
    return RestCatalog("test", uri=front.url, **{"oauth2-server-uri": f"{front.url}/v1/oauth/tokens", **properties})


def first_snapshot(snapshot_id):
    """A commit that holds only while the table is empty."""
    snapshot = {
        "snapshot-id": snapshot_id,
        "sequence-number": 1,
        "timestamp-ms": int(time.time() * 1000),
        "manifest-list": "file:///never-read",
        "summary": {"operation": "append"},
    }
    return {
        "requirements": [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": None}],
        "updates": [
            {"action": "add-snapshot", "snapshot": snapshot},
            {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": snapshot_id},
        ],
    }


def test_a_commit_lands_though_its_reply_is_lost_and_outlives_a_restart(catalog, name):
    catalog.lose_next_reply()
    with pytest.raises(CatalogError, match="504"):
        catalog.commit(name, [], SET_PROPERTY)
    assert catalog.commits(name) == [(200, table_path(name))]
    catalog.stop()
    catalog.start()
    assert catalog.load(name)["properties"]["a"] == "1"
    namespace = name.rpartition(".")[0]
    assert catalog.tables(namespace) == [name]
    catalog.drop(name)
    assert catalog.tables(namespace) == []


@pytest.mark.parametrize(("atomic", "status", "winner"), [(True, 409, 2), (False, 200, 1)])
def test_a_held_commit_loses_its_race_only_if_commits_are_atomic(catalog, name, atomic, status, winner):
    with CatalogFront(catalog.url, atomic=atomic) as front, ThreadPoolExecutor() as pool:
        url = front.url + table_path(name)
        catalog.hold_next_commit()
        held = pool.submit(http, url, json.dumps(first_snapshot(1)).encode())
        wait_for("the commit to be held", catalog.is_held)
        assert http(url, json.dumps(first_snapshot(2)).encode())[0] == 200
        catalog.release()
        assert held.result()[0] == status
    assert catalog.load(name)["current-snapshot-id"] == winner


def test_a_token_a_prefix_and_an_outage(catalog, name):
    with CatalogFront(catalog.url, token="right", warehouse="a lake") as front:
        with pytest.raises(UnauthorizedError):
            client(front, token="wrong", warehouse="a lake")
        assert client(front, token="right", warehouse="a lake").load_table(name)
        bearer = {"Authorization": "Bearer right"}
        assert http(f"{front.url}/v1/config")[0] == 401
        assert http(f"{front.url}/v1/config?warehouse=other", headers=bearer)[0] == 404
        assert http(front.url + table_path(name), headers=bearer)[0] == 404
        front.down = True
        assert http(f"{front.url}/v1/config?warehouse=a+lake", headers=bearer)[0] == 503


def test_oauth_tokens_end(catalog, name):
    oauth = OAuth(expires_in=600)
    with CatalogFront(catalog.url, oauth=oauth) as front:

        def status_of(token):
            return http(f"{front.url}/v1/config", headers={"Authorization": f"Bearer {token}"})[0]

        with pytest.raises(OAuthError, match="invalid_client"):
            client(front, credential="hogshead:wrong")
        assert http(f"{front.url}/v1/oauth/tokens", b"{}", {"Content-Type": "application/json"})[0] == 400
        assert oauth.given == []
        assert client(front, credential="hogshead:test-secret").load_table(name)
        assert status_of(oauth.given[-1]) == 200
        oauth.revoke()
        assert status_of(oauth.given[-1]) == 401
        oauth.expires_in = 1
        form = b"grant_type=client_credentials&client_id=hogshead&client_secret=test-secret"
        assert http(f"{front.url}/v1/oauth/tokens", form)[0] == 200
        wait_for("the token to expire", lambda: status_of(oauth.given[-1]) == 401)


def test_a_signature_covers_the_request(catalog, name):
    with CatalogFront(catalog.url, sigv4=SigV4(), warehouse="arn:aws:a/b", prefix="arn%3Aaws%3Aa%2Fb") as front:
        with closing(client(front, warehouse="arn:aws:a/b", **SIGNING)) as signing:
            signing.load_table(name).transaction().set_properties(a="1").commit_transaction()
        for wrong in (
            {"client.secret-access-key": "wrong"},
            {"rest.signing-name": "s3"},
            {"rest.sigv4-enabled": "false"},
        ):
            with pytest.raises(ForbiddenError):
                client(front, warehouse="arn:aws:a/b", **SIGNING | wrong)

        url = front.url + table_path(name).replace("/v1", f"/v1/{front.prefix}")
        body = json.dumps({"requirements": [], "updates": SET_PROPERTY}).encode()
        request = AWSRequest("POST", url, data=body)
        SigV4Auth(Credentials("testtest", "testtest"), "glue", "us-east-1").add_auth(request)
        headers = dict(request.headers)
        assert http(url, body, headers)[0] == 200
        assert http(url, body + b" ", headers)[0] == 403
        assert http(url + "?a=1", body, headers)[0] == 403


def test_vended_credentials_serve_one_table_for_a_while(minio, tmp_path):
    vending = Vending(minio)
    folder = minio.folder()
    with (
        Catalog(tmp_path, folder.destination, minio.endpoint) as catalog,
        CatalogFront(catalog.url, vending=vending) as front,
    ):
        catalog.create_namespace("db")
        rows = pa.table({"id": [1]})
        # Were no credentials vended, these would be refused by MinIO.
        keyless = {"s3.endpoint": minio.endpoint, "client.region": "us-east-1"}
        keyless |= {"s3.access-key-id": "wrong", "s3.secret-access-key": "wrong"}
        for vending.place, name in ("config", "db.a"), ("storage-credentials", "db.b"):
            client(front, **keyless).create_table(name, rows.schema).append(rows)
            assert client(front, **keyless).load_table(name).scan().to_arrow() == rows
        assert "s3.session-token" not in http(front.url + table_path("db.a"))[1]
        vending.lifetime_seconds = 3
        (vended,) = json.loads(http(f"{front.url}{table_path('db.a')}/credentials")[1])["storage-credentials"]

    keys = vended["config"]
    session = boto3.Session(
        keys["s3.access-key-id"], keys["s3.secret-access-key"], keys["s3.session-token"], "us-east-1"
    )
    s3 = session.client("s3", endpoint_url=keys["s3.endpoint"], config=Config(proxies={}))

    def is_refused(key):
        try:
            s3.put_object(Bucket=folder.bucket, Key=key, Body=b"")
        except ClientError as error:
            return error.response["Error"]["Code"] == "AccessDenied"
        return False

    assert not is_refused("lake/db/a/data/file")
    assert is_refused("lake/db/b/data/file")
    wait_for("the credentials to end", lambda: is_refused("lake/db/a/data/file"))
    assert time.time() * 1000 >= int(keys["s3.session-token-expires-at-ms"])
