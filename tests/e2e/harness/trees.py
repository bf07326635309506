"""Folders on the host, for comparing a copy with its original."""

import os
import stat
from pathlib import Path


def describe_tree(root):
    """{relative path: all that a copy must keep}. Links are not followed."""
    described = {}
    for parent, folders, files in os.walk(root):
        for path in (Path(parent, name) for name in folders + files):
            status = path.lstat()
            if stat.S_ISLNK(status.st_mode):
                kept = os.readlink(path)
            else:
                content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
                kept = (stat.filemode(status.st_mode), int(status.st_mtime), content)
            described[str(path.relative_to(root))] = kept
    return described


def make_awkward_tree(root):
    (root / "deep/er/empty").mkdir(parents=True)
    (root / "read-only").mkdir()
    contents = {
        "nothing": b"",
        "one block": b"b" * 262144,
        "deep/all-bytes": bytes(range(256)) * 3000,
        "deep/er/run.sh": b"#!/bin/sh\necho ran\n",
        "read-only/inside": b"inside",
        "-a &b=c+d%41?#\n\t\\'\"é": b"odd name",
        os.fsdecode(b"latin-\xe9"): b"not UTF-8",
        ".hidden": b"hidden",
    }
    for name, content in contents.items():
        (root / name).write_bytes(content)
    for name, target in {"relative": "deep/er", "dangling": "/no/such file", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    for name, mode in {"deep/er/run.sh": 0o751, ".hidden": 0o400, "read-only": 0o555, "deep": 0o770}.items():
        (root / name).chmod(mode)
    for age, name in enumerate([*contents, "deep", "deep/er/empty", "read-only"]):
        os.utime(root / name, (0, 1_600_000_000 - age * 1000))
    return root
