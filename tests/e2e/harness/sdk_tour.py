"""A program that uses one of each kind of call, and takes all its settings from the environment.

Usage: sdk_tour.py sync|async [SANDBOX_ID]
It prints the addresses that the SDK derived. It keeps to calls that older SDKs have too.
"""

import asyncio
import inspect
import json
import sys
import urllib.request

import e2b

BYTES = bytes(range(256)) * 600


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def until(condition):
    for _ in range(1000):
        if condition():
            return
        await asyncio.sleep(0.02)
    raise TimeoutError


async def try_commands(sandbox):
    result = await done(sandbox.commands.run("echo $USER $A; echo oh >&2", envs={"A": "é"}))
    assert (result.stdout, result.stderr) == ("user é\n", "oh\n"), result
    try:
        await done(sandbox.commands.run("exit 3", user="root"))
    except e2b.CommandExitException as failure:
        assert failure.exit_code == 3
    else:
        raise AssertionError("exit 3 passed for success")

    reader = await done(sandbox.commands.run("head -n1", background=True, stdin=True))
    await done(sandbox.commands.send_stdin(reader.pid, "line\n"))
    assert (await done(reader.wait())).stdout == "line\n"

    sleeper = await done(sandbox.commands.run("sleep 100", background=True))
    assert [command.pid for command in await done(sandbox.commands.list())] == [sleeper.pid]
    assert await done(sleeper.kill())
    await done(sleeper.disconnect())


async def try_terminal(sandbox, asynchronous):
    screen = bytearray()
    follow = {"on_data": screen.extend} if asynchronous else {}
    terminal = await done(sandbox.pty.create(e2b.PtySize(rows=24, cols=80), **follow))
    await done(sandbox.pty.resize(terminal.pid, e2b.PtySize(rows=31, cols=101)))
    await done(sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n"))
    await done(terminal.wait(**{} if asynchronous else {"on_pty": screen.extend}))
    assert b"31 101" in screen, screen


async def try_files(sandbox, asynchronous):
    files = sandbox.files
    assert await done(files.make_dir("tour"))
    changes = []
    watch = await done(files.watch_dir("tour", **{"on_event": changes.append} if asynchronous else {}))
    await done(files.write("tour/a", BYTES))
    await until(lambda: changes if asynchronous else changes.extend(watch.get_new_events()) or changes)
    assert changes[0].name == "a"
    await done(watch.stop())

    await done(files.rename("tour/a", "tour/b"))
    assert await done(files.read("tour/b", format="bytes")) == BYTES
    assert [entry.name for entry in await done(files.list("tour"))] == ["b"]
    with urllib.request.urlopen(sandbox.download_url("tour/b")) as reply:
        assert reply.read() == BYTES
    await done(files.remove("tour"))
    assert not await done(files.exists("tour"))


async def tour(mode, sandbox_id=None):
    asynchronous = mode == "async"
    kind = e2b.AsyncSandbox if asynchronous else e2b.Sandbox
    sandbox_id = sandbox_id or (await done(kind.create(timeout=600))).sandbox_id
    sandbox = await done(kind.connect(sandbox_id))
    await done(sandbox.set_timeout(900))
    assert (await done(sandbox.get_info())).template_id == "base"
    assert sandbox_id in [one.sandbox_id for one in await done(kind.list().next_items())]
    assert (await done(sandbox.get_metrics()))[-1].mem_total > 0

    await try_commands(sandbox)
    await try_terminal(sandbox, asynchronous)
    await try_files(sandbox, asynchronous)

    assert await done(sandbox.is_running())
    await done(sandbox.kill())
    assert not await done(sandbox.is_running())
    addresses = [sandbox.connection_config.api_url, sandbox.envd_api_url, sandbox.upload_url("a")]
    print(json.dumps([*addresses, f"https://{sandbox.get_host(80)}", sandbox.get_mcp_url()]))


if __name__ == "__main__":
    asyncio.run(tour(*sys.argv[1:]))
