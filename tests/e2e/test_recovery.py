"""Whichever of berm's processes is killed, and whenever, nothing acknowledged is lost and nothing leaks."""

import contextlib
import itertools
import os
import signal
import time

import httpx
import pytest
from harness import EMULATED, SANITIZED, machine, patience, sh, wait_until
from harness.tracer import Assassin

SANDBOXES = "/berm/v1/sandboxes"


def restart(berm, victim):
    """After the victim has been killed."""
    if victim == "launcher":
        berm.stop(signal.SIGKILL)
        berm.serve()
    else:
        berm.await_server()


def crash(berm, victim):
    if victim == "server":
        os.kill(pid := berm.server_pid, signal.SIGKILL)
        wait_until(lambda: pid not in berm.pids("berm-server"))
    restart(berm, victim)


def pid_of(berm, victim):
    return berm.server_pid if victim == "server" else berm.launcher.pid


def steps(stride=1):
    return itertools.count(1, stride * (13 if EMULATED else 3 if SANITIZED else 1))


@pytest.mark.host
@pytest.mark.parametrize("victim", [pytest.param("server", marks=pytest.mark.native), "launcher"])
def test_a_live_sandbox_is_adopted_again(own_berm, victim):
    berm = own_berm.serve()
    policy = berm.policy(egress=[{"host": "first.test"}, {"host": "second.test"}])
    sandbox = berm.create(policy, metadata={"task": "one"}, envs={"SHADE": "teal"}, timeout=2400)
    sandbox.files.write("/tmp/kept", "kept")
    script = "echo before; until [ -e /tmp/go ]; do sleep .05; done; echo after"
    pid = sandbox.commands.run(script, background=True, timeout=0).pid
    before = berm.info(sandbox.sandbox_id)
    address = sh(sandbox, "getent hosts first.test >/dev/null; getent hosts second.test")

    for _ in range(2):
        crash(berm, victim)
        assert (
            wait_until(lambda: berm.exec(sandbox.sandbox_id, "getent hosts second.test").stdout)
            == f"{address}\n"
        )
        assert berm.info(sandbox.sandbox_id) == before
        assert berm.exec(sandbox.sandbox_id, 'cat /tmp/kept; echo " $SHADE"').stdout == "kept teal\n"
    berm.exec(sandbox.sandbox_id, "touch /tmp/go")
    assert berm.cli("sandbox", "logs", sandbox.sandbox_id, pid, "--follow").stdout == "before\nafter\n"
    # Its tokens are the same.
    assert sh(sandbox, "echo again") == "again"


def test_a_server_that_dies_in_the_middle_of_a_frame_leaves_the_stream_usable(own_berm):
    berm = own_berm.serve()
    sandbox = berm.create()
    sandbox.files.write("/tmp/old", "old")
    agent = min(machine.processes_in_cgroup(f"berm-{sandbox.sandbox_id}"))

    def body():
        yield b"first"
        wait_until(lambda: ".berm" in sh(sandbox, "ls -A /tmp"))
        # With the agent stopped, the stream fills up part-way through a frame.
        os.kill(agent, signal.SIGSTOP)
        yield bytes(400_000)
        time.sleep(0.3)
        crash(berm, "server")
        os.kill(agent, signal.SIGCONT)

    with pytest.raises(httpx.TransportError):
        berm.admin.put(f"{SANDBOXES}/{sandbox.sandbox_id}/files?path=/tmp/old", content=body())
    assert berm.exec(sandbox.sandbox_id, "ls -A /tmp; cat /tmp/old").stdout == "old\nold"


@pytest.mark.host
def test_deadlines_hold_while_nothing_else_runs(own_berm):
    berm = own_berm.serve()
    short, long = berm.create(), berm.create()
    short.commands.run("while :; do :; done", background=True, timeout=0)
    short.set_timeout(patience(1))
    deadline = berm.info(short.sandbox_id)["deadline"]
    berm.stop(signal.SIGKILL)
    assert machine.processes_in_cgroup(f"berm-{short.sandbox_id}")

    wait_until(lambda: not machine.cgroups_named({f"berm-{short.sandbox_id}"}))
    time.sleep(1)
    restarted = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
    info = berm.serve().info(short.sandbox_id)
    assert (info["state"], info["reason"]["code"]) == ("ended", "timeout")
    assert deadline[:18] <= info["ended_at"] < restarted
    assert berm.live_ids() == [long.sandbox_id]


@pytest.mark.host
@pytest.mark.parametrize("served", [True, False])
def test_a_keepers_death_ends_its_sandbox(own_berm, served):
    berm = own_berm.serve()
    sandbox = berm.create()
    sandbox.commands.run("sleep 600", background=True, timeout=0)
    keeper = berm.keeper_pid(sandbox.sandbox_id)
    # Its keeper, its folder, its loop device and at least one cgroup.
    assert len(berm.leftovers()) >= 4
    assert machine.loop_files_naming([sandbox.sandbox_id])
    if not served:
        berm.stop()
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: not machine.processes_in_cgroup(f"berm-{sandbox.sandbox_id}"))
    if not served:
        berm.serve()
    assert wait_until(lambda: berm.info(sandbox.sandbox_id)["reason"])["code"] == "keeper_died"
    berm.assert_clean()


def test_a_run_does_not_outlive_its_server(own_berm):
    berm = own_berm.serve()
    client = berm.popen("run", "--", "sh", "-c", "echo up; sleep 600", stdout=-1, stderr=-1, text=True)
    assert client.stdout.readline() == "up\n"
    (sandbox_id,) = berm.live_ids()
    crash(berm, "server")
    client.communicate(timeout=patience(30))
    assert client.returncode == 125
    berm.assert_clean()
    assert berm.info(sandbox_id)["reason"]["code"] == "detached"


def create(berm, attempt_name):
    """The sandbox's id, or None if there was no acknowledgement."""
    with contextlib.suppress(httpx.TransportError):
        reply = berm.admin.post(SANDBOXES, json={}, headers={"Idempotency-Key": attempt_name})
        return reply.json()["id"] if reply.status_code == 201 else None


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["server", "launcher"])
def test_a_kill_at_each_step_of_a_create_and_a_retry_give_one_sandbox(own_berm, victim):
    berm = own_berm.serve()
    berm.run("true")
    for step in steps():
        name = f"attempt-{step}"
        with Assassin(pid_of(berm, victim), step) as assassin:
            acknowledged = create(berm, name)
        restart(berm, victim)
        sandbox_id = wait_until(lambda name=name: create(berm, name))
        assert acknowledged in (None, sandbox_id), step
        wait_until(lambda sandbox_id=sandbox_id: berm.live_ids() == [sandbox_id])
        assert berm.exec(sandbox_id, "echo works").stdout == "works\n", step
        berm.kill_all()
        berm.assert_clean()
        if not assassin.struck_early:
            break
    assert step > 5


@pytest.mark.slow
def test_a_gateway_killed_at_each_step_of_a_create_leaves_the_sandbox_connected(own_berm):
    berm = own_berm
    for step in steps(4):
        # Afresh, as a launcher pauses ever longer for a gateway that keeps dying.
        berm.serve()
        with Assassin(berm.gateway_pid, step) as assassin:
            sandbox_id = create(berm, f"attempt-{step}")
        assert sandbox_id, step
        wait_until(lambda sandbox_id=sandbox_id: berm.exec(sandbox_id, "getent hosts a.test").stdout)
        berm.kill_all()
        berm.stop()
        if not assassin.struck_early:
            break
    assert step > 5


@pytest.mark.slow
def test_a_kill_at_each_step_of_a_delete_leaves_it_running_or_gone(own_berm):
    """The launcher takes no part in a delete, and its death is the server's too."""
    berm = own_berm.serve()
    for step in steps():
        sandbox_id = create(berm, f"attempt-{step}")
        acknowledged = False
        with Assassin(berm.server_pid, step) as assassin, contextlib.suppress(httpx.TransportError):
            acknowledged = berm.admin.delete(f"{SANDBOXES}/{sandbox_id}").status_code == 204
        berm.await_server()
        if berm.info(sandbox_id)["state"] == "running":
            assert not acknowledged
            assert berm.exec(sandbox_id, "echo works").stdout == "works\n", step
            berm.kill_all()
        berm.assert_clean()
        assert wait_until(lambda sandbox_id=sandbox_id: berm.info(sandbox_id)["ended_at"])
        assert berm.info(sandbox_id)["reason"]["code"] == "killed"
        if not assassin.struck_early:
            break
    assert step > 5


@pytest.mark.slow
@pytest.mark.host
def test_a_keeper_killed_at_each_step_of_its_start_leaves_nothing(own_berm):
    berm = own_berm.serve()
    berm.run("true")
    for step in steps(3):
        with Assassin(berm.launcher.pid, step, child=True) as assassin:
            create(berm, f"attempt-{step}")
        berm.assert_clean()
        wait_until(lambda: berm.live_ids() == [])
        if not assassin.struck_early:
            break
    assert step > 50


def test_a_sandbox_can_be_deleted_while_it_starts(own_berm):
    berm = own_berm.serve()
    berm.launcher.send_signal(signal.SIGSTOP)
    client = berm.popen("sandbox", "create", stderr=-1, text=True)
    (sandbox_id,) = wait_until(berm.live_ids)
    killer = berm.popen("sandbox", "kill", sandbox_id)
    wait_until(lambda: berm.info(sandbox_id)["state"] == "ending")
    berm.launcher.send_signal(signal.SIGCONT)
    assert killer.wait(patience(30)) == 0
    assert "killed: on request" in client.communicate(timeout=patience(30))[1]
    assert client.returncode == 1
    berm.assert_clean()
