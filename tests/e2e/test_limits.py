"""Each limit holds, gives its reason, and leaves the agent able to answer."""

import json
import os
import time

import pytest
from e2b import SandboxException
from harness import attempt, machine, patience, prove_sandbox, reason_of, sh, wait_until

pytestmark = pytest.mark.host

MIB = 1 << 20


def assert_answerable(sandbox):
    sandbox.files.write("/dev/shm/probe", "answers")
    assert sandbox.files.read("/dev/shm/probe") == "answers"
    assert isinstance(sandbox.commands.list(), list)


def test_memory(berm):
    policy = berm.policy(limits={"memory": "256MiB"})
    sandbox = berm.create(policy)
    assert sh(sandbox, "python -c \"b = b'x' * (150 << 20); print(len(b) >> 20)\"") == "150"
    message = f'killed: memory limit 256 MiB reached (policy "{policy}", limits.memory)'
    assert attempt(sandbox, "python -c \"b = b'x' * (700 << 20)\"").error == message
    assert_answerable(sandbox)
    # The same signal from another hand is not laid at the limit's door.
    assert attempt(sandbox, "kill -9 $$").error == "signal: killed"

    sandbox.kill()
    stored = {"code": "memory_limit", "rule": "limits.memory", "limit": "256 MiB", "message": message}
    assert reason_of(berm, sandbox.sandbox_id, "memory_limit") == stored


def test_memory_counts_every_process(berm):
    hog = "python -c \"import time; b = b'x' * (30 << 20); time.sleep(60)\""
    hogs = f"for i in 1 2 3 4; do {hog} & done; wait -n"
    result = berm.run(hogs, "--policy", berm.policy(limits={"memory": "96MiB"}))
    assert (result.exit_code, result.reason["code"]) == (137, "memory_limit")


def test_a_limit_met_before_a_command_is_not_its_reason(berm):
    sandbox = berm.create(berm.policy(limits={"memory": "64MiB"}))
    hog = "until [ -e /tmp/go ]; do sleep .02; done; tail /dev/zero; touch /tmp/killed"
    sh(sandbox, f"({hog}) >/dev/null 2>&1 &")
    sandbox.files.write("/tmp/go", "")
    wait_until(lambda: sandbox.files.exists("/tmp/killed"))
    assert attempt(sandbox, "exit 3").error == "exit status 3"
    assert reason_of(berm, sandbox.sandbox_id, "memory_limit")


def test_shared_memory_cannot_starve_later_commands(berm):
    sandbox = berm.create(berm.policy(limits={"memory": "64MiB"}))
    prove_sandbox(sandbox)
    result = attempt(sandbox, "head -c 100M /dev/zero > /dev/shm/fill")
    assert "No space left" in result.stderr
    assert "limit" not in result.error
    with pytest.raises(SandboxException) as refusal:
        sandbox.files.write("/dev/shm/more", "x" * 10000)
    assert "limits.disk" not in str(refusal.value)
    assert sh(sandbox, "python -c 'print(1)'") == "1"


@pytest.mark.parametrize("family", [pytest.param("AF_UNIX", marks=pytest.mark.native), "AF_INET"])
def test_socket_buffers_count_as_memory(berm, family):
    sandbox = berm.create(berm.policy(limits={"memory": "64MiB"}))
    prove_sandbox(sandbox)
    hoard = f"""
import socket
listener = socket.socket(socket.{family})
listener.bind(("127.0.0.1", 0) if "{family}" == "AF_INET" else "")
listener.listen()
held, total = [], 0
while total < 256 << 20 and len(held) < 1500:
    sender = socket.socket(socket.{family})
    sender.settimeout(0.5)
    listener.settimeout(0.5)
    try:
        sender.connect(listener.getsockname())
        held.append((sender, listener.accept()))
    except OSError:
        break
    sender.setblocking(False)
    try:
        while True:
            total += sender.send(bytes(65536))
    except OSError:
        print(total >> 20, flush=True)
"""
    sandbox.files.write("/tmp/hoard.py", hoard)
    assert 8 < int(attempt(sandbox, "python /tmp/hoard.py").stdout.split()[-1]) < 200
    assert_answerable(sandbox)


def test_processes(berm):
    policy = berm.policy(limits={"processes": 64})
    sandbox = berm.create(policy)
    spawn = (
        "python -c \"import subprocess as s; ps = [s.Popen(['sleep', '{}']) for _ in range({})]\" >&- 2>&-"
    )
    assert attempt(sandbox, spawn.format(0, 50)).error in (None, "")
    message = f'refused: process limit 64 reached (policy "{policy}", limits.processes)'
    assert attempt(sandbox, spawn.format(600, 100)).error == message
    assert len(machine.processes_in_cgroup(f"berm-{sandbox.sandbox_id}/work")) <= 64
    assert_answerable(sandbox)
    sandbox.kill()
    assert reason_of(berm, sandbox.sandbox_id, "process_limit")["message"] == message


def test_a_command_is_refused_at_the_process_limit_and_runs_once_there_is_room(berm):
    sandbox = berm.create(berm.policy(limits={"processes": 8}))
    handles = [sandbox.commands.run("exec sleep 600", background=True, timeout=0) for _ in range(8)]
    with pytest.raises(SandboxException, match="process limit 8 reached"):
        sandbox.commands.run("true")
    assert handles[0].kill()
    assert sh(sandbox, "echo room") == "room"


def test_a_fork_bomb_can_be_killed(berm):
    sandbox = berm.create(berm.policy(limits={"processes": 64, "cpus": 0.5}))
    prove_sandbox(sandbox)
    bomb = "import os\nwhile True:\n try: os.fork() or os.setsid()\n except OSError: pass"
    handle = sandbox.commands.run(f"python -c '{bomb}'", background=True, timeout=0)
    wait_until(lambda: reason_of(berm, sandbox.sandbox_id, "process_limit"))
    assert_answerable(sandbox)
    assert handle.kill()
    assert machine.processes_in_cgroup(f"berm-{sandbox.sandbox_id}/work") == []
    assert sh(sandbox, "echo calm") == "calm"


@pytest.mark.parametrize("folder", ["/tmp", pytest.param("/usr/local", marks=pytest.mark.native)])
def test_disk(berm, folder):
    policy = berm.policy(limits={"disk": "100MiB", "memory": "48MiB"})
    sandbox = berm.create(policy)
    prove_sandbox(sandbox)
    sh(sandbox, f"head -c 80M /dev/zero > {folder}/fits")
    result = attempt(sandbox, f"head -c 120M /dev/zero > {folder}/fill")
    message = f'refused: disk limit 100 MiB reached (policy "{policy}", limits.disk)'
    assert "No space left" in result.stderr
    assert result.error == message
    assert os.stat(berm.state / "sandboxes" / sandbox.sandbox_id / "disk").st_blocks * 512 <= 101 * MIB

    with pytest.raises(SandboxException, match="disk limit 100 MiB"):
        sandbox.files.write(f"{folder}/more", "x" * 4 * MIB)
    assert_answerable(sandbox)
    sandbox.files.remove(f"{folder}/fits")
    sh(sandbox, f"head -c 50M /dev/zero > {folder}/again")
    assert reason_of(berm, sandbox.sandbox_id, "disk_limit")["message"] == message
    assert not reason_of(berm, sandbox.sandbox_id, "memory_limit")


@pytest.mark.native
def test_running_out_of_files_is_the_disk_limit_too(berm):
    fill = "python -c \"for i in range(5000): open(f'/tmp/{i}', 'w')\""
    result = berm.run(fill, "--policy", berm.policy(limits={"disk": "16MiB"}))
    assert (result.exit_code, result.reason["code"]) == (137, "disk_limit")
    assert berm.run(fill).exit_code == 0


def test_cpu(berm):
    policy = berm.policy(limits={"cpus": 0.1})
    sandbox = berm.create(policy)
    spin = "TIMEFORMAT='%R %U %S'; time timeout 3 sh -c 'while :; do :; done'"
    handle = sandbox.commands.run(f"{spin}; true", background=True, timeout=0)
    assert_answerable(sandbox)
    real, user, system = map(float, handle.wait().stderr.split())
    assert (user + system) / real < 0.13
    reason = wait_until(lambda: reason_of(berm, sandbox.sandbox_id, "cpu_limit"))
    assert reason["message"] == f'throttled: CPU limit 0.1 reached (policy "{policy}", limits.cpus)'


def test_lifetime_cuts_a_longer_timeout_short(berm):
    policy = berm.policy(limits={"lifetime": f"{patience(2)}s"})
    sandbox = berm.create(policy, timeout=3600)
    sandbox.set_timeout(3600)
    info = sandbox.get_info()
    assert (info.end_at - info.started_at).total_seconds() == patience(2)

    result = berm.exec(sandbox.sandbox_id, "echo started; trap '' TERM; while :; do :; done")
    assert (result.exit_code, result.stdout) == (124, "started\n")
    assert result.reason["message"].startswith("killed: lifetime limit")
    assert result.reason["message"].endswith(f'reached (policy "{policy}", limits.lifetime)')
    assert berm.info(sandbox.sandbox_id)["reason"] == result.reason
    assert machine.processes_in_cgroup(f"berm-{sandbox.sandbox_id}") == []


def test_a_timeout_within_the_lifetime_is_named_as_such(berm):
    result = berm.run("sleep 600", "--timeout", "500ms")
    assert (result.exit_code, result.reason["code"]) == (124, "timeout")
    assert berm.run("true", "--timeout", "5m").exit_code == 0


@pytest.mark.parametrize("cpus", [1, pytest.param(2, marks=pytest.mark.native)])
def test_the_workload_sees_its_own_size(berm, cpus):
    if len(os.sched_getaffinity(0)) < cpus:
        pytest.skip(f"this host has fewer than {cpus} CPUs")
    sandbox = berm.create(berm.policy(limits={"cpus": cpus, "memory": "1GiB"}))
    python = "import os; print(os.cpu_count(), len(os.sched_getaffinity(0)))"
    counts = sh(sandbox, f"nproc; grep -c ^processor /proc/cpuinfo; python -c '{python}'")
    assert counts.split() == [str(cpus)] * 4
    node = "JSON.stringify([os.cpus().length, os.availableParallelism(), os.totalmem()])"
    assert json.loads(sh(sandbox, f"node -p '{node}'")) == [cpus, cpus, 1 << 30]
    assert sh(sandbox, "awk '/MemTotal/ {print $2}' /proc/meminfo") == str(1 << 20)


def test_free_memory_follows_the_workload(berm):
    sandbox = berm.create(berm.policy(limits={"memory": "256MiB"}))
    available = "awk '/MemAvailable/ {print int($2 / 1024)}' /proc/meminfo"
    assert int(sh(sandbox, available)) > 230
    sandbox.commands.run(
        "python -c \"import time; b = b'x' * (100 << 20); time.sleep(600)\"", background=True
    )
    wait_until(lambda: time.sleep(0.2) or int(sh(sandbox, available)) < 156)


def test_a_request_can_narrow_a_limit_but_not_widen_it(berm):
    policy = berm.policy(limits={"memory": "256MiB"})
    sandbox = berm.create(policy, metadata={"berm.memory": "64MiB"})
    error = attempt(sandbox, "python -c \"b = b'x' * (150 << 20)\"").error
    assert (
        error
        == f'killed: memory limit 64 MiB reached (as requested, within policy "{policy}", limits.memory)'
    )
    with pytest.raises(SandboxException, match="512 MiB of memory is more than the limit of 256 MiB"):
        berm.create(policy, metadata={"berm.memory": "512MiB"})


@pytest.mark.native
def test_a_nearly_full_host_refuses_new_sandboxes(own_berm):
    own_berm.configure(min_free_disk="4TiB")
    own_berm.serve()
    result = own_berm.run("true")
    assert (result.exit_code, result.reason["code"]) == (125, "host_full")
