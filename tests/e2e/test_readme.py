"""What the README shows a new user is what berm does."""

import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
README = (CHECKOUT / "README.md").read_text()


def block(language):
    return re.search(f"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_python_example(berm):
    example = CHECKOUT / "examples/hello.py"
    assert block("python") in example.read_text()
    assert subprocess.check_output([sys.executable, example], env=berm.client_environment()) == b"42\n\n"


def test_the_policy(berm):
    (berm.config / "policies/tight.yaml").write_text(block("yaml"))
    script = re.search("```sh\n(berm policy check.*?)```", README, re.DOTALL)[1]
    # The reader's shell still has the exports of the section before.
    variables = berm.environment | berm.client_environment() | {"PATH": f"{berm.programs}:/usr/bin:/bin"}
    output = subprocess.check_output(
        ["sh", "-ec", script], env=variables, stdin=subprocess.DEVNULL, text=True
    )
    assert output.splitlines()[-1] == "1"
