"""`berm policy check`, and that the server reads a policy as it does."""

import json
import shutil
import uuid
from pathlib import Path

import pytest

SHIPPED = Path(__file__).parents[2] / "packaging/config"

PLAIN = """version: 1
images: [base]
root: false
limits:
  cpus: 0.5
  memory: 512MiB
  lifetime: 90m
"""
LIMITS = {
    "cpus": 0.5,
    "memory_bytes": 512 << 20,
    "disk_bytes": 4 << 30,
    "processes": 512,
    "lifetime_ms": 5400000,
}
MEANING = {
    "isolation": "container",
    "images": ["base"],
    "root": False,
    "syscalls": "default",
    "limits": LIMITS,
    "egress": [],
}

SPELLINGS = {
    "plain": PLAIN.encode(),
    "Notepad": PLAIN.replace("\n", "\r\n").rstrip().encode("utf-8-sig"),
    "PowerShell": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "upper case": PLAIN.upper().replace("90M", "90 MIN").encode(),
    "as in Docker": PLAIN.replace("512MiB", "512m").replace("90m", "1h30m").replace("false", "no").encode(),
    "as in Kubernetes": PLAIN.replace("512MiB", '"512Mi"').replace("0.5", "500m").encode(),
    "in words": PLAIN.replace("512MiB", "0.5 GB").replace("90m", "90 minutes").encode(),
    "block list": PLAIN.replace(" [base]", "\n- base").encode(),
    "commented": f"# Für CI\n---\n\n{PLAIN}...\n".replace("false", "false  \t# für alle").encode(),
    "pasted with its indent": "".join(f"    {line}  \n" for line in PLAIN.splitlines()).encode(),
}

# What is replaced, by what, and the line and words of the message.
MISTAKES = [
    ("memory", "mem", 6, "did you mean memory?"),
    ("512MiB", "512", 6, "lacks a unit"),
    ("512MiB", "1MiB", 6, "32 MiB"),
    ("0.5", "0,5", 5, "0,5"),
    ("90m", "1M", 7, "1M"),
    ("false", "flase", 3, "flase"),
    ("  memory", "\tmemory", 6, "indent with spaces"),
    ("  memory", "memory", 7, "indentation"),
    ("  lifetime", "lifetime", 7, "limits"),
    ("root: false", "root:false", 3, "space"),
    ("root: false", "root = false", 3, ":"),
    ("root: false", "root: false\nroot: true", 4, "root"),
    ("[base]", "[“base”]", 2, "curly quotes"),
    ("version: 1", "version: 2", 1, "version"),
    ("root: false", "isolation: gvisor", 3, "gvisor"),
    ("root: false", "isolation: microvm", 3, "microvm"),
    ("root: false", "egress: [{host: API.example.com, meter: a}]", 3, "enforce"),
    ("root: false", "budget: {tree: {usd: 1}}", 3, "enforce"),
    ("root: false", "previews: true", 3, "enforce"),
    ("root: false", "build: true", 3, "enforce"),
    ("root: false", "volumes: true", 3, "enforce"),
    ("root: false", "memory_snapshots: false", 3, "enforce"),
    ("lifetime", "idle", 7, "enforce"),
    ("lifetime", "paused_for", 7, "enforce"),
]


def check(berm, *arguments, **options):
    return json.loads(berm.cli("policy", "check", "--json", *arguments, **options).stdout)


@pytest.fixture
def typed(berm):
    """The file of a new policy, so that no earlier version can stand in for it."""
    path = berm.config / f"policies/typed-{uuid.uuid4().hex}.yaml"
    yield path
    path.unlink()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(berm, typed, spelling):
    typed.write_bytes(SPELLINGS[spelling])
    assert check(berm, typed.stem) == [{"file": str(typed), "error": None, "policy": MEANING}]
    assert (
        json.loads(berm.cli("sandbox", "create", "--policy", typed.stem, "--json").stdout)["limits"] == LIMITS
    )


@pytest.mark.parametrize(("old", "new", "line", "words"), MISTAKES)
def test_a_mistake_is_located_and_stops_every_sandbox(berm, typed, old, new, line, words):
    typed.write_text(PLAIN.replace(old, new))
    message = berm.cli("policy", "check", typed, status=1).stderr.removeprefix("berm: ").strip()
    assert message.startswith(f"{typed}:{line}: ") and words in message.removeprefix(f"{typed}:{line}: ")
    refused = berm.run("echo ran", "--policy", typed.stem)
    assert (refused.exit_code, refused.stdout, refused.reason["code"]) == (125, "", "invalid_policy")
    assert message in refused.reason["message"]


def test_a_change_reaches_only_new_sandboxes(berm, typed):
    typed.write_text(PLAIN)
    earlier = berm.cli("sandbox", "create", "--policy", typed.stem).stdout.strip()
    typed.write_text(PLAIN.replace("false", "true"))
    assert berm.run("sudo whoami", "--policy", typed.stem).stdout == "root\n"
    assert berm.exec(earlier, "sudo whoami").exit_code == 1


def test_the_shipped_files_hold_the_defaults(own_berm, tmp_path):
    shutil.copytree(SHIPPED, own_berm.config, dirs_exist_ok=True)
    (tmp_path / "least.yaml").write_text("version: 1")
    settings, policy = check(own_berm)
    assert (Path(settings["file"]).name, settings["error"]) == ("berm.yaml", None)
    assert policy["policy"] == check(own_berm, "least.yaml", cwd=tmp_path)[0]["policy"]
    assert "memory     2 GiB" in own_berm.cli("policy", "check", "default").stdout
    assert not (own_berm.state / "server").exists()


def test_every_file_is_checked_and_every_mistake_reported(own_berm):
    own_berm.configure(mount_roots=["/srv"])
    own_berm.write_policy("broken", root="perhaps")
    (own_berm.config / "policies/short.yml").write_text(PLAIN)
    (own_berm.config / "policies/Upper.yaml").write_text(PLAIN)
    sound = {Path(file["file"]).stem: file["error"] is None for file in check(own_berm, status=1)}
    assert sound == {"berm": False, "broken": False, "default": True, "short": False, "Upper": False}
    done = own_berm.cli("policy", "check", "absent", "default", "broken", status=1)
    assert "default.yaml: ok" in done.stdout
    assert "absent" in done.stderr and "perhaps" in done.stderr
