"""E2B's secrets, which belong to a key."""

import json
import os
import signal
import subprocess
import uuid
from pathlib import Path

import httpx
import pytest
from e2b import Sandbox, Secret
from e2b.exceptions import SecretException, SecretNotFoundException
from harness import NODE, NODE_MODULES, attempt, patience, sh, wait_until


def new_key(berm, policy="default", name=None, role="agent"):
    """The keyword arguments that make an SDK call as that key."""
    key = {"name": name or uuid.uuid4().hex, "policy": policy, "role": role}
    token = berm.admin.post("/berm/v1/keys", json=key).raise_for_status().json()["token"]
    return berm.connection() | {"api_key": token}


def sending(name, value, header="Authorization"):
    return {"rules": {name: [{"transform": {"headers": {header: value}}}]}}


def stored_anywhere(berm, text):
    files = [path for folder in ("server", "gateway") for path in (berm.state / folder).rglob("*")]
    return text in berm.logs() or any(text.encode() in path.read_bytes() for path in files if path.is_file())


def test_a_secret_s_life(online):
    key = new_key(online)
    created = Secret.create("Api-Key", "first-value", {"team": "a"}, **key)
    assert (created.name, created.version, created.metadata) == ("api-key", 1, {"team": "a"})
    assert created.secret_id.startswith("sec_")
    assert Secret.fill(created) == "${e2b.secrets.api-key}"
    with pytest.raises(SecretException, match="409"):
        Secret.create("API-KEY", "other", **key)

    updated = Secret.update(created.secret_id, "second-value", **key)
    assert (updated.version, updated.metadata, updated.created_at) == (2, {"team": "a"}, created.created_at)
    assert Secret.get_info("API-key", **key) == updated
    assert Secret.update("api-key", "third-value", {}, **key).metadata == {}

    for name in "cab":
        Secret.create(name, "value", **key)
    pages, names = Secret.list(limit=3, **key), []
    while pages.has_next:
        names.append([secret.name for secret in pages.next_items()])
    assert names == [["a", "api-key", "b"], ["c"]]

    assert [Secret.destroy(created.secret_id, **key) for _ in range(2)] == [True, False]
    assert not Secret.exists("api-key", **key)
    with pytest.raises(SecretException, match="403"):
        Secret.create("a", "value", **new_key(online, role="viewer"))


def test_no_refusal_repeats_a_value(online):
    value = "hush" + uuid.uuid4().hex[:8]
    with httpx.Client(base_url=online.url, headers={"X-API-Key": new_key(online)["api_key"]}) as api:
        for body, status in [
            (f'{{"name": "a", "value": {value}}}', 400),
            (f'{{"name": "a", "value": "{value}', 400),
            (f'{{"name": "a", "value" "{value}"}}', 400),
            (f'{{"name": "a", "value": "{value}\\x"}}', 400),
            (f'{{"name": "a", "value": "{value}\n"}}', 400),
            ({"name": "a", "value": f"{value}\r\nHost: b"}, 400),
            ({"name": "a", "value": [value]}, 400),
            ({"name": "a", "value": ""}, 400),
            ({"name": "a", "value": value * 50_000}, 413),
            ({"name": "a", "value": value, "metadata": {"a": "b" * 500_000}}, 413),
            ({"name": "a", "value": value, "metadata": {"a": 1}}, 400),
            ({"name": "a", "value": value, "randomizedPlaceholder": True}, 501),
            ({"name": "../a", "value": value}, 400),
            ({"name": "sec_a", "value": value}, 400),
            ({"value": value}, 400),
            ({"name": "a", "value": value}, 201),
        ]:
            reply = api.post("/secrets", content=body if isinstance(body, str) else json.dumps(body))
            assert reply.status_code == status, reply.text
            assert value not in reply.text
        assert api.get("/secrets/%ff").status_code == 404
        assert api.get("/secrets?nextToken=%ff").status_code == 400
        assert value not in api.get("/secrets").text + api.get("/secrets/a").text
    assert not stored_anywhere(online, value)


def test_a_header_rule_sends_the_current_value_and_the_guest_never_sees_it(online, internet):
    host = internet.host("api.test")
    key = new_key(online, online.policy(egress=[host.rule()]))
    secret = Secret.create("token", "first-sealed", **key)
    sandbox = Sandbox.create(network=sending(host.name, f"Bearer {Secret.fill(secret)}"), **key)

    echo = sh(sandbox, "curl -sf -H 'Authorization: mine' https://api.test/; env")
    Secret.update("token", "second-sealed", **key)
    echo += sh(sandbox, "curl -sf https://api.test/")
    sent = [request.headers.get_all("Authorization") for request in host.requests]
    assert sent == [["Bearer first-sealed"], ["Bearer second-sealed"]]
    assert "Bearer" in echo
    assert "-sealed" not in echo
    assert not stored_anywhere(online, "-sealed")

    Secret.destroy("token", **key)
    assert 'names the secret "token"' in attempt(sandbox, "curl -sf https://api.test/").error
    assert len(host.requests) == 2


def test_a_key_can_neither_name_nor_replace_another_s_secret(online, internet):
    bound, other = internet.host("bound.test"), internet.host("other.test")
    online.cli("secret", "set", "operators", input="operator-hush")
    binding = {"name": "operators", "header": "Authorization", "format": "{}", "env": "TOKEN"}
    policy = online.policy(egress=[bound.rule(secrets=[binding]), other.rule()])
    owner, stranger = new_key(online, policy), new_key(online, policy, role="admin")
    theirs = Secret.create("theirs", "neighbour-hush", **owner)

    sandbox = Sandbox.create(**stranger)
    assert Secret.list(**stranger).next_items() == []
    for name in ("operators", "theirs", theirs.secret_id):
        assert not Secret.exists(name, **stranger)
        assert not Secret.destroy(name, **stranger)
        with pytest.raises(SecretNotFoundException):
            Secret.update(name, "replaced", **stranger)
        sandbox.update_network(sending(other.name, Secret.fill(name)))
        assert "does not have" in attempt(sandbox, "curl -sf https://other.test/").error
    assert other.requests == []

    # Its own, of the same names, are other secrets.
    for name in ("operators", "theirs"):
        Secret.create(name, f"own-{name}", **stranger)
    rules = [sending(host.name, Secret.fill("operators"))["rules"] for host in (bound, other)]
    sandbox.update_network({"rules": rules[0] | rules[1]})
    sh(sandbox, "curl -sf https://bound.test/ https://other.test/")
    assert bound.requests[0].headers.get_all("Authorization") == ["operator-hush"]
    assert other.requests[0].headers["Authorization"] == "own-operators"
    assert Secret.get_info("theirs", **owner) == theirs

    assert sh(sandbox, "echo $TOKEN") == "berm-placeholder-operators"
    assert sh(Sandbox.create(envs={"TOKEN": "asked-for"}, **owner), "echo $TOKEN") == "asked-for"
    online.cli("secret", "rm", "operators")


def test_a_revoked_key_s_secrets_go_even_if_the_gateway_never_heard(own_berm):
    berm = own_berm.serve()
    keys = {name: new_key(berm, name=name) for name in ("heard", "unheard", "bystander")}
    for key in keys.values():
        Secret.create("token", "value", **key)
    berm.cli("key", "revoke", "heard")
    wait_until(lambda: berm.query("SELECT name FROM revoked_keys") == [])

    os.kill(gateway := berm.gateway_pid, signal.SIGSTOP)
    berm.cli("key", "revoke", "unheard")
    assert berm.query("SELECT name FROM revoked_keys") == [("unheard",)]
    os.kill(berm.launcher.pid, signal.SIGSTOP)
    os.kill(gateway, signal.SIGKILL)
    berm.stop(signal.SIGKILL)
    berm.serve()
    wait_until(lambda: berm.query("SELECT name FROM revoked_keys") == [])

    for name in ("heard", "unheard"):
        assert not Secret.exists("token", **new_key(berm, name=name))
    assert Secret.exists("token", **keys["bystander"])


def test_the_javascript_sdk(online, internet):
    one, two = internet.host("one.test"), internet.host("two.test")
    policy = online.policy(egress=[one.rule(), two.rule()])
    program = Path(__file__).parent / "js/network.mjs"
    environment = online.client_environment("--policy", policy, "--key", "javascript")
    done = subprocess.run(
        [NODE, "--input-type=module"],
        input=program.read_text(),
        cwd=Path(NODE_MODULES).parent,
        env=environment,
        capture_output=True,
        text=True,
        timeout=patience(60),
    )
    assert done.returncode == 0, done.stderr
    assert [request.headers["Authorization"] for request in one.requests] == ["Bearer from-node"]
    assert [request.headers["Authorization"] for request in two.requests] == [None]
