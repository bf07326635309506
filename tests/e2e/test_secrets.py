"""A sandbox can use a secret, and never see it."""

import base64
import gzip
import json
import os
import signal
import threading
import time
import urllib.parse
import zlib
from pathlib import Path

import pytest
import trustme
from e2b import Secret
from harness import machine, patience, sh, wait_until
from harness.guest_http import curl, denial, python

VALUE = "sk-Dummy/7f3a+9c1e5b2d"
STARS = "*" * len(VALUE)
BEARER = {"name": "api", "header": "Authorization", "format": "Bearer {}", "env": "API_KEY"}


@pytest.fixture
def api(online, internet):
    online.cli("secret", "set", "api", input=VALUE + "\n")
    return internet.host("api.test")


@pytest.fixture
def sandbox(online, api):
    return online.create(online.policy(egress=[api.rule(secrets=[BEARER])]))


def authorization(call):
    return call.headers["Authorization"].encode()


@pytest.mark.host
def test_the_host_gets_the_secret_and_the_guest_a_placeholder(sandbox, api):
    placeholder = sh(sandbox, "echo $API_KEY")
    assert placeholder == "berm-placeholder-api"
    reply = curl(
        sandbox,
        "https://api.test/",
        f"-HAuthorization: Bearer {placeholder}",
        f"-HX-Note: {placeholder}",
        "-d",
        placeholder,
    )
    (seen,) = api.requests
    assert seen.headers.get_all("Authorization") == [f"Bearer {VALUE}"]
    assert (seen.headers["X-Note"], seen.body) == (placeholder, placeholder.encode())
    assert reply.json()["headers"]["Authorization"] == f"Bearer {STARS}"


def test_basic_auth(online, api):
    sandbox = online.create(online.policy(egress=[api.rule(secrets=[{"name": "api", "basic_user": "git"}])]))
    echoed = curl(sandbox, "https://git:placeholder@api.test/").json()["headers"]["Authorization"]
    assert (
        api.requests[0].headers["Authorization"]
        == "Basic " + base64.b64encode(f"git:{VALUE}".encode()).decode()
    )
    assert set(echoed.removeprefix("Basic ")) <= set("*=")


def test_the_guests_own_credentials_are_not_forwarded(online, internet, api):
    other = internet.host("other.test")
    rules = [api.rule(paths=["/v1/*"], secrets=[BEARER]), api.rule(paths=["/open"]), other.rule(paths=["/*"])]
    sandbox = online.create(online.policy(egress=rules))
    names = ["authorization", "X-Api-Key", "X_API_KEY", "Cookie", "Private-Token", "Idempotency-Key"]
    headers = [f"-H{name}: second-key" for name in names]
    api.routes["*"] = lambda call: call.reply(headers={"Set-Cookie": "session=1"})
    for url in ("https://api.test/v1/a", "https://api.test/open", "https://other.test/"):
        reply = curl(sandbox, url, *headers)
        assert (reply.status, "session" in reply.head) == (200, False)

    def passed(request):
        return [name for name, value in request.headers.items() if value == "second-key"]

    assert [passed(request) for request in api.requests] == [["Idempotency-Key"]] * 2
    assert "Authorization" not in api.requests[1].headers
    assert passed(other.requests[0]) == names


def test_echoes_are_scrubbed(sandbox, api):
    def in_pieces(call):
        def pieces():
            for byte in b"before " + authorization(call) + b" after":
                time.sleep(0.002)
                yield bytes([byte])

        call.stream(pieces())

    def compressed(encoding, compress):
        return lambda call: call.reply(
            compress(b"before %s after" % authorization(call)), headers={"Content-Encoding": encoding}
        )

    def in_head(call):
        call.wfile.write(
            b"HTTP/1.1 200 %s\r\nX-Echo: %s\r\nContent-Length: 0\r\n\r\n" % ((authorization(call),) * 2)
        )

    spellings = [VALUE.upper(), VALUE.replace("/", "\\/"), urllib.parse.quote(VALUE, safe="")]
    spellings += [urllib.parse.quote(VALUE), VALUE.replace("+", "\\u002B")]
    api.routes = {
        "/pieces": in_pieces,
        "/gzip": compressed("gzip", lambda text: gzip.compress(text[:20]) + gzip.compress(text[20:])),
        "/deflate": compressed("deflate", zlib.compress),
        "/twice": compressed("gzip, gzip", lambda text: gzip.compress(gzip.compress(text))),
        "/br": compressed("br", bytes),
        "/head": in_head,
        "/spellings": lambda call: call.reply(" ".join(spellings)),
    }
    for path in ("/pieces", "/gzip", "/deflate"):
        assert curl(sandbox, f"https://api.test{path}", "--compressed").body == f"before Bearer {STARS} after"
    assert curl(sandbox, "https://api.test/head").head.count(f"Bearer {STARS}") == 2
    assert curl(sandbox, "https://api.test/spellings").body.split() == ["*" * len(one) for one in spellings]
    for path in ("/twice", "/br"):
        reply = curl(sandbox, f"https://api.test{path}")
        assert (reply.status, "cannot scrub" in reply.body) == (502, True)
    assert {request.headers["Accept-Encoding"] for request in api.requests} == {"identity"}


def test_scrubbing_holds_no_event_back(sandbox, api):
    heard = threading.Semaphore(0)

    def events():
        for text in (b"data: sk-Dum\n\n", b'{"n":2}', b"data: %s\n\n" % VALUE.encode()):
            yield text
            assert heard.acquire(timeout=patience(20))

    api.routes["/"] = lambda call: call.stream(events())
    chunks = []
    sandbox.commands.run(
        "curl -sN https://api.test/", on_stdout=lambda text: (chunks.append(text), heard.release())
    )
    assert chunks == ["data: sk-Dum\n\n", '{"n":2}', f"data: {STARS}\n\n"]


def test_a_compression_bomb_costs_no_memory(online, sandbox, api):
    bomb = gzip.compress(bytes(1 << 20)) * 100
    api.routes["/"] = lambda call: call.reply(bomb, headers={"Content-Encoding": "gzip"})
    (gateway,) = online.pids("berm-gateway")
    before = machine.status_kib(gateway, "VmHWM")
    assert sh(sandbox, "curl -s https://api.test/ | (sleep .3; wc -c)") == str(100 << 20)
    assert machine.SANITIZED or machine.status_kib(gateway, "VmHWM") - before < 12 * 1024


@pytest.mark.parametrize("secrets", [[BEARER], []], ids=["scrubbed", "inspected"])
def test_websockets_pass(online, api, secrets):
    def converse(call):
        call.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
        )
        for _ in range(2):
            frame = call.rfile.read(2 + 4 + 6)
            call.wfile.write(b"\x81\x06" + frame[6:])
        half = len(VALUE) // 2
        call.wfile.write(b"\x01%c%s\x89\x00" % (half, VALUE[:half].encode()))
        time.sleep(0.05)
        call.wfile.write(b"\x80%c%s" % (len(VALUE) - half, VALUE[half:].encode()))
        call.close_connection = True

    api.routes["/"] = converse
    rule = api.rule(methods=["GET"]) | ({"secrets": secrets} if secrets else {})
    script = r"""
link = dial("api.test")
link.sendall(b"GET / HTTP/1.1\r\nHost: api.test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
             b"Sec-WebSocket-Key: a2V5\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n")
frames = link.makefile("rb")
while frames.readline().strip():
    pass
def message():
    first, length = frames.read(2)
    payload = frames.read(length)
    return message() if first & 8 else payload + (b"" if first & 128 else message())
for text in (b"hi sk-", b"second"):
    link.sendall(b"\x81\x86\0\0\0\0" + text)
    print(message().decode())
print(message().decode())
"""
    lines = python(online.create(online.policy(egress=[rule])), script).splitlines()
    assert lines == ["hi sk-", "second", STARS if secrets else VALUE]
    assert api.requests[0].headers["Sec-WebSocket-Key"] == "a2V5"
    assert ("Sec-WebSocket-Extensions" in api.requests[0].headers) == (not secrets)


def test_a_secret_goes_only_to_its_verified_host(online, internet, api):
    other = internet.host("other.test")
    forged = internet.host("forged.test", certificate=trustme.CA().issue_cert("forged.test"))
    misnamed = internet.host("misnamed.test", certificate=internet.authority.issue_cert("api.test"))
    rules = [host.rule(secrets=[BEARER]) for host in (api, forged, misnamed)]
    sandbox = online.create(online.policy(egress=[*rules, other.rule(methods=["GET"])]))

    for host in (forged, misnamed):
        reply = curl(sandbox, f"https://{host.name}/")
        assert (reply.status, "its certificate is not trusted" in reply.body) == (502, True)
        assert host.requests == []
    assert "is sent only over TLS" in curl(sandbox, "http://api.test/").body
    assert curl(sandbox, "https://api.test/", "-HHost: other.test").status == 403
    assert curl(sandbox, "https://other.test/", "-HHost: api.test").status == 403
    assert api.requests == other.requests == []

    api.routes["/"] = lambda call: call.reply(status=307, headers={"Location": "https://other.test/"})
    assert curl(sandbox, "https://api.test/", "-L").json()["host"] == "other.test"
    assert "Authorization" in api.requests[0].headers
    assert "Authorization" not in other.requests[0].headers


def test_a_secret_can_be_set_rotated_and_removed_under_a_live_sandbox(online, internet):
    api = internet.host("api.test")
    sandbox = online.create(
        online.policy(egress=[api.rule(secrets=[{"name": "late", "header": "X-Api-Key"}])])
    )
    assert curl(sandbox, "https://api.test/").status == 403
    assert (
        'the secret "late", which is not set' in denial(online, sandbox, kind="request")["reason"]["message"]
    )
    for value in ("first-value", "second-value"):
        online.cli("secret", "set", "late", input=value)
        assert curl(sandbox, "https://api.test/").status == 200
    online.cli("secret", "rm", "late")
    assert curl(sandbox, "https://api.test/").status == 403
    assert [request.headers["X-Api-Key"] for request in api.requests] == ["first-value", "second-value"]


def memory_holds(pid, needle):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(number, 16) for number in line.split()[0].split("-"))
            # Larger ones are the sanitizer's reservations.
            if line.split()[1].startswith("rw") and end - start < 64 << 20:
                try:
                    if needle in os.pread(memory.fileno(), end - start, start):
                        return True
                except OSError:
                    continue
    return False


def test_the_value_is_nowhere_but_in_the_gateway(own_berm, internet):
    own_berm.configure(upstream=internet.settings)
    berm, api = own_berm.serve(), internet.host("api.test")
    berm.cli("secret", "set", "api", input=VALUE)
    sandbox = berm.create(
        berm.policy(egress=[api.rule(secrets=[BEARER])]), envs={"CONTROL": "a-control-value"}
    )
    sh(sandbox, "curl -s https://api.test/ > echo; sync")
    assert api.requests[0].headers["Authorization"] == f"Bearer {VALUE}"

    (gateway,) = berm.pids("berm-gateway")
    agent = min(machine.processes_in_cgroup(f"berm-{sandbox.sandbox_id}"))
    assert memory_holds(gateway, VALUE.encode())
    assert memory_holds(agent, b"a-control-value")
    for pid in (agent, berm.server_pid, berm.launcher.pid, berm.keeper_pid(sandbox.sandbox_id)):
        assert not memory_holds(pid, VALUE.encode())
    assert "Max core file size        0" in Path(f"/proc/{gateway}/limits").read_text()
    assert machine.status_kib(gateway, "Uid") not in (0, machine.status_kib(berm.server_pid, "Uid"))

    shown = (
        berm.cli("secret", "ls", "--json").stdout + json.dumps(berm.events(sandbox.sandbox_id)) + berm.logs()
    )
    assert '"api"' in shown
    assert VALUE not in shown
    stored = [
        path
        for folder in ("gateway", "server")
        for path in (berm.state / folder).rglob("*")
        if path.is_file()
    ]
    assert any("api" in path.name for path in stored)
    assert not any(
        VALUE.encode() in path.read_bytes() or b"PRIVATE KEY" in path.read_bytes() for path in stored
    )


def test_secrets_and_trust_outlive_a_restart_but_not_their_key(own_berm, internet):
    own_berm.configure(upstream=internet.settings)
    berm, api = own_berm.serve(), internet.host("api.test")
    berm.cli("secret", "set", "api", input=VALUE)
    sandbox = berm.create(berm.policy(egress=[api.rule(secrets=[BEARER])]))
    berm.stop(signal.SIGKILL)

    key = berm.config / "secrets.key"
    assert key.stat().st_mode & 0o077 == 0
    original = key.read_bytes()
    key.write_bytes(bytes(len(original)))
    assert "was sealed with another secrets.key" in berm.cli("serve", status=1).stderr
    key.write_bytes(original)
    berm.serve()
    wait_until(lambda: berm.exec(sandbox.sandbox_id, "curl -sf https://api.test/").exit_code == 0)
    assert api.requests[-1].headers["Authorization"] == f"Bearer {VALUE}"


def test_the_header_of_a_secret_is_never_the_guests_or_the_keys(online, api):
    rules = [api.rule(paths=["/v1"], secrets=[{"name": "api", "header": "X-Key"}]), api.rule(paths=["/open"])]
    theirs = dict.fromkeys(["X-Key", "X_Key", "X_Access_Key", "Transfer_Encoding", "Content_Length"], "7")
    policy = online.policy(egress=rules)
    by_key = {"rules": {"api.test": [{"transform": {"headers": theirs | {"X-Note": "7"}}}]}}
    by_guest = [f"-H{name}: 7" for name in [*theirs, "X-Note"]]
    for sandbox, options in ((online.create(policy), by_guest), (online.create(policy, network=by_key), [])):
        for path in ("/v1", "/open"):
            assert curl(sandbox, f"https://api.test{path}", *options).status == 200
            assert [name for name, value in api.requests[-1].headers.items() if value == "7"] == ["X-Note"]


def test_header_rules_cannot_multiply_a_secret_without_bound(online, internet):
    hosts = {"few.test": "${e2b.secrets.long}" * 2, "long.test": "${e2b.secrets.long}" * 9}
    hosts["many.test"] = "${e2b.secrets.short}" * 65
    policy = online.policy(egress=[internet.host(name).rule() for name in hosts])
    for name, value in (("long", "v" * 8192), ("short", "value")):
        Secret.create(name, value, **online.connection(policy))
    rules = {name: [{"transform": {"headers": {"X-Key": value}}}] for name, value in hosts.items()}
    sandbox = online.create(policy, network={"rules": rules})
    assert curl(sandbox, "https://few.test/").status == 200
    for name in ("long.test", "many.test"):
        assert "more than 64 secrets or 64 KiB" in curl(sandbox, f"https://{name}/").body[:200]


def test_a_secret_that_overlaps_itself_is_scrubbed_in_good_time(online, api):
    online.cli("secret", "set", "api", input="a" * 8192)
    api.routes["/"] = lambda call: call.reply(b"a" * (16 << 20))
    sandbox = online.create(online.policy(egress=[api.rule(secrets=[BEARER])]))
    # A search from each position would take minutes.
    command = f"curl -s -m {patience(15)} https://api.test/ | tr -cd '*' | wc -c"
    assert sh(sandbox, command) == str(16 << 20)
