"""The machine that the tests run on, seen from outside every sandbox."""

import contextlib
import os
import time
from pathlib import Path

BUILD = Path(os.environ["BERM_TEST_BUILD"])
IMAGES = Path(os.environ["BERM_TEST_IMAGES"])
NODE = Path(os.environ["BERM_TEST_NODE"])
NODE_MODULES = Path(os.environ["BERM_TEST_NODE_MODULES"])
PACKAGES = Path(os.environ["BERM_TEST_PACKAGES"])
SANITIZED = os.environ.get("BERM_TEST_SANITIZED") == "1"
EMULATED = os.environ.get("BERM_TEST_EMULATED") == "1"


def patience(seconds):
    """A bound against hangs, stretched for the emulated host."""
    return seconds * (10 if EMULATED else 1)


def wait_until(condition, seconds=20):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience(seconds)
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {patience(seconds)} s"
        time.sleep(0.02)
    return value


def survey(read):
    """Yields (pid, read(its folder in /proc)) for each process that lasts long enough to be read."""
    for entry in os.listdir("/proc"):
        if entry.isdigit():
            try:
                value = read(Path("/proc", entry))
            except OSError:
                continue
            yield int(entry), value


def processes_working_in(folder):
    """{pid: name}"""
    found = survey(lambda proc: (os.readlink(proc / "cwd"), (proc / "comm").read_text().strip()))
    return {pid: name for pid, (cwd, name) in found if cwd == str(folder)}


def processes_in_cgroup(name):
    return [pid for pid, text in survey(lambda proc: (proc / "cgroup").read_text()) if f"/{name}" in text]


def open_files(pid):
    targets = []
    for link in Path(f"/proc/{pid}/fd").glob("*"):
        with contextlib.suppress(OSError):
            targets.append(os.readlink(link))
    return targets


def status_kib(pid, field):
    """A figure of /proc/PID/status, such as VmHWM."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def cgroups_named(names):
    found = []
    for parent, children, _ in os.walk("/sys/fs/cgroup"):
        found += [os.path.join(parent, child) for child in children if child in names]
    return found


def loop_files_naming(words):
    files = []
    for setting in Path("/sys/block").glob("loop*/loop/backing_file"):
        with contextlib.suppress(OSError):
            files.append(setting.read_text().strip())
    return [file for file in files if any(word in file for word in words)]


def mounts_under(folder):
    return [line for line in Path("/proc/self/mountinfo").read_text().splitlines() if f"{folder}/" in line]
