"""What the end-to-end tests share. docs/testing.md lists the variables that are read here."""

from . import machine
from .installation import Berm, Result
from .machine import BUILD, EMULATED, NODE, NODE_MODULES, PACKAGES, SANITIZED, patience, wait_until
from .sandboxes import attempt, prove_sandbox, reason_of, sh

__all__ = [
    "BUILD",
    "EMULATED",
    "NODE",
    "NODE_MODULES",
    "PACKAGES",
    "SANITIZED",
    "Berm",
    "Result",
    "attempt",
    "machine",
    "patience",
    "prove_sandbox",
    "reason_of",
    "sh",
    "wait_until",
]
