"""Keys, their roles and their tokens."""

import hashlib
import json
import re
import uuid

import httpx
import pytest
from e2b import AuthenticationException, Sandbox, SandboxException, SandboxNotFoundException
from harness import sh, wait_until
from harness.wire import control

READS = [
    "GET /sandboxes/ID",
    "GET /sandboxes/ID/metrics",
    "GET /sandboxes/ID/logs",
    "GET /v2/sandboxes/ID/logs",
    "GET /berm/v1/sandboxes/ID",
    "GET /berm/v1/sandboxes/ID/events",
]
ACTS = [
    "POST /sandboxes/ID/connect",
    "POST /v2/sandboxes/ID/connect",
    "POST /sandboxes/ID/timeout",
    "POST /sandboxes/ID/refreshes",
    "PUT /sandboxes/ID/network",
    "POST /berm/v1/sandboxes/ID/commands",
    "GET /berm/v1/sandboxes/ID/commands/2",
    "POST /berm/v1/sandboxes/ID/commands/2/input",
    "POST /berm/v1/sandboxes/ID/commands/2/signal",
    "POST /berm/v1/sandboxes/ID/commands/2/size",
    "GET /berm/v1/sandboxes/ID/files?path=/etc/hostname",
    "PUT /berm/v1/sandboxes/ID/files?path=a",
    "GET /berm/v1/sandboxes/ID/entries?path=/",
    "DELETE /sandboxes/ID",
    "DELETE /berm/v1/sandboxes/ID",
]
LISTS = ["GET /sandboxes", "GET /v2/sandboxes", "GET /berm/v1/sandboxes"]
CREATES = ["POST /sandboxes", "POST /v2/sandboxes", "POST /berm/v1/sandboxes"]
ADMINISTRATION = [
    "GET /berm/v1/keys",
    "POST /berm/v1/keys",
    "POST /berm/v1/keys/default/tokens",
    "POST /berm/v1/keys/default/rotate",
    "DELETE /berm/v1/keys/default",
]


def new_key(berm, role="agent", policy="default"):
    request = {"name": f"key-{uuid.uuid4().hex[:8]}", "role": role, "policy": policy}
    return berm.admin.post("/berm/v1/keys", json=request).raise_for_status().json()


def options(berm, token):
    return berm.connection() | {"api_key": token}


def visible(berm, token):
    return [one.sandbox_id for one in Sandbox.list(**options(berm, token)).next_items()]


def replies(client, routes, sandbox):
    return [client.request(*route.replace("ID", sandbox.sandbox_id).split(), json={}) for route in routes]


def statuses(client, routes, sandbox):
    return {reply.status_code for reply in replies(client, routes, sandbox)}


def test_only_a_tokens_hash_is_stored(own_berm):
    token = own_berm.serve().token()
    assert re.fullmatch("e2b_[0-9a-f]{48}", token)
    sandbox = own_berm.create()
    sh(sandbox, "true")
    assert own_berm.query("SELECT digest FROM tokens") == [(hashlib.sha256(token.encode()).hexdigest(),)]

    stored = [path.read_bytes() for path in (own_berm.state / "server").iterdir() if path.is_file()]
    everything = b"".join(stored) + (own_berm.logs() + own_berm.cli("key", "ls", "--json").stdout).encode()
    assert sandbox.sandbox_id.encode() in everything
    for secret in (token.removeprefix("e2b_"), sandbox.connection_config.sandbox_headers["X-Access-Token"]):
        assert secret.encode() not in everything


def test_every_route_wants_a_valid_key(berm, sandbox):
    token = berm.token()
    sandbox_token = sandbox.connection_config.sandbox_headers["X-Access-Token"]
    routes = [*READS, *ACTS, *LISTS, *CREATES, *ADMINISTRATION, "GET /berm/v1/info", "GET /templates"]
    for headers in (
        {},
        {"X-API-Key": ""},
        {"X-API-Key": token[:-1]},
        {"X-API-Key": hashlib.sha256(token.encode()).hexdigest()},
        {"X-API-Key": sandbox_token, "X-Access-Token": sandbox_token},
    ):
        with httpx.Client(base_url=berm.url, headers=headers) as client:
            assert statuses(client, routes, sandbox) == {401}
    with httpx.Client(base_url=berm.url, headers={"Authorization": f"Bearer {token}"}) as client:
        assert statuses(client, READS + LISTS, sandbox) == {200}
    with pytest.raises(AuthenticationException):
        Sandbox.create(**options(berm, "e2b_" + "0" * 48))


def test_an_agent_key_sees_only_its_own_sandboxes(berm, sandbox):
    token = new_key(berm)["token"]
    own = Sandbox.create(**options(berm, token))
    assert (visible(berm, token), visible(berm, berm.token())) == ([own.sandbox_id], [sandbox.sandbox_id])
    with pytest.raises(SandboxNotFoundException):
        Sandbox.connect(sandbox.sandbox_id, **options(berm, token))

    with control(berm, token) as client:
        assert statuses(client, READS + ACTS, sandbox) == {404}
        assert statuses(client, READS, own) == {200}
        assert statuses(client, ADMINISTRATION, sandbox) == {403}
        for reply in replies(client, LISTS, sandbox):
            assert (own.sandbox_id in reply.text, sandbox.sandbox_id in reply.text) == (True, False)
        assert sandbox.kill()
        assert not any("killed" in reply.text for reply in replies(client, READS + ACTS, sandbox))


def test_a_key_is_bound_to_its_policy(berm):
    token = new_key(berm, policy=berm.policy(limits={"memory": "128MiB"}))["token"]
    assert Sandbox.create(**options(berm, token)).get_info().memory_mb == 128
    with control(berm, token) as client:
        reply = client.post("/berm/v1/sandboxes", json={"policy": "default"})
    assert (reply.status_code, reply.json()["reason"]["code"]) == (403, "policy_denied")


def test_a_viewer_sees_everything_and_can_change_nothing(berm, sandbox):
    token = new_key(berm, "viewer")["token"]
    assert visible(berm, token) == [sandbox.sandbox_id]
    with pytest.raises(SandboxException, match="has the role viewer"):
        Sandbox.create(**options(berm, token))
    with control(berm, token) as client:
        assert statuses(client, ACTS + CREATES + ADMINISTRATION, sandbox) == {403}
        for reply in replies(client, READS + LISTS, sandbox):
            assert reply.status_code == 200
            assert sandbox.connection_config.sandbox_headers["X-Access-Token"] not in reply.text
    assert sandbox.is_running()


def test_an_admin_reaches_every_sandbox_and_manages_keys(berm, sandbox):
    admin = new_key(berm, "admin")
    assert sh(Sandbox.connect(sandbox.sandbox_id, **options(berm, admin["token"])), "echo in") == "in"
    with control(berm, admin["token"]) as client:
        made = client.post("/berm/v1/keys", json={"name": admin["name"] + "-made"}).json()
    assert (made["role"], visible(berm, made["token"])) == ("agent", [])
    assert Sandbox.kill(sandbox.sandbox_id, **options(berm, admin["token"]))
    assert admin["name"] in berm.info(sandbox.sandbox_id)["reason"]["message"]


def test_ownership_follows_the_name_and_rotating_ends_every_older_token(berm):
    key = new_key(berm)
    sandbox = Sandbox.create(**options(berm, key["token"]))
    second = berm.client_environment("--key", key["name"])["E2B_API_KEY"]
    assert second != key["token"]
    assert visible(berm, key["token"]) == visible(berm, second) == [sandbox.sandbox_id]

    third = json.loads(berm.cli("key", "rotate", key["name"], "--json").stdout)["token"]
    for old in (key["token"], second):
        with pytest.raises(AuthenticationException):
            visible(berm, old)
    assert sh(Sandbox.connect(sandbox.sandbox_id, **options(berm, third)), "echo kept") == "kept"


def test_revoking_a_key_ends_its_tokens_and_its_sandboxes(berm, sandbox):
    key = new_key(berm)
    doomed = Sandbox.create(**options(berm, key["token"]))
    berm.cli("key", "revoke", key["name"])
    assert not doomed.is_running()
    with pytest.raises(AuthenticationException):
        visible(berm, key["token"])
    assert berm.info(doomed.sandbox_id)["reason"]["code"] == "key_revoked"
    wait_until(lambda: berm.live_ids() == [sandbox.sandbox_id])

    berm.cli("key", "create", key["name"])
    with pytest.raises(AuthenticationException):
        visible(berm, key["token"])


def test_a_key_revoked_while_its_request_arrives_creates_nothing(berm):
    key = new_key(berm)

    def body():
        yield b'{"templateID":'
        berm.cli("key", "revoke", key["name"])
        yield b'"base"}'

    with control(berm, key["token"]) as client:
        assert client.post("/v2/sandboxes", content=body()).status_code == 401
    assert berm.live_ids() == []


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"name": "default"}, 409),
        ({"name": "local"}, 400),
        ({"name": "../up"}, 400),
        ({"name": ""}, 400),
        ({"role": "root"}, 400),
        ({"policy": "absent"}, 404),
        ({"policy": "../berm"}, 400),
        ({"rol": "viewer"}, 400),
    ],
    ids=str,
)
def test_a_bad_key_is_not_made(berm, fields, status):
    berm.token()
    before = berm.query("SELECT * FROM keys")
    assert berm.admin.post("/berm/v1/keys", json={"name": "fresh"} | fields).status_code == status
    assert berm.query("SELECT * FROM keys") == before
