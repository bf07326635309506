"""`berm sandbox create`, `ls`, `info`, `exec`, `shell`, `logs` and `kill`."""

import json
import re
from datetime import datetime
from subprocess import PIPE

import pytest
from harness import machine, patience, wait_until
from harness.terminal import Terminal

UNKNOWN_ID = "a" * 20


def create(berm, *options):
    return berm.cli("sandbox", "create", *options).stdout.strip()


def listed(berm, *options):
    return [one["id"] for one in json.loads(berm.cli("sandbox", "ls", "--json", *options).stdout)]


def last_pid(berm, sandbox_id):
    events = json.loads(berm.cli("sandbox", "logs", sandbox_id, "--json").stdout)
    return [event["detail"]["pid"] for event in events if "pid" in event["detail"]][-1]


def test_create_takes_the_sandbox_options(berm, tmp_path):
    (tmp_path / "file").write_text("mounted")
    policy = berm.policy(images=["workloads"], limits={"cpus": 0.5, "memory": "256M", "processes": 99})
    options = ["--policy", policy, "--image", "workloads", "--tier", "container", "--timeout", "20m"]
    made = json.loads(create(berm, *options, "--workdir", "/app", "--mount", f"{tmp_path}:/app", "--json"))
    assert re.fullmatch("[a-z0-9]{20}", made["id"])
    assert (made["state"], made["policy"], made["image"]) == ("running", policy, "workloads")
    life = datetime.fromisoformat(made["deadline"]) - datetime.fromisoformat(made["created_at"])
    assert 1200 <= life.total_seconds() < 1260
    assert berm.exec(made["id"], "cat file").stdout == "mounted"

    assert json.loads(berm.cli("sandbox", "info", made["id"], "--json").stdout) == made
    shown = dict(line.split(None, 1) for line in berm.cli("sandbox", "info", made["id"]).stdout.splitlines())
    assert shown.items() >= {"cpus": "0.5", "memory": "256 MiB", "processes": "99", "lifetime": "1h"}.items()


def test_a_failed_mount_leaves_no_sandbox(berm, tmp_path):
    done = berm.cli("sandbox", "create", "--mount", f"{tmp_path}:/proc/x", status=1)
    assert done.stdout == "" and "/proc/x" in done.stderr
    assert listed(berm) == []


def test_ls_and_kill(berm):
    first, second, third = create(berm), create(berm), create(berm)
    assert listed(berm) == [third, second, first]
    header, *rows = [line.split() for line in berm.cli("sandbox", "ls").stdout.splitlines()]
    assert header[:2] == ["ID", "STATE"]
    assert [row[:2] for row in rows] == [[one, "running"] for one in (third, second, first)]

    assert UNKNOWN_ID in berm.cli("sandbox", "kill", first, UNKNOWN_ID, third, status=1).stderr
    assert machine.processes_in_cgroup(f"berm-{first}") == machine.processes_in_cgroup(f"berm-{third}") == []
    assert listed(berm) == [second]
    assert listed(berm, "--all")[:3] == [third, second, first]
    assert berm.cli("sandbox", "kill", second).stdout == ""


def test_an_ended_sandbox_says_why(berm):
    sandbox_id = create(berm)
    berm.cli("sandbox", "kill", sandbox_id)
    reason = 'killed: on request of key "local"'
    assert reason in berm.cli("sandbox", "info", sandbox_id).stdout
    assert "killed" in berm.cli("sandbox", "logs", sandbox_id).stdout
    assert reason in berm.cli("sandbox", "exec", sandbox_id, "--", "true", status=125).stderr
    assert berm.exec(sandbox_id, "true").reason["code"] == "sandbox_ended"
    assert reason in berm.cli("sandbox", "cp", f"{sandbox_id}:x", "/no/such", status=1).stderr
    assert reason in berm.cli("sandbox", "kill", sandbox_id, status=1).stderr


@pytest.mark.parametrize(
    ("verb", "rest", "unknown", "malformed"),
    [
        ("info", [], 1, 2),
        ("logs", [], 1, 2),
        ("kill", [], 1, 1),
        ("shell", [], 125, 125),
        ("exec", ["id"], 125, 125),
    ],
)
def test_a_wrong_id_is_named(berm, verb, rest, unknown, malformed):
    assert UNKNOWN_ID in berm.cli("sandbox", verb, UNKNOWN_ID, *rest, status=unknown).stderr
    assert '"../keys" is not' in berm.cli("sandbox", verb, "../keys", *rest, status=malformed).stderr


def test_exec_keeps_state_and_takes_its_options(berm):
    sandbox_id = create(berm)
    berm.cli("sandbox", "exec", sandbox_id, "--", "tee", "/tmp/kept", input="from stdin")
    options = ["--user", "root", "--workdir", "/tmp", "-e", "WORD=hello"]
    result = berm.exec(sandbox_id, 'echo "$(whoami) $WORD $(cat kept)"; exit 4', *options)
    assert (result.exit_code, result.stdout, result.tier) == (4, "root hello from stdin\n", "container")
    assert berm.exec(sandbox_id, "echo $(whoami) $PWD $WORD").stdout == "user /home/user\n"
    for option, value in (("--user", "nobody-here"), ("--workdir", "/no/such")):
        result = berm.exec(sandbox_id, "true", option, value)
        assert result.exit_code == 125 and value in result.reason["message"]


def test_exec_as_root_obeys_the_policy(berm):
    sandbox_id = create(berm, "--policy", berm.policy(root=False))
    result = berm.exec(sandbox_id, "id", "--user", "root")
    assert (result.exit_code, result.reason["code"], result.reason["rule"]) == (125, "policy_denied", "root")
    assert berm.exec(sandbox_id, "whoami", "--user", "user").stdout == "user\n"


def test_an_exec_timeout_ends_only_the_command(berm):
    sandbox_id = create(berm)
    result = berm.exec(sandbox_id, "setsid sleep 100 & sleep 100", "--timeout", "300ms")
    assert (result.exit_code, result.reason["code"]) == (124, "command_timeout")
    assert berm.exec(sandbox_id, "pgrep -c sleep").stdout == "0\n"


def test_a_second_signal_kills_the_command_of_exec(berm):
    sandbox_id = create(berm)
    script = "trap 'echo caught' TERM; echo $$; while :; do sleep 0.05 & wait; done"
    with berm.popen("sandbox", "exec", sandbox_id, "--", "bash", "-c", script, stdout=PIPE) as process:
        pid = int(process.stdout.readline())
        process.terminate()
        assert process.stdout.readline() == b"caught\n"
        process.terminate()
        assert process.wait(patience(20)) == 143
    wait_until(lambda: berm.exec(sandbox_id, f"test -e /proc/{pid}").exit_code == 1)


def test_shell_is_a_login_shell_with_job_control(berm):
    options = ["--user", "root", "--workdir", "/etc", "-e", "WORD=hello"]
    with Terminal(berm, "sandbox", "shell", create(berm), *options) as terminal:
        terminal.expect(":/etc# ")
        terminal.type("shopt -q login_shell && echo $WORD-$USER\r")
        terminal.expect("hello-root")
        terminal.type("sh -c 'echo sleep$((1 + 1)); exec sleep 100'\r")
        terminal.expect("sleep2")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("disown; exit 6\r")
        assert terminal.wait() == 6
        assert terminal.modes == terminal.first_modes


def test_logs_list_events_and_replay_output(berm):
    sandbox_id = create(berm)
    berm.exec(sandbox_id, "echo 0123456789; sleep 0.05; echo err >&2; exit 3")
    pid = last_pid(berm, sandbox_id)
    table = berm.cli("sandbox", "logs", sandbox_id).stdout
    assert "sandbox.create" in table and "echo 0123456789" in table
    done = berm.cli("sandbox", "logs", sandbox_id, pid)
    assert (done.stdout, done.stderr) == ("0123456789\n", "err\n")
    assert berm.cli("sandbox", "logs", sandbox_id, pid, "--offset", 7).stdout == "789\n"
    assert "99999" in berm.cli("sandbox", "logs", sandbox_id, 99999, status=1).stderr


def test_logs_follow_a_running_command(berm):
    sandbox_id = create(berm)
    script = "echo $$; read -r line; echo $line"
    with berm.popen("sandbox", "exec", sandbox_id, "bash", "-c", script, stdin=PIPE, stdout=PIPE) as command:
        pid = int(command.stdout.readline())
        assert berm.cli("sandbox", "logs", sandbox_id, pid).stdout == f"{pid}\n"
        with berm.popen("sandbox", "logs", sandbox_id, pid, "--follow", stdout=PIPE) as follower:
            assert int(follower.stdout.readline()) == pid
            command.communicate(b"second\n")
            assert (follower.stdout.read(), follower.wait()) == (b"second\n", 0)


def test_control_characters_never_reach_the_terminal(berm):
    sandbox_id = berm.create(metadata={"note": "a\x1b[2J\x9bb"}).sandbox_id
    message = berm.cli("sandbox", "exec", sandbox_id, "--", "a\x1b[2J\x9bb", status=127).stderr
    assert r"a\x1b[2J" in message
    for text in (message, *(berm.cli("sandbox", verb, sandbox_id).stdout for verb in ("info", "logs"))):
        assert "[2J" in text and "\x1b" not in text and "\x9b" not in text
