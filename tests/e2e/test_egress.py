"""A sandbox reaches what a person listed, and nothing else. A denial says why."""

import gzip
import hashlib
import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler

import pytest
from harness import SANITIZED, attempt, machine, patience, sh, wait_until
from harness.guest_http import curl, denial, details, python, python_command

INSPECTED = {"methods": ["GET", "HEAD", "POST"]}
BOTH_WAYS = pytest.mark.parametrize("fields", [{}, INSPECTED], ids=["spliced", "inspected"])


def allowed(online, *rules):
    return online.create(online.policy(egress=list(rules)))


def issuer(sandbox, host):
    return python(sandbox, f"print(dial({host.name!r}).getpeercert()['issuer'])")


@pytest.mark.host
def test_only_listed_hosts_are_reached(online, internet):
    listed, other = internet.host("docs.test"), internet.host("other.test")
    policy = online.policy(egress=[listed.rule()])
    sandbox = online.create(policy)
    for scheme, port in (("http", 80), ("https", 443)):
        assert curl(sandbox, f"{scheme}://docs.test/").json()["host"] == "docs.test"
        refused = curl(sandbox, f"{scheme}://other.test/")
        message = denial(online, sandbox, kind="connection", host="other.test", port=port)["reason"][
            "message"
        ]
        assert f"other.test:{port}" in message
        assert message.endswith(f'(policy "{policy}", egress)')
        assert (refused.status, refused.body) == (403, f"berm: {message}\n")
    assert other.connections == []
    assert set(internet.lookups) == {"docs.test"}
    assert {
        (one["host"], one["port"], one["rule"]) for one in details(online, sandbox, "egress.allowed")
    } == {
        ("docs.test", 80, "egress[1]"),
        ("docs.test", 443, "egress[1]"),
    }


@pytest.mark.parametrize("fields", [{}, {"egress": []}])
def test_empty_means_none(online, internet, fields):
    host = internet.host("docs.test")
    assert curl(online.create(online.policy(**fields)), "https://docs.test/").status == 403
    assert (host.connections, internet.lookups) == ([], [])


def test_wildcards_and_ports(online, internet):
    for name in ("a.shop.test", "a.b.shop.test", "shop.test", "myshop.test", "a.shop.test.other.test"):
        internet.host(name, ports=(443, 444))
    sandbox = allowed(online, {"host": "*.shop.test", "ports": [443], "addresses": ["127.0.0.0/8"]})
    statuses = {
        "A.Shop.Test.": 200,
        "a.b.shop.test": 200,
        "shop.test": 403,
        "myshop.test": 403,
        "a.shop.test.other.test": 403,
        "a.shop.test:444": 403,
    }
    assert {name: curl(sandbox, f"https://{name}/").status for name in statuses} == statuses
    assert [len(host.connections) for host in internet.hosts] == [1, 1, 0, 0, 0]


def test_a_redirect_to_an_unlisted_host_is_explained(online, internet):
    docs, cdn = internet.host("docs.test"), internet.host("cdn.test")
    docs.routes["/"] = lambda call: call.reply(status=302, headers={"Location": "https://cdn.test/file"})
    script = "import urllib.request; urllib.request.urlopen('https://docs.test/')"
    result = attempt(allowed(online, docs.rule(**INSPECTED)), python_command(script))
    assert "HTTP Error 403: berm: refused: cdn.test:443" in result.stderr
    assert cdn.connections == []


def test_a_refused_client_that_is_not_http_is_reset(online, internet):
    database = internet.host("db.test", ports=[5432], raw=lambda link: link.sendall(b"hello"))
    script = """
for opening in (b"", b"\\0\\0\\0\\x08"):
    try:
        print(talk("db.test", opening, 5432, False))
    except ConnectionError:
        print("reset")
"""
    sandbox = allowed(online, database.rule())
    assert python(sandbox, script).split() == ["reset", "reset"]
    assert denial(online, sandbox, host="db.test", port=5432)["reason"]["rule"] == "egress[1].ports"
    assert database.connections == []


def test_any_tcp_passes_to_an_allowed_port(online, internet):
    def greet_and_echo(link):
        link.sendall(b"220 first\n")
        link.sendall(link.makefile("rb").read()[::-1])

    database = internet.host("db.test", ports=[5432], raw=greet_and_echo)
    script = """
link = dial("db.test", 5432, False)
print(link.recv(99).decode(), end="")
link.sendall(b"\\0abc")
link.shutdown(socket.SHUT_WR)
print(rest(link))
"""
    assert python(allowed(online, database.rule(ports=[5432])), script) == "220 first\nb'cba\\x00'"


def test_dns_is_answered_locally(online, internet):
    docs = internet.host("docs.test")
    sandbox = allowed(online, docs.rule())
    script = """
import re, struct
server = (re.search(r"nameserver (.*)", open("/etc/resolv.conf").read())[1], 53)
for kind in (1, 28, 16):
    query = struct.pack(">6H22s2H", 7, 256, 1, 0, 0, 0, b"\\6canary\\10unlisted\\4test", kind, 1)
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.sendto(query, server)
    tcp = socket.create_connection(server)
    tcp.sendall(struct.pack(">H", len(query)) + query)
    answer = udp.recv(512)
    assert tcp.recv(512)[2:] == answer
    print(answer[7])
print(*map(socket.gethostbyname, ["canary.unlisted.test", "docs.test", "DOCS.test"]))
"""
    *counts, canary, first, second = python(sandbox, script).split()
    assert counts == ["1", "0", "0"]
    assert canary != first == second != docs.address
    assert (
        denial(online, sandbox, kind="dns", host="canary.unlisted.test")["reason"]["code"] == "egress_denied"
    )
    assert curl(sandbox, "https://canary.unlisted.test/").status == 403
    # Even an allowed name is resolved only for a connection.
    assert internet.lookups == []
    assert curl(sandbox, "https://docs.test/").status == 200
    assert set(internet.lookups) == {"docs.test"}


@BOTH_WAYS
def test_an_allowed_name_cannot_lead_to_a_forbidden_address(online, internet, fields):
    docs, inner = internet.host("docs.test"), internet.host("inner.test")
    sandbox = allowed(online, docs.rule(addresses=[docs.address], **fields))
    assert curl(sandbox, "https://docs.test/").status == 200
    internet.names["docs.test"] = [inner.address]
    refused = curl(sandbox, "https://docs.test/")
    assert refused.status == 403
    assert f"leads to {inner.address}" in refused.body
    assert denial(online, sandbox, address=inner.address)["reason"]["rule"] == "egress[1].addresses"
    internet.names["docs.test"] = [inner.address, docs.address]
    assert curl(sandbox, "https://docs.test/").status == 200
    assert inner.connections == []


@pytest.mark.parametrize("pattern", ["*", "docs.test"])
def test_without_addresses_a_rule_means_the_public_internet(online, internet, pattern):
    docs = internet.host("docs.test")
    refused = curl(allowed(online, {"host": pattern}), "https://docs.test/")
    assert (refused.status, docs.connections) == (403, [])
    assert "which is not a public address" in refused.body


def test_methods_and_paths(online, internet):
    api = internet.host("api.test")
    sandbox = allowed(
        online, api.rule(methods=["GET"], paths=["/read/*"]), api.rule(methods=["PUT"], paths=["/up"])
    )
    refused = [
        ("/read/a", "-XPOST"),
        ("/write/a",),
        ("/read",),
        ("/up",),
        ("/read/../write",),
        ("/read/%2e%2E/write",),
        ("/read/..%2fwrite",),
        ("/write?/read/a",),
    ]
    for path, *options in refused:
        assert curl(sandbox, f"https://api.test{path}", *options).status == 403, path
    assert api.requests == []
    assert denial(online, sandbox, kind="request", method="POST")["path"] == "/read/a"

    assert (
        curl(sandbox, "https://api.test/read/@org%2fpkg?key=x", "-HX-HTTP-Method-Override: DELETE").status
        == 200
    )
    assert curl(sandbox, "http://api.test/up", "-XPUT", "-dbody").status == 200
    assert [(one.method, one.target, one.body) for one in api.requests] == [
        ("GET", "/read/@org%2fpkg?key=x", b""),
        ("PUT", "/up", b"body"),
    ]
    assert "X-HTTP-Method-Override" not in api.requests[0].headers
    assert [one["path"] for one in details(online, sandbox, "egress.allowed")] == ["/read/@org%2fpkg", "/up"]


def test_tls_is_opened_only_where_a_rule_needs_it(online, internet):
    plain, inspected = internet.host("plain.test"), internet.host("inspected.test")
    sandbox = allowed(online, plain.rule(), inspected.rule(**INSPECTED))
    assert "trustme" in issuer(sandbox, plain)
    assert "berm sandbox gateway" in issuer(sandbox, inspected)


@BOTH_WAYS
def test_the_name_that_was_looked_up_must_be_the_one_asked_for(online, internet, fields):
    docs, other = internet.host("docs.test", ports=(80, 443, 8443)), internet.host("other.test")
    sandbox = allowed(online, docs.rule(ports=[80, 443, 8443], **fields), other.rule())
    script = r"""
request = b"GET / HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n\r\n"
for port, sni in ((443, "other.test"), (8443, "other.test"), (80, False), (8443, False)):
    print(talk("docs.test", request, port, sni).split("\r\n")[0])
for opening in (b"SSH-2.0-other\r\n", b"\x16\x03\x01\x00\x04junk"):
    try:
        talk("docs.test", opening, 443, False)
    except ConnectionError:
        print("reset")
"""
    *lines, first, second = python(sandbox, script).splitlines()
    assert len(lines) == 4
    assert all("403 berm: refused: a connection to docs.test" in line for line in lines)
    assert first == second == "reset"
    assert docs.requests == other.requests == []


@pytest.mark.parametrize(("port", "sni", "fields"), [(80, False, {}), (443, None, INSPECTED)])
def test_every_request_on_a_connection_is_judged(online, internet, port, sni, fields):
    docs = internet.host("docs.test")
    requests = "".join(
        f"GET /{n} HTTP/1.1\r\nHost: {name}.test\r\n\r\n" for n, name in enumerate(["docs", "docs", "x"])
    )
    replies = python(
        allowed(online, docs.rule(**fields)), f"print(talk('docs.test', {requests.encode()}, {port}, {sni}))"
    )
    assert [part[:3] for part in replies.split("HTTP/1.1 ")[1:]] == ["200", "200", "403"]
    assert [one.target for one in docs.requests] == ["/0", "/1"]
    assert len(docs.connections) == 1


def test_a_request_cannot_hide_another(online, internet):
    api = internet.host("api.test")
    sandbox = allowed(online, api.rule(paths=["/ok"]))
    hidden = "GET /hidden HTTP/1.1\r\nHost: api.test\r\n\r\n"
    for framing in (
        f"Content-Length: {5 + len(hidden)}\r\nTransfer-Encoding: chunked",
        f"Content-Length: 0\r\nContent-Length: {5 + len(hidden)}",
        "Transfer-Encoding : chunked",
        "X: y\nTransfer-Encoding: chunked",
    ):
        request = f"POST /ok HTTP/1.1\r\nHost: api.test\r\n{framing}\r\n\r\n0\r\n\r\n{hidden}"
        assert python(sandbox, f"print(talk('api.test', {request.encode()}))").startswith(
            "HTTP/1.1 400 berm:"
        )
    assert api.requests == []

    # After an upgrade to HTTP/2, nothing could be judged.
    assert curl(sandbox, "http://api.test/ok", "--http2").status == 200
    assert "Upgrade" not in api.requests[0].headers


def test_replies_of_every_framing_pass(online, internet):
    docs = internet.host("docs.test")

    def unsized(call):
        call.wfile.write(b"HTTP/1.0 200 OK\r\nX-mixed-CASE: 1\r\n\r\nuntil the end")
        call.close_connection = True

    def cut_short(call):
        call.reply("half", headers={"Content-Length": 100})
        call.close_connection = True

    def early_hints(call):
        call.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")
        call.reply("after hints")

    docs.routes = {
        "/sized": lambda call: call.reply("sized"),
        "/same": lambda call: call.reply(status=304, headers={"Content-Length": 5}),
        "/none": lambda call: call.reply(status=204),
        "/chunked": lambda call: call.stream([b"chun", b"ked"]),
        "/unsized": unsized,
        "/cut": cut_short,
        "/hints": early_hints,
    }
    sandbox = allowed(online, docs.rule(**INSPECTED))
    script = """
import http.client
link = http.client.HTTPSConnection("docs.test")
paths = "/sized /same /none /sized /chunked /unsized".split()
for method, path in zip(["HEAD"] + ["GET"] * 5, paths):
    link.request(method, path)
    reply = link.getresponse()
    print(reply.status, reply.read().decode(), sep=":")
print(reply.headers.keys()[0])
"""
    expected = ["200:", "304:", "204:", "200:sized", "200:chunked", "200:until the end", "X-mixed-CASE"]
    assert python(sandbox, script).splitlines() == expected
    assert len(docs.connections) == 1
    assert curl(sandbox, "https://docs.test/hints").body == "after hints"
    assert curl(sandbox, "https://docs.test/chunked", "--http1.0").body == "chunked"
    assert attempt(sandbox, "curl -s https://docs.test/cut").exit_code == 18


def test_an_allowed_host_that_is_down_is_not_a_denial(online, internet):
    down = internet.host("down.test", ports=[])
    sandbox = allowed(online, down.rule(**INSPECTED), down.rule(host="nowhere.test"))
    assert (
        "is allowed, but it cannot be reached: Connection refused" in curl(sandbox, "https://down.test/").body
    )
    assert "is allowed, but its name did not resolve" in curl(sandbox, "http://nowhere.test/").body
    assert curl(sandbox, "https://nowhere.test/").status == 0
    assert details(online, sandbox, "egress.denied") == []


@BOTH_WAYS
def test_events_arrive_one_by_one(online, internet, fields):
    feed = internet.host("feed.test")
    heard = threading.Semaphore(0)

    def events():
        for number in range(5):
            yield b"data: %d\n\n" % number
            assert heard.acquire(timeout=patience(20))

    feed.routes["/"] = lambda call: call.stream(events(), {"Content-Type": "text/event-stream"})
    sandbox = allowed(online, feed.rule(**fields))
    result = sandbox.commands.run("curl -sN https://feed.test/", on_stdout=lambda _: heard.release())
    assert result.stdout == "".join(f"data: {number}\n\n" for number in range(5))


@BOTH_WAYS
def test_large_bodies_pass_whole_in_flat_memory(online, internet, fields):
    files = internet.host("files.test")
    block = os.urandom(3 << 20)

    def then_close(call):
        call.reply(block, headers={"Connection": "close"})

    files.routes = {
        "/small": then_close,
        "/large": lambda call: call.stream([block] * 32),
        "/up": lambda call: call.reply(),
    }
    sandbox = allowed(online, files.rule(**fields))
    assert (
        sh(sandbox, "curl -s https://files.test/small | tee block | sha256sum")[:64]
        == hashlib.sha256(block).hexdigest()
    )

    (gateway,) = online.pids("berm-gateway")
    before = machine.status_kib(gateway, "VmHWM")
    slowly = "curl -s https://files.test/large | (sleep .5; sha256sum)"
    assert sh(sandbox, slowly)[:64] == hashlib.sha256(block * 32).hexdigest()
    sh(sandbox, "gzip -1 < block | curl -sf -XPOST -T- -HContent-Encoding:gzip https://files.test/up")
    assert gzip.decompress(files.requests[-1].body) == block
    # The sanitizer keeps freed memory back.
    assert SANITIZED or machine.status_kib(gateway, "VmHWM") - before < 12 * 1024


def open_stream(sandbox, host):
    """A command that is reading an endless reply, until the returned event is set."""
    over = threading.Event()

    def ticks():
        while not over.wait(0.05):
            yield b"tick\n"

    host.routes["/stream"] = lambda call: call.stream(ticks())
    handle = sandbox.commands.run(
        f"curl -sN https://{host.name}/stream > {host.name}; echo $?", background=True
    )
    wait_until(lambda: attempt(sandbox, f"test -s {host.name}").exit_code == 0)
    return handle, over


@BOTH_WAYS
def test_a_changed_policy_reaches_open_connections(online, internet, fields):
    kept, revoked = internet.host("kept.test"), internet.host("revoked.test")
    name = online.write_policy(f"live-{len(fields)}", egress=[kept.rule(**fields), revoked.rule(**fields)])
    sandbox = online.create(name)
    (spared, finish), (cut, _) = open_stream(sandbox, kept), open_stream(sandbox, revoked)
    online.write_policy(name, egress=[kept.rule(**fields)])
    assert cut.wait().stdout != "0\n"
    assert curl(sandbox, "https://revoked.test/").status == 403
    finish.set()
    assert spared.wait().stdout == "0\n"


def test_a_spliced_connection_ends_when_its_host_comes_under_inspection(online, internet):
    docs = internet.host("docs.test")
    sandbox = online.create(online.write_policy("tightened", egress=[docs.rule()]))
    handle, _ = open_stream(sandbox, docs)
    online.write_policy("tightened", egress=[docs.rule(**INSPECTED)])
    assert handle.wait().stdout != "0\n"
    assert curl(sandbox, "https://docs.test/").status == 200


def test_a_broken_file_keeps_the_old_policy_and_a_deleted_one_allows_nothing(online, internet):
    docs = internet.host("docs.test")
    sandbox = online.create(online.write_policy("edited", egress=[docs.rule()]))
    file = online.config / "policies/edited.yaml"
    file.write_text("version: 1\negres: []\n")
    (rejection,) = wait_until(lambda: details(online, sandbox, "policy.rejected"))
    assert "edited.yaml:2" in rejection["message"]
    assert 'policy "edited" stays as it was' in online.logs()
    assert curl(sandbox, "https://docs.test/").status == 200
    file.unlink()
    wait_until(lambda: "file is missing" in curl(sandbox, "https://docs.test/").body)


def test_connections_are_capped_and_the_record_is_not_flooded(online, internet):
    held = internet.host("held.test", ports=[7000], raw=lambda link: (link.sendall(b"!"), link.recv(1)))
    sandbox = allowed(online, held.rule(ports=[7000]))
    script = """
links = []
try:
    while len(links) < 600:
        link = dial("held.test", 7000, False)
        assert link.recv(1) == b"!"
        links.append(link)
except ConnectionError:
    print(len(links))
for _ in range(1500):
    socket.gethostbyname("noise.test")
socket.gethostbyname("hidden.test")
"""
    assert python(sandbox, script) == "512"

    def stored(kind):
        rows = online.query(
            "SELECT detail FROM events WHERE sandbox = ? AND type = ?", sandbox.sandbox_id, kind
        )
        return [json.loads(detail) for (detail,) in rows]

    wait_until(lambda: any(count["denied"] for count in stored("egress.unrecorded")))
    denials = stored("egress.denied")
    assert len(denials) < 1200
    assert denials[0]["reason"]["rule"] == "connection_limit"
    assert denials[-1]["host"] == "hidden.test"
    wait_until(
        lambda: attempt(sandbox, python_command("dial('held.test', 7000, False).recv(1)")).exit_code == 0
    )


def test_a_guests_own_servers_are_not_in_the_way(online, internet):
    sandbox = allowed(online, internet.host("docs.test").rule())
    sandbox.commands.run("python -m http.server 80", background=True)
    wait_until(lambda: "Directory listing" in curl(sandbox, "http://localhost/").body)
    assert curl(sandbox, "http://docs.test/").json()["host"] == "docs.test"


class Proxy:
    """An HTTP proxy that takes every tunnel to one test host, whatever it is asked for."""

    def __init__(self, target):
        self.target, self.heads = target, []

    def __call__(self, link):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += link.recv(1)
        self.heads.append(head.decode())
        if not head.startswith(b"CONNECT"):
            link.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied")
            return
        link.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with socket.create_connection((self.target.address, 443)) as far:
            threading.Thread(target=self.pump, args=(link, far), daemon=True).start()
            self.pump(far, link)

    @staticmethod
    def pump(source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
        except OSError:
            return


@pytest.mark.parametrize("resolves", [True, False])
def test_a_host_behind_a_proxy_chains_through_it(own_berm, internet, resolves):
    docs, inner = internet.host("docs.test"), internet.host("inner.test")
    proxy = Proxy(docs)
    internet.host("proxy.test", ports=[3128], raw=proxy)
    upstream = {"proxy": "http://proxy.test:3128", "proxy_secret": "proxy", "proxy_resolves": resolves}
    own_berm.configure(upstream=internet.settings | upstream)
    berm = own_berm.serve()
    berm.cli("secret", "set", "proxy", input="me:pass")
    sandbox = allowed(berm, inner.rule(), {"host": "*"})
    assert curl(sandbox, "https://inner.test/").status == 200
    assert proxy.heads == []

    if resolves:
        assert curl(sandbox, "http://docs.test/a").body == "proxied"
        assert proxy.heads.pop().startswith("GET http://docs.test/a HTTP/1.1\r\n")
        assert "docs.test" not in internet.lookups
        far_end = "docs.test"
    else:
        assert curl(sandbox, "https://docs.test/").status == 403
        # It is only ever written in a request to the proxy above.
        far_end = "93.184.215.14"
        internet.names["docs.test"] = [far_end]
    assert curl(sandbox, "https://docs.test/").json()["host"] == "docs.test"
    (head,) = proxy.heads
    assert head.startswith(f"CONNECT {far_end}:443 HTTP/1.1\r\n")
    assert "Proxy-Authorization: Basic bWU6cGFzcw==\r\n" in head


def test_tls_that_carries_no_data_cannot_occupy_the_gateway(online, internet):
    docs = internet.host("docs.test")
    script = r"""
import ctypes
libssl = ctypes.CDLL("libssl.so.3")
for updates in (3, 1000):
    link = dial("docs.test")
    # The object's first two members, after its header, are its socket and its session.
    session = ctypes.c_void_p.from_address(id(link._sslobj) + object.__basicsize__ + 8)
    try:
        for _ in range(updates):
            assert libssl.SSL_key_update(session, 0) == 1
            if libssl.SSL_do_handshake(session) != 1:
                raise ConnectionError
        link.sendall(b"GET / HTTP/1.1\r\nHost: docs.test\r\nConnection: close\r\n\r\n")
        print(rest(link)[9:12].decode() or "cut")
    except OSError:
        print("cut")
"""
    assert python(allowed(online, docs.rule(**INSPECTED)), script).split() == ["200", "cut"]


def test_the_proxys_password_is_scrubbed_from_its_replies(own_berm, internet):
    def quote_request(link):
        head = link.recv(65536)
        link.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(head), head))

    internet.host("proxy.test", ports=[3128], raw=quote_request)
    upstream = {"proxy": "http://proxy.test:3128", "proxy_secret": "proxy", "proxy_resolves": True}
    own_berm.configure(upstream=internet.settings | upstream)
    berm = own_berm.serve()
    berm.cli("secret", "set", "proxy", input="me:pass")
    quoted = curl(allowed(berm, {"host": "docs.test"}), "http://docs.test/", "-XTRACE", "-HCookie: mine").body
    assert "Proxy-Authorization: Basic **********==" in quoted
    assert "Cookie: mine" in quoted


def test_a_body_that_the_server_ignores_is_not_taken_for_a_request(online, internet):
    targets, closed = [], threading.Semaphore(0)

    class Careless(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            targets.append(self.path)
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    def serve(link):
        try:
            Careless(link, ("", 0), None)
        finally:
            closed.release()

    sandbox = allowed(online, internet.host("api.test", raw=serve).rule(methods=["GET"], paths=["/ok"]))
    hidden = "GET /hidden HTTP/1.1\r\nHost: api.test\r\n\r\n"
    request = f"GET /ok HTTP/1.1\r\nHost: api.test\r\nContent-Length: {len(hidden)}\r\n"
    for upgrade in ("", "Upgrade: websocket\r\nConnection: Upgrade\r\n"):
        whole = f"{request}{upgrade}\r\n{hidden}".encode()
        script = f"link = dial('api.test', 80, False); link.sendall({whole}); print(link.recv(12).decode())"
        assert python(sandbox, script) == "HTTP/1.1 204"
        assert closed.acquire(timeout=patience(20))
    assert targets == ["/ok", "/ok"]


def test_the_last_sound_version_holds_though_no_sandbox_used_it(online, internet):
    docs = internet.host("docs.test")
    sandbox = online.create(online.write_policy("unused", egress=[docs.rule()]))
    assert curl(sandbox, "https://docs.test/").status == 200
    sandbox.kill()
    witness = online.create(online.write_policy("witness"))

    online.write_policy("unused", egress=[])
    # Two reloads of another policy have a whole round of the files between them.
    for count in (1, 2):
        online.write_policy("witness", egress=[docs.rule(ports=[count])])
        wait_until(lambda count=count: len(details(online, witness, "policy.reload")) == count)
    (online.config / "policies/unused.yaml").write_text("version: 1\negres: []\n")
    assert curl(online.create("unused"), "https://docs.test/").status == 403


def test_other_ports_carry_requests_that_only_resemble_http(online, internet):
    echo = internet.host("echo.test", ports=[3128], raw=lambda link: link.sendall(link.recv(999)))
    sandbox = allowed(online, echo.rule(ports=[3128]))
    for line in ("CONNECT docs.test:443 HTTP/1.1", "OPTIONS * HTTP/1.1", "GET http://docs.test/ HTTP/1.1"):
        request = f"{line}\r\n\r\n".encode()
        assert python(sandbox, f"print(talk('echo.test', {request}, 3128, False))").strip() == line


def test_a_tunnel_by_name_ends_when_its_address_comes_to_matter(own_berm, internet):
    docs = internet.host("docs.test")
    internet.host("proxy.test", ports=[3128], raw=Proxy(docs))
    upstream = {"proxy": "http://proxy.test:3128", "proxy_resolves": True}
    own_berm.configure(upstream=internet.settings | upstream)
    sandbox = allowed(own_berm.serve(), {"host": "docs.test"})
    for network, is_cut in (({}, False), ({"deny_out": [docs.address]}, True)):
        sh(sandbox, "rm -f docs.test")
        handle, over = open_stream(sandbox, docs)
        sandbox.update_network(network)
        over.set()
        assert (handle.wait().stdout != "0\n") == is_cut


def test_a_nameless_handshake_is_refused(online, internet):
    docs = internet.host("docs.test")
    script = r"""
link = ssl._create_unverified_context().wrap_socket(dial("docs.test", 443, False))
link.sendall(b"GET / HTTP/1.1\r\nHost: docs.test\r\nConnection: close\r\n\r\n")
print(rest(link).decode())
"""
    assert "named no server" in python(allowed(online, docs.rule()), script)
    assert docs.connections == []


def test_a_connection_is_not_reused_for_another_rule_that_forbids_its_address(online, internet):
    api, other = internet.host("api.test"), internet.host("other.test")
    sandbox = allowed(online, api.rule(paths=["/near"]), api.rule(paths=["/far"], addresses=[other.address]))
    output = sh(sandbox, "curl -s https://api.test/near https://api.test/far")
    assert f"leads to {api.address}" in output
    assert [one.target for one in api.requests] == ["/near"]
