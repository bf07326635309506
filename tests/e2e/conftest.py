import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest
from harness import Berm
from harness.internet import Internet


def pytest_sessionstart(session):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("run these through scripts/test, which gives them a network with only loopback")
    # A run in the background, or under nohup, inherits these as ignored, and would pass that on to `berm`.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    # Whatever a test forgets to point at its own server must not default to E2B's cloud.
    nowhere = "http://127.0.0.1:9"
    os.environ.update(
        E2B_API_URL=nowhere, E2B_SANDBOX_URL=nowhere, E2B_VOLUME_API_URL=nowhere, E2B_DOMAIN="localhost:9"
    )


@pytest.fixture(scope="session")
def shared_berm():
    installation = Berm()
    try:
        yield installation.serve()
    finally:
        installation.close()


@pytest.fixture
def berm(shared_berm):
    """A running server that tests share. Each test's sandboxes end with it."""
    yield shared_berm
    shared_berm.kill_all()


@pytest.fixture
def own_berm():
    """An installation for one test, not started yet."""
    installation = Berm()
    yield installation
    installation.close()


@pytest.fixture
def sandbox(berm):
    """An `e2b.Sandbox` under the default policy."""
    return berm.create()


@pytest.fixture(scope="session")
def shared_internet():
    with tempfile.TemporaryDirectory() as folder:
        # The gateway's user reads the certificate from here.
        Path(folder).chmod(0o755)
        internet = Internet(Path(folder))
        yield internet
        internet.close()


@pytest.fixture
def internet(shared_internet):
    """Makes test hosts, which end with the test. A server reaches them with `upstream=internet.settings`."""
    yield shared_internet
    shared_internet.reset()


@pytest.fixture(scope="session")
def shared_online(shared_internet):
    installation = Berm()
    try:
        installation.configure(upstream=shared_internet.settings)
        yield installation.serve()
    finally:
        installation.close()


@pytest.fixture
def online(shared_online, internet):
    """Like `berm`, with the test hosts outside: `online.create(online.policy(egress=[host.rule()]))`."""
    yield shared_online
    shared_online.kill_all()
