"""Counts the single test cases in the reports of scripts/test's stages, and exits with 1 if any failed."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree


class Case(NamedTuple):
    outcome: str
    name: str
    reason: str = ""


def read_checks(report: str) -> Iterator[Case]:
    for line in report.splitlines():
        yield Case(*line.split(" ", 1))


def read_cmocka(program: str, output: str) -> Iterator[Case]:
    """A case that started and has no verdict crashed. A skip's reason is what the case printed last."""
    for section in output.split("[ RUN      ] ")[1:]:
        name, _, rest = section.partition("\n")
        verdict = re.search(rf"\[ +(OK|SKIPPED|FAILED) +\] {re.escape(name)}$", rest, re.MULTILINE)
        if verdict is None or verdict[1] == "FAILED":
            yield Case("failed", f"{program}: {name}")
        elif verdict[1] == "OK":
            yield Case("passed", f"{program}: {name}")
        else:
            yield Case("skipped", f"{program}: {name}", rest[: verdict.start()].strip().rpartition("\n")[2])


def read_meson(report: str) -> Iterator[Case]:
    for line in report.splitlines():
        program = json.loads(line)
        cases = list(read_cmocka(program["name"], program.get("stdout", "")))
        yield from cases
        if program["result"] == "SKIP":
            yield Case("skipped", program["name"], program.get("stdout", "").strip())
        elif program["result"] != "OK" and all(case.outcome != "failed" for case in cases):
            yield Case("failed", program["name"], "outside its cases")


def read_junit(report: str) -> Iterator[Case]:
    for case in ElementTree.fromstring(report).iter("testcase"):
        name = f"{case.get('classname')}::{case.get('name')}"
        if case.find("failure") is not None or case.find("error") is not None:
            yield Case("failed", name)
        elif (skip := case.find("skipped")) is not None:
            yield Case("skipped", name, skip.get("message", ""))
        else:
            yield Case("passed", name)


def read_stage(folder: Path, status: int) -> list[Case]:
    cases: list[Case] = []
    for name, read in (("checks", read_checks), ("meson.json", read_meson), ("junit.xml", read_junit)):
        if (folder / name).exists():
            cases += read((folder / name).read_text(errors="replace"))
    if status != 0 and all(case.outcome != "failed" for case in cases):
        cases.append(Case("failed", "the stage itself", f"exit status {status}"))
    return cases


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def main(folders: list[Path]) -> int:
    total: Counter[str] = Counter()
    for folder in folders:
        status, seconds = map(int, (folder / "ending").read_text().split())
        cases = read_stage(folder, status)
        total.update(case.outcome for case in cases)
        print(f"{folder.name}: {len(cases)} tests in {seconds} s")
        for case in cases:
            if case.outcome != "passed":
                print(f"  {case.outcome}: {case.name}" + (f" ({case.reason})" if case.reason else ""))
    print(tally(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
