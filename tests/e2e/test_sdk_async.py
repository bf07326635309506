"""What the async SDK does in a way of its own: concurrent calls, input handles and streamed bodies."""

import asyncio

import pytest
from e2b import AsyncSandbox, CommandExitException, SandboxNotRunningException, TimeoutException
from harness import patience


@pytest.fixture
async def sandbox(berm):
    return await AsyncSandbox.create(**berm.connection())


async def test_concurrent_calls_to_several_sandboxes_do_not_mix(berm):
    async def use(sandbox, number):
        text = f"{sandbox.sandbox_id} {number}\n" * 5000
        await sandbox.files.write(f"in{number}", text)
        result = await sandbox.commands.run(f"tee out{number} < in{number}")
        assert result.stdout == await sandbox.files.read(f"out{number}") == text

    sandboxes = await asyncio.gather(*(AsyncSandbox.create(**berm.connection()) for _ in range(3)))
    await asyncio.gather(*(use(sandbox, number) for sandbox in sandboxes for number in range(12)))


async def test_streamed_input_is_acted_on_as_it_arrives(sandbox):
    echoes = asyncio.Queue()
    command = await sandbox.commands.run("cat", background=True, stdin=True, on_stdout=echoes.put_nowait)
    async with sandbox.commands.stream_input(command.pid) as stream:
        for line in ("one\n", "two\n"):
            await stream.send(line)
            assert await asyncio.wait_for(echoes.get(), patience(20)) == line
    await command.close_stdin()
    assert (await command.wait()).exit_code == 0


async def test_a_command_that_reads_no_input_blocks_only_its_writer(sandbox):
    command = await sandbox.commands.run("sleep 100", background=True, stdin=True)
    writer = asyncio.create_task(command.send_stdin(bytes(2 << 20)))
    await asyncio.sleep(0.2)
    assert (await sandbox.commands.run("echo free")).stdout == "free\n"
    assert not writer.done()
    assert await command.kill()
    with pytest.raises(Exception, match=r"ended|Broken pipe"):
        await writer
    with pytest.raises(CommandExitException):
        await command.wait()


@pytest.mark.parametrize("gzip", [False, True])
async def test_files_stream_both_ways(sandbox, gzip):
    blocks = [bytes([number]) * 100_000 for number in range(20)]

    async def source():
        for block in blocks:
            yield block

    await sandbox.files.write("data", source(), gzip=gzip)
    stream = await sandbox.files.read("data", format="stream")
    assert b"".join([data async for data in stream]) == b"".join(blocks)


async def test_a_timeout_and_a_killed_sandbox_are_told_apart(sandbox):
    command = await sandbox.commands.run("sleep 100", background=True, timeout=0)
    with pytest.raises(TimeoutException) as timeout:
        await sandbox.commands.run("sleep 100", timeout=0.5)
    assert not isinstance(timeout.value, SandboxNotRunningException)
    await sandbox.kill()
    with pytest.raises(SandboxNotRunningException):
        await command.wait()
