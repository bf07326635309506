"""docs/openapi.yaml against the real server."""

import json
import re
from pathlib import Path

from harness.raw_http import exchange, head

DOCUMENT = (Path(__file__).parents[2] / "docs/openapi.yaml").read_text()


def children(text, indent):
    """{name: its text} for the keys at that indentation of a block of YAML."""
    pieces = re.split(rf"^ {{{indent}}}\"?([^\s\"-][^\s\"]*?)\"?:(?=\s)", text, flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


SECTIONS = children(DOCUMENT, 0)
SHARED_RESPONSES = children(children(SECTIONS["components"], 2)["responses"], 4)
OPERATIONS = {
    f"{method.upper()} {path}": children(children(operation, 6)["responses"], 8)
    for path, methods in children(SECTIONS["paths"], 2).items()
    for method, operation in children(methods, 4).items()
    if method != "parameters"
}


def content_type(response):
    if shared := re.search(r"#/components/responses/(\w+)", response):
        response = SHARED_RESPONSES[shared[1]]
    return next(iter(re.findall(r"^ +(application/\S+):", response, re.MULTILINE)), None)


def test_every_route_answers_as_documented(berm):
    names = {"name": "documented"}
    seen = set()

    def check(operation, reply):
        documented = OPERATIONS[operation].get(str(reply.status_code))
        assert documented, f"{operation} gave {reply.status_code}"
        assert reply.headers.get("Content-Type") == content_type(documented), operation
        seen.add((operation, str(reply.status_code)))
        return reply

    def call(operation, **options):
        method, path = operation.split()
        path = "/berm/v1" + path.format(**names)
        assert exchange(berm, head(f"{method} {path}"))[0] == 401
        return check(operation, berm.admin.request(method, path, **options))

    call("GET /info")
    for _ in range(2):
        call("POST /keys", json={"name": "documented"})
    call("GET /keys")
    call("POST /keys/{name}/tokens")
    call("POST /keys/{name}/tokens", json={"policy": "another"})
    call("POST /keys/{name}/rotate")
    call("DELETE /keys/{name}")

    older = call("POST /sandboxes", json={}).json()["id"]
    names["id"] = call("POST /sandboxes", json={}).json()["id"]
    token = call("GET /sandboxes", params={"limit": 1}).headers["X-Next-Token"]
    assert [one["id"] for one in call("GET /sandboxes", params={"next": token}).json()] == [older]
    call("GET /sandboxes/{id}")
    call("GET /sandboxes/{id}/events")
    call("PUT /sandboxes/{id}/files", params={"path": "file"}, content=b"content")
    assert call("GET /sandboxes/{id}/files", params={"path": "file"}).content == b"content"
    assert call("GET /sandboxes/{id}/entries", params={"path": "file"}).json()["size"] == 7

    command = {"argv": ["sleep", "100"], "terminal": {"cols": 80, "rows": 24}}
    with berm.admin.stream("POST", f"/berm/v1/sandboxes/{names['id']}/commands", json=command) as stream:
        pieces = check("POST /sandboxes/{id}/commands", stream).iter_bytes()
        start = b""
        while not start.endswith(b"}"):
            start += next(pieces)
        assert (start[0], int.from_bytes(start[1:5])) == (16, len(start) - 5)
        names["pid"] = json.loads(start[5:])["pid"]
        call("GET /sandboxes/{id}/commands/{pid}")
        call("POST /sandboxes/{id}/commands/{pid}/input", content=b"typed")
        call("POST /sandboxes/{id}/commands/{pid}/size", json={"cols": 100, "rows": 30})
        call("POST /sandboxes/{id}/commands/{pid}/signal", json={"signal": 15})
        assert b"".join(pieces).endswith(b'{"exit_code":null,"signal":15,"reason":null,"denials":[]}')

    for _ in range(2):
        call("DELETE /sandboxes/{id}")
    assert seen == {
        (name, status) for name in OPERATIONS for status in OPERATIONS[name] if status != "default"
    }
