"""`berm` as a person runs it: in the foreground of a terminal."""

import fcntl
import os
import select
import struct
import subprocess
import termios

from .machine import patience, wait_until


class Terminal:
    def __init__(self, berm, *arguments, rows=24, columns=80):
        self.outer, self.inner = os.openpty()
        self.screen = b""
        self.resize(rows, columns)
        self.first_modes = self.modes
        self.process = subprocess.Popen(
            ["setsid", "--ctty", berm.programs / "berm", *arguments],
            env=berm.environment,
            stdin=self.inner,
            stdout=self.inner,
            stderr=self.inner,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self.outer)
        os.close(self.inner)

    @property
    def modes(self):
        return termios.tcgetattr(self.inner)

    @property
    def is_raw(self):
        return not self.modes[3] & (termios.ICANON | termios.ECHO | termios.ISIG)

    def resize(self, rows, columns):
        fcntl.ioctl(self.outer, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.outer, text.encode())

    def shows(self, text):
        while select.select([self.outer], [], [], 0)[0]:
            self.screen += os.read(self.outer, 65536)
        return text.encode() in self.screen

    def expect(self, text):
        try:
            wait_until(lambda: self.shows(text))
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.screen!r}") from None

    def wait(self):
        return self.process.wait(patience(20))
