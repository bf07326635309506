"""The gateway beside a direct connection, to a server on loopback."""

import contextlib
import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from peers import RAW_PORT
from server import Server

PEERS = Path(__file__).with_name("peers.py")
ADDRESS = "127.0.0.2"
MITMPROXY_PORT = 8080
ROUNDS = 7
RULES = [
    {"host": "spliced.test", "ports": [443, RAW_PORT], "addresses": [ADDRESS]},
    {
        "host": "inspected.test",
        "paths": ["/v1/*"],
        "addresses": [ADDRESS],
        "secrets": [{"name": "bench", "header": "Authorization", "format": "Bearer {}"}],
    },
]


@contextlib.contextmanager
def running(argv: list[str | Path]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def test_host(folder: Path) -> Iterator[Path]:
    """Yields its certificate. The names go into /etc/hosts, within the benchmark's own mount namespace."""
    certificate, hosts = folder / "host.pem", folder / "hosts"
    names = "subjectAltName=DNS:spliced.test,DNS:inspected.test"
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"]
    certificate.write_bytes(
        subprocess.check_output(
            ["openssl", "req", "-x509", *new_key, "-subj", "/CN=bench", "-addext", names],
            stderr=subprocess.DEVNULL,
        )
    )
    hosts.write_text(f"127.0.0.1 localhost\n{ADDRESS} spliced.test inspected.test\n")
    subprocess.check_call(["mount", "--bind", hosts, "/etc/hosts"])
    with running([sys.executable, PEERS, "serve", ADDRESS, certificate]) as process:
        if not process.stdout or not process.stdout.readline():
            raise RuntimeError("the test host did not start")
        yield certificate


@contextlib.contextmanager
def mitmproxy(program: Path, folder: Path) -> Iterator[None]:
    options = [
        "--quiet",
        "--ssl-insecure",
        "--listen-host",
        "127.0.0.1",
        "--listen-port",
        str(MITMPROXY_PORT),
    ]
    with running([program, *options, "--set", f"confdir={folder}/mitmproxy"]) as process:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", MITMPROXY_PORT)) == 0:
                    break
            if process.poll() is not None:
                raise RuntimeError("mitmproxy did not start")
            time.sleep(0.1)
        yield


def medians(clients: list[Callable[[], float]]) -> list[float]:
    rounds = [[client() for client in clients] for _ in range(ROUNDS)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


class Clients:
    """The image's Python runs peers.py, in a sandbox or chrooted beside it."""

    def __init__(self, server: Server, root: Path) -> None:
        self.server, self.root = server, root
        policy = Path(server.environment["BERM_CONFIG"], "policies/egress.yaml")
        policy.write_text(json.dumps({"version": 1, "egress": RULES}))
        subprocess.run(
            [server.berm, "secret", "set", "bench"],
            env=server.environment,
            input=b"sk-" + b"7" * 48,
            check=True,
        )

    def run(self, prefix: list[str | Path], *arguments: object) -> float:
        argv = [*prefix, "/usr/bin/python3", "-c", PEERS.read_text(), *map(str, arguments)]
        done = subprocess.run(
            argv, env=self.server.environment, stdin=subprocess.DEVNULL, capture_output=True
        )
        if done.returncode != 0:
            raise RuntimeError(done.stderr.decode(errors="replace"))
        return float(done.stdout)

    def sandboxed(self, *arguments: object) -> float:
        return self.run([self.server.berm, "run", "--policy", "egress", "--"], *arguments)

    def direct(self, *arguments: object) -> float:
        return self.run(["/usr/sbin/chroot", self.root], *arguments)

    def throughput(self, port: int) -> list[float]:
        """Spliced and direct, in MiB a second."""
        return medians(
            [
                lambda: self.sandboxed("download", "spliced.test", port),
                lambda: self.direct("download", ADDRESS, port),
            ]
        )

    def latency(self) -> list[float]:
        """Inspected, direct and through mitmproxy, in milliseconds."""
        return medians(
            [
                lambda: self.sandboxed("request", "inspected.test", 443),
                lambda: self.direct("request", ADDRESS, 443),
                lambda: self.direct("request", "inspected.test", 443, MITMPROXY_PORT),
            ]
        )
