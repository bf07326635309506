"""Measures berm beside its baselines, in one run, and exits with 1 if a target is missed."""

import argparse
import contextlib
import os
import platform
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from baselines import crun_command, inside, mounted_image, spawn_and_wait
from egress import Clients, medians, mitmproxy, test_host
from peers import RAW_PORT
from server import Server, serving

WARM_UP_ROUNDS = 5
# Lets what a start leaves for the background finish, so that it is not timed as part of the next.
SETTLE_SECONDS = 0.1


def interleave(actions: list[Callable[[], None]], rounds: int, pause: float) -> list[float]:
    """Each action's median time in milliseconds."""
    samples: list[list[float]] = [[] for _ in actions]
    for _ in range(WARM_UP_ROUNDS + rounds):
        for action, times in zip(actions, samples, strict=True):
            time.sleep(pause)
            started = time.perf_counter()
            action()
            times.append((time.perf_counter() - started) * 1000)
    return [statistics.median(times[WARM_UP_ROUNDS:]) for times in samples]


def report(name: str, figures: str, value: float, target: float, unit: str, at_least: bool = False) -> bool:
    met = value >= target if at_least else value <= target
    wanted = f"{'at least' if at_least else 'at most'} {target}{unit}{'' if met else ' MISSED'}"
    print(f"| {name} | {figures} | {value:.2f}{unit} | {wanted} |", flush=True)
    return met


def measure_start(server: Server, offline: Server, root: Path, folder: Path, rounds: int) -> list[bool]:
    def run_true(where: Server) -> None:
        spawn_and_wait([str(where.berm), "run", "--", "/bin/true"], where.environment)

    crun = crun_command(root, ["/bin/true"], folder)
    actions = [lambda: run_true(server), lambda: run_true(offline), lambda: spawn_and_wait(crun, {})]
    ours, bare, theirs = interleave(actions, rounds, SETTLE_SECONDS)
    return [
        report(
            "`berm run -- /bin/true`", f"{ours:.1f} ms; `crun run` {theirs:.1f} ms", ours / theirs, 0.6, "x"
        ),
        report(
            "The network's share of that", f"{ours:.1f} ms; without {bare:.1f} ms", ours / bare, 1.25, "x"
        ),
    ]


def measure_egress(clients: Clients, mitmdump: Path, folder: Path) -> list[bool]:
    met = []
    for name, port in (("A spliced TLS download", 443), ("A spliced download without TLS", RAW_PORT)):
        ours, direct = clients.throughput(port)
        met.append(
            report(
                name, f"{ours:.0f} MiB/s; direct {direct:.0f} MiB/s", ours / direct, 0.6, "x", at_least=True
            )
        )
    (slowest,) = medians([lambda: clients.sandboxed("refused", "unlisted.test")])
    met.append(report("The slowest refusal", "HTTPS, silent TCP or UDP", slowest, 200, " ms"))
    with mitmproxy(mitmdump, folder):
        ours, direct, theirs = clients.latency()
    figures = f"{ours:.3f} ms; direct {direct:.3f} ms; mitmproxy {theirs:.2f} ms"
    return [*met, report("Added to an inspected request", figures, ours - direct, 0.3, " ms")]


def measure_command(server: Server, root: Path, argv: list[str], rounds: int) -> bool:
    variables = {"PATH": "/usr/bin:/bin", "HOME": "/home/user", "LANG": "C.UTF-8"}
    with server.sandbox() as sandbox, inside(root):
        request = server.start_request(sandbox, argv)
        ours, bare = interleave(
            [lambda: server.run_command(request), lambda: spawn_and_wait(argv, variables)], rounds, 0.002
        )
    name = f"`{' '.join(argv)}` in a live sandbox"
    return report(name, f"{ours:.2f} ms; bare {bare:.2f} ms", ours / bare, 2.5, "x")


def free_bytes() -> int:
    """Pages that nothing uses, not even as cache. Each CPU keeps some aside that MemFree leaves out."""
    pages = re.findall(r"(?:pages free|count:)\s+(\d+)", Path("/proc/zoneinfo").read_text())
    return sum(map(int, pages)) * os.sysconf("SC_PAGE_SIZE")


def measure_idle(server: Server, count: int) -> bool:
    time.sleep(2)
    before = free_bytes()
    with contextlib.ExitStack() as sandboxes:
        for _ in range(count):
            sandbox = sandboxes.enter_context(server.sandbox())
            server.run_command(server.start_request(sandbox, ["/bin/true"]))
        time.sleep(6)
        used = (before - free_bytes()) / (1 << 20)
    return report("An idle sandbox", f"{used:.0f} MiB for {count}", used / count, 3, " MiB")


def main() -> int:
    parser = argparse.ArgumentParser(prog="sudo bench/run", description=__doc__)
    for name in ("--programs", "--offline-programs", "--images", "--mitmdump"):
        parser.add_argument(name, type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "--rounds", type=int, default=100, help="starts to time; commands get ten times as many"
    )
    parser.add_argument("--sandboxes", type=int, default=200, help="idle sandboxes to weigh")
    options = parser.parse_args()

    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.images.parent) as name,
        mounted_image(options.images, folder := Path(name)) as root,
    ):
        folder.chmod(0o755)
        with (
            test_host(folder) as ca_file,
            serving(options.programs, options.images, folder / "online", ca_file, 7411) as server,
            serving(options.offline_programs, options.images, folder / "offline", ca_file, 7412) as offline,
        ):
            cgroups = 2 if Path("/sys/fs/cgroup/cgroup.controllers").exists() else 1
            kernel = f"Linux {platform.release()}, cgroup v{cgroups}"
            print(f"\n{platform.machine()}, {os.cpu_count()} CPUs, {kernel}\n")
            print("| Measure | Figures | Result | Target |\n|---|---|---|---|")
            met = [
                *measure_start(server, offline, root, folder, options.rounds),
                measure_command(server, root, ["/bin/bash", "-l", "-c", "true"], 10 * options.rounds),
                measure_command(server, root, ["/bin/true"], 10 * options.rounds),
                *measure_egress(Clients(server, root), options.mitmdump, folder),
                measure_idle(server, options.sandboxes),
            ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
