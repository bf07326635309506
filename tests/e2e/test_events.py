"""Every action goes into one event record."""

import hashlib
import json
import os
from unittest.mock import ANY

import httpx
import pytest
from e2b import PtySize, SandboxException
from harness import attempt, sh, wait_until
from harness.wire import Envd, bash, control


def last_seq(berm):
    return berm.query("SELECT max(seq) FROM events")[0][0]


def recorded(berm, after):
    """(type, key, detail) of every later event that does not depend on timing, in any sandbox."""
    rows = berm.query(
        "SELECT type, key, detail FROM events "
        "WHERE seq > ? AND type NOT IN ('limit', 'command.running') ORDER BY seq",
        after,
    )
    return [(kind, key, json.loads(detail)) for kind, key, detail in rows]


def details(berm, sandbox, kind):
    return [one["detail"] for one in berm.events(sandbox.sandbox_id) if one["type"] == kind]


def test_a_sandboxs_life_is_recorded_with_who_acted(berm):
    sandbox = berm.create(metadata={"job": "7"})
    sandbox.set_timeout(1000)
    sandbox.connect()
    berm.cli("sandbox", "kill", sandbox.sandbox_id)
    events = berm.events(sandbox.sandbox_id)
    assert [(event["type"], event["key"], event["uid"]) for event in events] == [
        ("sandbox.create", "default", None),
        ("sandbox.start", None, None),
        ("sandbox.timeout", "default", None),
        ("sandbox.connect", "default", None),
        ("sandbox.kill", "local", os.getuid()),
        ("sandbox.end", None, None),
    ]
    assert [event["time"] for event in events] == sorted(event["time"] for event in events)
    created = events[0]["detail"]
    assert (
        created["policy_digest"]
        == hashlib.sha256((berm.config / "policies/default.yaml").read_bytes()).hexdigest()
    )
    assert (created["image"], created["metadata"]) == ("base", {"job": "7"})
    assert events[-1]["detail"]["reason"]["code"] == "killed"
    later = berm.admin.get(f"/berm/v1/sandboxes/{sandbox.sandbox_id}/events?after={events[3]['seq']}")
    assert later.json() == events[4:]


def test_each_file_call_is_one_event(berm, sandbox):
    files = sandbox.files
    for kind, call in [
        ("file.mkdir", files.make_dir),
        ("file.list", files.list),
        ("file.watch", files.watch_dir),
        ("file.stat", files.get_info),
        ("file.remove", files.remove),
        ("file.write", lambda path: files.write(path, "text")),
        ("file.read", files.read),
        ("file.read", lambda path: httpx.get(sandbox.download_url(path))),
        ("file.move", lambda path: files.rename(path, "b")),
    ]:
        before = last_seq(berm)
        call("a")
        ((found, key, detail),) = recorded(berm, before)
        assert (found, key, detail["path"]) == (kind, "default", "a")
    assert detail["destination"] == "b"

    before = last_seq(berm)
    files.rename("/home/user/b", "c", user="root")
    assert recorded(berm, before)[0][2] == {"path": "/home/user/b", "destination": "c", "user": "root"}

    before = last_seq(berm)
    files.write_files([{"path": path, "data": ""} for path in "xy"], user="root")
    assert [detail for _, _, detail in recorded(berm, before)] == [{"path": p, "user": "root"} for p in "xy"]


def test_each_call_on_a_command_is_one_event(berm, sandbox):
    before = last_seq(berm)
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80), user="root", cwd="/tmp")
    second = sandbox.pty.connect(terminal.pid)
    sandbox.pty.send_stdin(terminal.pid, b"\n")
    sandbox.pty.resize(terminal.pid, PtySize(rows=30, cols=90))
    terminal.kill()
    for reader in (terminal, second):
        with pytest.raises(SandboxException):
            reader.wait()

    pid = {"pid": terminal.pid}
    start = {"argv": ["/bin/bash", "-i", "-l"], "argv_cut": False, "user": "root", "cwd": "/tmp"}
    assert recorded(berm, before) == [
        ("command.start", "default", start | {"terminal": True}),
        ("command.attach", "default", pid),
        ("command.input", "default", pid),
        ("command.resize", "default", pid | {"cols": 90, "rows": 30}),
        ("command.signal", "default", pid | {"signal": 9}),
        ("command.end", None, pid | {"start_seq": ANY, "exit_code": None, "signal": 9, "reason": None}),
    ]


def test_both_apis_write_the_same_events(berm, sandbox):
    attempt(sandbox, "exit 3")
    berm.exec(sandbox.sandbox_id, "exit 3")
    events = [one for one in berm.events(sandbox.sandbox_id)[2:] if one["type"] != "command.running"]
    assert [event["type"] for event in events] == ["command.start", "command.end"] * 2
    assert [event["detail"]["argv"][-1] for event in events[::2]] == ["exit 3"] * 2
    assert [event["detail"]["exit_code"] for event in events[1::2]] == [3, 3]


def test_a_timeout_is_recorded_with_its_reason(berm, sandbox):
    with Envd(berm, sandbox) as envd:
        envd.run(bash("sleep 100"), {"Connect-Timeout-Ms": "200"})
    assert berm.events(sandbox.sandbox_id)[-1]["detail"]["reason"]["code"] == "command_timeout"


def test_the_end_of_a_command_that_nobody_reads_is_recorded(berm, sandbox):
    with Envd(berm, sandbox) as envd:
        pid = envd.detach(bash("read; exit 4", stdin=True))
    sandbox.commands.send_stdin(pid, "\n")

    def endings():
        return details(berm, sandbox, "command.end")

    command = {"pid": pid, "start_seq": berm.events(sandbox.sandbox_id)[2]["seq"]}
    assert wait_until(endings) == [command | {"exit_code": 4, "signal": None, "reason": None}]
    assert details(berm, sandbox, "command.running") == [command]
    with pytest.raises(SandboxException):
        sandbox.commands.connect(pid).wait()
    assert len(endings()) == 1


def test_overlapping_commands_are_paired_with_their_pids_and_ends(berm, sandbox):
    commands = [
        sandbox.commands.run(f"echo {word}; read", background=True, stdin=True) for word in ("one", "two")
    ]
    wait_until(lambda: len(details(berm, sandbox, "command.running")) == 2)
    scripts = {
        one["seq"]: one["detail"]["argv"][-1]
        for one in berm.events(sandbox.sandbox_id)
        if one["type"] == "command.start"
    }
    for running in details(berm, sandbox, "command.running"):
        output = berm.cli("sandbox", "logs", sandbox.sandbox_id, running["pid"]).stdout
        assert scripts[running["start_seq"]] == f"echo {output.strip()}; read"

    for command in reversed(commands):
        command.send_stdin("\n")
        command.wait()
    assert [(end["pid"], scripts[end["start_seq"]]) for end in details(berm, sandbox, "command.end")] == [
        (commands[1].pid, "echo two; read"),
        (commands[0].pid, "echo one; read"),
    ]


def test_contents_input_output_and_variables_stay_out_of_the_record(berm):
    sandbox = berm.create(envs={"A": "private-1"})
    sandbox.files.write("a", "private-2")
    command = sandbox.commands.run(
        "echo $A $B; cat a -", envs={"B": "private-3"}, background=True, stdin=True
    )
    command.send_stdin("private-4")
    command.close_stdin()
    assert command.wait().stdout.count("private") == 4
    assert "private" not in json.dumps(berm.events(sandbox.sandbox_id))


def test_a_long_command_is_recorded_in_part_and_marked(berm, sandbox):
    sh(sandbox, "true #" + "é" * 50_000)
    detail = berm.events(sandbox.sandbox_id)[2]["detail"]
    assert detail["argv_cut"]
    assert detail["argv"][-1].startswith("true #éé")
    assert len(detail["argv"][-1].encode()) <= 4096


def test_changes_to_keys_and_refusals_are_recorded(berm):
    berm.token()
    before = last_seq(berm)
    berm.cli("key", "create", "audited", "--role", "viewer")
    with control(berm, berm.client_environment("--key", "audited")["E2B_API_KEY"]) as viewer:
        assert viewer.post("/v2/sandboxes", json={"templateID": "base"}).status_code == 403
    with pytest.raises(SandboxException):
        berm.create(template="unlisted")
    berm.cli("key", "rotate", "audited")
    berm.cli("key", "revoke", "audited")
    assert [
        (kind, key, detail.get("name") or detail["reason"]["code"])
        for kind, key, detail in recorded(berm, before)
    ] == [
        ("key.create", "local", "audited"),
        ("key.token", "local", "audited"),
        ("refusal", "audited", "role_denied"),
        ("refusal", "default", "policy_denied"),
        ("key.rotate", "local", "audited"),
        ("key.revoke", "local", "audited"),
    ]


def test_wrong_keys_are_counted_without_flooding_the_record(own_berm):
    own_berm.serve()
    attempts = 0
    with control(own_berm, "wrong") as client:
        while len(rows := own_berm.query("SELECT detail FROM events WHERE type = 'login.rejected'")) < 2:
            assert client.get("/v2/sandboxes").status_code == 401
            attempts += 1
    assert sum(json.loads(detail)["count"] for (detail,) in rows) == attempts > 2
