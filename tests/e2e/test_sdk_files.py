"""envd's file calls."""

import gzip
import io
import socket
from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx
import pytest
from e2b import (
    AuthenticationException,
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    SandboxException,
)
from harness import sh, wait_until
from harness.wire import Envd

HOME = "/home/user"
AWKWARD_NAMES = ['a "quote"', "sp ace;=+&#?", "ünï/中文", "back\\slash", "100%", "%20", "line\nbreak", "-rf"]


@pytest.fixture
def files(sandbox):
    return sandbox.files


@pytest.fixture
def envd(berm, sandbox):
    with Envd(berm, sandbox) as client:
        yield client


def pattern(size):
    return (bytes(range(256)) * (size // 256 + 1))[:size]


def names(files, path, **options):
    return [entry.path.removeprefix(f"{HOME}/") for entry in files.list(path, **options)]


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_bytes_pass_unchanged_in_every_encoding(files, options):
    for size in (131073, 0, 1, 65536, 3_000_000):
        data = pattern(size)
        for source in (data, io.BytesIO(data)):
            written = files.write("data", source, **options)
            assert (written.name, written.path, written.type) == ("data", f"{HOME}/data", FileType.FILE)
            assert files.read("data", format="bytes") == data
        assert b"".join(files.read("data", format="stream", gzip=True)) == data


def test_awkward_names_survive(files):
    for name in AWKWARD_NAMES:
        assert files.write(f"single/{name}", name).path == f"{HOME}/single/{name}"
    written = files.write_files([{"path": f"form/{name}", "data": name} for name in AWKWARD_NAMES])
    assert [entry.path for entry in written] == [f"{HOME}/form/{name}" for name in AWKWARD_NAMES]
    for name in AWKWARD_NAMES:
        assert files.read(f"single/{name}") == files.read(f"form/{name}") == name


def test_a_name_that_is_not_utf8_does_not_break_a_listing(sandbox, files):
    sh(sandbox, r"mkdir odd; touch odd/$'a\xff' odd/b")
    assert names(files, "odd") == ["odd/a\ufffd", "odd/b"]


def test_an_upload_makes_parents_and_belongs_to_its_user(sandbox, files):
    files.write("/srv/a/b", "text")
    files.write("~/c", "text", user="root")
    assert sh(sandbox, "sudo stat -c '%U:%G %a' /srv/a /srv/a/b /root/c").splitlines() == [
        *("user:user 755", "user:user 644", "root:root 644")
    ]
    with pytest.raises(AuthenticationException, match="no user 'stranger'"):
        files.write("d", "text", user="stranger")


def test_an_overwrite_keeps_the_mode_and_writes_through_links(sandbox, files):
    sh(sandbox, "echo old and long > script; chmod 750 script; ln -s script link; ln -s later dangling")
    files.write("link", "new")
    files.write("dangling", "made")
    assert sh(sandbox, "stat -c %a script; readlink link; cat script later") == "750\nscript\nnewmade"


def test_without_root_in_the_policy_file_calls_have_only_the_users_rights(berm):
    files = berm.create(berm.policy(root=False)).files
    for call in (
        lambda: files.read("/etc/shadow"),
        lambda: files.write("/etc/passwd", ""),
        lambda: files.remove("/etc/passwd"),
        lambda: files.rename("/etc/passwd", "mine"),
        lambda: files.make_dir("/etc/new"),
        lambda: files.list("/root"),
        lambda: files.watch_dir("/root"),
        lambda: files.read("/proc/self/environ"),
    ):
        with pytest.raises(SandboxException, match="Permission denied"):
            call()
    with pytest.raises(SandboxException, match=r"user 'root' is root \(policy"):
        files.read("/etc/shadow", user="root")
    files.write("mine", files.read("/etc/passwd"))
    assert files.read("mine").startswith("root:")


@pytest.mark.parametrize("old", ["old", None])
def test_an_upload_that_breaks_off_changes_nothing(berm, sandbox, files, envd, old):
    files.make_dir("folder")
    if old:
        files.write("folder/file", old)
    before = files.list("folder")
    head = (
        "POST /files?path=folder/file HTTP/1.1\r\nHost: berm\r\nContent-Length: 2000000\r\n"
        f"E2b-Sandbox-Id: {sandbox.sandbox_id}\r\nX-Access-Token: {envd.token}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", urlsplit(berm.url).port)) as link:
        link.sendall(head.encode() + bytes(1_000_000))
        wait_until(lambda: any(entry.size == 1_000_000 for entry in files.list("folder")))
    wait_until(lambda: files.list("folder") == before)
    assert not old or files.read("folder/file") == old


def test_a_bad_upload_is_refused_and_leaves_the_old_file(files, envd):
    files.write("file", "old")
    packed = gzip.compress(pattern(300_000))
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="file"\r\n\r\nnew'
    for content, headers, status in [
        (packed[:-9], {"Content-Encoding": "gzip"}, 400),
        (packed[:-8] + bytes(8), {"Content-Encoding": "gzip"}, 400),
        (b"plain", {"Content-Encoding": "gzip"}, 400),
        (b"plain", {"Content-Encoding": "br"}, 415),
        (form, {"Content-Type": "multipart/form-data; boundary=b"}, 400),
        (form, {"Content-Type": "multipart/form-data"}, 400),
        (b"new", {"X-Metadata-a": "x" * 5000}, 400),
        (b"new", {"X-Metadata-a": "x" * 4090}, 400),
    ]:
        reply = envd.post("/files?path=file", content=content, headers=headers)
        assert (reply.status_code, reply.json()["code"]) == (status, status), headers
        assert files.read("file") == "old"
    envd.post("/files?path=file", content=packed * 2, headers={"Content-Encoding": "gzip"}).raise_for_status()
    assert files.read("file", format="bytes") == pattern(300_000) * 2


def test_what_a_form_holds_beside_files_is_bounded(files, envd):
    def part(name, size):
        head = f'--b\r\nContent-Disposition: form-data; name="{name}"; filename="file"\r\n\r\n'
        return head.encode() + bytes(size) + b"\r\n"

    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Encoding": "gzip"}
    for form, status in [
        (part("other", 2 << 20), 413),
        (part("other", 0) * 30_000, 413),
        ((part("other", 900_000) + part("file", 2 << 20)) * 2, 200),
    ]:
        reply = envd.post("/files", content=gzip.compress(form + b"--b--\r\n"), headers=headers)
        assert reply.status_code == status, reply.text
    assert files.get_info("file").size == 2 << 20


@pytest.mark.parametrize("options", [{}, {"gzip": True}], ids=str)
def test_an_upload_past_the_disk_limit_names_it(berm, options):
    files = berm.create(berm.policy(limits={"disk": "16MiB"})).files
    files.write("file", "old")
    with pytest.raises(NotEnoughSpaceException, match="disk limit 16 MiB reached"):
        files.write("file", bytes(24 << 20), **options)
    assert files.read("file") == "old"
    assert files.write("other", bytes(4 << 20), **options)


def test_metadata_is_stored_with_the_file(sandbox, files):
    metadata = {"origin": "a test", "empty": ""}
    assert files.write("d/a", "text", metadata={"Origin": "a test", "empty": ""}).metadata == metadata
    assert files.rename("d/a", "d/b").metadata == files.list("d")[0].metadata == metadata
    assert (
        sh(sandbox, """python -c 'import os; print(os.getxattr("d/b", "user.e2b.origin"))'""") == "b'a test'"
    )
    files.write("d/b", "text")
    assert not files.get_info("d/b").metadata
    written = files.write_files([{"path": name, "data": ""} for name in "xy"], metadata={"n": "1"})
    assert [entry.metadata for entry in written] == [{"n": "1"}] * 2


def test_entries_describe_files_folders_and_links(sandbox, files):
    sh(sandbox, "mkdir d; printf abc > f; chmod 640 f; touch -d @1700000000 f; ln -s d link; ln -s no broken")
    file = files.get_info("./f")
    assert (file.name, file.path, file.type, file.size) == ("f", f"{HOME}/f", FileType.FILE, 3)
    assert (file.mode, file.permissions, file.owner, file.group) == (0o640, "-rw-r-----", "user", "user")
    assert (file.modified_time, file.symlink_target) == (datetime.fromtimestamp(1700000000, UTC), None)
    assert (files.get_info("d/").type, files.get_info("/").name) == (FileType.DIR, "/")
    link = files.get_info("link")
    assert (link.type, link.symlink_target_type) == (FileType.SYMLINK, FileType.DIR)
    assert link.symlink_target == f"{HOME}/d"
    assert files.get_info("broken").symlink_target_type is None
    assert [files.exists(path) for path in ("broken", "no", "f/below")] == [True, False, False]


def test_listings_go_depth_first_in_name_order(sandbox, files):
    sh(sandbox, "mkdir -p t/b/c empty; touch t/a t/b/c/d t/z; ln -s .. t/loop; ln -s t link")
    assert names(files, "t") == ["t/a", "t/b", "t/loop", "t/z"]
    assert names(files, "t", depth=2) == ["t/a", "t/b", "t/b/c", "t/loop", "t/z"]
    assert names(files, "t", depth=99) == ["t/a", "t/b", "t/b/c", "t/b/c/d", "t/loop", "t/z"]
    assert names(files, "link")[0] == "link/a"
    assert names(files, "empty") == []
    assert "/etc" in names(files, "/")


def test_a_large_folder_is_listed_and_removed(sandbox, files):
    sh(sandbox, "mkdir many; cd many; seq -w 4000 | xargs touch")
    assert names(files, "many") == [f"many/{i:04}" for i in range(1, 4001)]
    files.remove("many")
    assert not files.exists("many")


def test_folders_are_made_moved_and_removed(sandbox, files):
    assert files.make_dir("a/b")
    assert not files.make_dir("a/b")
    files.write("a/b/file", "text")
    assert files.rename("a", "new/place").path == f"{HOME}/new/place"
    sh(sandbox, "mkdir holder; ln -s ~/new holder/link; ln -s new link")
    for path in ("holder", "link/", "never-there"):
        files.remove(path)
        assert not files.exists(path)
    assert files.read("new/place/b/file") == "text"

    files.rename("/etc/skel", "from-the-image")
    assert files.exists("from-the-image/.bashrc")
    assert not files.exists("/etc/skel")


def test_wrong_paths_get_the_errors_that_the_sdk_knows(sandbox, files):
    sh(sandbox, "touch file; mkdir folder; mkfifo pipe; ln -s loop loop")
    for call in (
        files.read,
        files.list,
        files.get_info,
        files.watch_dir,
        lambda path: files.rename(path, "b"),
    ):
        for path in ("missing", "missing/below"):
            with pytest.raises(FileNotFoundException, match="missing"):
                call(path)

    def write(path):
        files.write(path, "text")

    for call, paths in [
        (files.read, ["folder", "pipe", "/dev/zero", "loop", "x" * 300, "x/" * 3000, "a\0b"]),
        (write, ["folder", "pipe", "file/below", "loop"]),
        (files.list, ["file"]),
        (files.watch_dir, ["file"]),
        (files.make_dir, ["file", "file/below"]),
        (files.remove, [""]),
    ]:
        for path in paths:
            with pytest.raises(InvalidArgumentException):
                call(path)
    assert files.exists("file")


def test_a_remove_completes_though_its_path_leads_through_what_it_removes(sandbox, files):
    for path in ("a/b/..", "a/b/../../a", "a/b/up/a", "a/."):
        sh(sandbox, "mkdir -p a/b; touch a/z kept; ln -s ~ a/b/up")
        files.remove(path)
        assert sh(sandbox, "ls") == "kept", path


def test_a_file_that_claims_to_be_empty_is_read_whole(sandbox, files):
    assert files.get_info("/proc/version").size == 0
    assert files.read("/proc/version") == sh(sandbox, "cat /proc/version") + "\n"


def test_links_never_lead_to_the_hosts_files(sandbox, files, tmp_path):
    marker = tmp_path / "marker"
    marker.write_text("host")
    sh(sandbox, f"ln -s {marker} absolute; ln -s ../../../..{marker} relative; ln -s {tmp_path} folder")
    paths = ["absolute", "relative", "folder/marker", f"../../../..{marker}", f"/proc/1/root{marker}"]
    for path in paths:
        with pytest.raises(FileNotFoundException):
            files.read(path, user="root" if path[0] == "/" else None)

    files.write("absolute", "guest")
    assert [files.read(path) for path in paths] == ["guest"] * len(paths)
    files.rename("folder/marker", "folder/moved")
    files.remove("folder/moved")
    files.remove(str(tmp_path))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("marker", "host")]


def test_a_virtual_environments_links_work(sandbox, files):
    sh(sandbox, "python -m venv --without-pip venv; ln -sfn lib venv/lib64")
    assert next(iter(files.read("venv/bin/python", format="stream")))[:4] == b"\x7fELF"
    assert files.list("venv/lib64")[0].name.startswith("python3")
    files.remove("venv")
    assert sh(sandbox, "python -c 'print(1)'") == "1"


def test_signed_urls_need_no_other_credential(berm, sandbox, files):
    berm.create().files.write("a+b é", "the neighbour's")
    upload = sandbox.upload_url("a+b é", use_signature_expiration=60)
    assert httpx.post(upload, files={"file": b"signed"}).json()[0]["path"] == f"{HOME}/a+b é"
    download = httpx.get(sandbox.download_url("a+b é"))
    assert (download.text, download.headers["X-Content-Type-Options"]) == ("signed", "nosniff")
    httpx.post(sandbox.upload_url("mine", user="root"), content=b"raw").raise_for_status()
    assert files.get_info("/root/mine").owner == "root"


def test_a_signature_covers_its_path_operation_user_and_expiry(sandbox, files):
    files.write("a", "text")
    url = httpx.URL(sandbox.download_url("a", use_signature_expiration=60))
    with httpx.Client() as client:
        assert client.get(url).text == "text"
        for changed in (
            url.copy_set_param("path", "/etc/passwd"),
            url.copy_set_param("username", "root"),
            url.copy_set_param("signature_expiration", 2**40),
            url.copy_set_param("signature", "v1_" + "A" * 43),
            url.copy_remove_param("signature_expiration"),
            url.copy_remove_param("signature"),
        ):
            assert client.get(changed).status_code == 401
        assert client.post(url, content=b"new").status_code == 401
        expired = client.get(sandbox.download_url("a", use_signature_expiration=-10))
        assert expired.json() == {"code": 401, "message": "signature is already expired"}
        sandbox.kill()
        assert client.get(url).status_code == 401
