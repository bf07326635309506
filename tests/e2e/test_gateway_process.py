"""How the launcher starts, restarts and stops the gateway."""

import os
import pwd
import signal
import stat
import time
from pathlib import Path

import pytest
from harness import patience, wait_until


def owner_and_mode(path):
    return path.owner(), stat.S_IMODE(path.stat().st_mode)


def test_the_gateway_has_a_user_a_folder_and_a_key_of_its_own(berm):
    uid = pwd.getpwnam("berm-gateway").pw_uid
    assert f"Uid:\t{uid}\t{uid}\t{uid}\t" in Path(f"/proc/{berm.gateway_pid}/status").read_text()
    assert owner_and_mode(berm.state / "gateway") == ("berm-gateway", 0o700)
    assert owner_and_mode(berm.state / "gateway.sock") == ("berm-server", 0o600)
    assert owner_and_mode(berm.state / "secrets.sock") == ("root", 0o660)
    assert (berm.state / "secrets.sock").group() == "berm"
    assert owner_and_mode(berm.config / "secrets.key") == ("root", 0o600)
    assert [path.name for path in berm.config.glob("*secrets*")] == ["secrets.key"]


@pytest.mark.parametrize(
    ("contents", "mode", "complaint"),
    [
        (bytes(32), 0o600, "the gateway could not start"),
        (bytes(31), 0o600, "must be a file of 32 bytes"),
        (None, 0o640, "closed to everybody else"),
    ],
    ids=["another", "short", "readable"],
)
def test_a_bad_key_stops_the_start(own_berm, contents, mode, complaint):
    own_berm.serve().stop()
    key = own_berm.config / "secrets.key"
    sound = key.read_bytes()
    key.write_bytes(contents or sound)
    key.chmod(mode)
    try:
        for command, status in (["serve"], 1), (["run", "--", "true"], 125):
            said = own_berm.cli(*command, status=status).stderr
            assert complaint in said
            assert "secrets.key" in said
    finally:
        key.write_bytes(sound)
        key.chmod(0o600)
    assert own_berm.serve().run("echo fine").stdout == "fine\n"


def test_a_setting_that_only_the_gateway_uses_stops_the_start(own_berm):
    own_berm.configure(upstream={"ca_file": str(own_berm.root / "absent.pem")})
    try:
        assert "absent.pem" in own_berm.cli("serve", status=1).stderr
        assert "absent.pem" in own_berm.cli("run", "--", "true", status=125).stderr
    finally:
        own_berm.configure()


def test_a_gateway_that_keeps_dying_is_restarted_ever_more_slowly(own_berm):
    berm = own_berm.serve()
    for _ in range(6):
        pid = berm.gateway_pid
        killed = time.monotonic()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda pid=pid: set(berm.pids("berm-gateway")) - {pid})
    assert 0.6 < time.monotonic() - killed < patience(10)
    assert berm.run("getent hosts a.test").exit_code == 0
