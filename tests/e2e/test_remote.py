"""TLS on the API's listener, and a client on another machine, which a network namespace stands for."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
from datetime import datetime

import pytest
import trustme
from harness import patience, wait_until

SERVER_ADDRESS, CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"
AUTHORITY = trustme.CA()


def install(berm, certificate):
    """Returns the certificate in DER."""
    (berm.config / "tls.crt").write_bytes(b"".join(blob.bytes() for blob in certificate.cert_chain_pems))
    certificate.private_key_pem.write_to_path(berm.config / "tls.key")
    return ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())


def use_tls(berm, **settings):
    AUTHORITY.cert_pem.write_to_path(berm.root / "ca.pem")
    berm.configure(
        tls={"certificate": str(berm.config / "tls.crt"), "key": str(berm.config / "tls.key")}, **settings
    )


def test_the_certificate_follows_its_files(own_berm):
    berm = own_berm
    first = install(berm, AUTHORITY.issue_cert("localhost"))
    use_tls(berm)
    (berm.config / "tls.key").chmod(0o600)
    assert "berm-server, which cannot read" in berm.cli("serve", status=1).stderr
    shutil.chown(berm.config / "tls.key", group="berm-server")
    (berm.config / "tls.key").chmod(0o640)
    with berm.log.open("a") as log:
        berm.launcher = berm.popen("serve", stderr=log)
    url = berm.await_server()["url"]
    port = int(url.removeprefix("https://localhost:"))

    def served():
        context = ssl.create_default_context(cafile=berm.root / "ca.pem")
        with context.wrap_socket(
            socket.create_connection(("127.0.0.1", port)), server_hostname="localhost"
        ) as tls:
            return tls.getpeercert(binary_form=True)

    env = berm.client_environment() | {"SSL_CERT_FILE": str(berm.root / "ca.pem")}
    berm.cli("secret", "ls", env=env)
    for changes, words in [
        ({"SSL_CERT_FILE": "/dev/null"}, "set SSL_CERT_FILE"),
        ({"BERM_URL": f"https://127.0.0.1:{port}"}, "not for 127.0.0.1"),
        ({"BERM_URL": f"http://localhost:{port}"}, "needs https://"),
    ]:
        assert words in berm.cli("sandbox", "ls", env=env | changes, status=1).stderr

    with berm.popen(
        "run", "cat", env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as running:
        running.stdin.write(b"before\n")
        assert running.stdout.readline() == b"before\n"
        AUTHORITY.issue_cert("localhost").private_key_pem.write_to_path(berm.config / "tls.key")
        wait_until(lambda: "is not the key of" in berm.logs())
        install(berm, AUTHORITY.issue_cert("localhost", not_after=datetime(2001, 1, 1)))
        wait_until(lambda: "has expired; the previous certificate stays in use" in berm.logs())
        assert served() == first
        second = install(berm, AUTHORITY.create_child_ca().issue_cert("localhost"))
        wait_until(lambda: served() == second)
        assert running.communicate(b"after\n", patience(20))[0] == b"after\n"
    assert running.returncode == 0

    install(berm, AUTHORITY.issue_cert("other.test"))
    wait_until(lambda: "not for localhost" in berm.cli("sandbox", "ls", env=env, status=None).stderr)


@pytest.fixture
def linked_networks():
    """The commands that enter two new network namespaces, which have nothing but a link to each other."""
    holders = [subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) for _ in range(2)]
    paths = [f"/proc/{holder.pid}/ns/net" for holder in holders]
    wait_until(lambda: os.readlink("/proc/self/ns/net") not in map(os.readlink, paths))
    server, client = (["nsenter", f"--net={path}"] for path in paths)
    link = f"ip link add wire type veth peer name wire netns {holders[1].pid}"
    subprocess.run([*server, *link.split()], check=True)
    for enter, address in [(server, SERVER_ADDRESS), (client, CLIENT_ADDRESS)]:
        script = f"ip address add {address}/30 dev wire && ip link set wire up && ip link set lo up"
        subprocess.run([*enter, "sh", "-c", script], check=True)
    yield server, client
    for holder in holders:
        holder.communicate()


# The first round, as root, loads modules from folders that other users may not be able to read.
SDK_CLIENT = """
import os, e2b
def work():
    sandbox = e2b.Sandbox.create()
    sandbox.files.write("data", "x" * 3_000_000)
    print(os.getuid(), sandbox.commands.run("wc -c < data").stdout.strip(), len(sandbox.files.read("data")))
    sandbox.kill()
work()
os.setgroups([]), os.setgid(65534), os.setuid(65534)
work()
"""


def test_a_user_on_another_machine(own_berm, linked_networks):
    berm, (on_server, on_client) = own_berm, linked_networks
    install(berm, AUTHORITY.issue_cert(SERVER_ADDRESS))
    use_tls(berm, listen="0.0.0.0:7411")
    with berm.log.open("a") as log:
        command = [*on_server, berm.programs / "berm", "serve"]
        berm.launcher = subprocess.Popen(command, env=berm.environment, stderr=log)
    berm.await_server()

    programs = berm.root / "client"
    programs.mkdir()
    for name in ("berm", "berm-full"):
        shutil.copy(berm.programs / name, programs)
    env = berm.client_environment("--url", f"https://{SERVER_ADDRESS}:7411") | {
        "PATH": f"{programs}:/usr/bin:/bin",
        "SSL_CERT_FILE": str(berm.root / "ca.pem"),
        "BERM_STATE": str(programs / "no-state"),
    }

    def client(*command, **options):
        return subprocess.run(
            [*on_client, *command], env=env, capture_output=True, timeout=patience(60), cwd="/", **options
        )

    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    data = os.urandom(20 << 20)
    done = client(*nobody, "berm", "run", "--", "sh", "-c", "cat; exit 3", input=data)
    assert (done.returncode, done.stderr, done.stdout == data) == (3, b"", True)
    (ended,) = json.loads(client(*nobody, "berm", "sandbox", "ls", "--all", "--json").stdout)
    assert ended["key"] == "default"
    assert (
        b"never cross the network"
        in client(*nobody, "berm", "secret", "set", "key", input=b"a-long-value").stderr
    )
    assert client(*nobody, "berm", "key", "ls").returncode == 1

    done = client(sys.executable, "-c", SDK_CLIENT, text=True)
    assert done.stdout.splitlines()[1:] == ["65534 3000000 3000000"], done.stderr
