"""Programs on each SDK, which know of berm only through their environment."""

import json
import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from e2b import Volume
from harness import NODE, NODE_MODULES, patience
from harness.relay import Relay

HERE = Path(__file__).parent
SDKS = ["sync", "async", "js"]
DOMAIN = "sandboxes.test"


@pytest.fixture
def scripts(tmp_path):
    """The JS programs, where they can import the SDK."""
    shutil.copytree(HERE / "js", tmp_path / "js")
    (tmp_path / "js/node_modules").symlink_to(NODE_MODULES)
    return tmp_path / "js"


def tour(sdk, scripts):
    if sdk == "js":
        return [NODE, scripts / "tour.mjs"]
    return [sys.executable, "-P", HERE / "harness/sdk_tour.py", sdk]


def execute(command, environment):
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=patience(120))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("sdk", SDKS)
def test_the_exports_of_berm_env_are_enough_and_leave_no_address_elsewhere(berm, scripts, sdk):
    addresses = json.loads(execute(tour(sdk, scripts), berm.client_environment()))
    assert len(addresses) == 5
    for address in map(urlsplit, addresses):
        assert address.hostname == "127.0.0.1" or address.hostname.endswith(".localhost")
        assert address.port == urlsplit(berm.url).port


def test_the_exports_cover_volume_contents_too(berm, monkeypatch):
    for name, value in berm.client_environment().items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Exception, match="berm does not have volumes"):
        Volume("id", "data", token=berm.token()).list("/")


@pytest.fixture
def certificate(tmp_path):
    """For *.DOMAIN, with its key, and signed by authority.pem beside it."""

    def issue(name, *options):
        request = f"openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name}"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*request.split(), *files, *options], cwd=tmp_path, check=True, capture_output=True)

    issue("authority", "-addext", "keyUsage=keyCertSign")
    issue(
        "server",
        *("-CA", "authority.pem", "-CAkey", "authority.key"),
        *("-addext", f"subjectAltName=DNS:*.{DOMAIN}", "-addext", "basicConstraints=CA:FALSE"),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    return context


@pytest.mark.parametrize("sdk", SDKS)
def test_host_names_work_behind_a_proxy_that_ends_tls(berm, sandbox, scripts, certificate, tmp_path, sdk):
    host = f"49983-{sandbox.sandbox_id}.{DOMAIN}"
    (tmp_path / "hosts").write_text(f"127.0.0.1 api.{DOMAIN} {host}\n")
    with_hosts = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"']
    with Relay(berm, tls=certificate) as relay:
        environment = {
            "PATH": os.environ["PATH"],
            "E2B_API_KEY": berm.token(),
            "E2B_DOMAIN": f"{DOMAIN}:{relay.port}",
            "SSL_CERT_FILE": tmp_path / "authority.pem",
            "NODE_EXTRA_CA_CERTS": tmp_path / "authority.pem",
        }
        command = [*with_hosts, tmp_path / "hosts", *tour(sdk, scripts), sandbox.sandbox_id]
        assert f"https://{host}:{relay.port}" in json.loads(execute(command, environment))


@pytest.mark.parametrize("script", ["control.mjs", "envd.mjs"])
def test_js(berm, scripts, script):
    report = execute([NODE, "--test-reporter=tap", scripts / script], berm.client_environment())
    cases = (scripts / script).read_text().count("\ntest(")
    assert f"# pass {cases}\n" in report
