"""E2B's protocol spoken directly, for what its SDKs cannot send or do not show."""

import base64
import contextlib
import json
import struct

import httpx

from .machine import patience

END_OF_STREAM = 2


def control(berm, token=None):
    """A client of the control plane, with the default agent key unless another token is given."""
    headers = {"X-API-Key": token or berm.token()}
    return httpx.Client(base_url=berm.url, headers=headers, timeout=patience(60))


def envelope(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def frames(chunks):
    """Yields (first byte, payload). Connect's streams and berm's own are framed alike."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= 5 and len(pending) >= (end := 5 + int.from_bytes(pending[1:5])):
            yield pending[0], bytes(pending[5:end])
            del pending[:end]
    assert not pending, "the stream ends within a frame"


def bash(script, **fields):
    """The request that starts a script."""
    return {"process": {"cmd": "/bin/bash", "args": ["-c", script]}, "stdin": False} | fields


def output_of(messages):
    """Yields (stream, bytes) from a command's messages."""
    for message in messages:
        for stream, text in message.get("event", {}).get("data", {}).items():
            yield stream, base64.b64decode(text)


class Envd(httpx.Client):
    """A client of one sandbox, addressed by headers."""

    def __init__(self, berm, sandbox):
        self.token = sandbox.connection_config.sandbox_headers["X-Access-Token"]
        headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": self.token}
        super().__init__(base_url=berm.url, headers=headers, timeout=patience(60))

    def process(self, method, **message):
        return self.post(f"/process.Process/{method}", json=message)

    def filesystem(self, method, **message):
        return self.post(f"/filesystem.Filesystem/{method}", json=message)

    @contextlib.contextmanager
    def messages(self, path, request, headers=None):
        """A streamed call's messages, the last being {"trailer": ...}. `request` is a message or bytes."""
        content = envelope(request) if isinstance(request, dict) else request
        headers = {"Content-Type": "application/connect+json"} | (headers or {})
        with self.stream("POST", path, content=content, headers=headers) as reply:
            reply.raise_for_status()
            yield (
                {"trailer": json.loads(text)} if flags == END_OF_STREAM else json.loads(text)
                for flags, text in frames(reply.iter_raw())
            )

    def start(self, request, headers=None):
        return self.messages("/process.Process/Start", request, headers)

    def attach(self, **selector):
        return self.messages("/process.Process/Connect", {"process": selector})

    def run(self, request, headers=None):
        with self.start(request, headers) as messages:
            return list(messages)

    def detach(self, request):
        """Starts a command, leaves it without a reader, and returns its pid."""
        with self.start(request) as messages:
            return next(messages)["event"]["start"]["pid"]
