"""How `berm` finds or starts its server: on demand, `serve`, `env`, `key` and BERM_URL."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import httpx
import pytest
from harness import Berm, patience, wait_until


def remote(berm, token):
    """The environment of a client on another machine."""
    return {"BERM_URL": berm.url, "BERM_API_KEY": token, "BERM_STATE": str(berm.root / "absent")}


def keys(berm):
    return {key["name"]: key for key in json.loads(berm.cli("key", "ls", "--json").stdout)}


def new_key(berm, *arguments):
    return remote(berm, berm.cli("key", "create", *arguments).stdout.strip())


def test_one_server_starts_on_demand_for_many_callers(own_berm):
    callers = [own_berm.popen("run", "echo", number, stdout=PIPE, stderr=PIPE) for number in range(4)]
    # This also shows that the server holds none of their pipes open.
    outputs = [caller.communicate(timeout=patience(60)) for caller in callers]
    assert outputs == [(b"%d\n" % number, b"") for number in range(4)]
    assert own_berm.query("SELECT count(*) FROM events WHERE type = 'server.start'") == [(1,)]
    assert own_berm.admin.get("/berm/v1/info").json()["listening"] is False
    assert "start `berm serve`" in own_berm.cli("env", "--url", "http://127.0.0.1:9").stderr


def test_serve_takes_over_once_commands_are_done(own_berm):
    sandbox_id = own_berm.cli("sandbox", "create").stdout.strip()
    (on_demand,) = own_berm.pids("berm-launcher")
    with own_berm.popen("run", "sh", "-c", "echo ready; cat", stdin=PIPE, stdout=PIPE) as running:
        assert running.stdout.readline() == b"ready\n"
        with own_berm.log.open("a") as log:
            own_berm.launcher = own_berm.popen("serve", stderr=log)
        wait_until(lambda: "taking over" in own_berm.logs())
        assert running.communicate(b"undisturbed")[0] == b"undisturbed"
    assert running.returncode == 0
    own_berm.await_server()
    assert on_demand not in own_berm.pids("berm-launcher")
    assert own_berm.exec(sandbox_id, "echo alive").stdout == "alive\n"


def test_env_may_race_with_serve(own_berm):
    url = own_berm.serve().url
    for _ in range(5):
        own_berm.stop()
        with own_berm.log.open("a") as log:
            own_berm.launcher = own_berm.popen("serve", stderr=log)
        client = own_berm.client_environment()
        own_berm.await_server()
        assert client["BERM_URL"] == url
        own_berm.cli("sandbox", "ls", env=client)


@pytest.mark.slow
def test_a_server_on_demand_leaves_only_when_idle(own_berm, request):
    busy = Berm()
    request.addfinalizer(busy.close)
    busy.cli("sandbox", "create")
    own_berm.cli("run", "true")
    wait_until(lambda: not os.path.lexists(own_berm.state / "berm.sock"), seconds=60)
    wait_until(lambda: not own_berm.pids("berm-launcher") and not own_berm.pids("berm-server"))
    assert busy.pids("berm-server")
    assert own_berm.run("echo again").stdout == "again\n"


def test_a_server_that_cannot_start_says_why(own_berm):
    own_berm.configure(listen="nowhere")
    assert "berm.yaml:1: listen" in own_berm.cli("run", "true", status=125).stderr
    assert own_berm.run("true").reason["code"] == "server_unreachable"
    assert "berm.yaml:1: listen" in own_berm.cli("serve", status=1).stderr
    own_berm.configure()
    assert own_berm.run("true").exit_code == 0


def test_serve_listens_where_it_is_told(own_berm):
    with socket.create_server(("127.0.0.2", 0)) as taken:
        address = f"127.0.0.2:{taken.getsockname()[1]}"
        assert "Address already in use" in own_berm.cli("serve", "--listen", address, status=1).stderr
    assert "nowhere" in own_berm.cli("serve", "--listen", "nowhere", status=None).stderr
    with own_berm.log.open("a") as log:
        own_berm.launcher = own_berm.popen("serve", "--listen", address, stderr=log)
    assert own_berm.await_server()["url"] == f"http://{address}"
    assert httpx.get(f"http://{address}/berm/v1/info").status_code == 401
    assert "already serving" in own_berm.cli("serve", status=1).stderr
    own_berm.stop(signal.SIGINT)


def test_a_server_that_dies_is_never_a_success(own_berm):
    own_berm.serve()
    with own_berm.popen("run", "sh", "-c", "echo ready; sleep 100", stdout=PIPE, stderr=PIPE) as running:
        assert running.stdout.readline() == b"ready\n"
        os.kill(own_berm.server_pid, signal.SIGKILL)
        assert running.wait(patience(20)) == 125
        assert running.stderr.read().startswith(b"berm: ")
    own_berm.assert_clean()


def test_only_the_group_may_use_the_socket(berm):
    def as_nobody(groups, status, env=None):
        with (berm.programs / "berm").open("rb") as program:
            # By descriptor, as the build folder may be closed to other users.
            return berm.cli(
                *("sandbox", "ls"),
                executable=f"/proc/self/fd/{program.fileno()}",
                pass_fds=[program.fileno()],
                user=65534,
                group=65534,
                extra_groups=groups,
                status=status,
                env=env,
            )

    assert "only the group berm" in as_nobody([], status=1).stderr
    assert as_nobody(["berm"], status=0).stdout.startswith("ID")
    elsewhere = {"BERM_STATE": str(berm.root / "absent")}
    assert "only root can start a server" in as_nobody(["berm"], status=1, env=elsewhere).stderr


def test_env_points_every_client_here(berm):
    script = """eval "$("$1" env --key from-env)" && test -z "$E2B_DEBUG$E2B_ACCESS_TOKEN" &&
        test "$E2B_API_URL $E2B_SANDBOX_URL $E2B_VOLUME_API_URL" = "$3 $3 $3" &&
        "$2" -c 'import e2b; print(e2b.Sandbox.create().sandbox_id)' &&
        "$1" sandbox ls && "$1" key ls && "$1" env"""
    shown = subprocess.check_output(
        ["sh", "-c", script, "sh", berm.programs / "berm", sys.executable, berm.url],
        env=berm.environment | {"E2B_DEBUG": "true", "E2B_ACCESS_TOKEN": "old"},
        text=True,
    )
    assert re.search(rf"^{shown.split()[0]} +running +from-env +default ", shown, re.MULTILINE)
    assert re.search(r"^from-env +agent +default +1 ", shown, re.MULTILINE)


def test_env_issues_a_token_each_time(berm):
    policy = berm.write_policy("for-env")
    first, second = (berm.client_environment("--policy", policy) for _ in range(2))
    assert first["BERM_API_KEY"] == first["E2B_API_KEY"] != second["E2B_API_KEY"]
    assert first["E2B_DOMAIN"] == berm.url.replace("http://127.0.0.1", "localhost")
    assert keys(berm)[policy].items() >= {"role": "agent", "policy": policy, "tokens": 2}.items()
    assert berm.run("true", env=first).exit_code == berm.run("true", env=second).exit_code == 0
    assert policy in berm.cli("env", "--key", policy, "--policy", "default", status=1).stderr

    told = berm.client_environment("--url", "https://sandboxes.example.com:8443/")
    assert told["BERM_URL"] == told["E2B_API_URL"] == "https://sandboxes.example.com:8443"
    assert told["E2B_DOMAIN"] == "sandboxes.example.com:8443"


@pytest.mark.parametrize("options", [["--policy", "absent"], ["--url", "http://x/$(id)"], ["--bogus"]])
def test_a_failed_env_leaves_no_way_to_the_cloud(berm, options):
    exports = berm.cli("env", *options, status=None).stdout
    script = 'eval "$1"; echo $? $E2B_API_URL $E2B_SANDBOX_URL $E2B_DOMAIN ${E2B_API_KEY-unset}'
    shown = subprocess.check_output(["sh", "-c", script, "sh", exports], env={"E2B_API_KEY": "cloud"})
    assert shown == b"1 http://127.0.0.1:7411 http://127.0.0.1:7411 localhost:7411 unset\n"


def test_a_key_is_created_rotated_and_revoked(berm):
    old = new_key(berm, "nightly")
    assert "exists" in berm.cli("key", "create", "nightly", status=1).stderr
    sandbox_id = berm.cli("sandbox", "create", env=old).stdout.strip()

    rotated = json.loads(berm.cli("key", "rotate", "nightly", "--json").stdout)
    new = remote(berm, rotated.pop("token"))
    assert rotated == {"name": "nightly", "role": "agent", "policy": "default"}
    assert berm.exec(sandbox_id, "true", env=old).reason["code"] == "unauthenticated"
    assert berm.exec(sandbox_id, "true", env=new).exit_code == 0
    for path in Path(berm.state, "server").iterdir():
        assert new["BERM_API_KEY"].encode() not in path.read_bytes()

    berm.cli("key", "revoke", "nightly")
    assert "nightly" not in keys(berm)
    assert "not valid" in berm.cli("sandbox", "ls", env=new, status=1).stderr
    wait_until(lambda: berm.info(sandbox_id)["state"] == "ended")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["create", "Two Words"], 2, "not a name"),
        (["create", "local"], 1, "admin socket"),
        (["create", "unmade", "--role", "owner"], 1, "agent"),
        (["create", "unmade", "--policy", "absent"], 1, "absent"),
        (["rotate", "unmade"], 1, "unmade"),
        (["revoke", "unmade"], 1, "unmade"),
    ],
)
def test_mistakes_with_keys_are_named(berm, arguments, status, words):
    done = berm.cli("key", *arguments, status=status)
    assert done.stdout == "" and words in done.stderr
    assert "unmade" not in keys(berm)


def test_roles_bound_a_remote_client(berm):
    agent, other = new_key(berm, "worker", "--policy", berm.policy(root=False)), new_key(berm, "other")
    viewer, admin = new_key(berm, "watcher", "--role", "viewer"), new_key(berm, "boss", "--role", "admin")
    sandbox_id = berm.cli("sandbox", "create", env=agent).stdout.strip()
    assert berm.run("true", "--policy", "default", env=agent).reason["code"] == "policy_denied"
    for client, sees, acts in ((agent, 1, 1), (other, 0, 0), (viewer, 1, 0), (admin, 1, 1)):
        assert (sandbox_id in berm.cli("sandbox", "ls", env=client).stdout) == sees
        assert berm.exec(sandbox_id, "true", env=client).exit_code == (0 if acts else 125)
    for verb in (["key", "ls"], ["env"]):
        assert "needs admin" in berm.cli(*verb, env=agent, status=1).stderr
        berm.cli(*verb, env=admin)


def test_everything_works_over_tcp(berm, tmp_path):
    client = remote(berm, berm.token())
    (tmp_path / "in").write_bytes(b"x" * 1_000_000)
    result = berm.run("cat - in | wc -c; exit 3", "--mount", "in:in", input="abc", env=client, cwd=tmp_path)
    assert (result.exit_code, result.stdout) == (3, "1000003\n")

    sandbox_id = berm.cli("sandbox", "create", "--mount", "in:in", env=client, cwd=tmp_path).stdout.strip()
    berm.cli("sandbox", "cp", f"{sandbox_id}:in", "out", env=client, cwd=tmp_path)
    assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()
    berm.cli("sandbox", "kill", sandbox_id, env=client)

    for number, status in ((signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        with berm.popen("run", "sh", "-c", "echo ready; sleep 100", stdout=PIPE, env=client) as running:
            assert running.stdout.readline() == b"ready\n"
            running.send_signal(number)
        assert running.returncode == status
    berm.assert_clean()


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"BERM_API_KEY": ""}, "server_unreachable", "BERM_API_KEY"),
        ({"BERM_API_KEY": "e2b_wrong"}, "unauthenticated", "not valid"),
        ({"BERM_API_KEY": "a\r\nX: y"}, "client_error", "BERM_API_KEY"),
        ({"BERM_URL": "http://127.0.0.1:9"}, "server_unreachable", "127.0.0.1"),
        ({"BERM_URL": "https://127.0.0.1:9"}, "server_unreachable", "127.0.0.1"),
        ({"BERM_URL": "127.0.0.1:9"}, "client_error", "BERM_URL"),
    ],
)
def test_a_remote_client_never_falls_back_on_the_socket(berm, changes, code, words):
    result = berm.run("true", env={"BERM_URL": berm.url, "BERM_API_KEY": berm.token()} | changes)
    assert (result.exit_code, result.reason["code"]) == (125, code)
    assert words in result.reason["message"]
