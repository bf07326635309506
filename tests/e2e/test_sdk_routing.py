"""How a request finds its sandbox, and who may reach one."""

import httpx
import pytest
from harness import sh
from harness.wire import Envd, bash, envelope

UNARY = [
    *(f"/process.Process/{name}" for name in ("List", "SendInput", "CloseStdin", "SendSignal", "Update")),
    *(f"/filesystem.Filesystem/{name}" for name in ("Stat", "MakeDir", "Move", "ListDir", "Remove")),
    *(f"/filesystem.Filesystem/{name}" for name in ("CreateWatcher", "GetWatcherEvents", "RemoveWatcher")),
]
STREAMED = [
    *(f"/process.Process/{name}" for name in ("Start", "Connect", "StreamInput")),
    "/filesystem.Filesystem/WatchDir",
]


@pytest.fixture
def client(berm):
    with httpx.Client(base_url=berm.url) as anonymous:
        yield anonymous


def token_of(sandbox):
    return {"X-Access-Token": sandbox.connection_config.sandbox_headers["X-Access-Token"]}


def test_a_host_name_or_a_header_selects_the_sandbox(berm, client):
    first, second = berm.create(), berm.create()

    def reached(headers, sandbox):
        reply = client.get("/files?path=/etc/hostname", headers=headers | token_of(sandbox))
        return reply.text.strip() if reply.is_success else reply.status_code

    for sandbox in (first, second):
        name = sandbox.sandbox_id
        for headers in (
            {"Host": f"49983-{name}.example.com"},
            {"Host": f"49983-{name}.a.example.com:8443"},
            {"Host": f"49983-{name.upper()}.EXAMPLE.COM"},
            {"E2b-Sandbox-Id": name},
            {"e2b-sandbox-id": name, "e2b-sandbox-port": "49983", "Host": "sandbox.example.com"},
        ):
            assert reached(headers, sandbox) == name, headers

    both = {"Host": f"49983-{first.sandbox_id}.example.com", "E2b-Sandbox-Id": second.sandbox_id}
    assert (reached(both, first), reached(both, second)) == (first.sandbox_id, 401)


def test_a_token_alone_selects_its_sandbox_as_older_sdks_need(berm, client):
    first, second = berm.create(), berm.create()
    path = "/files?path=/etc/hostname"
    for sandbox in (first, second):
        assert client.get(path, headers=token_of(sandbox)).text == sandbox.sandbox_id + "\n"
    assert client.get(path).status_code == 401
    first.kill()
    for token in (token_of(first), {"X-Access-Token": ""}, {"X-Access-Token": "0" * 64}):
        for reply in (client.get(path, headers=token), client.get("/health", headers=token)):
            assert reply.json() == {"code": 502, "message": "The sandbox was not found"}


def test_a_port_has_one_spelling(sandbox, client):
    def statuses(port):
        by_header = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": port}
        by_name = {"Host": f"{port}-{sandbox.sandbox_id}.example.com"}
        return [client.get("/health", headers=headers).status_code for headers in (by_header, by_name)]

    assert statuses("49983") == [204, 204]
    aliases = ["049983", "+49983", "0xc33f", "49983.0", "4 9983", "49983x", "-15553", "115519", "4295017279"]
    for port in [*aliases, "0", "65536", ""]:
        assert statuses(port) in ([400, 401], [400, 400]), port


@pytest.mark.parametrize(("port", "feature"), [(49999, "the code interpreter"), (8000, "previews")])
def test_other_ports_name_what_they_need(sandbox, client, port, feature):
    for headers in (
        {"Host": sandbox.get_host(port)},
        {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": str(port)},
    ):
        for path in ("/execute", "/files?path=/etc/hostname", "/v2/sandboxes"):
            reply = client.get(path, headers=headers | token_of(sandbox))
            assert reply.status_code == 501
            assert feature in reply.json()["message"]


def test_every_envd_route_wants_its_own_sandboxs_token(berm, sandbox, client):
    def refusals(credentials):
        headers = {"E2b-Sandbox-Id": sandbox.sandbox_id} | credentials
        replies = [client.post(path, json={}, headers=headers) for path in UNARY]
        replies += [client.request(method, "/files?path=a", headers=headers) for method in ("GET", "POST")]
        refused = [reply.status_code == 401 for reply in replies]
        headers["Content-Type"] = "application/connect+json"
        request = envelope(bash("true", path="missing"))
        streams = [client.post(path, content=request, headers=headers) for path in STREAMED]
        return refused + [b'"unauthenticated"' in reply.content for reply in streams]

    sibling = token_of(berm.create())
    own = token_of(sandbox)["X-Access-Token"]
    for wrong in (
        {},
        sibling,
        {"X-Access-Token": ""},
        {"X-Access-Token": own[:-1]},
        {"X-API-Key": berm.token()},
    ):
        assert all(refusals(wrong))
    assert [event["type"] for event in berm.events(sandbox.sandbox_id)] == ["sandbox.create", "sandbox.start"]
    assert not any(refusals(token_of(sandbox)))


def test_a_signature_is_good_for_one_sandbox(berm, sandbox, client):
    url = sandbox.download_url("/etc/hostname")
    assert client.get(url, headers={"Host": sandbox.get_host(49983)}).status_code == 200
    assert client.get(url, headers={"Host": berm.create().get_host(49983)}).status_code == 401


def test_why_a_sandbox_ended_is_told_only_to_its_tokens_holder(sandbox, client):
    sandbox.kill()
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id}
    assert client.get("/health", headers=headers).json() == {
        "code": 502,
        "message": "The sandbox was not found",
    }
    assert client.get("/health", headers=headers | token_of(sandbox)).json()["reason"]["code"] == "killed"


def test_a_sandbox_holds_no_credential_and_no_listener_but_the_gateways(berm, sandbox):
    tables = "tail -qn +2 /proc/net/tcp /proc/net/udp /proc/net/tcp6 /proc/net/udp6 2>/dev/null; true"
    # All are at 198.18.0.2, the gateway's address.
    assert {row.split()[1] for row in sh(sandbox, tables).splitlines()} == {"020012C6:0001", "020012C6:0035"}
    assert sh(sandbox, "awk '$4 == \"00010000\"' /proc/net/unix") == ""
    visible = sh(sandbox, "env; cat /proc/[0-9]*/{environ,cmdline} 2>/dev/null; true", user="root")
    assert token_of(sandbox)["X-Access-Token"] not in visible
    assert berm.token() not in visible

    listen = (
        """python -c 'import os, socket; s = socket.create_server(("", 0)); os.system("cat /proc/net/tcp")'"""
    )
    assert " 0A " in sh(sandbox, listen)


def test_browsers_may_call_envd_but_not_the_control_plane(berm, sandbox, client):
    origin = {"Origin": "https://app.example.com"}
    asked = origin | {"Access-Control-Request-Headers": "x-access-token"}
    preflight = client.options("/process.Process/Start", headers=asked)
    assert preflight.status_code == 204
    assert preflight.headers["Access-Control-Allow-Headers"] == "x-access-token"
    with Envd(berm, sandbox) as envd:
        assert envd.get("/files?path=missing", headers=origin).headers["Access-Control-Allow-Origin"] == "*"
    assert "Access-Control-Allow-Origin" not in client.options("/v2/sandboxes", headers=asked).headers
