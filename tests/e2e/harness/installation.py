"""One installation of berm, with settings, state and a port of its own."""

import contextlib
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import httpx
from e2b import Sandbox

from . import machine
from .machine import patience, wait_until

CRASH_SIGNS = re.compile(r"Sanitizer|runtime error:|the (server|gateway) died \((?!signal 9\))")


@dataclass
class Result:
    """What `berm run --json` and `berm sandbox exec --json` print."""

    exit_code: int
    stdout: str
    stderr: str
    reason: dict | None
    tier: str | None
    duration_ms: int
    cost_usd: float | None
    denials: list


class Berm:
    """`programs` is the folder that holds berm's executables."""

    def __init__(self, programs=machine.BUILD):
        self.programs = Path(programs)
        # Beside the images, so that they can be linked rather than copied.
        self.root = Path(tempfile.mkdtemp(prefix="e2e-", dir=machine.IMAGES.parent))
        self.root.chmod(0o755)
        self.state = self.root / "state"
        self.config = self.root / "config"
        self.log = self.root / "serve.log"
        self.launcher = None
        self.url = None
        self._tokens = {}
        self._policies = {}

        shutil.copytree(machine.IMAGES, self.state / "images", copy_function=os.link)
        (self.config / "policies").mkdir(parents=True)
        self.configure()
        self.write_policy("default", images=["base", "workloads"])
        self.admin = httpx.Client(
            transport=httpx.HTTPTransport(uds=str(self.state / "berm.sock")),
            base_url="http://berm",
            timeout=patience(60),
            # An open connection would keep an on-demand server from leaving.
            headers={"Connection": "close"},
        )

    # Settings. JSON is YAML.

    def _replace(self, name, fields):
        """In one step, since berm may read the file at any moment."""
        draft = self.config / "draft"
        draft.write_text(json.dumps(fields))
        draft.replace(self.config / name)

    def configure(self, **fields):
        settings = {"version": 1, "listen": "127.0.0.1:0", "min_free_disk": "64MiB"} | fields
        self._replace("berm.yaml", settings)

    def write_policy(self, name, **fields):
        self._replace(f"policies/{name}.yaml", {"version": 1} | fields)
        return name

    def policy(self, **fields):
        """The name of a policy with these fields."""
        text = json.dumps(fields, sort_keys=True)
        if text not in self._policies:
            self._policies[text] = self.write_policy(f"policy-{len(self._policies)}", **fields)
        return self._policies[text]

    # The command line.

    @property
    def environment(self):
        """For a `berm` that uses the admin socket."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("BERM_", "E2B_"))}
        return kept | {"BERM_STATE": str(self.state), "BERM_CONFIG": str(self.config)}

    def popen(self, *arguments, env=None, **options):
        options.setdefault("stdin", subprocess.DEVNULL)
        command = [self.programs / "berm", *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment | (env or {}), **options)

    def cli(self, *arguments, env=None, status=0, text=True, timeout=60, **options):
        """Runs `berm`, which must exit with `status` unless that is None."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            [self.programs / "berm", *map(str, arguments)],
            env=self.environment | (env or {}),
            capture_output=True,
            text=text,
            timeout=patience(timeout),
            **options,
        )
        assert status in (None, done.returncode), f"status {done.returncode}: {done.stderr}"
        return done

    def run(self, script, *options, **keywords):
        """Runs a bash script in a sandbox of its own."""
        done = self.cli("run", "--json", *options, "--", "bash", "-c", script, status=None, **keywords)
        return Result(**json.loads(done.stdout))

    def exec(self, sandbox_id, script, *options, **keywords):
        arguments = ("sandbox", "exec", sandbox_id, "--json", *options, "--", "bash", "-c", script)
        return Result(**json.loads(self.cli(*arguments, status=None, **keywords).stdout))

    def client_environment(self, *options):
        """What `eval "$(berm env)"` exports."""
        exports = self.cli("env", *options).stdout
        shown = subprocess.check_output(["sh", "-ec", 'eval "$1"; env -0', "sh", exports], env={}, text=True)
        pairs = (entry.split("=", 1) for entry in shown.split("\0") if entry.startswith(("BERM_", "E2B_")))
        return dict(pairs)

    # The SDK and the API.

    def token(self, policy="default"):
        """A token of the agent key that is named after the policy."""
        if policy not in self._tokens:
            self._tokens[policy] = self.client_environment("--policy", policy)["E2B_API_KEY"]
        return self._tokens[policy]

    def connection(self, policy="default"):
        """The keyword arguments that point one SDK call here."""
        domain = self.url.replace("http://127.0.0.1", "localhost")
        return {"api_key": self.token(policy), "api_url": self.url, "sandbox_url": self.url, "domain": domain}

    def create(self, policy="default", **options):
        return Sandbox.create(**{"timeout": patience(300)} | options, **self.connection(policy))

    def info(self, sandbox_id):
        return self.admin.get(f"/berm/v1/sandboxes/{sandbox_id}").raise_for_status().json()

    def events(self, sandbox_id):
        return self.admin.get(f"/berm/v1/sandboxes/{sandbox_id}/events").raise_for_status().json()

    def live_ids(self):
        return [
            one["id"] for one in self.admin.get("/berm/v1/sandboxes?limit=1000").raise_for_status().json()
        ]

    def kill_all(self):
        for sandbox_id in self.live_ids():
            assert self.admin.delete(f"/berm/v1/sandboxes/{sandbox_id}").status_code in (204, 410)

    def query(self, sql, *values):
        """Rows of the database."""
        uri = f"file:{self.state}/server/berm.db?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            return database.execute(sql, values).fetchall()

    # Processes.

    def serve(self):
        """Starts `berm serve`. Later servers of this installation listen on the same port."""
        with self.log.open("a") as log:
            self.launcher = self.popen("serve", stderr=log)
        address = self.await_server()["url"]
        if not self.url:
            self.url = address
            settings = json.loads((self.config / "berm.yaml").read_text())
            self.configure(**settings | {"listen": address.removeprefix("http://")})
        return self

    def await_server(self):
        def answer():
            assert self.launcher.poll() is None, self.log.read_text()
            with contextlib.suppress(httpx.TransportError):
                info = self.admin.get("/berm/v1/info").json()
                return info["listening"] and info

        return wait_until(answer)

    def stop(self, how=signal.SIGTERM):
        """Ends the launcher, its server and its gateway. Sandboxes go on."""
        self.launcher.send_signal(how)
        status = self.launcher.wait(patience(30))
        assert status == (-how if how == signal.SIGKILL else 0), self.log.read_text()
        self.launcher = None
        wait_until(lambda: not self.pids("berm-server") and not self.pids("berm-gateway"))

    def pids(self, name):
        """Of berm-launcher, berm-server, berm-gateway or berm-keeper."""
        return [pid for pid, found in machine.processes_working_in(self.state).items() if found == name]

    @property
    def server_pid(self):
        return wait_until(lambda: self.pids("berm-server"))[0]

    @property
    def gateway_pid(self):
        return wait_until(lambda: self.pids("berm-gateway"))[0]

    def keeper_pid(self, sandbox_id):
        folder = str(self.state / "sandboxes" / sandbox_id)
        (pid,) = [pid for pid in self.pids("berm-keeper") if folder in machine.open_files(pid)]
        return pid

    def leftovers(self):
        """All that sandboxes hold on the host. Images stay mounted while a launcher runs."""
        ids = [sandbox_id for (sandbox_id,) in self.query("SELECT id FROM sandboxes")]
        return [
            *(f"keeper {pid}" for pid in self.pids("berm-keeper")),
            *machine.cgroups_named({f"berm-{sandbox_id}" for sandbox_id in ids}),
            *machine.loop_files_naming(ids),
            *machine.mounts_under(self.root),
            *map(str, (self.state / "sandboxes").iterdir()),
            *map(str, self.state.glob("mounts/unflushed/upper/*")),
        ]

    def assert_clean(self):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.leftovers())
        assert self.leftovers() == []

    def logs(self):
        return "".join(path.read_text() for path in (self.log, self.state / "berm.log") if path.exists())

    def close(self):
        """Ends everything, and fails if anything was left behind or any process crashed."""
        try:
            if (self.state / "server").exists():
                if not self.launcher or self.launcher.poll() is not None:
                    self.serve()
                self.kill_all()
                self.assert_clean()
                self.stop()
                wait_until(lambda: not machine.loop_files_naming([self.root.name]))
                assert not CRASH_SIGNS.search(self.logs()), self.logs()
        finally:
            for pid in machine.processes_working_in(self.state):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.admin.close()
            shutil.rmtree(self.root)
