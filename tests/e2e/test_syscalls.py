"""The system call profiles, in real sandboxes."""

import json
import uuid
from pathlib import Path

import pytest

pytestmark = pytest.mark.host

TRY_CALLS = (Path(__file__).parent / "programs/try_calls.py").read_text()

ORDINARY = {"getppid": "ok", "getpriority": "ok", "clone": "EINVAL", "unix": "ok", "tcp": "ok", "udp": "ok"}
ONLY_IN_DEFAULT = {
    "ptrace": "ESRCH",
    "shmctl": "EINVAL",
    "chroot": "EFAULT",
    "personality": "ok",
    "route netlink": "ok",
}
DENIED = {
    **dict.fromkeys(
        ["clone with a namespace", "unshare", "setns", "mount", "bpf", "io_uring_enter"], "EPERM"
    ),
    **dict.fromkeys(["keyctl", "vmsplice", "personality that maps page zero", "TCP_ULP", "TIOCSTI"], "EPERM"),
    **dict.fromkeys(["generic netlink", "raw", "packet", "mptcp"], "EAFNOSUPPORT"),
    "clone3": "ENOSYS",
}


def try_calls(berm, policy, *prefix):
    done = berm.cli("run", "--policy", policy, "--", *prefix, "python3", "-IS", "-", input=TRY_CALLS)
    return json.loads(done.stdout)


def own_profile(berm, *rules, default="SCMP_ACT_ALLOW"):
    """(a policy's name, its profile's file)"""
    path = berm.config / "policies" / f"{uuid.uuid4().hex}.json"
    path.write_text(json.dumps({"defaultAction": default, "syscalls": rules}))
    return berm.policy(syscalls=path.name), path


@pytest.mark.parametrize("prefix", [[], ["sudo"]], ids=["user", "root"])
def test_default(berm, prefix):
    assert try_calls(berm, "default", *prefix) == ORDINARY | ONLY_IN_DEFAULT | DENIED | {"unknown": "ENOSYS"}


def test_strict(berm):
    also_denied = dict.fromkeys(ONLY_IN_DEFAULT, "EPERM") | {"route netlink": "EAFNOSUPPORT"}
    outcomes = try_calls(berm, berm.policy(syscalls="strict"), "sudo")
    assert outcomes == ORDINARY | also_denied | DENIED | {"unknown": "ENOSYS"}


def test_an_own_profile_replaces_the_built_in_one(berm):
    """This also shows that the denials above are the filter's, and not the kernel's."""
    unix = [{"index": 0, "op": "SCMP_CMP_EQ", "value": 1}]
    policy, _ = own_profile(
        berm,
        {"names": ["getpriority"], "action": "SCMP_ACT_ERRNO"},
        {"names": ["socket"], "action": "SCMP_ACT_ERRNO", "errnoRet": 13, "args": unix},
    )
    outcomes = try_calls(berm, policy)
    assert (
        outcomes.items() >= (ORDINARY | ONLY_IN_DEFAULT | {"getpriority": "EPERM", "unix": "EACCES"}).items()
    )
    assert [name for name in DENIED if outcomes[name] == DENIED[name]] == []


def test_an_own_profile_can_kill(berm):
    policy, _ = own_profile(berm, {"names": ["uname"], "action": "SCMP_ACT_KILL_PROCESS"})
    assert berm.cli("run", "--policy", policy, "--", "uname", status=128 + 31).stdout == ""
    assert berm.cli("run", "--policy", policy, "--", "echo", "alive").stdout == "alive\n"


def test_a_profile_that_allows_too_little_runs_nothing(berm):
    policy, _ = own_profile(
        berm, {"names": ["read", "write"], "action": "SCMP_ACT_ALLOW"}, default="SCMP_ACT_ERRNO"
    )
    result = berm.run("echo ran", "--policy", policy)
    assert result.exit_code != 0 and result.stdout == ""


def test_a_broken_profile_fails_creation(berm):
    policy, path = own_profile(berm, {"names": ["keyctl"], "action": "SCMP_ACT_ERRNO"})
    sound = path.read_text()
    for text, words in (
        (sound[:-1], path.name),
        (sound.replace("keyctl", "keyclt"), "keyclt"),
        (sound.replace("ERRNO", "NOTIFY"), "SCMP_ACT_NOTIFY"),
        (None, "No such file"),
    ):
        path.unlink()
        if text:
            path.write_text(text)
        assert words in berm.cli("policy", "check", policy, status=1).stderr
        assert words in berm.cli("sandbox", "create", "--policy", policy, status=1).stderr
    assert berm.live_ids() == []
    path.write_text(sound)
    assert berm.run("echo ran", "--policy", policy).stdout == "ran\n"


@pytest.mark.parametrize("profile", ["default", "strict"])
def test_the_core_limit_that_keeps_the_hosts_crash_handler_away_stays(berm, profile):
    script = """
        grep core /proc/self/limits
        ulimit -c 0 && grep core /proc/self/limits
        prlimit --pid $$ --core=0; grep core /proc/self/limits
        sudo grep core /proc/self/limits
        ulimit -n 100 && ulimit -n
    """
    *cores, files = berm.run(script, "--policy", berm.policy(syscalls=profile)).stdout.splitlines()
    assert [line.split()[4:6] for line in cores] == [["1", "1"]] * 4
    assert files == "100"
