import os
import signal
import socket

import pytest
from harness import Berm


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
