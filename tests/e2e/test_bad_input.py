"""Malformed, oversize, slow and surplus requests: each gets a clear error, and harms nothing else."""

import contextlib
import json
import random
import resource
import select
import socket
import time
from subprocess import PIPE

import httpx
import pytest
from harness import SANITIZED, Berm, machine, patience, wait_until
from harness.raw_http import connect, exchange, head, read_reply
from harness.wire import Envd, bash, envelope

INFO = "GET /berm/v1/info"
CREATE = "POST /berm/v1/sandboxes"
MIB = 1 << 20


class Bystander:
    """A server, and a command in one of its sandboxes that is in the middle of its work."""

    def __init__(self, berm):
        self.berm = berm
        self.key = f"X-API-Key: {berm.token()}"
        self.http = httpx.Client(base_url=berm.url, headers={"X-API-Key": berm.token()}, timeout=patience(60))
        self.id = self.http.post("/berm/v1/sandboxes", json={}).json()["id"]
        self.path = f"/berm/v1/sandboxes/{self.id}"
        self.command = berm.popen("sandbox", "exec", self.id, "cat", stdin=PIPE, stdout=PIPE, bufsize=0)
        self.echo()

    def echo(self):
        self.command.stdin.write(b"unharmed\n")
        assert self.command.stdout.readline() == b"unharmed\n"

    def assert_unharmed(self):
        self.echo()
        status, sandboxes = exchange(self.berm, head("GET /berm/v1/sandboxes", self.key))
        assert (status, [one["id"] for one in sandboxes]) == (200, [self.id])

    def close(self):
        self.http.close()
        assert (self.command.communicate(timeout=patience(20))[0], self.command.returncode) == (b"", 0)


@pytest.fixture(scope="module")
def shared_bystander():
    with contextlib.closing(Berm()) as berm, contextlib.closing(Bystander(berm.serve())) as bystander:
        yield bystander


@pytest.fixture
def server(shared_bystander):
    yield shared_bystander
    shared_bystander.assert_unharmed()


def assert_refusal(reply, status, words):
    assert (reply[0], reply[1]["code"]) == (status, status), reply
    assert words in reply[1]["message"]


MALFORMED_HEADS = {
    "TLS": (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03" + bytes(64), 400, "malformed"),
    "HTTP 2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, ""),
    "no version": (b"GET /\r\n\r\n", 400, "HTTP"),
    "unknown method": (head("BREW /"), 400, "method"),
    "bare line feeds": (head(INFO).replace(b"\r", b""), 400, "CR"),
    "no host": (b"GET / HTTP/1.1\r\n\r\n", 400, "Host"),
    "two hosts": (head(INFO, "Host: other.test"), 400, "Host"),
    "proxy request": (head("GET http://other.test/"), 400, "start with '/'"),
    "tunnel": (head("CONNECT other.test:443"), 501, "CONNECT"),
    "NUL in a header": (head(INFO, "X: a\0b"), 400, "malformed"),
    "space before the colon": (head(INFO, "Content-Length : 0"), 400, "header"),
    "folded header": (head(INFO, "X: a", " b"), 400, "folded"),
    "negative length": (head(CREATE, "Content-Length: -1"), 400, "Content-Length"),
    "huge length": (head(CREATE, f"Content-Length: {2**64}"), 400, "Content-Length"),
    "two lengths": (head(CREATE, "Content-Length: 0", "Content-Length: 2"), 400, "Content-Length"),
    "length and chunks": (head(CREATE, "Content-Length: 2", "Transfer-Encoding: chunked"), 400, "Length"),
    "unknown encoding": (head(CREATE, "Transfer-Encoding: gzip, chunked"), 501, "Transfer-Encoding"),
    "long target": (head("GET /" + "a" * 32768), 431, "32768 bytes"),
    "endless header": (b"GET / HTTP/1.1\r\nX: " + b"a" * MIB, 431, "32768 bytes"),
    "many headers": (head(INFO, *["X: y"] * 128), 431, "128 headers"),
}


@pytest.mark.parametrize("kind", MALFORMED_HEADS)
def test_a_malformed_head_is_refused_and_ends_its_connection(server, kind):
    data, status, words = MALFORMED_HEADS[kind]
    with connect(server.berm, data) as connection:
        assert_refusal(read_reply(connection), status, words)
        assert connection.recv(1) == b""


def test_a_head_at_the_limits_is_served(server):
    headers = [server.key, *["X: y"] * 125]
    padding = "a" * (32768 - len(head(INFO, *headers, "X: ")))
    assert exchange(server.berm, head(INFO, *headers, f"X: {padding}"))[0] == 200
    assert exchange(server.berm, head(INFO, *headers, f"X: {padding}a"))[0] == 431


@pytest.mark.parametrize(
    "chunks", [b"zz\r\n", b"1\r\n{}\r\n0\r\n\r\n", b"f" * 17 + b"\r\n", b"2\r\n{}\r\n0\n\n"], ids=repr
)
def test_malformed_chunks_create_nothing(server, chunks):
    request = head(CREATE, server.key, "Transfer-Encoding: chunked") + chunks
    assert_refusal(exchange(server.berm, request), 400, "")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("GET /berm/v1/nothing", 404, "no route"),
        ("GET /berm/v1/sandboxes/../keys", 404, "no route"),
        ("PUT /berm/v1/info", 405, "PUT"),
        ("GET /berm/v1/sandboxes/%zz", 400, "escape"),
        ("GET /berm/v1/sandboxes/%ff%fe", 404, "not found"),
        ("GET /berm/v1/sandboxes/{id}%00", 400, "escape"),
        ("GET /berm/v1/sandboxes?limit=0", 400, "1 to 1000"),
        ("GET /berm/v1/sandboxes?limit=1&limit=2", 400, "repeats"),
        ("GET /berm/v1/sandboxes?all=%ff", 400, "true or false"),
        ("GET /berm/v1/sandboxes?all=1", 400, "true or false"),
        ("GET /berm/v1/sandboxes/{id}/commands/-1", 400, "pid"),
        ("GET /berm/v1/sandboxes/{id}/files?path=a%00b", 400, "escape"),
        ("GET /berm/v1/sandboxes/{id}/files?path={long}", 400, "long"),
        ("GET /berm/v1/sandboxes/{id}/files", 400, "path"),
        ("GET /berm/v1/sandboxes/{id}/entries", 400, "path"),
        ("PUT /berm/v1/sandboxes/{id}/files?type=directory&mode=0", 400, "path"),
        ("PUT /berm/v1/sandboxes/{id}/files?path=a&mode=999", 400, "octal"),
        ("PUT /berm/v1/sandboxes/{id}/files?path=a&type=device", 400, "type"),
        ("PUT /berm/v1/sandboxes/{id}/files?path=a&type=symlink", 400, "target"),
    ],
)
def test_a_bad_target_is_refused_and_the_connection_goes_on(server, line, status, words):
    with connect(server.berm, head(line.format(id=server.id, long="a" * 5000), server.key)) as connection:
        assert_refusal(read_reply(connection), status, words)
        connection.sendall(head(INFO, server.key))
        assert read_reply(connection)[0] == 200


MALFORMED_JSON = {
    "cut short": (b'{"env": {"A": "b', "not valid JSON"),
    "trailing text": (b"{} {}", "not valid JSON"),
    "a form": (b"argv=ls", "not valid JSON"),
    "an array": (b"[]", "JSON object"),
    "not UTF-8": (b'{"a": "\xff"}', "not valid JSON"),
    "half a surrogate pair": (b'{"a": "\\ud800"}', "not valid JSON"),
    "NUL": (b'{"a": "\\u0000"}', "NUL"),
    "repeated field": (b'{"a": 1, "a": 2}', "duplicate"),
    "huge number": (b'{"a": 1e999}', "not valid JSON"),
    "deep nesting": (b'{"a":' + b"[" * 10_000, "depth"),
}


@pytest.mark.parametrize("kind", MALFORMED_JSON)
def test_malformed_json_is_refused_by_both_apis(server, kind):
    body, words = MALFORMED_JSON[kind]
    for path in ("/berm/v1/sandboxes", f"{server.path}/commands", "/sandboxes"):
        reply = server.http.post(path, content=body)
        assert_refusal((reply.status_code, reply.json()), 400, words)


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("", {"polcy": "default"}, 400, "'polcy' is unknown"),
        ("", {"policy": 1}, 400, "'policy' must be a string"),
        ("", {"image": "../base"}, 403, "not listed"),
        ("", {"timeout_ms": 0}, 400, "timeout_ms"),
        ("", {"timeout_ms": 2**63 - 1}, 400, "timeout_ms"),
        ("", {"attached": "yes"}, 400, "attached"),
        ("", {"env": ["A=b"]}, 400, "variables"),
        ("", {"env": {"A=b": "c"}}, 400, "A=b"),
        ("", {"env": {"A": "x" * 100_000, "B": "x" * 100_000}}, 413, "200000 bytes"),
        ("", {"metadata": {"a": "x" * 16384}}, 413, "16384 bytes"),
        ("/commands", {}, 400, "no command"),
        ("/commands", {"argv": "ls"}, 400, "array"),
        ("/commands", {"argv": [None]}, 400, "strings"),
        ("/commands", {"argv": ["true", "x" * 131072]}, 413, "131071"),
        ("/commands", {"argv": ["true", *["x" * 125_000] * 2]}, 413, "250000"),
        ("/commands", {"argv": ["true"], "env": {"A": "x" * 131072}}, 413, "131071"),
        ("/commands", {"argv": ["true"], "terminal": {"cols": 65536, "rows": 1}}, 400, "cols"),
        ("/commands", {"argv": ["true"], "terminal": {"columns": 100}}, 400, "'columns' is unknown"),
        ("/commands/1/signal", {"signal": 65}, 400, "signal"),
        ("/commands/1/signal", {"signal": 9}, 404, "not found"),
    ],
)
def test_a_bad_field_is_named(server, route, body, status, words):
    reply = server.http.post(server.path + route if route else "/berm/v1/sandboxes", json=body)
    assert reply.status_code == status
    assert_refusal((status, reply.json()), status, words)


def test_a_body_is_bounded_however_it_is_sent(server):
    line = f"POST {server.path}/commands"
    largest = json.dumps({"argv": ["true", "x" * 131071]}).encode().ljust(MIB)
    assert server.http.post(f"{server.path}/commands", content=largest).status_code == 200
    for request in (
        head(line, server.key, f"Content-Length: {MIB + 1}") + largest + b" ",
        head(line, server.key, f"Content-Length: {2**62}", "Expect: 100-continue"),
        head(line, server.key, "Transfer-Encoding: chunked") + b"%x\r\n%s " % (2**40, largest),
    ):
        assert_refusal(exchange(server.berm, request), 413, "1 MiB")


def test_the_values_in_a_body_are_bounded(server):
    path = f"{server.path}/commands"
    reply = server.http.post(path, json={"argv": ["true"], "env": [{}] * 200_000})
    assert_refusal((reply.status_code, reply.json()), 413, "65536 JSON values")
    for argv in (["true", *[""] * 45_000], ["true", "\\", '",[{' * 30_000]):
        assert server.http.post(path, json={"argv": argv}).status_code == 200


@pytest.mark.skipif(SANITIZED, reason="the sanitizer holds on to freed memory")
def test_a_long_call_does_not_keep_its_body(berm, sandbox):
    request = bash("sleep 100", ignored=[{}] * 30_000)
    before = machine.status_kib(berm.server_pid, "VmRSS")
    with Envd(berm, sandbox) as envd, contextlib.ExitStack() as calls:
        streams = [calls.enter_context(envd.start(request)) for _ in range(20)]
        assert all("start" in next(stream)["event"] for stream in streams)
        assert machine.status_kib(berm.server_pid, "VmRSS") - before < 48 * 1024


def test_floods_take_little_memory(server):
    """One is a body that has been refused, and the other is requests whose replies nobody reads."""
    before = machine.status_kib(server.berm.server_pid, "VmRSS")
    for opening, filler in ((head(CREATE, f"Content-Length: {2**40}"), b"x"), (b"", head("GET /nothing"))):
        block = filler * (MIB // len(filler))
        with connect(server.berm, opening) as connection:
            connection.settimeout(0.5)
            with contextlib.suppress(TimeoutError):
                for _ in range(100):
                    connection.sendall(block)
            server.assert_unharmed()
            # The sanitizer holds on to freed memory.
            assert SANITIZED or machine.status_kib(server.berm.server_pid, "VmRSS") - before < 16 * 1024


def test_an_upload_that_breaks_off_leaves_the_old_file(server):
    target = f"{server.path}/files?path=upload/file"
    server.http.put(target, content=b"old").raise_for_status()

    def count_files():
        return server.http.get(f"{server.path}/entries?path=upload").text.count('"type":"file"')

    with connect(server.berm, head(f"PUT {target}", server.key, "Content-Length: 100") + b"new"):
        wait_until(lambda: count_files() == 2)
    wait_until(lambda: count_files() == 1)
    assert server.http.get(target).content == b"old"


def test_damaged_requests_are_answered_or_dropped(server):
    body = json.dumps({"argv": ["true"], "env": {"A": "b"}, "terminal": {"cols": 80, "rows": 24}}).encode()
    samples = [
        head(f"POST {server.path}/commands", server.key, f"Content-Length: {len(body)}") + body,
        head(f"PUT {server.path}/files?path=%2Ftmp%2Fa&mode=644", server.key, "Transfer-Encoding: chunked")
        + b"3;a=b\r\nabc\r\n0\r\nX: y\r\n\r\n",
    ]
    chance = random.Random(1)
    statuses = set()
    for _ in range(400):
        data = bytearray(chance.choice(samples))
        start = chance.randrange(len(data))
        data[start : start + chance.randrange(4)] = chance.choices(b'\0\r\n %:"{9\xff', k=chance.randrange(4))
        with connect(server.berm, data) as connection:
            connection.shutdown(socket.SHUT_WR)
            statuses.add(connection.recv(12)[9:])
    assert {b"400", b"401", b"404"} <= statuses and b"500" not in statuses


@pytest.mark.slow
def test_slow_requests_time_out_at_their_limits(server):
    upload = f"PUT {server.path}/files?path="
    began = time.monotonic()
    with (
        connect(server.berm) as silent,
        connect(server.berm, b"GET / HTTP/1.1\r\nX: ") as dripping,
        connect(server.berm, head(CREATE, server.key, "Content-Length: 2") + b"{") as stalled,
        connect(
            server.berm, head(upload + "stalled", server.key, "Content-Length: 2") + b"a"
        ) as stalled_file,
        connect(server.berm, head(upload + "steady", server.key, "Content-Length: 2")) as steady,
    ):
        server.assert_unharmed()
        while not select.select([dripping], [], [], 0.5)[0]:
            assert time.monotonic() - began < 25
            dripping.sendall(b"a")
        assert time.monotonic() - began > 9.9
        for connection in (silent, dripping):
            assert_refusal(read_reply(connection), 408, "headers did not arrive within 10000 ms")

        steady.sendall(b"a")
        for connection in (stalled, stalled_file):
            assert_refusal(read_reply(connection), 408, "stalled for 30000 ms")
            assert time.monotonic() - began > 29.9
        steady.sendall(b"b")
        assert read_reply(steady)[0] == 204
    assert server.http.get(f"{server.path}/files?path=stalled").status_code == 404


@pytest.fixture
def small_server(own_berm):
    """It has 256 descriptors, and so takes 128 connections."""
    with own_berm.log.open("a") as log:
        own_berm.launcher = own_berm.popen(
            "serve", stderr=log, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        )
    own_berm.url = own_berm.await_server()["url"]
    with contextlib.closing(Bystander(own_berm)) as bystander:
        yield bystander
        wait_until(lambda: exchange(own_berm, head(INFO))[0] == 401)
        bystander.assert_unharmed()


def test_idle_connections_make_way(small_server):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(small_server.berm, b"GET /")) for _ in range(300)]
        small_server.assert_unharmed()
        assert_refusal(read_reply(idle[0]), 503, "limit of 128 connections")
        assert small_server.berm.run("echo new").stdout == "new\n"


def test_busy_connections_are_bounded_and_cannot_shut_out_the_operator(small_server):
    berm = small_server.berm
    waiting = head(CREATE, small_server.key, "Content-Length: 1", "Expect: 100-continue")
    with contextlib.ExitStack() as stack:
        busy = []
        while (
            (last := stack.enter_context(connect(berm, waiting))).recv(12, socket.MSG_PEEK).endswith(b"100")
        ):
            busy.append(last)
            assert len(busy) <= 128
        # The bystander has two more.
        assert len(busy) == 126
        assert_refusal(read_reply(last), 503, "limit of 128 connections")
        small_server.echo()
        assert berm.run("cat", input="operator").stdout == "operator"
        busy[0].sendall(b"{")
        assert_refusal(read_reply(busy[0]), 400, "not valid JSON")


@pytest.mark.slow
def test_an_input_stream_may_pause_only_once_it_names_its_command(berm, sandbox):
    command = sandbox.commands.run("head -n 1", background=True, stdin=True, timeout=0)
    start = envelope({"start": {"process": {"pid": command.pid}}})
    data = envelope({"data": {"input": {"stdin": "YQo="}}})
    with Envd(berm, sandbox) as envd:
        opening = head(
            "POST /process.Process/StreamInput",
            f"X-Access-Token: {envd.token}",
            "Content-Type: application/connect+json",
            f"Content-Length: {len(start + data)}",
        )
    with connect(berm, opening + start) as named, connect(berm, opening) as unnamed:
        assert_refusal(read_reply(unnamed), 408, "stalled for 30000 ms")
        named.sendall(data)
        assert command.wait().stdout == "a\n"
