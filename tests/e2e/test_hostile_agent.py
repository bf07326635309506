"""An agent that the workload has taken over harms only its own sandbox.

berm's programs find each other in their own folder, so a copy of that folder can have another agent."""

import shutil
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, SANITIZED, Berm, machine, wait_until

# It behaves until it is asked for a command, and then runs the command's last word as Python.
AGENT = r"""#!/usr/bin/python3 -I
import os, struct, time

def send(kind, payload=b""):
    os.write(0, struct.pack("<BBII", 0xB7, kind, len(payload), channel) + payload + b"\xe5")

def started():
    send(7, struct.pack("<BIQ", 4, 7, 0))

def done(ending=1, status=0):
    send(8, struct.pack("<IBI", 0, ending, status))

def refuse(code, message):
    send(8, struct.pack("<II", code, len(message) + 1) + message + b"\0")

stream = open(0, "rb")
while True:
    _, kind, size, channel = struct.unpack("<BBII", stream.read(10))
    payload = stream.read(size + 1)[:-1]
    if kind == 1:
        send(1, payload)
    elif kind == 3 and payload[0] == 2:
        exec(payload[payload.index(b"#script") :].split(b"\0")[0])
    elif kind == 3:
        send(8, bytes(4))
"""


@pytest.fixture(scope="module")
def berm():
    with tempfile.TemporaryDirectory(dir=machine.IMAGES.parent) as folder:
        for name in ("berm", "berm-gateway", "berm-launcher", "berm-server"):
            shutil.copy(BUILD / name, folder)
        Path(folder, "berm-agent").write_text(AGENT)
        Path(folder, "berm-agent").chmod(0o755)
        installation = Berm(folder)
        try:
            yield installation.serve()
        finally:
            installation.close()


def agent_does(berm, script):
    sandbox_id = berm.cli("sandbox", "create").stdout.strip()
    return sandbox_id, berm.exec(sandbox_id, f"#script\n{script}")


def assert_others_are_served(berm):
    _, result = agent_does(berm, "started(); send(7, b'\\1fine'); done()")
    assert (result.exit_code, result.stdout, result.reason) == (0, "fine", None)


@pytest.mark.parametrize(
    "script",
    [
        "os.write(0, b'not a frame')",
        "os.write(0, struct.pack('<BBII', 0xB7, 7, 1 << 31, channel))",
        "os.write(0, struct.pack('<BBII', 0xB7, 7, 1, channel) + b'x!')",
        "send(99)",
        "send(3, b'\\2')",
        "send(2, struct.pack('<I', 0xFFFFFFFF))",
        "send(7, b'\\1output before the start')",
        "started(); started()",
        "started(); send(7, b'\\77')",
        "started(); send(7, b'\\5')",
        "send(8, struct.pack('<II', 5, 1 << 30))",
        "refuse(130, b'the sandbox has ended')",
    ],
)
def test_nonsense_ends_the_sandbox_with_a_reason(berm, script):
    sandbox_id, result = agent_does(berm, script)
    assert result.exit_code == 125
    reason = wait_until(lambda: berm.info(sandbox_id)["reason"])
    assert reason["message"] == "killed: the sandbox's agent failed: it sent a malformed frame"
    assert_others_are_served(berm)


def test_an_agent_that_exits_ends_the_sandbox_with_a_reason(berm):
    _, result = agent_does(berm, "started(); os._exit(0)")
    assert (result.exit_code, result.reason["code"]) == (125, "agent_failed")


def test_a_malformed_result_is_never_a_success(berm):
    _, result = agent_does(berm, "started(); send(8, bytes(4))")
    assert (result.exit_code, result.reason["message"]) == (
        125,
        "the sandbox's agent gave a malformed answer",
    )


@pytest.mark.parametrize(
    ("error", "code"), [("EDQUOT", "internal"), ("EUCLEAN", "internal"), ("ENOENT", "not_found")]
)
def test_it_cannot_give_the_servers_own_verdicts(berm, error, code):
    _, result = agent_does(berm, f"import errno; refuse(errno.{error}, b'no')")
    assert result.reason["code"] == code


def test_output_beyond_its_credit_is_not_buffered(berm):
    sandbox_id = berm.cli("sandbox", "create").stdout.strip()
    before = machine.status_kib(berm.server_pid, "VmHWM")
    flood = "#script\nstarted()\nwhile True: send(7, b'\\1' + bytes(60000))"
    with berm.admin.stream("POST", f"/berm/v1/sandboxes/{sandbox_id}/commands", json={"argv": [flood]}):
        assert wait_until(lambda: berm.info(sandbox_id)["reason"])["code"] == "agent_failed"
    assert machine.status_kib(berm.server_pid, "VmHWM") - before < (64 if SANITIZED else 8) * 1024
    assert_others_are_served(berm)


def test_a_silent_agent_cannot_keep_its_sandbox_alive(berm):
    result = berm.run("#script\nstarted(); time.sleep(600)", "--timeout", "2s")
    assert (result.exit_code, result.reason["code"]) == (124, "timeout")


def test_its_words_reach_no_log_or_terminal_raw(berm):
    sandbox_id, _ = agent_does(berm, "os.write(2, b'\\x1b[2Jforged\\nline'); started(); done()")
    wait_until(lambda: "forged" in berm.logs())
    assert "\x1b" not in berm.logs()
    assert "\nline" not in berm.logs()
    shown = berm.cli("sandbox", "exec", sandbox_id, "--", "#script\nrefuse(22, b'\\x1b[2Jhi')", status=125)
    assert shown.stderr == "berm: \\x1b[2Jhi\n"
