"""Kills one of the test's own processes at a chosen system call, so that no step depends on luck."""

import ctypes
import os
import signal
import threading
import time

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.ptrace.argtypes = [ctypes.c_long] * 4

CONT, DETACH, SYSCALL, GETEVENTMSG, SEIZE, INTERRUPT = 7, 17, 24, 0x4201, 0x4206, 0x4207
TRACE_SYSGOOD, TRACE_FORK, EVENT_FORK = 1, 2, 1
WAIT_FOR_ANY_KIND = 0x40000000


def ptrace(request, pid, data=0):
    if LIBC.ptrace(request, pid, 0, data) < 0:
        raise OSError(ctypes.get_errno(), f"ptrace {request:#x} of {pid}")


class Assassin(threading.Thread):
    """Kills `pid`, or with `child` the next process that it forks, as it enters its `step`th system call.

    One that gets no further is killed when the block is left. `struck_early` says which it was.
    Tracing belongs to a thread, and ends with it."""

    def __init__(self, pid, step, child=False):
        super().__init__()
        self.pid, self.step, self.child = pid, step, child
        self.attached, self.time_is_up = threading.Event(), threading.Event()
        self.struck_early = False
        self.failure = None

    def __enter__(self):
        self.start()
        self.attached.wait()
        return self

    def __exit__(self, *_):
        self.time_is_up.set()
        self.join()
        if self.failure:
            raise self.failure

    def next_stop(self):
        """The wait status, or None once time is up."""
        while not self.time_is_up.is_set():
            pid, status = os.waitpid(self.pid, os.WNOHANG | WAIT_FOR_ANY_KIND)
            if pid:
                return status
            time.sleep(0.0001)
        return None

    def resume(self, request, status):
        is_signal = status >> 16 == 0 and os.WSTOPSIG(status) != signal.SIGTRAP | 0x80
        ptrace(request, self.pid, os.WSTOPSIG(status) if is_signal else 0)

    def follow_fork(self, status):
        while status >> 16 != EVENT_FORK:
            self.resume(CONT, status)
            status = self.next_stop()
        child = ctypes.c_ulong()
        ptrace(GETEVENTMSG, self.pid, ctypes.addressof(child))
        ptrace(DETACH, self.pid)
        self.pid = child.value
        status = self.next_stop()
        ptrace(0x4200, self.pid, TRACE_SYSGOOD)  # PTRACE_SETOPTIONS: its own children run free
        return status

    def hunt(self):
        ptrace(SEIZE, self.pid, TRACE_SYSGOOD | (TRACE_FORK if self.child else 0))
        ptrace(INTERRUPT, self.pid)
        status = self.next_stop()
        self.attached.set()
        if self.child:
            status = self.follow_fork(status)
        # Each call stops twice: going in, and coming out.
        for _ in range(2 * self.step - 1):
            self.resume(SYSCALL, status)
            status = self.next_stop()
            if status is None:
                break
            if not os.WIFSTOPPED(status):
                return
        self.struck_early = status is not None
        os.kill(self.pid, signal.SIGKILL)

    def run(self):
        try:
            self.hunt()
        except Exception as failure:
            self.failure = failure
        self.attached.set()
