"""Commands and terminals, through envd's process service."""

import base64
import hashlib
import os

import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    SandboxException,
    TimeoutException,
)
from harness import attempt, sh, wait_until
from harness.images import derive_image
from harness.wire import Envd, bash, envelope, output_of

SIZE = PtySize(rows=24, cols=80)
# It leaves the session and ignores SIGTERM.
STUBBORN = """setsid sh -c 'trap "" TERM; while :; do echo x >>/tmp/beat; sleep .02; done' &"""


@pytest.fixture
def envd(berm, sandbox):
    with Envd(berm, sandbox) as client:
        yield client


def ending(command, **callbacks):
    try:
        return command.wait(**callbacks)
    except CommandExitException as failure:
        return failure


def read_until(terminal, text):
    screen = b""
    while text not in screen:
        screen += next(terminal)[2]
    return screen


def test_a_result_has_both_streams_and_the_status(sandbox):
    result = attempt(sandbox, "echo out; echo err >&2; exit 3")
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 3)
    assert result.error == "exit status 3"
    assert attempt(sandbox, "true").error is None
    assert attempt(sandbox, "no-such-program").exit_code == 127
    crash = attempt(sandbox, "kill -SEGV $$")
    assert (crash.exit_code, crash.error) == (-1, "signal: segmentation fault")


def test_user_directory_and_variables(sandbox):
    who = "echo $(id -un) $USER $HOME $PWD"
    assert sh(sandbox, who) == "user user /home/user /home/user"
    assert sh(sandbox, who, user="root") == "root root /root /root"
    sh(sandbox, "mkdir sub")
    assert [sh(sandbox, "pwd", cwd=cwd) for cwd in ("sub", "~/sub", "/tmp")] == [
        *("/home/user/sub", "/home/user/sub", "/tmp")
    ]
    assert sh(sandbox, 'echo "$A"', envs={"A": "a=b\n$c 'é'"}) == "a=b\n$c 'é'"
    assert sh(sandbox, 'echo "$A"; echo there > /dev/stdout; cat') == "\nthere"


def test_a_command_that_cannot_start_says_why(sandbox):
    with pytest.raises(InvalidArgumentException, match="cwd '/nowhere' does not exist"):
        sandbox.commands.run("true", cwd="/nowhere")
    with pytest.raises(AuthenticationException, match="no user 'stranger'"):
        sandbox.commands.run("true", user="stranger")
    with pytest.raises(InvalidArgumentException, match="/bin/nosh: command not found"):
        sandbox.commands.run("true", shell=["/bin/nosh", "-c"])
    with pytest.raises(InvalidArgumentException, match=r"command is too long.*131071"):
        sandbox.commands.run("#" * 131072)
    with pytest.raises(InvalidArgumentException, match="250000 bytes"):
        sandbox.commands.run("#" * 131071, envs={"A": "x" * 131000})
    assert sh(sandbox, "echo fits #".ljust(131071, "x")) == "fits"
    assert sandbox.commands.list() == []


def test_an_images_settings_reach_commands_terminals_and_files(berm):
    variables = {"SHADE": "teal", "A": "image", "B": "image", "PATH": "/opt/t:/usr/bin:/bin"}
    policy = derive_image(berm, "settings", user="1234", workdir="/srv/j", env=variables)
    sandbox = berm.create(policy, template="settings", envs={"A": "sandbox", "B": "sandbox"})
    script = "echo $(id -u) $PWD $PATH $SHADE $A $B"
    expected = "1234 /srv/j /opt/t:/usr/bin:/bin teal sandbox call"
    assert sh(sandbox, script, envs={"B": "call"}) == expected

    terminal = sandbox.pty.create(SIZE, envs={"B": "call"})
    sandbox.pty.send_stdin(terminal.pid, f"{script} > shown; exit\n".encode())
    terminal.wait()
    assert sandbox.files.read("/srv/j/shown") == expected + "\n"
    sandbox.files.write("/srv/j/upload", "")
    assert [(entry.name, entry.owner) for entry in sandbox.files.list("")] == [
        *(("shown", "1234"), ("upload", "1234"))
    ]


def test_a_background_child_neither_delays_the_end_nor_dies_of_it(sandbox):
    script = "mkfifo gate; (read < gate; echo late; echo late >&2; touch alive) & echo early"
    assert sh(sandbox, script) == "early"
    sh(sandbox, "echo > gate")
    wait_until(lambda: sandbox.files.exists("alive"))


def test_a_finished_commands_timeout_spares_what_it_left_running(sandbox):
    sh(sandbox, "(sleep 2.2; touch alive) &", timeout=2)
    wait_until(lambda: sandbox.files.exists("alive"))


def test_a_timeout_ends_the_whole_tree_and_nothing_else(sandbox, envd):
    bystander = sandbox.commands.run("exec sleep 100", background=True)
    messages = envd.run(bash(f"{STUBBORN} echo early; sleep 99"), {"Connect-Timeout-Ms": "1000"})
    assert attempt(sandbox, "test -s /tmp/beat && pgrep -fc '/tmp/[b]eat; sleep'").stdout == "0\n"
    assert list(output_of(messages)) == [("stdout", b"early\n")]
    assert messages[-1]["trailer"]["error"] == {
        "code": "deadline_exceeded",
        "message": "killed: the command's timeout of 1s ran out",
    }
    assert [command.pid for command in sandbox.commands.list()] == [bystander.pid]


def test_the_sdk_reports_a_timeout_after_the_output_so_far(sandbox):
    output = []
    with pytest.raises(TimeoutException):
        sandbox.commands.run("echo early; sleep 99", timeout=1, on_stdout=output.append)
    assert output == ["early\n"]
    wait_until(lambda: not sandbox.commands.list())


def test_a_kill_ends_the_whole_tree_and_nothing_else(sandbox):
    bystander = sandbox.commands.run("exec sleep 100", background=True)
    command = sandbox.commands.run(f"echo early; {STUBBORN} sleep 99", background=True)
    wait_until(lambda: sandbox.files.exists("/tmp/beat"))
    assert command.kill()
    assert attempt(sandbox, "pgrep -fc '/tmp/[b]eat; sleep'").stdout == "0\n"
    result = ending(command)
    assert (result.stdout, result.exit_code, result.error) == ("early\n", -1, "signal: killed")
    assert not command.kill()
    assert [command.pid for command in sandbox.commands.list()] == [bystander.pid]


def test_a_kill_reaches_only_commands(sandbox):
    assert not any(sandbox.commands.kill(pid) for pid in (0, 1, 99999))
    assert sandbox.is_running()


def test_sigterm_can_be_caught_and_a_tag_selects(envd):
    script = "trap 'echo caught; exit 5' TERM; echo ready; while :; do sleep 100 & wait; done"
    with envd.start(bash(script, tag="server")) as messages:
        assert next(output_of(messages)) == ("stdout", b"ready\n")
        assert envd.process("List").json()["processes"][0]["tag"] == "server"
        assert (
            envd.process("SendSignal", process={"tag": "server"}, signal="SIGNAL_SIGHUP").status_code == 400
        )
        assert envd.process("SendSignal", process={"tag": "other"}, signal=15).status_code == 404
        assert envd.process("SendSignal", process={"tag": "server"}, signal="SIGNAL_SIGTERM").json() == {}
        rest = list(messages)
    assert list(output_of(rest)) == [("stdout", b"caught\n")]
    assert rest[-2]["event"]["end"]["exitCode"] == 5


def test_output_is_passed_on_byte_for_byte_and_in_order(envd):
    messages = envd.run(bash(r"printf '\n\nq\r\n5%%\r9%%\0z\377'"))
    assert b"".join(data for _, data in output_of(messages)) == b"\n\nq\r\n5%\r9%\0z\xff"

    # Each line waits for the one before it to be seen.
    with envd.start(bash("echo 1; read; echo 2 >&2; read; echo 3", stdin=True, tag="t")) as messages:
        seen = []
        for piece in output_of(messages):
            seen.append(piece)
            envd.process("SendInput", process={"tag": "t"}, input={"stdin": "Cg=="})
    assert seen == [("stdout", b"1\n"), ("stderr", b"2\n"), ("stdout", b"3\n")]


def test_long_output_on_both_streams_arrives_whole(sandbox):
    result = attempt(sandbox, "for i in $(seq 3000); do echo é$i; echo $i >&2; done; seq 300000")
    lines = [f"{i}\n" for i in range(1, 300001)]
    assert result.stdout == "".join([*(f"é{line}" for line in lines[:3000]), *lines])
    assert result.stderr == "".join(lines[:3000])


def test_a_background_command_is_listed_and_outlives_its_client(sandbox):
    script = "read; echo unread; touch printed; read; echo $REPLY; exit 4"
    first = sandbox.commands.run(script, background=True, stdin=True, cwd="~", envs={"A": "b"})
    (listed,) = sandbox.commands.list()
    assert (listed.pid, listed.cmd, listed.args[-1]) == (first.pid, "/bin/bash", script)
    assert (listed.cwd, listed.envs) == ("~", {"A": "b"})
    sh(sandbox, f"kill -0 {first.pid}")
    first.disconnect()

    readers = [sandbox.commands.connect(first.pid) for _ in range(2)]
    sandbox.commands.send_stdin(first.pid, "\nlast\n")
    for result in map(ending, readers):
        assert (result.stdout, result.exit_code) == ("unread\nlast\n", 4)
    assert sandbox.commands.list() == []
    assert ending(sandbox.commands.connect(first.pid)).exit_code == 4
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(99999)


def test_the_timeout_of_a_connect_ends_only_the_stream(sandbox):
    command = sandbox.commands.run("sleep 100", background=True)
    with pytest.raises(TimeoutException):
        sandbox.commands.connect(command.pid, timeout=0.3).wait()
    assert command.kill()


def test_input_of_any_bytes_arrives_in_order(sandbox):
    data = os.urandom(3 << 20)
    command = sandbox.commands.run("sha256sum", background=True, stdin=True)
    command.send_stdin(data[: 1 << 20])
    command.send_stdin(b"")
    sandbox.commands.stream_input(
        command.pid, (data[i : i + 65536] for i in range(1 << 20, len(data), 65536))
    )
    command.close_stdin()
    assert command.wait().stdout.split()[0] == hashlib.sha256(data).hexdigest()


def test_input_that_nothing_can_take_is_refused(sandbox):
    command = sandbox.commands.run("sleep 100", background=True)
    with pytest.raises(SandboxException, match="takes no input"):
        command.send_stdin("x")
    with pytest.raises(SandboxException, match="has no terminal"):
        sandbox.pty.resize(command.pid, SIZE)
    command.kill()
    with pytest.raises(NotFoundException):
        command.send_stdin("x")
    with pytest.raises(NotFoundException):
        sandbox.commands.stream_input(command.pid, ["x"])


def test_malformed_calls_get_errors_in_the_protocols_own_form(envd):
    pid = envd.detach(bash("cat", stdin=True))
    start, data = {"start": {"process": {"pid": pid}}}, {"data": {"input": {"stdin": "eA=="}}}
    streams = [
        ("Start", {}),
        ("Start", {"process": {"cmd": "true", "args": [1]}}),
        ("Start", {"process": {"cmd": "true", "args": ["a\0b"]}}),
        ("Start", envelope(bash("true")) * 2),
        ("Start", b"\1" + envelope(bash("true"))[1:]),
        ("Connect", {"process": {}}),
        ("StreamInput", envelope(data)),
        ("StreamInput", envelope(start) * 2),
        ("StreamInput", envelope(start) + envelope(data)[:-1]),
    ]
    for method, request in streams:
        with envd.messages(f"/process.Process/{method}", request) as messages:
            assert [message["trailer"]["error"]["code"] for message in messages] == ["invalid_argument"]
    for text, status in [("*", 400), (base64.b64encode(bytes(7 << 20)).decode(), 413)]:
        reply = envd.process("SendInput", process={"pid": pid}, input={"stdin": text})
        assert (reply.status_code, reply.json()["code"]) == (status, "invalid_argument")
    assert (
        envd.post("/process.Process/List", headers={"Content-Type": "application/proto"}).status_code == 415
    )
    assert [process["pid"] for process in envd.process("List").json()["processes"]] == [pid]


def test_a_terminal_has_a_size_and_job_control(sandbox):
    terminal = sandbox.pty.create(SIZE, envs={"A": "b"}, cwd="/tmp")
    screen = iter(terminal)
    sandbox.pty.send_stdin(terminal.pid, b"echo $(stty size) $A $PWD $(stat -c %U $(tty))\n")
    read_until(screen, b"24 80 b /tmp user\r\n")
    sandbox.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
    sandbox.pty.stream_input(terminal.pid, [b"sh -c 'stty size; ", b"exec sleep 100'\n"])
    read_until(screen, b"50 132\r\n")
    sandbox.pty.send_stdin(terminal.pid, b"\x03")
    read_until(screen, b"$ ")
    sandbox.pty.send_stdin(terminal.pid, b"exit\n")
    assert ending(terminal).exit_code == 130


def test_a_terminal_can_be_rejoined_and_its_kill_ends_its_jobs(sandbox):
    first = sandbox.pty.create(SIZE)
    sandbox.pty.send_stdin(first.pid, b"kept=7; nohup sleep 100 &\n")
    first.disconnect()
    second = sandbox.pty.connect(first.pid)
    sandbox.pty.send_stdin(first.pid, b"echo $((kept * 6))!\n")
    read_until(iter(second), b"42!")
    wait_until(lambda: attempt(sandbox, "pgrep -x sleep").stdout)
    assert sandbox.pty.kill(first.pid)
    assert attempt(sandbox, "pgrep -x sleep").stdout == ""
    assert not sandbox.pty.kill(first.pid)


def test_a_terminals_last_output_is_not_lost(envd):
    messages = envd.run(bash("seq 20000", pty={"size": {"cols": 80, "rows": 24}}))
    assert b"".join(data for _, data in output_of(messages)).split() == [b"%d" % i for i in range(1, 20001)]


def test_a_limits_reason_is_the_commands_error(berm):
    sandbox = berm.create(metadata={"berm.memory": "64MiB"})
    result = attempt(sandbox, "python -c 'b\"x\" * (200 << 20)'")
    assert result.error.startswith("killed: memory limit 64 MiB reached")
    assert sh(sandbox, "echo alive") == "alive"


def test_git_calls_work(sandbox):
    sandbox.git.init("repo")
    sandbox.files.write("repo/a", "text")
    sandbox.git.add("repo")
    sandbox.git.commit("repo", "First", author_name="Test", author_email="test@example.com")
    assert sandbox.git.status("repo").is_clean
    assert sh(sandbox, "git -C repo log --format=%s") == "First"
