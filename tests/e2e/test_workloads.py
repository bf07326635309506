"""Ordinary programs work under the default policy, as `user`, with no flags but to find the packages."""

from pathlib import Path

import pytest
from harness import PACKAGES

PROGRAMS = Path(__file__).parent / "programs"
LOCAL_WHEELS = "--no-index --find-links /packages"


@pytest.fixture
def run(berm):
    """The lines that a script prints. Each of its commands must succeed."""

    def run_script(script, *options):
        mounts = ["--mount", f"{PACKAGES}:/packages", "--mount", f"{PROGRAMS}:/programs"]
        result = berm.run(f"set -euo pipefail\n{script}", *mounts, "--timeout", "150s", *options, timeout=160)
        assert result.exit_code == 0, result
        return result.stdout.splitlines()

    return run_script


def version_of(package):
    (wheel,) = PACKAGES.glob(f"{package}-*.whl")
    return wheel.name.split("-")[1]


def test_python_concurrency(run):
    assert run("python /programs/concurrency.py") == [
        "threads 5050",
        "asyncio woken",
        "fork 5050",
        "spawn 5050",
        "forkserver 5050",
        "shared 42",
        "http 200",
    ]


@pytest.mark.slow
def test_pip_installs_and_upgrades(run):
    lines = run(f"""
        pip install {LOCAL_WHEELS} cowsay >&2
        pip install {LOCAL_WHEELS} --upgrade pip packaging >&2
        cowsay -t installed | grep -o installed
        sudo python3 -c 'import cowsay, packaging; print(packaging.__version__)'
        pip --version | cut -d' ' -f2
        pip uninstall --yes cowsay >&2
        test ! -e /usr/local/bin/cowsay
    """)
    assert lines == ["installed", version_of("packaging"), version_of("pip")]


@pytest.mark.slow
def test_a_virtual_environment(run):
    lines = run(f"""
        python -m venv env && . env/bin/activate
        pip install {LOCAL_WHEELS} six >&2
        python -c 'import six; print(six.__file__)'
    """)
    assert lines[0].startswith("/home/user/env/")


def test_numpy(run):
    program = "import numpy as n; a = n.eye(300) * 2; print(n.trace(n.linalg.inv(a @ a)))"
    assert run(f"python -c '{program}'", "--image", "workloads") == ["75.0"]


def test_node_concurrency(run):
    assert run("node /programs/concurrency.js") == [
        "worker 42",
        "child ran",
        "watch note",
        "http served",
        "interfaces lo",
    ]


@pytest.mark.slow
def test_npm_installs_globally_and_locally(run):
    lines = run("""
        npm install -g /packages/semver-*.tgz >&2
        semver --increment minor 1.2.3
        mkdir app && cd app
        echo '{"scripts": {"test": "semver 2.0.0"}}' > package.json
        npm install --offline /packages/semver-*.tgz >&2
        npm test --silent
        node -p 'require("semver").major("3.1.4")'
    """)
    assert lines == ["1.3.0", "2.0.0", "3"]


def test_git(run):
    lines = run("""
        git init -q origin && cd origin
        echo content > file && git add file
        git -c user.name=Test -c user.email=test@example.com commit -qm First
        git gc -q && cd ..
        git clone -q file://$PWD/origin copy
        git -C copy fsck && git -C copy log --format=%s && cat copy/file
    """)
    assert lines == ["First", "content"]


def test_gcc_and_make(run):
    lines = run(r"""
        echo '#include <pthread.h>
              #include <stdio.h>
              void *work(void *text) { puts(text); return 0; }
              int main(void) { pthread_t t; pthread_create(&t, 0, work, "C"); pthread_join(t, 0); }' > a.c
        echo '#include <cstdio>
              int main() { try { throw "C++"; } catch (const char *text) { std::puts(text); } }' > b.cc
        make -s -j2 a b && ./a && ./b
    """)
    assert lines == ["C", "C++"]


def test_apt(run):
    lines = run("""
        cd /packages && deb=$(echo hello_*.deb)
        { dpkg-deb --field $deb
          echo "Filename: ./$deb"
          echo "Size: $(stat -c %s $deb)"
          echo "SHA256: $(sha256sum < $deb | cut -d' ' -f1)"; } > Packages
        echo 'deb [trusted=yes] copy:/packages ./' | sudo tee /etc/apt/sources.list >&2
        sudo apt-get update >&2
        sudo apt-get install -y hello >&2
        hello
        sudo apt-get purge -y hello >&2
        test ! -e /usr/bin/hello
    """)
    assert lines == ["Hello, world!"]


@pytest.mark.slow
def test_headless_chromium(run):
    script = """
        echo '<body><script>document.body.textContent = "sum " + 6 * 7</script>' > page.html
        chromium --headless --no-sandbox --dump-dom --screenshot=page.png page.html | grep -o 'sum 42'
        head -c 4 page.png | tail -c 3
    """
    assert run(script, "--image", "workloads") == ["sum 42", "PNG"]
