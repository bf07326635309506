"""E2B's control plane."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from e2b import (
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxNotRunningException,
    SandboxQuery,
    SandboxState,
)
from harness import sh, wait_until
from harness.images import derive_image
from harness.wire import control

UNKNOWN_ID = "a" * 20


@pytest.fixture
def api(berm):
    with control(berm) as client:
        yield client


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


def listed(berm, policy="default", **options):
    """The ids on each page."""
    paginator = Sandbox.list(**options, **berm.connection(policy))
    pages = []
    while paginator.has_next:
        pages.append([one.sandbox_id for one in paginator.next_items()])
    return pages


@pytest.mark.parametrize(("prefix", "default_timeout"), [("", 15), ("/v2", 300)])
def test_both_generations_create_connect_and_list(api, prefix, default_timeout):
    created = api.post(f"{prefix}/sandboxes", json={"templateID": "base:default", "secure": False})
    assert created.status_code == 201
    sandbox_id = created.json()["sandboxID"]
    (entry,) = api.get(f"{prefix}/sandboxes").json()
    life = datetime.fromisoformat(entry["endAt"]) - datetime.fromisoformat(entry["startedAt"])
    assert (entry["sandboxID"], round(life.total_seconds())) == (sandbox_id, default_timeout)
    assert "envdAccessToken" not in entry

    connected = api.post(f"{prefix}/sandboxes/{sandbox_id}/connect", json={})
    assert (connected.status_code, connected.json()) == (200, created.json())
    assert created.json()["envdAccessToken"]


def test_info_describes_the_sandbox(berm):
    sandbox = berm.create(metadata={"owner": "é &="}, envs={"SHADE": "teal"})
    info = sandbox.get_info()
    assert (info.template_id, info.state, info.metadata) == ("base", SandboxState.RUNNING, {"owner": "é &="})
    assert (info.cpu_count, info.memory_mb, info.allow_internet_access) == (2, 2048, None)
    assert abs(info.started_at - datetime.now(UTC)) < timedelta(minutes=1)
    script = "echo $SHADE $E2B_SANDBOX $E2B_TEMPLATE_ID $E2B_SANDBOX_ID"
    assert sh(sandbox, script) == f"teal true base {sandbox.sandbox_id}"


@pytest.mark.parametrize(
    "options",
    [
        {"metadata": {"berm.cpus": "1", "berm.memory": "256MiB", "berm.tier": "container"}},
        {"cpu_count": 1, "memory_mb": 256},
    ],
)
def test_a_request_narrows_its_policy(berm, options):
    sandbox = berm.create(**options)
    info = sandbox.get_info()
    assert (info.cpu_count, info.memory_mb) == (1, 256)
    assert sh(sandbox, "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo").split() == ["1", str(256 << 10)]


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"templateID": None}, 400, "templateID"),
        ({"templateID": "unlisted"}, 403, "images"),
        ({"templateID": "../base"}, 403, "images"),
        ({"timeout": -1}, 400, "timeout"),
        ({"timeout": "soon"}, 400, "timeout"),
        ({"envVars": {"A=B": "c"}}, 400, "variable"),
        ({"envVars": {"A": 1}}, 400, "variable"),
        ({"envVars": {"A": "x" * 110_000, "B": "x" * 110_000}}, 413, "200000 bytes"),
        ({"metadata": {"a": 1}}, 400, "string"),
        ({"metadata": {"a": "x" * 20_000}}, 413, "16384 bytes"),
        ({"cpuCount": 3}, 403, "limits.cpus"),
        ({"metadata": {"berm.memory": "3GiB"}}, 403, "limits.memory"),
        ({"metadata": {"berm.memory": ""}}, 400, "berm.memory"),
        ({"metadata": {"berm.cpus": "0"}}, 400, "berm.cpus"),
        ({"metadata": {"berm.teir": "gvisor"}}, 400, "berm.teir"),
        ({"metadata": {"berm.tier": ""}}, 400, "not a tier"),
        ({"metadata": {"berm.tier": "gvisor"}}, 501, "gvisor"),
        ({"metadata": {"berm.tier": "microvm"}}, 501, "microvm"),
        ({"metadata": {"berm.budget_usd": "1"}}, 501, "budgets"),
        ({"network": {"allowOut": ["example.com"]}}, 400, "denyOut"),
        ({"network": {"allowOut": ["example.com"], "denyOut": ["0.0.0.0/0"]}}, 403, "network.allowOut"),
        ({"network": {"egressProxy": {"address": "proxy.test:1080"}}}, 403, "network.egressProxy"),
        ({"network": {"httpsPorts": [8443]}}, 501, "previews"),
        ({"allow_internet_access": "no"}, 400, "allow_internet_access"),
        ({"network": {"futureGuard": True}}, 501, "network.futureGuard"),
        ({"network": {"futureGuard": False}}, 501, "network.futureGuard"),
        ({"autoPause": True}, 501, "pause and resume"),
        ({"volumeMounts": [{"name": "a", "path": "/a"}]}, 501, "volumes"),
        ({"mcp": {}}, 501, "MCP"),
        ({"iam": {"tokens": {}}}, 501, "identity tokens"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_create_that_cannot_be_honoured_starts_nothing(berm, api, fields, status, words):
    reply = api.post("/v2/sandboxes", json={"templateID": "base"} | fields)
    assert (reply.status_code, reply.json()["code"]) == (status, status), reply.text
    assert words in reply.json()["message"]
    assert berm.live_ids() == []


def test_an_empty_list_of_images_allows_none(berm):
    with pytest.raises(SandboxException, match="the image 'base' is not listed"):
        berm.create(berm.policy(images=[]))


def test_an_image_that_is_not_installed_is_named(berm):
    with pytest.raises(SandboxException, match="'absent' is not installed"):
        berm.create(berm.policy(images=["absent"]), template="absent")


def test_a_retried_create_gives_the_same_sandbox(berm):
    key = uuid.uuid4().hex
    first = berm.create(idempotency_key=key)
    first.files.write("mark", "first")
    assert berm.create(idempotency_key=key).files.read("mark") == "first"
    with pytest.raises(SandboxException, match="different request"):
        berm.create(idempotency_key=key, timeout=77)
    assert berm.live_ids() == [first.sandbox_id]

    assert berm.create(idempotency_key=key + "2").sandbox_id != first.sandbox_id
    assert berm.create(berm.policy(), idempotency_key=key).sandbox_id != first.sandbox_id


def test_racing_retries_start_one_sandbox(berm, api):
    headers = {"Idempotency-Key": uuid.uuid4().hex}

    def create(_):
        return api.post("/v2/sandboxes", json={"templateID": "base"}, headers=headers)

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(create, range(6)))
    (sandbox_id,) = berm.live_ids()
    for reply in replies:
        if reply.status_code == 409:
            assert reply.headers["Should-Retry"] == "true"
        else:
            assert reply.json()["sandboxID"] == sandbox_id


def test_listings_filter_and_page(berm):
    derive_image(berm, "other")
    policy = berm.policy(images=["base", "other"])
    awkward = {"a b&%": "c&d=%20+é"}
    first = berm.create(policy, metadata=awkward).sandbox_id
    second = berm.create(policy, template="other", metadata=awkward | {"n": "2"})
    third = berm.create(policy, metadata={"n": "2"}).sandbox_id
    started, second = second.get_info().started_at, second.sandbox_id

    def matching(**query):
        return listed(berm, policy, query=SandboxQuery(**query))

    assert listed(berm, policy) == listed(berm, policy, limit=3) == [[third, second, first]]
    assert listed(berm, policy, limit=2) == [[third, second], [first]]
    assert listed(berm, policy, limit=2, order="asc") == [[first, second], [third]]
    assert listed(berm, policy, limit=1, query=SandboxQuery(metadata=awkward)) == [[second], [first]]
    assert matching(metadata=awkward | {"n": "2"}) == matching(template="other") == [[second]]
    assert matching(started_after=started) == [[third, second]]
    assert matching(state=[SandboxState.PAUSED]) == matching(metadata={"n": "3"}) == [[]]
    assert matching(state=[SandboxState.PAUSED, SandboxState.RUNNING]) == [[third, second, first]]

    paginator = Sandbox.list(limit=2, **berm.connection(policy))
    for sandbox in paginator.next_items():
        Sandbox.kill(sandbox.sandbox_id, **berm.connection(policy))
    assert [one.sandbox_id for one in paginator.next_items()] == [first]


@pytest.mark.parametrize(
    "query",
    ["limit=0", "limit=101", "state=asleep", "order=up", "nextToken=x", "metadata=a", "startedAfter=1"],
)
def test_a_bad_filter_is_refused_by_name(api, query):
    reply = api.get(f"/v2/sandboxes?{query}")
    assert reply.status_code == 400
    assert query.split("=")[0] in reply.json()["message"]


def test_a_timeout_replaces_the_deadline_and_connecting_only_lengthens_it(berm, api):
    sandbox = berm.create(timeout=2400)
    end = sandbox.get_info().end_at
    Sandbox.connect(sandbox.sandbox_id, **berm.connection())
    api.post(f"/sandboxes/{sandbox.sandbox_id}/refreshes", json={"duration": 60}).raise_for_status()
    assert sandbox.get_info().end_at == end

    sandbox.set_timeout(100)
    assert 50 < seconds_left(sandbox) <= 100
    sandbox.connect(timeout=1000)
    assert 950 < seconds_left(sandbox) <= 1000
    api.post(f"/sandboxes/{sandbox.sandbox_id}/refreshes", json={"duration": 2000}).raise_for_status()
    assert 1950 < seconds_left(sandbox) <= 2000


def test_a_timeout_is_clamped_to_the_lifetime(berm):
    sandbox = berm.create(timeout=86400)
    for lengthen in (sandbox.set_timeout, sandbox.connect):
        lengthen(timeout=86400)
        info = sandbox.get_info()
        assert info.end_at - info.started_at == timedelta(hours=1)


def test_a_sandbox_ends_at_its_timeout_and_says_so(berm, sandbox):
    command = sandbox.commands.run("sleep 100", background=True)
    sandbox.set_timeout(1)
    with pytest.raises(SandboxNotRunningException, match="timeout of 1s ran out"):
        command.wait()
    with pytest.raises(SandboxNotRunningException, match="timeout of 1s ran out"):
        sandbox.commands.run("true")
    assert listed(berm) == [[]]


def test_a_killed_id_tells_when_and_why_it_ended(berm, api, sandbox):
    assert sandbox.kill()
    assert not sandbox.kill()
    assert not sandbox.is_running()
    for call in (sandbox.connect, sandbox.get_info, sandbox.get_metrics, lambda: sandbox.set_timeout(9)):
        with pytest.raises(SandboxNotFoundException):
            call()
    story = f'ended at {berm.info(sandbox.sandbox_id)["ended_at"]}: killed: on request of key "default"'
    reply = api.post(f"/v2/sandboxes/{sandbox.sandbox_id}/connect", json={}).json()
    assert story in reply["message"]
    assert (reply["code"], reply["reason"]["code"]) == (404, "killed")
    for call in (sandbox.commands.run, sandbox.files.read, sandbox.files.list):
        with pytest.raises(SandboxNotRunningException, match=story):
            call("x")
    assert berm.live_ids() == []


def test_an_id_that_never_was_is_not_found(berm):
    assert not Sandbox.kill(UNKNOWN_ID, **berm.connection())
    with pytest.raises(SandboxNotFoundException):
        Sandbox.connect("not/an id", **berm.connection())


def test_settings_tokens_and_retries_outlast_a_restart(own_berm):
    options = {"timeout": 2400, "metadata": {"a": "b"}, "envs": {"SHADE": "teal"}, "idempotency_key": "once"}
    sandbox = own_berm.serve().create(**options)
    before = sandbox.get_info()
    own_berm.stop()
    own_berm.serve()
    assert Sandbox.connect(sandbox.sandbox_id, **own_berm.connection()).get_info() == before
    assert own_berm.create(**options).sandbox_id == sandbox.sandbox_id
    assert sh(sandbox, "echo $SHADE") == "teal"


def test_metrics_follow_what_the_sandbox_uses(sandbox):
    (before,) = sandbox.get_metrics()[-1:]
    assert (before.cpu_count, before.mem_total, before.disk_total) == (2, 2 << 30, 4 << 30)
    sh(sandbox, "head -c 30M /dev/zero > big; sync big")
    sandbox.commands.run("exec python -c 'held = b\"x\" * (60 << 20)\nwhile True: pass'", background=True)

    def grown():
        time.sleep(0.2)
        now = sandbox.get_metrics()[-1]
        return now.mem_used - before.mem_used >= 55 << 20 and now.cpu_used_pct > 0 and now

    after = wait_until(grown)
    assert after.disk_used - before.disk_used >= 30 << 20
    assert after.cpu_used_pct <= 100
    minute = timedelta(minutes=1)
    assert after in sandbox.get_metrics(start=after.timestamp - minute, end=after.timestamp + minute)
    assert sandbox.get_metrics(start=after.timestamp + minute) == []
    assert sandbox.get_metrics(end=before.timestamp - minute) == []


def test_logs_are_the_sandboxs_events_and_outlive_it(api, sandbox):
    sh(sandbox, "true")
    sandbox.kill()
    path = f"/sandboxes/{sandbox.sandbox_id}/logs"
    lines = [json.loads(line["line"]) for line in api.get(path).json()["logs"]]
    assert [line["event"] for line in lines if line["event"] != "command.running"] == [
        *("sandbox.create", "sandbox.start", "command.start", "command.end", "sandbox.kill", "sandbox.end")
    ]
    assert (lines[-1]["level"], lines[-1]["message"]) == ("warn", 'killed: on request of key "default"')
    assert api.get(path, params={"start": int(time.time() + 60) * 1000}).json()["logs"] == []

    newest = api.get(f"/v2{path}", params={"direction": "backward", "limit": 2}).json()["logs"]
    assert [entry["fields"]["event"] for entry in newest] == ["sandbox.end", "sandbox.kill"]


@pytest.mark.parametrize(
    ("route", "feature"),
    [
        ("POST /sandboxes/ID/pause", "pause and resume"),
        ("POST /sandboxes/ID/resume", "pause and resume"),
        ("PUT /sandboxes/ID/paused-retention", "pause and resume"),
        ("POST /sandboxes/ID/fork", "forks"),
        ("POST /sandboxes/ID/snapshots", "snapshots"),
        ("GET /snapshots", "snapshots"),
        ("GET /sandboxes/metrics", "metrics for several sandboxes"),
        ("GET /unstable/sandboxes/ID/record", "sandbox records"),
        ("POST /volumes", "volumes"),
        ("GET /volumecontent/id/dir", "volumes"),
        ("POST /v3/templates", "template builds"),
        ("POST /v2/templates/id/builds/id", "template builds"),
        ("GET /templates/aliases/base", "template builds"),
    ],
)
def test_a_route_that_is_not_built_names_its_feature(api, route, feature):
    reply = api.request(*route.replace("ID", UNKNOWN_ID).split())
    assert (reply.status_code, reply.json()["code"]) == (501, 501)
    assert feature in reply.json()["message"]


def test_the_sdk_passes_on_the_name_of_a_missing_feature(sandbox):
    with pytest.raises(SandboxException, match="berm does not have pause and resume"):
        sandbox.pause()
    assert sandbox.is_running()
