"""Short ways to use a sandbox of E2B's SDK."""

import tempfile

from e2b import CommandExitException

from .machine import patience


def attempt(sandbox, script, **options):
    """The command's result, whatever its exit status."""
    try:
        return sandbox.commands.run(script, **{"timeout": patience(120)} | options)
    except CommandExitException as failure:
        return failure


def sh(sandbox, script, **options):
    """The output of a command that must succeed, without its last line break."""
    result = attempt(sandbox, script, **options)
    assert result.exit_code == 0, f"{result.error}\n{result.stdout}\n{result.stderr}"
    return result.stdout.removesuffix("\n")


def prove_sandbox(sandbox):
    """The harmless check that comes before anything destructive."""
    with tempfile.NamedTemporaryFile(prefix="berm-marker-") as marker:
        assert sh(sandbox, f"test ! -e {marker.name} && echo $E2B_SANDBOX_ID") == sandbox.sandbox_id


def reason_of(berm, sandbox_id, code):
    """The stored reason with that code among the sandbox's events, or None."""
    reasons = (event["detail"].get("reason") for event in berm.events(sandbox_id))
    return next((reason for reason in reasons if reason and reason["code"] == code), None)
