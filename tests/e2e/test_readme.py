"""What the README shows a new user is what berm does."""

import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def block(language):
    return re.search(f"```{language}\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)[1]


def test_the_python_example(berm):
    example = CHECKOUT / "examples/hello.py"
    assert block("python") in example.read_text()
    assert subprocess.check_output([sys.executable, example], env=berm.client_environment()) == b"42\n\n"


def test_the_policy(berm):
    (berm.config / "policies/tight.yaml").write_text(block("yaml"))
    berm.cli("policy", "check", "tight")
    assert berm.cli("run", "--policy", "tight", "--", "nproc").stdout == "1\n"
