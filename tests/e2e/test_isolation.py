"""What a sandbox can and cannot see of the host and of its neighbours, with root inside."""

import os
import resource
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from e2b import SandboxException
from harness import attempt, machine, prove_sandbox, sh

pytestmark = pytest.mark.host


def host_pid_of(sandbox, name):
    """The host's pid for the sandbox's process of that name."""
    pids = machine.processes_in_cgroup(f"berm-{sandbox.sandbox_id}")
    return min(pid for pid in pids if Path(f"/proc/{pid}/comm").read_text().strip() == name)


def test_every_namespace_is_its_own(berm, sandbox):
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
    script = "readlink " + " ".join(f"/proc/self/ns/{kind}" for kind in kinds)
    ours = {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}
    first, second = set(sh(sandbox, script).split()), set(sh(berm.create(), script).split())
    assert len(ours | first | second) == 3 * len(kinds)


def test_guest_root_is_nobody_special_on_the_host(berm, sandbox):
    def first_host_id(one):
        inside, outside, count = map(int, sh(one, "cat /proc/self/uid_map").split())
        assert (inside, count) == (0, 65536)
        return outside

    first, second = first_host_id(sandbox), first_host_id(berm.create())
    assert min(first, second) > 65536
    assert abs(first - second) >= 65536
    sandbox.commands.run("exec sleep 100", user="root", background=True)
    machine.wait_until(lambda: "sleep" in sh(sandbox, "ps -e"))
    for name in ("berm-agent", "sleep"):
        assert f"Uid:\t{first}\t{first}\t" in Path(f"/proc/{host_pid_of(sandbox, name)}/status").read_text()


def test_host_files_are_out_of_sight(berm, sandbox, tmp_path):
    name = uuid.uuid4().hex
    (tmp_path / name).write_text("host")
    sh(sandbox, f"touch /tmp/{name}-own")
    found = attempt(sandbox, f"find /tmp /var /run /home /mnt /proc/*/root/tmp -name '{name}*'", user="root")
    assert {Path(line).name for line in found.stdout.split()} == {f"{name}-own"}
    assert attempt(sandbox, f"ls {berm.state}", user="root").exit_code != 0


def test_changes_are_private(berm, sandbox):
    sh(sandbox, "sudo sh -c 'echo mine > /etc/os-release' && touch /tmp/mine /dev/shm/mine")
    assert sh(sandbox, "cat /etc/os-release") == "mine"
    other = berm.create()
    assert "Debian" in sh(other, "cat /etc/os-release")
    assert sh(other, "ls -A /tmp /dev/shm | grep -c mine || true") == "0"


@pytest.mark.slow
@pytest.mark.native
def test_removing_everything_harms_only_the_sandbox(berm, sandbox, tmp_path):
    marker = tmp_path / "marker"
    marker.write_text("host")
    prove_sandbox(sandbox)
    attempt(sandbox, "rm -rf --no-preserve-root / 2>/dev/null", user="root", timeout=machine.patience(150))
    assert not sandbox.files.exists("/usr/bin/python3")
    # The agent needs nothing of the image.
    sandbox.files.write("/after", "still answers")
    assert sandbox.files.read("/after") == "still answers"
    assert marker.read_text() == "host"
    assert sh(berm.create(), "python -c 'print(1)'") == "1"


def test_only_its_own_processes_show(sandbox):
    assert set(sh(sandbox, "ps -eo comm=; true", user="root").split()) == {"berm-agent", "bash", "ps"}


def test_dev_is_minimal(sandbox):
    devices = sh(
        sandbox, "for f in /dev/* /dev/pts/*; do [ -c $f -o -b $f ] && [ ! -L $f ] && echo $f; done; true"
    )
    wanted = {"full", "null", "pts/ptmx", "random", "tty", "urandom", "zero"}
    assert {line.removeprefix("/dev/") for line in devices.split()} == wanted
    assert sh(sandbox, "head -c 9 /dev/urandom | wc -c; echo x > /dev/null; mkfifo /tmp/fifo") == "9"


def test_what_guest_root_cannot_do(sandbox):
    scripts = [
        "mknod /tmp/null c 1 3",
        "chmod 600 /dev/null",
        "touch /dev/null",
        "mount -t tmpfs none /mnt",
        "umount /proc/kallsyms",
        "mount -o remount,rw /sys",
        "unshare --user true",
        "ip link set lo down",
        "ip link add dummy0 type dummy",
        "hostname other",
        "dmesg",
        "echo 1 > /proc/sys/vm/overcommit_memory",
        "echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start",
        "mkdir /sys/new",
        "echo max > $(find /sys/fs/cgroup -path '*work/pids.max')",
        "renice -n -5 $$",
    ]
    report = "; ".join(f"({script}) >/dev/null; echo $?" for script in scripts)
    statuses = dict(zip(scripts, sh(sandbox, report, user="root").split(), strict=True))
    assert [script for script, status in statuses.items() if status in ("0", "127")] == []


def test_proc_and_sys_say_nothing_about_the_host(sandbox):
    masked = ["cmdline", "diskstats", "interrupts", "kallsyms", "partitions", "zoneinfo"]
    assert all(Path("/proc", name).read_text() for name in masked)
    assert sh(sandbox, "cd /proc && cat " + " ".join(masked), user="root") == ""
    assert sh(sandbox, "ls /sys /sys/devices | xargs") == "/sys: berm devices fs /sys/devices: system"
    assert sh(sandbox, "grep -c ^Name: /proc/self/status") == "1"


def test_the_agent_is_out_of_guest_roots_reach(sandbox):
    for script in ("cat /proc/1/environ", "readlink /proc/1/fd/0", "exec 3</proc/1/mem", "ls /proc/1/root/"):
        assert attempt(sandbox, script, user="root").exit_code != 0, script
    attach = "import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, {}, 0, 0))"  # PTRACE_SEIZE
    assert sh(sandbox, f"python -c '{attach.format(1)}'", user="root") == "-1"
    assert sh(sandbox, f'sleep 9 & python -c "{attach.format("$!")}"; kill $!', user="root") == "0"
    attempt(sandbox, "kill -STOP 1; kill -KILL 1; kill -KILL -1", user="root")
    assert sh(sandbox, "echo alive") == "alive"


def test_a_command_inherits_no_descriptor_or_variable(sandbox):
    assert sh(sandbox, "ls /proc/$$/fd; true", user="root").split() == ["0", "1", "2"]
    assert "BERM" not in sh(sandbox, "env")


def test_the_only_interface_is_its_own_loopback(sandbox):
    assert sh(sandbox, "ip -o link | cut -d: -f2 | xargs") == "lo"
    assert sh(sandbox, "ip route") == ""
    # Both are the gateway's.
    assert sorted(sh(sandbox, "ss -Hlntux | awk '{print $1, $5}'").splitlines()) == [
        "tcp 198.18.0.2:1",
        "udp 198.18.0.2:53",
    ]
    sandbox.commands.run("python -m http.server 80", background=True)
    machine.wait_until(lambda: attempt(sandbox, "curl -sf localhost").exit_code == 0)


@pytest.mark.native
@pytest.mark.parametrize(
    ("family", "kind", "address"),
    [
        ("AF_INET", "SOCK_STREAM", ("127.0.0.1", 0)),
        ("AF_INET", "SOCK_DGRAM", ("127.0.0.1", 0)),
        ("AF_INET6", "SOCK_STREAM", ("::1", 0)),
        ("AF_UNIX", "SOCK_STREAM", ""),
    ],
)
def test_the_hosts_listeners_hear_nothing(sandbox, family, kind, address):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as listener:
        listener.bind(address)
        listener.setblocking(False)
        hear = listener.accept if kind == "SOCK_STREAM" else lambda: listener.recv(1)
        if kind == "SOCK_STREAM":
            listener.listen()
        dial = (
            f"from socket import *\nwith socket({family}, {kind}) as s:\n"
            f"  s.connect({listener.getsockname()!r}); s.send(b'x')"
        )
        sandbox.files.write("dial.py", dial)
        result = attempt(sandbox, "python dial.py", user="root", cwd="/home/user")
        assert result.exit_code == 0 or "ConnectionRefusedError" in result.stderr
        with pytest.raises(BlockingIOError):
            hear()
        exec(dial, {})
        heard = hear()
        assert heard == b"x" or heard[0].close() is None


@pytest.mark.native
def test_a_neighbours_listener_is_out_of_reach(berm, sandbox):
    sandbox.commands.run("python -m http.server 8000", background=True)
    machine.wait_until(lambda: attempt(sandbox, "curl -sf localhost:8000").exit_code == 0)
    assert attempt(berm.create(), "curl -sf localhost:8000").exit_code == 7


def test_sudo_works_by_default(sandbox):
    assert (
        sh(sandbox, "id -un; sudo id -un; sudo touch /etc/new && stat -c %U /etc/new") == "user\nroot\nroot"
    )


def test_root_false_leaves_no_way_to_root(berm):
    policy = berm.policy(root=False)
    sandbox = berm.create(policy)
    assert sh(sandbox, "id -un; grep NoNewPrivs /proc/self/status; touch mine") == "user\nNoNewPrivs:\t1"
    assert attempt(sandbox, "sudo -n true").exit_code != 0
    refusal = f'policy "{policy}", root'
    for user in ("root", "0"):
        with pytest.raises(SandboxException, match=refusal):
            sandbox.commands.run("true", user=user)
        with pytest.raises(SandboxException, match=refusal):
            sandbox.files.write("/etc/sudoers.d/mine", "", user=user)
    with pytest.raises(SandboxException, match="Permission denied"):
        sandbox.files.write("/etc/passwd", "user:x:0:0::/:/bin/sh\n")
    with pytest.raises(SandboxException, match="Permission denied"):
        sandbox.files.read("/etc/shadow")
    sandbox.files.write("mine", "text")
    assert sandbox.files.read("mine") == "text"


@pytest.mark.native
def test_the_limits_of_whoever_started_berm_stay_outside(own_berm):
    def hobble():
        os.nice(3)
        resource.setrlimit(resource.RLIMIT_CPU, (600, resource.RLIM_INFINITY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))

    own_berm.launcher = own_berm.popen("serve", preexec_fn=hobble, stderr=subprocess.DEVNULL)
    own_berm.await_server()
    shown = own_berm.run("nice; ulimit -t; awk '/core/ {print $5, $6}' /proc/self/limits").stdout
    assert shown == "0\nunlimited\n1 1\n"


def test_the_server_is_not_root(berm):
    status = Path(f"/proc/{berm.server_pid}/status").read_text()
    assert "Uid:\t0" not in status
    assert "CapEff:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    assert "Seccomp:\t2" in status
