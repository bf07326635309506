"""`berm policy explain`, `diff` and `suggest`."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PACKAGES, SANITIZED, machine, wait_until

SHIPPED = (Path(__file__).parents[2] / "packaging/config/policies/default.yaml").read_text()
RULES = """\
version: 1
egress:
  - host: api.test
    methods: [POST]
    paths: [/v1/*]
    secrets: [{name: key, header: X-Key}]
  - host: "*.test"
    methods: [GET]
"""


def policy_file(berm, name, text):
    path = berm.config / "policies" / f"{name}.yaml"
    path.write_bytes(text.encode())
    return path


def apply(patch, path):
    subprocess.run(["patch", "--fuzz=0", "--quiet", path], input=patch, check=True)


def gains(berm, old, new):
    return [
        line.split(": ", 1)[1] for line in berm.cli("policy", "diff", old, new, status=1).stdout.splitlines()
    ]


@pytest.mark.skipif(SANITIZED, reason="sanitizers add libraries")
def test_berm_itself_loads_few_libraries():
    needed = re.findall(
        r"\[lib([a-z]+)", subprocess.check_output(["readelf", "-d", machine.BUILD / "berm"], text=True)
    )
    assert set(needed) - {"llhttp"} == {"c", "jansson"}


def test_check_shows_the_rules(own_berm):
    policy_file(own_berm, "rules", RULES)
    shown = own_berm.cli("policy", "check", "rules").stdout
    assert "egress[1]  api.test; ports 80, 443; methods POST; paths /v1/*; secrets key\n" in shown


def test_explain_names_the_rule(own_berm):
    path = policy_file(own_berm, "rules", RULES)

    def explain(*request, status):
        return own_berm.cli("policy", "explain", "rules", *request, status=status).stdout

    allowed = explain("post", "https://API.test./v1/items?x=1", status=0)
    assert allowed.startswith(f"allowed by egress[1] ({path}:3)") and "key, in x-key" in allowed
    second = json.loads(explain("GET", "https://api.test", "--json", status=0))
    assert (second["rule"], second["line"], second["secrets"]) == ("egress[2]", 7, [])
    for request, rule in [
        ("POST http://api.test/v1/items", "egress[1].secrets"),
        ("POST https://api.test/v1/../admin", "egress[1].paths"),
        ("PUT https://docs.test/", "egress[2].methods"),
        ("GET https://docs.test:8443/", "egress[2].ports"),
        ("GET https://api.test@example.com/", "egress"),
    ]:
        assert explain(*request.split(), status=1).startswith(f"denied by {rule}: ")
    assert explain("GET", "api.test", status=2) == explain("https://api.test", "GET", status=2) == ""
    assert not (own_berm.state / "server").exists()


def test_diff_answers_by_its_status(own_berm):
    policy_file(own_berm, "old", RULES)
    new = policy_file(own_berm, "new", RULES.replace("[GET]", "[GET, PUT]"))
    assert own_berm.cli("policy", "diff", "old", new, status=1).stdout == (
        "+ egress[2]: PUT with any path on *.test port 80,443\n"
    )
    (lost,) = json.loads(
        own_berm.cli("policy", "diff", "/dev/stdin", "old", "--json", input=new.read_text()).stdout
    )
    assert (lost["change"], lost["field"]) == ("lost", "egress[2]")
    assert own_berm.cli("policy", "diff", "new", new).stdout == ""
    assert "absent" in own_berm.cli("policy", "diff", "old", "absent", status=2).stderr
    new.write_text("version: 1\nroot: flase\n")
    assert "new.yaml:2" in own_berm.cli("policy", "diff", "old", "new", status=2).stderr


def test_a_denial_leads_to_the_narrowest_patch_in_any_layout(online, internet):
    host = internet.host("api.test")
    internet.host("inner.test")
    rule = json.dumps(host.rule(methods=["GET"]))
    name = online.write_policy("narrow", egress=[json.loads(rule), {"host": "inner.test"}])
    script = """curl -sg -d x https://api.test/a 'https://api.test/b?token=hidden' 'https://api.test/"],x:*'
        curl -s -g -X PUT 'https://api.test/"],{a:b}'; curl -s https://null.test http://inner.test
        getent hosts only-asked.test"""
    shown = online.cli("run", "--policy", name, "--", "bash", "-c", script, status=None).stderr
    sandbox_id = re.search(r"berm policy suggest ([a-z0-9]{20})", shown)[1]

    path = online.config / "policies" / f"{name}.yaml"
    original = path.read_text()
    done = online.cli("policy", "suggest", sandbox_id, text=False)
    assert path.read_text() == original
    for note in (b"only-asked.test", b"exact path", b"is not a public address", f"| patch '{path}'".encode()):
        assert note in done.stderr
    apply(done.stdout, path)
    inner = internet.names["inner.test"][0]
    assert json.loads(path.read_text())["egress"] == [
        {"host": "inner.test", "ports": [80], "addresses": [inner]},
        *json.loads(original)["egress"],
        host.rule(ports=[443], methods=["POST"], paths=["/a", "/b"]),
        host.rule(ports=[443], methods=["PUT"], paths=['/"],{a:b}']),
        {"host": "null.test", "ports": [443]},
    ]
    assert online.cli("policy", "suggest", sandbox_id).stdout == ""
    again = "curl -fs -d x https://api.test/a && curl -fs http://inner.test"
    wait_until(lambda: online.run(again, "--policy", name).exit_code == 0)

    both = f"{rule}, {{host: inner.test}}"
    for layout in [
        f"version: 1\negress:\n  - {rule}\n  # Größe\n  - host: inner.test  # x\n\n# Next\nroot: true\n",
        f"\ufeffversion: 1\r\negress:\r\n- {rule}\r\n- host: inner.test",
        f"---\negress: [{both}, ]  # ]\nversion: 1\n...\n",
        f"version: 1\negress: [\n  {both}  # last\n]",
        f"\ufeff{{version: 1, egress: [{both}]}}",
    ]:
        other = policy_file(online, "layout", layout)
        apply(online.cli("policy", "suggest", sandbox_id, "--policy", "layout", text=False).stdout, other)
        assert online.cli("policy", "diff", name, other).stdout == "", layout
        assert "\r" not in layout or not re.search(rb"[^\r]\n", other.read_bytes())
    for layout in ["version: 1", "version: 1\r\n# End", "egress: []  # None\nversion: 1\n", '{"version": 1}']:
        other = policy_file(online, "layout", layout)
        apply(online.cli("policy", "suggest", sandbox_id, "--policy", "layout", text=False).stdout, other)
        online.cli("policy", "explain", other, "GET", "https://null.test")

    policy_file(online, "layout", "version: 1\regress:\r- host: a.test\rroot: true\r")
    refused = online.cli("policy", "suggest", sandbox_id, "--policy", "layout", status=1)
    assert refused.stdout == "" and "by hand" in refused.stderr and "null.test" in refused.stderr


@pytest.fixture
def tools(tmp_path):
    """Variables under which pip, npm and apt know nothing of this machine's settings."""
    if not all(map(shutil.which, ["npm", "apt-get"])):
        pytest.skip("needs npm and apt")
    for name in ("home", "bin"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/python3").symlink_to(Path(sys.executable).resolve())
    (tmp_path / "mirrors").write_text("http://second.test/debian\tpriority:1\n")
    (tmp_path / "sources.list").write_text(
        "deb http://ann:hunter2@apt.test/debian stable main\n"
        f"deb mirror+file:{tmp_path}/mirrors stable main\n"
    )
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc::sourcelist "{tmp_path}/sources.list"; Dir::Etc::sourceparts "/dev/null";'
    )
    (tmp_path / "npmrc").write_text(
        "registry=https://npm.test/\n@own:registry=https://ann:hunter2@own.test:8443/\n"
    )
    return {
        "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": str(next(PACKAGES.glob("pip-*.whl"))),
        "PIP_CONFIG_FILE": "/dev/null",
        "APT_CONFIG": str(tmp_path / "apt.conf"),
        "npm_config_userconfig": str(tmp_path / "npmrc"),
    }


def suggest_registries(berm, name, variables):
    places = {"BERM_STATE": berm.state, "BERM_CONFIG": berm.config}
    command = [berm.programs / "berm", "policy", "suggest", "--registries", "--policy", name]
    done = subprocess.run(command, env=places | variables, capture_output=True, check=True)
    return done.stdout, done.stderr.decode()


def test_pip_install_is_two_commands_away(online, internet, tools, tmp_path):
    (tmp_path / "simple/six").mkdir(parents=True)
    shutil.copy(next(PACKAGES.glob("six-*.whl")), tmp_path / "simple/six")
    mirror = internet.host("mirror.test", folder=tmp_path)
    before, path = policy_file(online, "before", SHIPPED), policy_file(online, "fresh", SHIPPED)
    patch, advice = suggest_registries(
        online, "fresh", tools | {"PIP_INDEX_URL": "https://mirror.test/simple"}
    )
    assert path.read_text() == SHIPPED and not list((tmp_path / "home").iterdir())
    assert (
        b"hunter2" not in patch and "hunter2" not in advice and "npm seems to sign in to own.test" in advice
    )

    apply(patch, path)
    places = [
        f"mirror.test port 443, at {mirror.address}",
        "npm.test port 443",
        "own.test port 8443",
        "apt.test port 80",
        "second.test port 80",
    ]
    assert sorted(gains(online, before, path)) == sorted(
        f"{method} with any path on {place}" for place in places for method in ("GET", "HEAD")
    )
    command = re.search(r"^  berm (run .* pip install )PACKAGE$", advice, re.MULTILINE)[1]
    assert (
        "Successfully installed six" in online.cli(*shlex.split(command), "--ignore-installed", "six").stdout
    )


def test_defaults_come_from_the_tools_and_a_missing_tool_from_the_image(online, internet, tools, tmp_path):
    script = "from pip._internal.models.index import PyPI as p; print(p.netloc, p.file_storage_domain)"
    hosts = subprocess.check_output(["python3", "-Bc", script], env=tools, text=True).split()
    (tmp_path / "bin/npm").write_text("#!/bin/sh\nexit 127\n")
    (tmp_path / "bin/npm").chmod(0o755)
    extra = {"PIP_EXTRA_INDEX_URL": "http://extra.test/Hunter2Hunter2Hunter2/simple"}
    path = policy_file(online, "defaults", SHIPPED)
    patch, advice = suggest_registries(online, "defaults", tools | extra)
    assert (
        "PIP_INDEX_URL" not in advice
        and "Hunter2" not in advice
        and "PIP_TRUSTED_HOST='extra.test'" in advice
    )
    assert "no working npm, so the base image's was asked" in advice

    apply(patch, path)
    images_registry = online.run("npm config get registry").stdout.strip()
    for url in [*(f"https://{host}/" for host in hosts), images_registry]:
        online.cli("policy", "explain", "defaults", "GET", url)
        online.cli("policy", "explain", "defaults", "PUT", url, status=1)
