"""Runs in a sandbox. Makes system calls with harmless arguments, and prints how each fared, as JSON."""

import ctypes
import errno
import fcntl
import json
import os
import platform
import socket
import termios

libc = ctypes.CDLL(None, use_errno=True)
CLONE_FS, CLONE_THREAD, CLONE_NEWUSER = 0x200, 0x10000, 0x10000000
TCP_ULP = 31

# name: (x86-64's number, arm64's number, arguments...). With no filter, none of these gives EPERM or ENOSYS
# on a kernel that has the call.
CALLS = {
    "getppid": (110, 173),
    "getpriority": (140, 141),
    "clone": (56, 220, CLONE_THREAD),
    "clone with a namespace": (56, 220, CLONE_NEWUSER | CLONE_FS),
    "clone3": (435, 435),
    "unknown": (1000, 1000),
    "unshare": (272, 97),
    "setns": (308, 268, -1),
    "mount": (165, 40),
    "bpf": (321, 280, -1),
    "io_uring_enter": (426, 426, -1),
    "keyctl": (250, 219, -1),
    "vmsplice": (278, 75, -1),
    "ptrace": (101, 117, 2),
    "shmctl": (31, 195, -1),
    "chroot": (161, 51),
    "personality": (135, 92, 0),
    "personality that maps page zero": (135, 92, 0x100000),
}

SOCKETS = {
    "unix": (socket.AF_UNIX, socket.SOCK_STREAM),
    "tcp": (socket.AF_INET, socket.SOCK_STREAM),
    "udp": (socket.AF_INET, socket.SOCK_DGRAM),
    "route netlink": (socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE),
    "generic netlink": (socket.AF_NETLINK, socket.SOCK_RAW, 16),
    "raw": (socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP),
    "packet": (socket.AF_PACKET, socket.SOCK_RAW),
    "mptcp": (socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP),
}


def call(x86_number, arm_number, *arguments):
    number = x86_number if platform.machine() == "x86_64" else arm_number
    if libc.syscall(*map(ctypes.c_long, [number, *arguments, 0, 0, 0, 0, 0, 0][:7])) < 0:
        raise OSError(ctypes.get_errno(), "")


def outcome(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


outcomes = {name: outcome(call, *entry) for name, entry in CALLS.items()}
outcomes |= {name: outcome(socket.socket, *entry) for name, entry in SOCKETS.items()}
with socket.socket() as tcp, open(os.devnull) as null:
    outcomes["TCP_ULP"] = outcome(tcp.setsockopt, socket.IPPROTO_TCP, TCP_ULP, b"")
    outcomes["TIOCSTI"] = outcome(fcntl.ioctl, null, termios.TIOCSTI, b"x")
print(json.dumps(outcomes))
