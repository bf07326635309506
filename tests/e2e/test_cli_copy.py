"""`berm sandbox cp`."""

import os
import subprocess

import pytest
from harness import sh
from harness.trees import describe_tree, make_awkward_tree


@pytest.fixture
def copy(berm, sandbox, tmp_path):
    """Copies from within the test's folder. A path that starts with a colon is the sandbox's."""

    def run(*paths, status=0):
        paths = [sandbox.sandbox_id + path if path.startswith(":") else path for path in paths]
        return berm.cli("sandbox", "cp", *paths, status=status, cwd=tmp_path)

    return run


@pytest.fixture
def outside(tmp_path):
    """A folder beside the copy's target, which must not change."""
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "marker").write_text("host")
    before = describe_tree(folder), folder.stat().st_mode, folder.stat().st_mtime_ns
    yield folder
    assert (describe_tree(folder), folder.stat().st_mode, folder.stat().st_mtime_ns) == before


def test_a_tree_survives_the_round_trip(copy, sandbox, tmp_path):
    tree = make_awkward_tree(tmp_path / "tree")
    copy("tree", ":")
    assert sh(sandbox, "tree/relative/run.sh; stat -c '%U %a %Y' tree/nothing") == "ran\nuser 644 1600000000"
    copy(":tree", "back")
    assert describe_tree(tmp_path / "back") == describe_tree(tree)


def test_copying_again_updates_the_copy(copy, tmp_path):
    tree = make_awkward_tree(tmp_path / "tree")
    (tmp_path / "back").mkdir()
    for content in ("first", "second"):
        (tree / "read-only/inside").write_text(content)
        copy("tree", ":")
        copy(":tree", "back")
        assert (tmp_path / "back/tree/read-only/inside").read_text() == content
        assert describe_tree(tmp_path / "back/tree").keys() == describe_tree(tree).keys()


@pytest.mark.parametrize(
    ("source", "target", "result"),
    [
        ("from/file", "to", "to/file"),
        ("from/file", "to/name", "to/name"),
        ("from", "to", "to/from/file"),
        ("from/", "to/", "to/from/file"),
        ("from", "to/name", "to/name/file"),
        ("from/.", "to", "to/file"),
        ("link", "to", "to/link/file"),
    ],
)
def test_targets_are_chosen_as_by_cp(copy, sandbox, tmp_path, source, target, result):
    sh(sandbox, "mkdir from to && echo guest > from/file && ln -s from link")
    for name in ("from", "to"):
        (tmp_path / name).mkdir()
    (tmp_path / "from/file").write_text("host\n")
    (tmp_path / "link").symlink_to("from")
    copy(source, f":{target}")
    copy(f":{source}", target)
    assert sh(sandbox, f"find to -type f; cat {result}") == f"{result}\nhost"
    assert (tmp_path / result).read_text() == "guest\n"


def test_special_files_and_bits_are_left_behind(copy, sandbox, tmp_path):
    (tmp_path / "in").mkdir()
    os.mkfifo(tmp_path / "in/fifo")
    (tmp_path / "in/program").touch()
    (tmp_path / "in/program").chmod(0o6755)
    assert "fifo" in copy("in", ":").stderr
    assert sh(sandbox, "stat -c '%n %a' in/*") == "in/program 755"

    sh(sandbox, "mkfifo in/fifo && chmod 6755 in/program && mkdir -m 3777 in/shared")
    assert "fifo" in copy(":in", "out").stderr
    modes = {name: kept[0] for name, kept in describe_tree(tmp_path / "out").items()}
    assert modes == {"program": "-rwxr-xr-x", "shared": "drwxrwxrwx"}
    assert (tmp_path / "out/program").stat().st_uid == os.getuid()


def test_a_directory_that_exists_keeps_its_permissions(copy, sandbox, tmp_path):
    sh(sandbox, "mkdir -p tree/private && touch tree/private/file && chmod -R 777 tree")
    for name in ("out", "out/private"):
        (tmp_path / name).mkdir(0o700)
    copy(":tree/.", "out")
    assert (tmp_path / "out/private/file").exists()
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in ("out", "out/private")} == {0o700}


def test_links_are_copied_without_their_targets(copy, sandbox, tmp_path, outside):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/link").symlink_to(outside / "marker")
    copy("in", ":")
    assert sh(sandbox, "test ! -e in/link && readlink in/link") == str(outside / "marker")
    copy(":in", "out")
    assert describe_tree(tmp_path / "out") == {"link": str(outside / "marker")}
    copy(":in/link", "revealed", status=1)
    assert not os.path.lexists(tmp_path / "revealed")


@pytest.mark.parametrize("way_out", ["{outside}", "../outside"])
def test_nothing_is_written_through_a_link_to_a_folder(copy, sandbox, tmp_path, outside, way_out):
    sh(sandbox, f"mkdir tree && ln -s {way_out.format(outside=outside)} tree/name")
    copy(":tree/.", "out")
    assert (tmp_path / "out/name/marker").read_text() == "host"
    sh(sandbox, "rm tree/name && mkdir -m 777 tree/name && echo guest | tee tree/name/{marker,new}")
    assert "name" in copy(":tree/.", "out", status=1).stderr
    assert "name" in copy(":tree/name", "out", status=1).stderr


def test_nothing_is_written_through_a_link_to_a_file(copy, sandbox, tmp_path, outside):
    sh(sandbox, f"mkdir tree && ln -s {outside}/marker tree/name")
    copy(":tree/.", "out")
    sh(sandbox, "rm tree/name && echo guest > tree/name")
    copy(":tree/name", "out/name", status=1)
    copy(":tree/.", "out")
    assert describe_tree(tmp_path / "out")["name"][2] == b"guest\n"


def test_permissions_apply_where_root_is_forbidden(berm, copy, tmp_path):
    sandbox_id = berm.create(berm.policy(root=False)).sandbox_id
    (tmp_path / "shadow").write_text("old")
    assert "denied" in copy(f"{sandbox_id}:/etc/shadow", ".", status=1).stderr
    assert "denied" in copy("shadow", f"{sandbox_id}:/etc", status=1).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"shadow": "old"}
    copy(":/etc/shadow", ".")
    assert (tmp_path / "shadow").read_text().startswith("root:")

    tree = make_awkward_tree(tmp_path / "tree")
    copy("tree", f"{sandbox_id}:")
    copy(f"{sandbox_id}:tree", "back")
    assert describe_tree(tmp_path / "back") == describe_tree(tree)


def test_mistakes_are_named(copy, tmp_path):
    (tmp_path / "file").touch()
    assert "ID:PATH" in copy("file", "other", status=2).stderr
    assert "ID:PATH" in copy(":a", ":b", status=2).stderr
    assert "absent" in copy("absent", ":", status=1).stderr
    assert "absent" in copy(":absent", ".", status=1).stderr
    assert "absent" in copy(":/etc/passwd", "absent/file", status=1).stderr
    assert "neither a file nor" in copy(":/dev/zero", ".", status=1).stderr
    assert "/etc/passwd" in copy(".", ":/etc/passwd", status=1).stderr
    assert os.listdir(tmp_path) == ["file"]


def test_the_depth_going_in_is_bounded(copy, sandbox, tmp_path):
    deepest = tmp_path.joinpath(*["d"] * 256)
    deepest.mkdir(parents=True)
    copy("d", ":")
    assert sh(sandbox, "find d | wc -l") == "256"
    (deepest / "d").mkdir()
    assert "256 directories deep" in copy("d", ":", status=1).stderr


def test_the_depth_coming_out_is_bounded(copy, sandbox, tmp_path):
    sh(sandbox, f"mkdir -p tree/{'d/' * 1000}")
    try:
        assert "directories deep" in copy(":tree", "out", status=1).stderr
        assert tmp_path.joinpath("out", *["d"] * 999).is_dir()
    finally:
        # Python's own removal recurses too deeply.
        subprocess.run(["rm", "-rf", tmp_path / "out"], check=True)
