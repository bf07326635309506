"""Only TCP and DNS leave a sandbox, only through the gateway, and guest root cannot change that."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import attempt, patience, sh, wait_until

TRY_NETWORK = (Path(__file__).parent / "programs" / "try_network.py").read_text()
EXPECTED = {
    "tcp": "ok",
    "dns": "ok",
    "udp": "ENETUNREACH",
    "dns elsewhere": "ENETUNREACH",
    "udp to the gateway": "ECONNREFUSED",
    "ping": "EACCES",
    "raw ping": "EAFNOSUPPORT",
    "bind the capture port": "EACCES",
    "bind the capture port everywhere": "EACCES",
    "bind the dns port": "EADDRINUSE",
    "bind the dns port everywhere": "EADDRINUSE",
    "bind the dns port on loopback": "ok",
    "bind the next port": "ok",
    "be transparent": "EPERM",
}


def try_network(sandbox):
    sandbox.files.write("/tmp/try_network.py", TRY_NETWORK)
    outcomes = json.loads(sh(sandbox, "python /tmp/try_network.py", user="root"))
    failures = {name: seconds for name, (result, seconds) in outcomes.items() if result != "ok"}
    assert max(failures.values()) < patience(0.2), failures
    return {name: result for name, (result, _) in outcomes.items()}


def test_all_but_tcp_and_dns_fails_at_once(sandbox):
    assert try_network(sandbox) == EXPECTED


def test_ipv6_has_no_route_out(sandbox):
    assert sh(sandbox, "ip -6 route show table all | cut -d' ' -f1,2") == "local ::1"
    # This only asks the kernel, about an address from the range for benchmarks. It sends nothing.
    assert "unreachable" in attempt(sandbox, "ip route get 2001:2::1 ipproto tcp").stderr
    lookup = "import socket; print({one[0].name for one in socket.getaddrinfo('a.test', 80)})"
    assert sh(sandbox, f'python -c "{lookup}"') == "{'AF_INET'}"


def test_guest_root_cannot_change_the_namespace(sandbox):
    show = "ip address; ip rule; ip route show table all"
    before = sh(sandbox, show)
    for change in (
        "ip rule del table 100",
        "ip route add default dev lo",
        "ip route del local default table 100",
        "ip address add 198.19.0.1/32 dev lo",
        "ip address del 198.18.0.1/32 dev lo",
    ):
        assert "not permitted" in attempt(sandbox, change, user="root").stderr, change
    assert sh(sandbox, show) == before


@pytest.mark.parametrize("port", [80, 443])
def test_a_guest_can_serve_on_a_port_to_which_it_is_connected(online, internet, port):
    host = internet.host("docs.test")
    sandbox = online.create(online.policy(egress=[host.rule()]))
    program = f"""
import socket
outbound = socket.create_connection(("docs.test", {port}))
with socket.create_server(("0.0.0.0", {port})) as server:
    for name in ("docs.test", "localhost", "198.18.0.1"):
        socket.create_connection((name, {port}))
    print(*(server.accept()[0].getsockname()[0] for _ in range(2)))
"""
    sandbox.files.write("/tmp/serve.py", program)
    assert sh(sandbox, "python /tmp/serve.py") == "127.0.0.1 198.18.0.1"


@pytest.mark.host
def test_a_dead_gateway_denies_everything_and_comes_back(own_berm, internet):
    spliced, inspected = internet.host("spliced.test"), internet.host("inspected.test")
    own_berm.configure(upstream=internet.settings)
    berm = own_berm.serve()
    sandbox = berm.create(berm.policy(egress=[spliced.rule(), inspected.rule(methods=["GET"])]))
    sandbox.commands.run("python -m http.server 80", background=True, timeout=0)
    wait_until(lambda: attempt(sandbox, "curl -sf 198.18.0.1").exit_code == 0)

    def reach(*names):
        fetches = (f"curl -sfo /dev/null -w '%{{remote_ip}} ' https://{name}" for name in names)
        result = attempt(sandbox, " && ".join(fetches))
        return result.exit_code == 0 and dict(zip(names, result.stdout.split(), strict=True))

    addresses = reach(spliced.name, inspected.name)
    assert len(set(addresses.values())) == 2

    # A stopped launcher cannot start the next.
    berm.launcher.send_signal(signal.SIGSTOP)
    try:
        os.kill(berm.gateway_pid, signal.SIGKILL)
        wait_until(lambda: attempt(sandbox, "ss -Hlt | grep -q 198.18.0.2").exit_code == 1)
        # In particular, the guest's own server on port 80 does not answer for the world.
        assert try_network(sandbox) == EXPECTED | {"tcp": "ECONNREFUSED", "dns": "ECONNREFUSED"}
        assert not reach(spliced.name)
        assert len(spliced.connections) == 1
    finally:
        berm.launcher.send_signal(signal.SIGCONT)

    # In the other order, so that a gateway which had forgotten the names would number them differently.
    assert wait_until(lambda: reach(inspected.name, spliced.name)) == addresses
    assert "the gateway died (signal 9)" in berm.logs()
