"""Commands whose readers are slow, absent or cut off, and transfers too large to hold in memory."""

import hashlib
import json
import re
import time

import pytest
from e2b import CommandExitException, Sandbox
from harness import SANITIZED, machine, prove_sandbox, sh, wait_until
from harness.relay import Relay
from harness.wire import Envd, bash, frames, output_of

MIB = 1 << 20
STORED = (16 + 128) << 10
STDOUT, GAP = 1, 17


@pytest.fixture
def measured(own_berm):
    """A sandbox, on a server of its own. Neither that nor the agent may grow with the bytes that pass."""
    sandbox = own_berm.serve().create()
    sh(sandbox, "true")
    pids = machine.processes_in_cgroup(f"berm-{sandbox.sandbox_id}")
    statuses = machine.survey(lambda proc: (proc / "status").read_text())
    (agent,) = [pid for pid, status in statuses if pid in pids and re.search(r"NSpid:.*\t1\n", status)]
    peaks = {pid: machine.status_kib(pid, "VmHWM") for pid in (own_berm.server_pid, agent)}
    yield sandbox
    growth_kib = [machine.status_kib(pid, "VmHWM") - peak for pid, peak in peaks.items()]
    # ASan holds freed memory back.
    assert SANITIZED or max(growth_kib) < 8 << 10, growth_kib


def flood(size):
    return f"head -c {size} /dev/zero | tr '\\0' k; echo TAIL"


def stored_output(berm, sandbox, pid, offset=0):
    """Its standard output as berm's own API gives it: bytes, and the sizes of gaps."""
    path = f"/berm/v1/sandboxes/{sandbox.sandbox_id}/commands/{pid}?offset={offset}"
    return [
        payload if kind == STDOUT else json.loads(payload)["dropped"]
        for kind, payload in frames([berm.admin.get(path).raise_for_status().content])
        if kind in (STDOUT, GAP)
    ]


def test_a_flood_reaches_a_slow_reader_whole(own_berm, measured):
    received = 0
    with Envd(own_berm, measured) as envd, envd.start(bash(flood(32 * MIB))) as messages:
        for count, (_, data) in enumerate(output_of(messages)):
            received += len(data)
            if count < 20:
                time.sleep(0.05)
    assert (received, data[-5:]) == (32 * MIB + 5, b"TAIL\n")


@pytest.mark.slow
def test_a_gibibyte_reaches_a_fast_reader_whole(measured):
    sizes = []
    script = "dd if=/dev/zero bs=64K count=16K status=none; echo TAIL"
    measured.commands.run(
        script, timeout=0, retain_output=False, on_stdout=lambda text: sizes.append(len(text))
    )
    assert sum(sizes) == 1024 * MIB + 5


def test_a_flood_without_a_reader_keeps_its_head_and_tail(own_berm, measured):
    size = 64 * MIB
    with Envd(own_berm, measured) as envd:
        pid = envd.detach(bash(f"read; echo HEAD; {flood(size)}", stdin=True))
    measured.commands.send_stdin(pid, "\n")
    wait_until(lambda: not measured.commands.list(), 60)

    joined = measured.commands.connect(pid).wait()
    assert (joined.stdout[:6], joined.stdout[-6:], len(joined.stdout)) == ("HEAD\nk", "kTAIL\n", STORED)
    assert joined.stderr == f"\n[berm: {size + 10 - STORED} bytes dropped]\n"
    head, dropped, *tail = stored_output(own_berm, measured, pid)
    assert ((head + b"".join(tail)).decode(), dropped) == (joined.stdout, size + 10 - STORED)


def test_a_reader_that_stops_holds_up_neither_the_command_nor_another_reader(berm, sandbox):
    # More than every buffer on the way to the first reader holds.
    script = f"read; {flood(24 * MIB)}; exit 4"
    with Envd(berm, sandbox) as envd, envd.start(bash(script, stdin=True)) as stalled:
        pid = next(stalled)["event"]["start"]["pid"]
        with envd.attach(pid=pid) as second:
            next(second)
            sandbox.commands.send_stdin(pid, "\n")
            messages = list(second)
        assert sum(len(data) for _, data in output_of(messages)) == 24 * MIB + 5
        assert messages[-2]["event"]["end"]["exitCode"] == 4
        error = list(stalled)[-1]["trailer"]["error"]
    assert error["code"] == "aborted"
    assert "was not being read" in error["message"]
    assert b"".join(stored_output(berm, sandbox, pid, offset=24 * MIB - 2)) == b"kkTAIL\n"


@pytest.mark.slow
def test_a_lone_reader_that_stops_is_dropped_and_the_command_goes_on(berm, sandbox):
    with Envd(berm, sandbox) as envd, envd.start(bash(f"{flood(24 * MIB)}; touch finished")) as stalled:
        while not sandbox.files.exists("finished"):
            time.sleep(0.25)
        assert list(stalled)[-1]["trailer"]["error"]["code"] == "aborted"


def through(relay, berm, sandbox):
    return Sandbox.connect(sandbox.sandbox_id, **berm.connection() | {"sandbox_url": relay.url})


def test_a_cut_link_is_an_error_and_connecting_again_gives_the_rest(berm, sandbox):
    with Relay(berm) as relay:
        commands = through(relay, berm, sandbox).commands
        command = commands.run("echo a; read; echo b; exit 4", background=True, stdin=True)
        with pytest.raises(Exception) as cut:
            command.wait(on_stdout=lambda _: relay.cut())
        assert not isinstance(cut.value, CommandExitException)

        commands.send_stdin(command.pid, "\n")
        wait_until(lambda: not commands.list())
        with pytest.raises(CommandExitException) as ended:
            commands.connect(command.pid).wait()
    assert (ended.value.stdout, ended.value.exit_code) == ("b\n", 4)


@pytest.mark.slow
def test_keepalives_carry_quiet_streams_through_a_proxy_that_drops_idle_links(berm, sandbox):
    with Relay(berm, idle_seconds=7) as relay, Envd(berm, sandbox) as envd:
        envd.base_url = relay.url
        with envd.messages("/filesystem.Filesystem/WatchDir", {"path": "~"}) as watch:
            assert sh(through(relay, berm, sandbox), "echo a; sleep 8; echo b; mkdir new") == "a\nb"
            assert [next(watch), next(watch)] == [{"start": {}}, {"keepalive": {}}]
            assert (
                next(message for message in watch if "filesystem" in message)["filesystem"]["name"] == "new"
            )


@pytest.mark.parametrize("megabytes", [24, pytest.param(300, marks=pytest.mark.slow)])
def test_a_large_file_passes_both_ways_without_a_shell(measured, megabytes):
    prove_sandbox(measured)
    sh(measured, "rm /usr/bin/bash /usr/bin/dash /usr/bin/cat", user="root")
    block = bytes(range(256)) * 4096
    sent, received = hashlib.sha256(), hashlib.sha256()

    def blocks():
        for number in range(megabytes):
            data = number.to_bytes(4) + block
            sent.update(data)
            yield data

    measured.files.write("large", blocks(), gzip=megabytes < 100)
    for data in measured.files.read("large", format="stream"):
        received.update(data)
    assert measured.files.get_info("large").size == megabytes * (MIB + 4)
    assert received.digest() == sent.digest()
