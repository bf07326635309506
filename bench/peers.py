"""Both ends of the network benchmarks. The same client runs in a sandbox and beside it.

peers.py serve ADDRESS CERTIFICATE
peers.py download|request HOST PORT [PROXY_PORT]
peers.py refused HOST
"""

import socket
import ssl
import statistics
import sys
import threading
import time

RAW_PORT = 7000
BLOCK = bytes(1 << 20)
DOWNLOAD_BLOCKS = 512
REQUESTS = 1000
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 1024\r\n\r\n" + b"x" * 1023 + b"\n"


def answer(link: socket.socket, tls: ssl.SSLContext | None) -> None:
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with tls.wrap_socket(link, server_side=True) if tls else link as peer:
        while (asked := peer.recv(65536)).startswith(b"GET"):
            peer.sendall(REPLY)
        for _ in range(DOWNLOAD_BLOCKS if asked else 0):
            peer.sendall(BLOCK)


def accept(listener: socket.socket, tls: ssl.SSLContext | None) -> None:
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0], tls)).start()


def serve(address: str, certificate: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    for port, tls in ((RAW_PORT, None), (443, context)):
        threading.Thread(target=accept, args=(socket.create_server((address, port)), tls)).start()
    print("ready", flush=True)


def connect(host: str, port: int, proxy_port: int | None) -> socket.socket:
    link = socket.create_connection(("127.0.0.1", proxy_port) if proxy_port else (host, port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if proxy_port:
        link.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())
        link.recv(4096)
    if port == RAW_PORT:
        return link
    # Handshakes are not timed, and the three paths have three issuers.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context.wrap_socket(link, server_hostname=host)


def download(link: socket.socket) -> float:
    """MiB a second."""
    room, total = bytearray(len(BLOCK)), 0
    started = time.perf_counter()
    link.sendall(b"\0download")
    while count := link.recv_into(room):
        total += count
    if total != DOWNLOAD_BLOCKS * len(BLOCK):
        raise RuntimeError(f"only {total} bytes came")
    return DOWNLOAD_BLOCKS / (time.perf_counter() - started)


def request(link: socket.socket, host: str) -> float:
    """The median in milliseconds."""
    times = []
    for _ in range(REQUESTS):
        started = time.perf_counter()
        link.sendall(f"GET /v1/models HTTP/1.1\r\nHost: {host}\r\nAccept: */*\r\n\r\n".encode())
        reply = b""
        while not reply.endswith(b"x\n"):
            if not (more := link.recv(65536)):
                raise RuntimeError(f"the reply broke off: {reply!r}")
            reply += more
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def refused(host: str) -> float:
    """The milliseconds that the slowest kind of attempt takes to fail. Only for use in a sandbox."""

    def https() -> None:
        request(connect(host, 443, None), host)

    def silent_tcp() -> None:
        connect(host, RAW_PORT, None).recv(1)

    def udp() -> None:
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (host, RAW_PORT))

    times = []
    for attempt in (https, silent_tcp, udp):
        started = time.perf_counter()
        try:
            attempt()
        except (OSError, RuntimeError):
            times.append(time.perf_counter() - started)
        else:
            raise RuntimeError(f"{attempt.__name__} was not refused")
    return max(times) * 1000


if __name__ == "__main__":
    verb, where, *rest = sys.argv[1:]
    if verb == "serve":
        serve(where, rest[0])
    elif verb == "refused":
        print(refused(where))
    else:
        connection = connect(where, int(rest[0]), int(rest[1]) if rest[1:] else None)
        print(download(connection) if verb == "download" else request(connection, where))
