"""What `berm` says without a server: help, usage errors and verbs that it lacks."""

import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs/cli.md").read_text()
VERB_TABLE = MANUAL.split("\n\n")[2]
VERBS = sorted(
    {
        verb
        for row in VERB_TABLE.splitlines()
        for verb in re.findall(r"`([a-z]+(?: [a-z]+)?)", row.split(" | ")[0])
    }
)


@pytest.fixture
def cli(own_berm):
    yield own_berm.cli
    assert not (own_berm.state / "server").exists()


def test_the_overview_lists_the_verbs_of_the_manual(cli):
    overview = cli("--help").stdout
    assert sorted(re.findall(r"^  ([a-z]+(?: [a-z]+)?) +[A-Z]", overview, re.MULTILINE)) == VERBS
    assert overview == cli("help").stdout == cli(status=2).stderr
    assert "sandbox exec" in cli("sandbox", "--help").stdout
    assert re.fullmatch(r"berm \d+\.\d+\.\d+\n", cli("--version").stdout)


@pytest.mark.parametrize("verb", VERBS)
def test_help_has_examples_and_only_real_options(cli, verb):
    words = verb.split()
    text = cli(*words, "--help").stdout
    assert text == cli(*words, "-h").stdout == cli("help", *words).stdout
    description, examples = text.split("\nExample")
    assert description.startswith(f"Usage: berm {verb}") and f"berm {verb}" in examples

    status = 125 if words[-1] in ("run", "exec", "shell") else 2
    for option in set(re.findall(r"--[a-z]+", description)) - {"--json"}:
        complaint = cli(*words, option, "--bogus", "--bogus", status=status).stderr
        assert f"unknown option {option}" not in complaint
    # A stray argument of `secret set` may be the secret.
    cause = "history" if verb == "secret set" else "unknown option --bogus"
    assert f"{cause} (see `berm {verb} --help`)" in cli(*words, "--bogus", status=status).stderr


def test_other_verbs_are_refused(cli):
    assert "lacks `berm sandbox pause`" in cli("sandbox", "pause", "id", status=1).stderr
    assert "lacks `berm audit`" in cli("audit", "tail", status=1).stderr
    assert "there is no `berm sandbox rm`" in cli("sandbox", "rm", status=2).stderr
