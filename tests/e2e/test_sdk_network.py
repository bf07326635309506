"""E2B's network options, and how denials and a broken policy reach the caller."""

import json
import os
import signal
import threading
import time

import httpx
import pytest
from e2b import ALL_TRAFFIC, Sandbox, SandboxException
from harness import attempt, patience, reason_of, sh, wait_until


def status(sandbox, name):
    return attempt(sandbox, f"curl -s -o /dev/null -w '%{{http_code}}' https://{name}/").stdout


def only(*names):
    return {"allow_out": list(names), "deny_out": [ALL_TRAFFIC]}


def headers_for(name, **headers):
    return {"rules": {name: [{"transform": {"headers": headers}}]}}


def messages(denials):
    return [denial["reason"]["message"] for denial in denials]


@pytest.fixture
def hosts(internet):
    return internet.host("one.test"), internet.host("two.test")


@pytest.fixture
def both(online, hosts):
    """A policy that allows them."""
    return online.policy(egress=[host.rule() for host in hosts])


def test_options_only_narrow_the_policy(online, internet, hosts, both):
    one, two = hosts
    unlisted = internet.host("unlisted.test")
    for options, expected in [
        ({"allow_internet_access": True}, "200 200"),
        ({"allow_internet_access": False}, "403 403"),
        ({"network": only(one.name)}, "200 403"),
        ({"network": only(two.address)}, "403 200"),
        ({"network": {"deny_out": [one.address]}}, "403 200"),
        ({"network": {"allow_out": [ALL_TRAFFIC], "dns_servers": [unlisted.address]}}, "200 200"),
    ]:
        sandbox = online.create(both, **options)
        script = "curl -s -w '%{http_code} ' " + " ".join(
            f"-o /dev/null https://{host.name}/" for host in (one, two, unlisted)
        )
        assert attempt(sandbox, script).stdout == f"{expected} 403 ", options
    assert unlisted.connections == []


def test_naming_a_host_beyond_the_policy_is_refused_by_its_rule(online, both):
    sandbox = online.create(both, network=only("one.test"))
    for network, field in [
        (only("one.test", "three.test"), "network.allowOut names three.test"),
        (headers_for("three.test", A="b"), "network.rules names three.test"),
        ({"egress_proxy": {"address": "one.test:1080"}}, "network.egressProxy"),
    ]:
        refusal = rf'403: refused: {field}.* \(policy "{both}", egress\)'
        with pytest.raises(SandboxException, match=refusal):
            online.create(both, network=network)
        with pytest.raises(SandboxException, match=refusal):
            sandbox.update_network(network)
    assert online.live_ids() == [sandbox.sandbox_id]
    assert reason_of(online, sandbox.sandbox_id, "policy_denied")["rule"] == "egress"
    assert (status(sandbox, "one.test"), status(sandbox, "two.test")) == ("200", "403")


def test_an_update_cuts_a_stream_before_it_returns_and_outlasts_restarts(own_berm, internet, hosts):
    one, two = hosts
    own_berm.configure(upstream=internet.settings)
    berm = own_berm.serve()
    sandbox = berm.create(berm.policy(egress=[one.rule(), two.rule()]))
    revoked = threading.Event()

    def pieces():
        yield b"before\n"
        revoked.wait(patience(30))
        yield b"after\n"

    one.routes["/stream"] = two.routes["/stream"] = lambda handler: handler.stream(pieces())
    readers = [
        sandbox.commands.run(f"curl -sN https://{host.name}/stream > {host.name}; true", background=True)
        for host in hosts
    ]
    wait_until(lambda: attempt(sandbox, "cat one.test two.test").stdout == "before\nbefore\n")

    # With the gateway held up, an answer could only be a premature one.
    os.kill(gateway := berm.gateway_pid, signal.SIGSTOP)
    threading.Timer(0.3, os.kill, (gateway, signal.SIGCONT)).start()
    began = time.monotonic()
    sandbox.update_network(only("two.test"))
    assert time.monotonic() - began > 0.25
    revoked.set()
    for reader in readers:
        reader.wait()
    assert sh(sandbox, "cat one.test two.test") == "before\nbefore\nafter"

    requests = len(one.requests)
    for restart in (
        lambda: os.kill(berm.server_pid, signal.SIGKILL),
        lambda: os.kill(berm.gateway_pid, signal.SIGKILL),
        lambda: (berm.stop(signal.SIGKILL), berm.serve()),
    ):
        before = {berm.server_pid, berm.gateway_pid}
        restart()
        wait_until(lambda: {berm.server_pid, berm.gateway_pid} != before)  # noqa: B023
        berm.await_server()
        wait_until(lambda: berm.exec(sandbox.sandbox_id, "curl -sf https://two.test/").exit_code == 0)
        denied = berm.exec(sandbox.sandbox_id, "curl -sf https://one.test/")
        assert [denial["reason"]["rule"] for denial in denied.denials] == ["network.denyOut"]
    assert len(one.requests) == requests

    # An update clears what it omits.
    Sandbox.update_network(sandbox.sandbox_id, {}, **berm.connection(berm.info(sandbox.sandbox_id)["policy"]))
    assert berm.exec(sandbox.sandbox_id, "curl -sf https://one.test/").exit_code == 0


def test_a_header_s_value_reaches_its_host_and_its_owner_only(online, hosts, both):
    one, two = hosts
    network = only("one.test", "two.test") | headers_for("one.test", Tenant="first-hush")
    sandbox = online.create(both, network=network, allow_internet_access=True)
    sh(sandbox, "curl -sf -H 'Tenant: mine' https://one.test/ https://two.test/ http://one.test/")
    assert [request.headers.get_all("Tenant") for request in one.requests] == [["first-hush"], ["mine"]]
    assert two.requests[0].headers["Tenant"] == "mine"
    info = sandbox.get_info()
    assert (info.network, info.allow_internet_access) == (network, True)

    sandbox.update_network(headers_for("two.test", Tenant="second-hush"))
    sh(sandbox, "curl -sf https://one.test/ https://two.test/")
    assert [host.requests[-1].headers["Tenant"] for host in hosts] == [None, "second-hush"]

    viewer = online.admin.post("/berm/v1/keys", json={"name": "onlooker", "role": "viewer"}).json()["token"]
    seen = Sandbox.get_info(sandbox.sandbox_id, **online.connection(both) | {"api_key": viewer})
    assert (seen.network, seen.allow_internet_access) == (headers_for("two.test", Tenant="[hidden]"), None)
    events = json.dumps(online.events(sandbox.sandbox_id))
    assert "sandbox.network" in events
    assert "hush" not in events
    sandbox.kill()
    assert online.query("SELECT network FROM sandboxes WHERE id = ?", sandbox.sandbox_id) == [(None,)]


def test_the_cli_shows_each_denial_once_and_keeps_the_status(online, internet):
    policy = online.policy(egress=[internet.host("one.test").rule(methods=["GET"])])
    script = """getent hosts looked-up.test >/dev/null
        for _ in 1 2; do curl -so /dev/null https://dialled.test/; done
        curl -so /dev/null -X DELETE https://one.test/
        exit 3"""
    result = online.run(script, "--policy", policy)
    assert (result.exit_code, result.reason, result.stderr) == (3, None, "")
    assert [(denial["kind"] == "dns", denial["host"]) for denial in result.denials] == [
        (True, "looked-up.test"),
        (False, "dialled.test"),
        (False, "one.test"),
    ]
    assert result.denials[-1]["reason"]["rule"] == "egress[1].methods"
    done = online.cli("run", "--policy", policy, "--", "bash", "-c", script, status=3)
    *shown, advice = done.stderr.splitlines()
    assert shown == [f"berm: {message}" for message in messages(result.denials)]
    assert "berm policy suggest" in advice

    assert online.cli("run", "--policy", policy, "--", "curl", "-sf", "https://one.test/").stderr == ""
    cut_short = online.run("getent hosts late.test; sleep 100", "--timeout", f"{round(patience(1))}s")
    assert (cut_short.exit_code, [denial["host"] for denial in cut_short.denials]) == (124, ["late.test"])


def test_a_denial_belongs_to_its_command_and_stays_with_the_sandbox(online, both):
    sandbox = online.create(both)
    identity = sandbox.sandbox_id
    failed = attempt(sandbox, "curl -sf https://first.test/ https://second.test/")
    assert "first.test:443" in failed.error
    assert attempt(sandbox, "exit 4").error == "exit status 4"
    assert not sandbox.commands.run("curl -s https://third.test/").error
    for number in range(20):
        lookup = online.exec(identity, f"getent hosts host-{number}.test")
        assert [denial["host"] for denial in lookup.denials] == [f"host-{number}.test"]

    sandbox.kill()
    kept = online.info(identity)["denials"]
    assert [denial["host"] for denial in kept] == [f"host-{number}.test" for number in range(20)]
    assert messages(kept)[-1] in online.cli("sandbox", "info", identity).stdout
    assert "first.test:443" in online.cli("sandbox", "logs", identity).stdout
    logs = httpx.get(f"{online.url}/v2/sandboxes/{identity}/logs", headers={"X-API-Key": online.token(both)})
    assert ("warn", failed.error) in [(entry["level"], entry["message"]) for entry in logs.json()["logs"]]


def test_a_broken_policy_keeps_its_last_sound_version_and_says_so(online, hosts):
    name = online.write_policy("edited", egress=[hosts[0].rule()], limits={"processes": 77})
    running = online.create(name)
    online.write_policy(name, egres=[])

    done = online.cli("run", "--policy", name, "--", "curl", "-sf", "https://one.test/")
    assert done.stderr.startswith('berm: policy "edited" has a mistake, so its last sound version stays')
    assert "egres" in done.stderr
    created = online.cli("sandbox", "create", "--policy", name)
    assert created.stderr == done.stderr
    assert online.info(created.stdout.strip())["limits"]["processes"] == 77
    assert online.logs().count(done.stderr.removeprefix("berm: ")) == 1
    rejections = "SELECT detail FROM events WHERE type = 'policy.rejected' AND sandbox IS NULL"
    assert [json.loads(detail)["policy"] for (detail,) in online.query(rejections)].count(name) == 1

    online.write_policy(name)
    assert online.cli("run", "--policy", name, "--", "true").stderr == ""
    (online.config / "policies/edited.yaml").unlink()
    wait_until(
        lambda: "cannot be used" in online.cli("run", "--policy", name, "--", "true", status=None).stderr
    )
    running.update_network({"allow_internet_access": False})
