"""Runs a program in a sandbox. It needs `berm serve`, and the variables that `berm env` prints."""

from e2b import Sandbox

with Sandbox.create() as sandbox:
    sandbox.files.write("answer.py", "print(6 * 7)")
    print(sandbox.commands.run("python answer.py").stdout)
