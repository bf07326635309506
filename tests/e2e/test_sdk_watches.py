"""Watches: polled by the sync SDK, and streamed to the async one."""

import asyncio

import pytest
from e2b import AsyncSandbox, FileNotFoundException, RateLimitException, SandboxException
from harness import patience, sh, wait_until


class Watch:
    """Either kind behind one interface."""

    def __init__(self, berm, sandbox, streamed):
        self.berm, self.sandbox, self.streamed = berm, sandbox, streamed
        self.events, self.endings = [], []

    async def start(self, path, **options):
        if self.streamed:
            files = (await AsyncSandbox.connect(self.sandbox.sandbox_id, **self.berm.connection())).files
            self.handle = await files.watch_dir(path, self.events.append, self.endings.append, **options)
        else:
            self.handle = self.sandbox.files.watch_dir(path, **options)

    async def until(self, condition):
        async with asyncio.timeout(patience(20)):
            while not condition():
                await asyncio.sleep(0.01)
                try:
                    self.events += [] if self.streamed else self.handle.get_new_events()
                except SandboxException as failure:
                    self.endings.append(failure)

    async def changes(self):
        """All of them so far, in a watch on the folder `w`."""
        sh(self.sandbox, "mkdir w/end")
        await self.until(lambda: self.events and self.events[-1].name == "end")
        return [f"{event.type.value} {event.name}" for event in self.events[:-1]]


@pytest.fixture(params=["polled", "streamed"])
def watch(request, berm, sandbox):
    sh(sandbox, "mkdir -p w/old")
    return Watch(berm, sandbox, request.param == "streamed")


async def test_each_kind_of_change_is_reported_in_order(sandbox, watch):
    await watch.start("w")
    sh(sandbox, "cd w; echo x > a; chmod 600 a; mv a b; rm b; touch old/unseen")
    assert await watch.changes() == ["create a", "write a", "chmod a", "rename a", "create b", "remove b"]


async def test_an_upload_over_a_file_is_one_write(sandbox, watch):
    sandbox.files.write("w/a", "old")
    await watch.start("w", include_entry=True)
    sandbox.files.write("w/a", "newer")
    assert await watch.changes() == ["write a"]
    assert (watch.events[0].entry.path, watch.events[0].entry.size) == ("/home/user/w/a", 5)


async def test_a_recursive_watch_follows_folders_that_come_move_and_go(sandbox, watch):
    await watch.start("w", recursive=True)
    steps = [
        ("mkdir w/old/a", "old/a"),
        ("mkdir -p w/new/deep/er", "new/deep/er"),
        ("mv w/new w/moved", "moved/deep/er"),
        ("mkdir w/moved/deep/b", "moved/deep/b"),
        ("mv w/moved outside", "moved"),
    ]
    for script, name in steps:
        watch.events.clear()
        sh(sandbox, script)
        await watch.until(lambda name=name: name in [event.name for event in watch.events])
    watch.events.clear()
    sh(sandbox, "mkdir outside/deep/unseen")
    assert await watch.changes() == []


async def test_a_watch_ends_with_its_folder(sandbox, watch):
    await watch.start("w")
    sandbox.files.remove("w")
    await watch.until(lambda: watch.endings)
    assert [event.name for event in watch.events] == ["old"]
    assert "the directory was removed" in str(watch.endings[0])


async def test_a_streamed_watch_ends_with_its_sandbox(berm, sandbox):
    watch = Watch(berm, sandbox, streamed=True)
    await watch.start("~")
    sandbox.kill()
    await watch.until(lambda: watch.endings)
    assert "killed: on request of key" in str(watch.endings[0])


async def test_watches_are_counted_and_stopping_one_of_either_kind_frees_its_place(berm, sandbox):
    streamed = Watch(berm, sandbox, streamed=True)
    await streamed.start("~")
    polled = [sandbox.files.watch_dir("~") for _ in range(63)]
    with pytest.raises(RateLimitException, match="64 watches"):
        sandbox.files.watch_dir("~")
    polled[0].stop()
    sandbox.files.watch_dir("~")

    def has_room():
        try:
            return sandbox.files.watch_dir("~")
        except RateLimitException:
            return None

    await streamed.handle.stop()
    await asyncio.to_thread(wait_until, has_room)


def test_changes_that_go_unread_are_bounded_and_their_loss_is_told(sandbox):
    watch = sandbox.files.watch_dir("~")
    sh(sandbox, "seq -f %0200g 3000 | xargs mkdir")
    assert 2000 < len(watch.get_new_events()) < 3000
    with pytest.raises(SandboxException, match="changes went unread") as failure:
        watch.get_new_events()
    assert not isinstance(failure.value, FileNotFoundException)
