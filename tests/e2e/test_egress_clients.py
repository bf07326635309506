"""Ordinary clients work through the gateway, with no proxy variables and no flags."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
from harness import PACKAGES, SANITIZED, attempt, sh

PROGRAMS = Path(__file__).parent / "programs"
GETS = {"methods": ["GET", "HEAD"]}
URLS = "https://inspected.test/ https://spliced.test/ https://impostor.test/"
TWO_TRUSTED = ["200", "200", "untrusted"]

PYTHON = """
import httpx, requests, sys, urllib.request
for get in (lambda url: urllib.request.urlopen(url).status, lambda url: requests.get(url).status_code,
            lambda url: httpx.get(url).status_code):
    for url in sys.argv[1:]:
        try:
            print(get(url))
        except Exception as error:
            print("untrusted" if "CERTIFICATE_VERIFY_FAILED" in str(error) else error)
"""
NODE = """
for (const url of process.argv.slice(2))
    console.log(await fetch(url).then(reply => String(reply.status),
                                      error => /VERIFY/.test(error.cause.code) ? "untrusted" : error));
"""
CURL = f"""
for url in {URLS}; do
    status=$(curl -so /dev/null -w '%{{http_code}}' $url) && echo $status ||
        {{ [ $? = 60 ] && echo untrusted; }}
done
"""
# git-lfs is written in Go, and leaves the choice of roots to Go's library.
GO = f"""
cd $(mktemp -d) && git init -q
for url in {URLS}; do
    said=$(git -c lfs.url=$url lfs locks 2>&1) && echo 200 || {{ [[ $said = *x509* ]] && echo untrusted; }}
done
"""


class World:
    """A host that the gateway inspects, one that it splices, and one whose certificate nobody trusts."""

    def __init__(self, online, internet, folder):
        self.online, self.folder = online, folder
        self.inspected = internet.host("inspected.test", folder=folder)
        self.spliced = internet.host("spliced.test", folder=folder)
        self.impostor = internet.host("impostor.test", certificate=trustme.CA().issue_cert("impostor.test"))

    def sandbox(self, image="base"):
        rules = [self.inspected.rule(**GETS), self.spliced.rule(), self.impostor.rule()]
        return self.online.create(self.online.policy(images=[image], egress=rules), template=image)

    def fetched(self, suffix):
        """The names of the hosts that served such a file, over TLS."""
        hosts = (self.inspected, self.spliced)
        return [
            host.name for host in hosts if any(s.tls and s.target.endswith(suffix) for s in host.requests)
        ]


@pytest.fixture
def world(online, internet, tmp_path):
    return World(online, internet, tmp_path)


def publish(folder, pattern):
    (package,) = PACKAGES.glob(pattern)
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(package, folder))


def test_curl_python_node_and_go(world):
    for host in (world.inspected, world.spliced):
        host.routes["/locks"] = lambda call: call.reply("{}", headers={"Content-Type": "application/json"})
    sandbox = world.sandbox("workloads")
    sandbox.files.write("/tmp/get.py", PYTHON)
    sandbox.files.write("/tmp/get.mjs", NODE)
    sandbox.files.write("/tmp/all", f"{CURL}python /tmp/get.py {URLS}; node /tmp/get.mjs {URLS}{GO}")
    for prefix in ("", "sudo"):
        assert sh(sandbox, f"{prefix} bash /tmp/all").splitlines() == 6 * TWO_TRUSTED, prefix
    assert world.impostor.requests == []


@pytest.mark.slow
def test_java_trusts_from_the_start_and_after_its_keystore_is_made_anew(world):
    sandbox = world.sandbox("workloads")
    sandbox.files.write("/tmp/Fetch.java", (PROGRAMS / "Fetch.java").read_text())
    result = attempt(sandbox, f"java /tmp/Fetch.java {URLS}")
    assert (result.stdout.split(), result.stderr) == (TWO_TRUSTED, "")

    # With the password, keytool checks the store's digest.
    ours = "keytool -list -cacerts -storepass changeit | grep -A1 berm- | cut -d, -f1 | grep -v ^-- | sort"
    written = sh(sandbox, ours)
    assert written.count("debian:berm-") == 2
    # What the package does when it is first installed.
    sh(
        sandbox,
        "rm /etc/ssl/certs/java/cacerts && touch /var/lib/ca-certificates-java/fresh &&"
        "dpkg-trigger --no-await update-ca-certificates-java && dpkg --triggers-only --pending",
        user="root",
    )
    assert sh(sandbox, ours) == written


@pytest.mark.slow
def test_chromium(world):
    scripts = "".join(f'<script src="{url}name.js"></script>' for url in URLS.split())
    (world.folder / "index.html").write_text(f"<body>{scripts}")
    for host in (world.inspected, world.spliced, world.impostor):
        host.routes["/name.js"] = lambda call: call.reply(f"document.write('[{call.server.name}]')")
    page = sh(
        world.sandbox("workloads"), "chromium --headless --no-sandbox --dump-dom https://inspected.test/"
    )
    assert ("[inspected.test]" in page, "[spliced.test]" in page, "[impostor.test]" in page) == (
        True,
        True,
        False,
    )


@pytest.mark.slow
def test_pip_and_uv_install(world):
    for name in ("six", "cowsay"):
        publish(world.folder / "simple" / name, f"{name}-*.whl")
    sandbox = world.sandbox()
    sandbox.files.write("/tmp/uv", Path(sys.executable).with_name("uv").read_bytes())
    script = """set -e; chmod +x /tmp/uv
        pip install --index-url https://inspected.test/simple --target one six >&2
        sudo pip install --index-url https://spliced.test/simple cowsay >&2
        /tmp/uv pip install --index-url https://spliced.test/simple --target two six
        sudo /tmp/uv pip install --index-url https://inspected.test/simple --target two cowsay
        ls -d one/six.py two/six.py two/cowsay; cowsay -t moo | grep -o moo"""
    assert sh(sandbox, script).split() == ["one/six.py", "two/cowsay", "two/six.py", "moo"]
    assert world.fetched(".whl") == ["inspected.test", "spliced.test"]


@pytest.mark.slow
def test_npm_installs(world):
    archive = publish(world.folder, "semver-*.tgz")
    version = archive.stem.removeprefix("semver-")
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()

    def describe(call):
        dist = {"tarball": f"https://{call.server.name}/{archive.name}", "integrity": integrity}
        versions = {version: {"name": "semver", "version": version, "dist": dist}}
        call.reply(json.dumps({"name": "semver", "dist-tags": {"latest": version}, "versions": versions}))

    world.inspected.routes["/semver"] = world.spliced.routes["/semver"] = describe
    script = """set -e
        npm install --registry https://inspected.test semver >&2
        sudo npm install --registry https://spliced.test --global semver >&2
        node -p 'require("semver").major("3.1.4")'; semver --increment minor 1.2.3"""
    assert sh(world.sandbox(), script).split() == ["3", "1.3.0"]
    assert world.fetched(".tgz") == ["inspected.test", "spliced.test"]


def serve_git(folder, authorization=None):
    """A route that speaks git's smart protocol."""

    def route(call):
        seen = call.seen
        if seen.headers["Authorization"] != authorization:
            call.reply(status=401, headers={"WWW-Authenticate": "Basic"})
            return
        path, _, query = seen.target.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": seen.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": seen.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": seen.headers.get("Content-Type", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=seen.body, env=os.environ | request)
        head, body = output.split(b"\r\n\r\n", 1)
        call.reply(body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))

    return route


def test_git_clones_with_a_secret_that_it_never_has(world):
    online, private, public = world.online, world.inspected, world.spliced
    script = """git init -q repo && cd repo && echo content > file && git add file &&
                git -c user.name=Test -c user.email=test@example.com commit -qm First"""
    subprocess.run(script, shell=True, check=True, cwd=world.folder)
    online.cli("secret", "set", "git-token", input="dummy-git-token")
    private.routes["*"] = serve_git(
        world.folder, "Basic " + base64.b64encode(b"git:dummy-git-token").decode()
    )
    public.routes["*"] = serve_git(world.folder)

    assert attempt(world.sandbox(), "git clone https://inspected.test/repo").exit_code == 128
    rules = [private.rule(secrets=[{"name": "git-token", "basic_user": "git"}]), public.rule()]
    script = """git clone -q https://inspected.test/repo one &&
                sudo git clone -q https://spliced.test/repo two &&
                git -C one fsck && cat one/file two/file && ! grep -r dummy-git-token one"""
    assert sh(online.create(online.policy(egress=rules)), script) == "content\ncontent"


@pytest.mark.slow
def test_apt_updates_and_installs(world):
    deb = publish(world.folder, "hello_*.deb")
    fields = subprocess.check_output(["dpkg-deb", "--field", deb], text=True)
    digest = hashlib.sha256(deb.read_bytes()).hexdigest()
    index = f"{fields}Filename: {deb.name}\nSize: {deb.stat().st_size}\nSHA256: {digest}\n"
    (world.folder / "Packages").write_text(index)
    script = """set -e
        use() { echo "deb [trusted=yes] $1 ./" | sudo tee /etc/apt/sources.list; sudo apt-get update; }
        for url in http://inspected.test http://spliced.test https://spliced.test; do
            use $url; apt-get download hello; rm hello_*.deb
        done >&2
        { use https://inspected.test; sudo apt-get install -y hello; } >&2
        hello"""
    assert sh(world.sandbox(), script) == "Hello, world!"
    assert world.fetched(".deb") == ["inspected.test", "spliced.test"]


@pytest.mark.slow
def test_trust_survives_update_ca_certificates(world):
    sandbox = world.sandbox()
    count = "grep -c BEGIN /etc/ssl/certs/ca-certificates.crt"
    before = sh(sandbox, count)
    assert int(before) > 100
    sh(sandbox, "sudo update-ca-certificates --fresh")
    assert sh(sandbox, count) == before
    assert sh(sandbox, CURL).split() == TWO_TRUSTED


def test_the_ca_alone_is_trusted_on_the_smallest_disk(berm):
    """This server has no `upstream.ca_file`, and its gateway answers for a host that is not allowed."""
    sandbox = berm.create(berm.policy(limits={"disk": "16MiB"}))
    sandbox.files.write("/tmp/get.mjs", NODE)
    script = "curl -so /dev/null -w '%{http_code} ' https://a.test; node /tmp/get.mjs https://a.test"
    assert sh(sandbox, script) == "403 403"


def test_a_callers_variables_win(berm):
    sandbox = berm.create(envs={"SSL_CERT_FILE": "/mine"})
    assert (
        sh(sandbox, "echo $SSL_CERT_FILE $REQUESTS_CA_BUNDLE") == "/mine /etc/ssl/certs/ca-certificates.crt"
    )


@pytest.mark.skipif(SANITIZED, reason="the sanitized agent needs glibc in the image")
@pytest.mark.parametrize(
    ("files", "roots"),
    [
        ({}, ""),
        (
            {"etc/pki/tls/certs/ca-bundle.crt": "its roots", "etc/ssl/certs/java/cacerts": "not JKS"},
            "its roots",
        ),
    ],
    ids=["no roots", "another layout"],
)
def test_other_images_get_the_ca_too(berm, tmp_path, files, roots):
    for name, text in (files | {"etc/passwd": "root:x:0:0::/:/bin/sh\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    digest = hashlib.sha256(roots.encode()).hexdigest()
    images, name = berm.state / "images", f"bare-{digest[:8]}"
    subprocess.run(
        [
            "mke2fs",
            "-qt",
            "ext4",
            "-b4096",
            "-O^has_journal",
            "-d",
            tmp_path,
            images / f"{digest}.ext4",
            "8M",
        ],
        check=True,
    )
    manifest = {"format": 1, "digest": digest, "user": "root", "workdir": "", "env": {}}
    (images / f"{name}.json").write_text(json.dumps(manifest))

    read = berm.create(berm.policy(images=[name]), template=name).files.read
    authority = read("/etc/ssl/certs/berm-1.pem")
    assert authority.startswith("-----BEGIN CERTIFICATE-----")
    assert read("/etc/ssl/certs/ca-certificates.crt") == f"{roots}\n{authority}"
    assert {path: read(f"/{path}") for path in files} == files
