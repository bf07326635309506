"""What berm is compared with, on the same root filesystem."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path


def spawn_and_wait(argv: list[str], environment: dict[str, str]) -> None:
    null = [(os.POSIX_SPAWN_OPEN, 0, "/dev/null", os.O_RDONLY, 0)] if os.path.exists("/dev/null") else []
    _, status = os.waitpid(os.posix_spawnp(argv[0], argv, environment, file_actions=null), 0)
    if status != 0:
        raise RuntimeError(f"{argv} ended with wait status {status}")


@contextlib.contextmanager
def mounted_image(images: Path, folder: Path) -> Iterator[Path]:
    digest = json.loads((images / "base.json").read_text())["digest"]
    root = folder / "root"
    root.mkdir()
    subprocess.check_call(["mount", "-o", "loop,ro", images / f"{digest}.ext4", root])
    try:
        yield root
    finally:
        subprocess.check_call(["umount", root])


def crun_command(root: Path, argv: list[str], folder: Path) -> list[str]:
    """With crun's own default settings: no user namespace, seccomp filter, limit or writable root."""
    # crun refuses hybrid cgroups. The benchmark has a mount namespace of its own.
    if os.path.ismount("/sys/fs/cgroup/unified"):
        subprocess.check_call(["umount", "/sys/fs/cgroup/unified"])
    bundle = folder / "bundle"
    bundle.mkdir()
    subprocess.check_call(["crun", "spec"], cwd=bundle)
    settings = json.loads((bundle / "config.json").read_text())
    settings["root"]["path"] = str(root)
    settings["process"].update(args=argv, terminal=False)
    (bundle / "config.json").write_text(json.dumps(settings))
    name = f"berm-bench-{os.getpid()}"
    return ["crun", "--root", str(folder / "crun"), "run", "--bundle", str(bundle), name]


@contextlib.contextmanager
def inside(root: Path) -> Iterator[None]:
    outside = os.open("/", os.O_RDONLY)
    os.chroot(root)
    os.chdir("/")
    try:
        yield
    finally:
        os.fchdir(outside)
        os.chroot(".")
        os.close(outside)
