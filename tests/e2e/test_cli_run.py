"""`berm run`: streams, exit statuses, options and signals."""

import hashlib
import json
import os
import random
import signal
import subprocess
from subprocess import PIPE

import pytest
from harness import machine, patience, wait_until
from harness.terminal import Terminal
from harness.trees import describe_tree, make_awkward_tree


@pytest.fixture
def start(berm):
    """Starts a script with `berm run`. Returns the process and the sandbox's id once `setup` has run."""
    started = []

    def start_script(script, setup=":", **options):
        script = f"{setup}; echo $E2B_SANDBOX_ID; {script}"
        started.append(berm.popen("run", "--", "bash", "-c", script, stdout=PIPE, stderr=PIPE, **options))
        return started[-1], started[-1].stdout.readline().decode().strip()

    yield start_script
    for process in started:
        with process:
            process.kill()


def await_ending(berm, sandbox_id):
    wait_until(lambda: berm.info(sandbox_id)["state"] == "ended")
    assert machine.processes_in_cgroup(f"berm-{sandbox_id}") == []
    return berm.info(sandbox_id)["reason"]["code"]


def test_streams_stay_apart_and_unchanged(berm):
    script = r"printf '\n\nq\r\n5%%\r\0\377\033[0m'; printf 'no newline' >&2; exit 3"
    done = berm.cli("run", "--", "bash", "-c", script, status=3, text=False)
    assert (done.stdout, done.stderr) == (b"\n\nq\r\n5%\r\0\xff\x1b[0m", b"no newline")


def test_arguments_meet_no_shell(berm):
    words = ["", "two words", "$HOME", "*", "--json", "-h", "é\n"]
    assert berm.cli("run", "printf", "[%s]", *words).stdout == "".join(f"[{word}]" for word in words)


def test_large_input_comes_back_whole(berm):
    data = random.Random(1).randbytes(20 << 20)
    echoed = berm.cli("run", "--", "cat", input=data, text=False).stdout
    assert hashlib.sha256(echoed).digest() == hashlib.sha256(data).digest()


def test_input_and_output_flow_while_the_command_runs(start):
    process, _ = start("while read -r line; do echo got $line; done; echo end", stdin=PIPE, bufsize=0)
    for word in (b"one", b"two"):
        process.stdin.write(word + b"\n")
        assert process.stdout.readline() == b"got " + word + b"\n"
    assert process.communicate(timeout=patience(20)) == (b"end\n", b"")


def test_absent_input_reads_as_empty(berm):
    assert berm.cli("run", "--", "wc", "-c").stdout == "0\n"
    assert berm.cli("run", "--", "wc", "-c", input="").stdout == "0\n"
    assert berm.cli("run", "--", "wc", "-c", preexec_fn=lambda: os.close(0)).stdout == "0\n"


def test_unread_input_does_not_hold_berm(berm, start):
    process, _ = start("exit 5", stdin=PIPE)
    assert process.wait(patience(20)) == 5
    with open("/dev/zero") as endless:
        done = berm.cli("run", "--", "head", "-c", "3", stdin=endless)
    assert (done.stdout, done.stderr) == ("\0\0\0", "")


def test_a_background_child_does_not_hold_berm(berm):
    assert berm.cli("run", "--", "sh", "-c", "sleep 1000 & echo early").stdout == "early\n"


@pytest.mark.parametrize(
    ("script", "status"), [("exit 255", 255), ("exit 124", 124), ("kill -9 $$", 137), ("kill -SEGV $$", 139)]
)
def test_the_status_is_the_commands(berm, script, status):
    result = berm.run(script)
    assert (result.exit_code, result.reason) == (status, None)


@pytest.mark.parametrize(
    ("arguments", "status", "code", "words"),
    [
        (["--", "no-such-program"], 127, "command_not_found", "no-such-program"),
        (["--", "/etc/passwd"], 126, "not_executable", "/etc/passwd"),
        (["--", "/tmp"], 126, "not_executable", "/tmp"),
        ([], 125, "usage", "expected a command"),
        (["--bogus", "--", "true"], 125, "usage", "--bogus"),
        (["-e", "NAME", "--", "true"], 125, "usage", "NAME=VALUE"),
        (["--timeout", "10", "--", "true"], 125, "usage", "unit"),
        (["--mount", "/etc:/x:ro", "--", "true"], 125, "usage", "live mounts"),
        (["--mount", "/no/such:/x", "--", "true"], 125, "client_error", "/no/such"),
        (["--", "echo", os.fsdecode(b"\xff")], 125, "client_error", "UTF-8"),
        (["--policy", "absent", "--", "true"], 125, "not_found", "absent"),
        (["--image", "unlisted", "--", "true"], 125, "policy_denied", "unlisted"),
        (["--tier", "gvisor", "--", "true"], 125, "not_implemented", "gvisor"),
        (["--tier", "microvm", "--", "true"], 125, "not_implemented", "microvm"),
        (["--tier", "docker", "--", "true"], 125, "invalid_argument", "docker"),
        (["--workdir", "/etc/passwd/x", "--", "true"], 125, "invalid_argument", "/etc/passwd"),
    ],
)
def test_failures_have_a_status_and_a_reason(berm, arguments, status, code, words):
    plain = berm.cli("run", *arguments, status=status)
    assert plain.stdout == ""
    assert plain.stderr.startswith("berm: ") and plain.stderr.count("\n") == 1 and words in plain.stderr
    done = berm.cli("run", "--json", *arguments, status=status)
    result = json.loads(done.stdout)
    assert (result["exit_code"], result["reason"]["code"], done.stderr) == (status, code, "")
    assert f"berm: {result['reason']['message']}\n" == plain.stderr
    assert berm.live_ids() == []


def test_json_is_one_object(berm):
    script = r"printf 'a\0\377é'; echo err >&2; sleep 0.1; exit 7"
    done = berm.cli("run", "--json", "--tier", "container", "--", "bash", "-c", script, status=7)
    result = json.loads(done.stdout)
    assert result.pop("duration_ms") >= 100
    assert result == {
        "exit_code": 7,
        "stdout": "a\0\ufffdé",
        "stderr": "err\n",
        "reason": None,
        "tier": "container",
        "cost_usd": None,
        "denials": [],
    }
    assert berm.run("true", "--policy", "absent").tier is None


def test_json_keeps_the_head_and_the_tail(berm):
    whole, kept = "".join(f"{number}\n" for number in range(1, 400001)), 512 * 1024
    result = berm.run(f"seq 400000; seq 400000 | head -c {2 * kept} >&2")
    head, tail = result.stdout.split(f"\n[berm: {len(whole) - 2 * kept} bytes dropped]\n")
    assert (head, tail) == (whole[:kept], whole[-kept:])
    assert result.stderr == whole[: 2 * kept]


def test_only_named_variables_go_in(berm):
    options = ["-e", "A=1", "-e", "A=x=y z", "--env", "EMPTY=", "-e", "LANG=C"]
    shown = berm.cli("run", *options, "--", "env", env={"PRIVATE": "host"}).stdout.splitlines()
    assert {"A=x=y z", "EMPTY=", "LANG=C", "HOME=/home/user"} <= set(shown)
    assert not [line for line in shown if line.startswith(("PRIVATE", "BERM_", "A=1"))]


@pytest.mark.parametrize(
    ("options", "folder"),
    [
        ([], "/home/user"),
        (["--workdir", "/srv/new/app"], "/srv/new/app"),
        (["--workdir", "a"], "/home/user/a"),
    ],
)
def test_the_workdir_is_made_for_the_user(berm, options, folder):
    assert berm.run("touch file && pwd", *options).stdout == f"{folder}\n"


@pytest.mark.parametrize("code", ["timeout", "lifetime"])
def test_a_time_limit_gives_124_and_keeps_the_output(berm, code):
    options = ["--timeout", "1500ms"]
    if code == "lifetime":
        options = ["--timeout", "1h", "--policy", berm.policy(limits={"lifetime": "1500ms"})]
    result = berm.run("echo before; sleep 100", *options)
    assert (result.exit_code, result.stdout, result.reason["code"]) == (124, "before\n", code)


def test_another_ceiling_gives_137_and_its_reason(berm):
    policy = berm.policy(limits={"memory": "64MiB"})
    done = berm.cli("run", "--policy", policy, "--", "python3", "-c", "b'x' * (300 << 20)", status=137)
    assert done.stderr == f'berm: killed: memory limit 64 MiB reached (policy "{policy}", limits.memory)\n'


def test_a_mount_is_a_copy(berm, tmp_path):
    tree = make_awkward_tree(tmp_path / "tree")
    before = describe_tree(tree)
    mounts = ["--mount", ".:/home/user/app", "--mount", "deep/er/run.sh:/tmp/new/name:copy"]
    script = "/tmp/new/name && stat -c %U nothing && echo changed > nothing && rm -r deep && touch added"
    result = berm.run(script, *mounts, "--workdir", "/home/user/app", cwd=tree)
    assert (result.exit_code, result.stdout, result.stderr) == (0, "ran\nuser\n", "")
    assert describe_tree(tree) == before


@pytest.mark.parametrize("guest", ["/app", "/srv/data/in", "relative", "/tmp"])
def test_a_mount_can_go_anywhere(berm, tmp_path, guest):
    (tmp_path / "file").write_text("content")
    result = berm.run(
        f"cat {guest}/file && touch {guest}/new && stat -c %a /tmp", "--mount", f"{tmp_path}:{guest}"
    )
    assert (result.stdout, result.reason) == ("content1777\n", None)


def test_a_mount_that_does_not_fit_names_the_limit(berm, tmp_path):
    (tmp_path / "large").write_bytes(b"x" * (20 << 20))
    result = berm.run(
        "echo ran", "--policy", berm.policy(limits={"disk": "16MiB"}), "--mount", f"{tmp_path}:in"
    )
    assert (result.exit_code, result.stdout, result.reason["code"]) == (137, "", "disk_limit")
    assert berm.live_ids() == []


def test_the_sandbox_ends_as_finished(berm):
    sandbox_id = berm.run("sleep 100 & echo -n $E2B_SANDBOX_ID; exit 1").stdout
    assert machine.processes_in_cgroup(f"berm-{sandbox_id}") == []
    (row,) = [line for line in berm.cli("sandbox", "ls", "--all").stdout.splitlines() if sandbox_id in line]
    assert (row.split()[1], row.split()[-1]) == ("ended", "finished")
    assert "killed" not in berm.cli("sandbox", "info", sandbox_id).stdout


def test_a_kill_from_elsewhere_gives_137(berm, start):
    process, sandbox_id = start("sleep 100")
    berm.cli("sandbox", "kill", sandbox_id)
    assert process.wait(patience(20)) == 137
    assert process.stderr.read().startswith(b"berm: killed: on request")
    assert await_ending(berm, sandbox_id) == "killed"


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_the_first_signal_is_forwarded(start, name):
    number = signal.Signals[f"SIG{name}"]
    process, _ = start(
        "sleep 100 & wait",
        setup=f"trap 'echo caught; exit 9' {name}",
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    process.send_signal(number)
    assert (process.wait(patience(20)), process.stdout.read()) == (9, b"caught\n")


def test_a_signal_that_was_ignored_stays_so(start):
    process, _ = start("cat", stdin=PIPE, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    process.send_signal(signal.SIGHUP)
    assert (process.communicate(b"as under nohup")[0], process.returncode) == (b"as under nohup", 0)


def test_a_second_signal_ends_everything(berm, start):
    process, sandbox_id = start("while :; do sleep 0.05 & wait; done", setup="trap 'echo caught' TERM")
    process.terminate()
    assert process.stdout.readline() == b"caught\n"
    process.terminate()
    assert process.wait(patience(20)) == 128 + signal.SIGTERM
    assert await_ending(berm, sandbox_id) in ("detached", "finished")


def test_killing_berm_leaves_nothing(berm, start):
    process, sandbox_id = start("sleep 100", setup="(setsid sleep 100 &)")
    assert machine.processes_in_cgroup(f"berm-{sandbox_id}")
    process.kill()
    assert await_ending(berm, sandbox_id) == "detached"
    berm.assert_clean()


def test_a_reader_that_leaves_gives_141(berm, start):
    process, sandbox_id = start("yes")
    process.stdout.close()
    assert (process.wait(patience(20)), process.stderr.read()) == (141, b"")
    await_ending(berm, sandbox_id)


def test_a_slow_reader_holds_the_command_back_and_loses_nothing(berm, start):
    process, sandbox_id = start(f"head -c {32 << 20} /dev/zero; touch done; cat", stdin=PIPE)
    assert berm.exec(sandbox_id, "sleep 0.5; test -e done").exit_code == 1
    assert process.stdout.read(32 << 20) == bytes(32 << 20)
    assert (process.communicate()[0], process.returncode) == (b"", 0)


def test_output_that_cannot_be_written_is_a_failure(berm):
    with open("/dev/full", "w") as full, berm.popen("run", "echo", stdout=full, stderr=PIPE) as process:
        assert b"No space left" in process.stderr.read()
    assert process.returncode == 125


def test_a_terminal_only_on_request(berm):
    script = "test -t 0 && test -t 1 && test -t 2 && echo $TERM"
    assert berm.run(script, "-t").stdout == "xterm-256color\r\n"
    assert berm.run(script).exit_code == 1


@pytest.mark.parametrize("given", [{"input": "line\n"}, {"input": "line"}, {"stdin": subprocess.DEVNULL}])
def test_the_end_of_input_reaches_a_terminal(berm, given):
    result = berm.run('echo "[$(cat)]"', "-t", "--timeout", "10s", **given)
    assert result.exit_code == 0
    assert result.stdout.endswith(f"[{given.get('input', '').strip()}]\r\n")


def test_a_terminal_is_raw_resized_and_restored(berm):
    script = "trap 'stty size' WINCH; trap 'exit 9' INT; stty size; while :; do sleep 0.05; done"
    with Terminal(berm, "run", "-t", "--", "bash", "-c", script, rows=31, columns=97) as terminal:
        terminal.expect("31 97")
        assert terminal.is_raw
        terminal.resize(40, 120)
        terminal.expect("40 120")
        terminal.type("\x03")
        assert terminal.wait() == 9
        assert terminal.modes == terminal.first_modes


def test_control_c_interrupts_a_pipeline_without_a_terminal(berm):
    with Terminal(berm, "run", "--", "bash", "-c", "echo ready; sleep 100 | cat; echo after") as terminal:
        terminal.expect("ready")
        assert not terminal.is_raw
        terminal.type("\x03")
        assert terminal.wait() == 130
        assert not terminal.shows("after")
