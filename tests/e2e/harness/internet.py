"""A resolver and test hosts on loopback, which stand for the world outside."""

import contextlib
import itertools
import json
import os
import socket
import socketserver
import ssl
import struct
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import SimpleHTTPRequestHandler

import trustme

# Parallel workers share the network namespace, so each has a part of 127.0.0.0/8.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
ADDRESSES = (f"127.{10 + WORKER}.{n // 250}.{n % 250 + 1}" for n in itertools.count())


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    tls: bool


class Handler(SimpleHTTPRequestHandler):
    """What a route is called with. `self.seen` is the Request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def reply(self, body=b"", status=200, headers=None):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces, headers=None):
        """A chunked reply. Each piece is sent as the iterable yields it."""
        self.send_response(200)
        for name, value in ({"Transfer-Encoding": "chunked"} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in itertools.chain(pieces, [b""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def dispatch(self):
        host = self.server
        tls = isinstance(self.connection, ssl.SSLSocket)
        self.seen = Request(self.command, self.path, self.headers, self.read_body(), tls)
        host.requests.append(self.seen)
        path = self.path.partition("?")[0]
        if route := host.routes.get(path) or host.routes.get("*"):
            route(self)
        elif host.folder:
            self.directory = str(host.folder)
            getattr(SimpleHTTPRequestHandler, f"do_{self.command}")(self)
        else:
            self.reply(json.dumps({"host": host.name, "headers": dict(self.headers)}))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = dispatch


class Host:
    """Speaks HTTP on every port, and TLS first if the client begins with that.

    With no route for a path it serves `folder`, or else echoes its name and the request's headers as JSON.
    `raw`, if given, is called with each connection's socket in place of all that."""

    def __init__(self, name, certificate, ports, folder, raw):
        self.name, self.folder, self.raw = name, folder, raw
        self.address = next(ADDRESSES)
        self.routes = {}  # path, or "*" -> function of a Handler
        self.requests = []
        self.connections = []
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(self._tls)
        self._listeners = [socket.create_server((self.address, port), backlog=1024) for port in ports]
        for listener in self._listeners:
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def rule(self, **fields):
        """An egress rule that allows this host."""
        return {"host": self.name, "addresses": ["127.0.0.0/8"]} | fields

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                self.connections.append(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            stack.enter_context(connection)
            if self.raw:
                self.raw(connection)
                return
            if connection.recv(1, socket.MSG_PEEK) == b"\x16":
                connection = stack.enter_context(self._tls.wrap_socket(connection, server_side=True))
            Handler(connection, ("", 0), self)

    def close(self):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        query, endpoint = self.request
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode().lower())
            at += 1 + length
        name, wants_a = ".".join(labels), query[at + 1 : at + 3] == b"\0\1"
        self.server.lookups.append(name)
        known = self.server.names.get(name)
        addresses = known if known and wants_a else []
        head = query[:2] + struct.pack(">5H", 0x8180 if known else 0x8183, 1, len(addresses), 0, 0)
        records = (struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(one) for one in addresses)
        endpoint.sendto(head + query[12 : at + 5] + b"".join(records), self.client_address)


class Internet:
    """`names` maps each name to its addresses, and `lookups` lists every name that the resolver was asked."""

    def __init__(self, folder):
        self.authority = trustme.CA()
        self.ca_file = folder / "test-hosts.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        self.hosts = []
        self._resolver = socketserver.UDPServer((next(ADDRESSES), 53), Resolver)
        self.names = self._resolver.names = {}
        self.lookups = self._resolver.lookups = []
        threading.Thread(target=self._resolver.serve_forever, daemon=True).start()

    @property
    def settings(self):
        """For `upstream` in berm.yaml."""
        return {"dns": [self._resolver.server_address[0]], "ca_file": str(self.ca_file)}

    def host(self, name, ports=(80, 443), folder=None, raw=None, certificate=None):
        host = Host(name, certificate or self.authority.issue_cert(name), ports, folder, raw)
        self.hosts.append(host)
        self.names[name] = [host.address]
        return host

    def reset(self):
        while self.hosts:
            self.hosts.pop().close()
        self.names.clear()
        self.lookups.clear()

    def close(self):
        self.reset()
        self._resolver.shutdown()
        self._resolver.server_close()
