"""Each way of logging in to a REST catalog, and the credentials that it hands out. No secret may be shown."""

import base64
import json

import pytest

from harness.base import sized
from harness.catalog_auth import OAuth, SigV4
from harness.catalog_front import CatalogFront
from harness.catalog_vending import Vending
from harness.http_proxy import reply
from harness.iceberg_catalog import Catalog
from harness.iceberg_faults import hasten
from harness.iceberg_job import IcebergOutput
from harness.mock_registry import _tls_context

SECRET, WRONG = "right-s3cr:t/+&=", "wrong-s3cr:t/+&="
#: What is left of either, however it is escaped.
IN_ANY_SECRET = "-s3cr"


@pytest.fixture(scope="module")
def catalog(tmp_path_factory, minio):
    with Catalog(tmp_path_factory.mktemp("catalog"), minio.folder().destination, minio.endpoint) as started:
        yield started


@pytest.fixture
def events(job, catalog, minio):
    hasten(job)
    job.env.update(minio.env)
    return IcebergOutput(job, catalog, minio.endpoint)


@pytest.fixture
def front(catalog):
    with CatalogFront(catalog.url) as started:
        yield started


def log_in(job, front, **keys):
    job.topology["catalog"] = {"url": front.url, **keys}


def assert_shows_no(job, *secrets, also=""):
    shown = also + "".join(daemon.stdout + daemon.log for daemon in job.daemons)
    assert not [secret for secret in (IN_ANY_SECRET, *secrets) if secret in shown]


def assert_refused(events, words):
    """By every command. Returns what the daemon has served."""
    job = events.job
    assert words in job.command("check", code=1).stdout
    events.send_events(10)
    daemon = job.start()
    served = daemon.wait_unready(words) + daemon.get("/status")[1] + daemon.get("/metrics")[1]
    daemon.kill()
    for command in "status", "verify":
        assert words in job.command(command, code=1).stdout
    return served


def assert_works(events):
    events.send_events(10)
    events.run_exact()
    for command in ["check"], ["status"], ["status", "--json"], ["verify", "--deep"]:
        events.job.command(*command)


def land_more(events, daemon):
    events.send_events(10)
    events.wait_exact(daemon)


def test_a_token_and_a_warehouse(events, job, front):
    front.token, front.warehouse = SECRET, "s3://lake/main one"
    log_in(job, front, token=WRONG, warehouse=front.warehouse)
    served = assert_refused(events, "see to the login in")
    log_in(job, front, token=SECRET)
    assert "warehouse" in job.command("check", code=1).stdout
    job.env["TOKEN"] = SECRET
    log_in(job, front, token="${TOKEN}", warehouse=front.warehouse)
    assert_works(events)
    assert_shows_no(job, also=served)


@pytest.mark.parametrize("place", ["keys", *sized([], ["url"])])
def test_a_user_and_a_password(events, job, front, place):
    def encoded(password):
        return base64.b64encode(f"hog:{password}".encode()).decode()

    def use(password):
        if place == "keys":
            log_in(job, front, user="hog", password=password)
        else:
            log_in(job, front, url=f"http://hog:{password}@{front.address}/v1/")

    right, wrong = (SECRET, WRONG) if place == "keys" else ("right-s3cr", "wrong-s3cr")
    front.rule = lambda it, send: send() if it.headers["Authorization"] == f"Basic {encoded(right)}" else reply(401)
    use(wrong)
    served = assert_refused(events, "see to the login in")
    use(right)
    assert_works(events)
    assert_shows_no(job, encoded(right), encoded(wrong), also=served)


def test_oauth_is_refused_and_then_works(events, job, front):
    front.oauth = OAuth(client_secret=SECRET, scope="PRINCIPAL_ROLE:ALL", expires_in=3600)
    log_in(job, front, client_id="hogshead", client_secret=WRONG, scope=front.oauth.scope)
    served = assert_refused(events, "invalid_client")
    log_in(job, front, client_id="hogshead", client_secret=SECRET)
    assert "invalid_scope" in job.command("check", code=1).stdout
    job.topology["catalog"]["scope"] = front.oauth.scope
    assert_works(events)
    assert_shows_no(job, *front.oauth.given, also=served)


def test_an_oauth_token_is_renewed_before_it_expires(events, job, front):
    used = set()

    # The front would take each token for an hour, so only the life that it tells can cause a renewal.
    def tell_a_short_life(request, send):
        if not request.target.endswith("/oauth/tokens"):
            used.add(request.headers["Authorization"])
            return send()
        granted = json.loads(send().partition(b"\r\n\r\n")[2])
        return reply(200, json.dumps(granted | {"expires_in": 1}).encode())

    front.oauth, front.rule = OAuth(client_secret=SECRET, expires_in=3600), tell_a_short_life
    log_in(job, front, client_id="hogshead", client_secret=SECRET)
    daemon = job.start()
    land_more(events, daemon)
    first = len(used)
    daemon.wait_for("two more tokens", lambda: land_more(events, daemon) or len(used) >= first + 2)
    daemon.stop()
    assert not front.refusals


def test_a_revoked_token_is_replaced_from_the_token_url(events, job, front, catalog):
    oauth = OAuth(client_secret=SECRET, expires_in=3600)

    def grant(request, _):
        status, body = oauth.grant(request)
        return reply(status, json.dumps(body).encode())

    with CatalogFront(catalog.url) as issuer:
        front.oauth, issuer.rule = oauth, grant
        log_in(job, front, client_id="hogshead", client_secret=SECRET, token_url=f"{issuer.url}/realm/token")
        daemon = job.start()
        for _ in range(3):
            land_more(events, daemon)
            oauth.revoke()
        daemon.stop()
    assert len(oauth.given) >= 3
    assert not [request for request in front.requests if "oauth" in request.target]
    assert 401 in dict(front.refusals)
    assert "WARN" not in daemon.log
    assert_shows_no(job, *oauth.given)


def test_sigv4_with_the_credentials_of_s3(events, job, front):
    """The path is signed, so it has a prefix and a namespace that need escaping."""
    front.sigv4, front.warehouse, front.prefix = SigV4(region="eu-west-1"), "123456789012", "catalogs/a%3Ab"
    events.name = job.output["table"] = f"{events.namespace}.inner.events"
    log_in(job, front, sigv4="glue", warehouse=front.warehouse)
    assert_refused(events, "see to the login in")
    job.topology["catalog"]["region"] = "eu-west-1"
    front.refusals.clear()
    assert_works(events)
    assert not front.refusals


def test_sigv4_with_a_session_token(events, job, front, minio):
    front.sigv4 = SigV4(service="s3tables", secret_key=SECRET, session_token="session-s3cr")
    front.vending = Vending(minio, lifetime_seconds=900)
    job.env.update(AWS_SECRET_ACCESS_KEY=WRONG, AWS_SESSION_TOKEN="session-s3cr")
    log_in(job, front, sigv4="s3tables")
    job.command("check", code=1)
    job.env["AWS_SECRET_ACCESS_KEY"] = SECRET
    assert_works(events)
    assert_shows_no(job)


def test_a_certificate_of_our_own(events, job, catalog, tmp_path):
    context = _tls_context(tmp_path)

    class OverTls(CatalogFront):
        def _serve(self, client):
            super()._serve(context.wrap_socket(client, server_side=True))

    with OverTls(catalog.url, oauth=OAuth(client_secret=SECRET, expires_in=3600)) as front:
        log_in(job, front, url=f"https://{front.address}", client_id="hogshead", client_secret=SECRET)
        assert "certificate" in job.command("check", code=1).stdout
        assert not front.requests
        job.topology["catalog"]["ca_file"] = str(tmp_path / "ca.pem")
        assert_works(events)
    assert_shows_no(job)


def vended_secrets(vending):
    return [given[key] for given in vending.given for key in ("s3.secret-access-key", "s3.session-token")]


@pytest.mark.parametrize("place", ["config", "storage-credentials"])
def test_vended_credentials_are_used(events, job, front, minio, place):
    """Hogshead's own are wrong, and lead to a port where nothing listens."""
    front.vending = Vending(minio, place, lifetime_seconds=900)
    job.env = {"AWS_SECRET_ACCESS_KEY": WRONG}
    log_in(job, front)
    assert_works(events)
    assert_shows_no(job, *vended_secrets(front.vending))


def test_vended_credentials_are_renewed(events, job, front, minio):
    front.vending = Vending(minio, lifetime_seconds=3)
    job.env["AWS_SECRET_ACCESS_KEY"] = WRONG
    log_in(job, front)
    daemon = job.start()
    land_more(events, daemon)

    def expiry_ms():
        return int(front.vending.given[-1]["s3.session-token-expires-at-ms"])

    # Once a set is handed out that ends a lifetime later, all the earlier ones have ended.
    first_ms = expiry_ms()
    daemon.wait_for("the first to expire", lambda: land_more(events, daemon) or expiry_ms() > first_ms + 4_000)
    land_more(events, daemon)
    daemon.stop()
    assert_shows_no(job, *vended_secrets(front.vending))


def test_vended_credentials_can_be_declined(events, job, front, minio):
    front.vending = Vending(minio)
    log_in(job, front, vended_credentials=False)
    assert_works(events)
    assert not front.vending.given
