"""`berm secret`, seen from the host that a secret is sent to."""

import json
import signal
import socket
import termios

import pytest
from harness.terminal import Terminal


@pytest.fixture
def received(online, internet):
    """A function that gives the value that a sandbox's request carries now."""
    host = internet.host("api.test")
    policy = online.policy(egress=[host.rule(secrets=[{"name": "typed", "header": "X-Key"}])])
    sandbox_id = online.cli("sandbox", "create", "--policy", policy).stdout.strip()

    def request():
        assert online.exec(sandbox_id, "curl -fsS https://api.test/").exit_code == 0
        return host.requests[-1].headers["X-Key"]

    yield request
    online.cli("secret", "rm", "typed")


def test_what_editors_add_is_dropped(online, received):
    for number, form in enumerate([b"%s", b"%s\n", b"\xef\xbb\xbf%s\r\n"]):
        value = f"value number {number}"
        online.cli("secret", "set", "typed", input=form % value.encode(), text=False)
        assert received() == value
    for bad in (b"", b"\n", b"two-line-breaks\n\n", "sixteen-bits".encode("utf-16"), b"x" * 8193):
        assert online.cli("secret", "set", "typed", input=bad, text=False, status=1).stderr
    assert received() == "value number 2"


def test_a_terminal_does_not_show_the_value(online, received):
    for keys, status in [("typed-at-a-terminal\n", 0), ("given-up\x03", -signal.SIGINT)]:
        with Terminal(online, "secret", "set", "typed") as terminal:
            terminal.expect("not shown")
            terminal.type(keys)
            assert terminal.wait() == status
            assert not terminal.shows(keys[:7])
            assert terminal.modes[3] & termios.ECHO
    assert received() == "typed-at-a-terminal"


def test_a_value_among_the_arguments_is_not_repeated(own_berm):
    for arguments in (["key", "Hunter2"], ["key=Hunter2"], ["key", "--value=Hunter2"], ["Hunter2"]):
        done = own_berm.cli("secret", "set", *arguments, status=2)
        assert "standard input" in done.stderr and "Hunter2" not in done.stderr + done.stdout


def test_a_server_is_started_even_after_env(own_berm):
    env = {"BERM_URL": "http://127.0.0.1:9", "BERM_API_KEY": "unused"}
    own_berm.cli("secret", "set", "key", input="first-value", env=env)
    own_berm.cli("secret", "set", "key", input="second-value")
    listing = own_berm.cli("secret", "ls", "--json").stdout
    assert [(row["name"], row["version"]) for row in json.loads(listing)] == [("key", 2)]
    assert "-value" not in listing + own_berm.cli("secret", "ls").stdout
    own_berm.cli("secret", "rm", "key")
    assert "key" in own_berm.cli("secret", "rm", "key", status=1).stderr
    assert own_berm.cli("secret", "ls", "--json").stdout == "[]\n"


def test_only_this_machines_server_takes_secrets(berm):
    env = berm.client_environment()
    berm.cli("secret", "set", "after-env", input="a-long-value", env=env)
    berm.cli("secret", "rm", "after-env", env=env)
    # As the near end of a tunnel would be.
    with socket.create_server(("127.0.0.1", 0)) as other:
        env["BERM_URL"] = f"http://127.0.0.1:{other.getsockname()[1]}"
        done = berm.cli("secret", "set", "key", input="a-long-value", env=env, status=1)
        assert "never cross the network" in done.stderr
        assert other.accept()[0].recv(100) == b""
