"""Requests made from inside a sandbox, and the gateway's record of them."""

import json
import shlex
from dataclasses import dataclass

from .machine import wait_until
from .sandboxes import attempt, sh

# Prepended to a script. `talk` sends raw bytes to HOST:PORT, with TLS unless `sni` is False.
PRELUDE = """
import socket, ssl, sys, time
def dial(host, port=443, sni=None):
    link = socket.create_connection((host, port), timeout=20)
    if sni is False:
        return link
    context = ssl.create_default_context()
    return context.wrap_socket(link, server_hostname=sni or host)
def rest(link):
    return link.makefile("rb").read()
def talk(host, data, port=443, sni=None):
    link = dial(host, port, sni)
    link.sendall(data)
    return rest(link).decode("latin-1")
"""


@dataclass
class Reply:
    status: int  # 0 if there was none
    head: str
    body: str

    def json(self):
        return json.loads(self.body)


def curl(sandbox, url, *options):
    command = shlex.join(["curl", "-sS", "--path-as-is", "-m", "60", "-D", "/dev/stderr", *options, url])
    result = attempt(sandbox, command + " -w '\\n%{http_code}'")
    body, _, status = result.stdout.rpartition("\n")
    return Reply(int(status), result.stderr, body)


def python_command(script):
    return shlex.join(["python", "-uc", PRELUDE + script])


def python(sandbox, script):
    return sh(sandbox, python_command(script))


def details(berm, sandbox, kind):
    return [event["detail"] for event in berm.events(sandbox.sandbox_id) if event["type"] == kind]


def denial(berm, sandbox, **fields):
    """The first recorded denial that has these fields."""

    def find():
        return next(
            (one for one in details(berm, sandbox, "egress.denied") if fields.items() <= one.items()), None
        )

    return wait_until(find, 5)
