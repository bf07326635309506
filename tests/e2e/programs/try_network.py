"""Tries each thing on a socket of its own, and prints {name: [the error's name or "ok", seconds]}."""

import errno
import json
import socket
import time

GATEWAY = "198.18.0.2"
SYNTHETIC = "198.19.0.1"
ECHO_REQUEST = b"\x08\0\xf7\xff\0\0\0\0"
QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1"
TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM


def exchange(address, message=b"x"):
    def action(one):
        one.connect(address)
        one.send(message)
        one.recv(512)

    return action


def bind(address):
    def action(one):
        one.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        one.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        one.bind(address)

    return action


ATTEMPTS = {
    "tcp": (socket.AF_INET, TCP, 0, lambda one: one.connect((SYNTHETIC, 80))),
    "dns": (socket.AF_INET, UDP, 0, exchange((GATEWAY, 53), QUERY)),
    "udp": (socket.AF_INET, UDP, 0, exchange((SYNTHETIC, 443))),
    "dns elsewhere": (socket.AF_INET, UDP, 0, exchange((SYNTHETIC, 53), QUERY)),
    "udp to the gateway": (socket.AF_INET, UDP, 0, exchange((GATEWAY, 54))),
    "ping": (socket.AF_INET, UDP, socket.IPPROTO_ICMP, exchange((SYNTHETIC, 0), ECHO_REQUEST)),
    "raw ping": (
        socket.AF_INET,
        socket.SOCK_RAW,
        socket.IPPROTO_ICMP,
        exchange((SYNTHETIC, 0), ECHO_REQUEST),
    ),
    "bind the capture port": (socket.AF_INET, TCP, 0, bind((GATEWAY, 1))),
    "bind the capture port everywhere": (socket.AF_INET6, TCP, 0, bind(("::", 1))),
    "bind the dns port": (socket.AF_INET, UDP, 0, bind((GATEWAY, 53))),
    "bind the dns port everywhere": (socket.AF_INET6, UDP, 0, bind(("::", 53))),
    "bind the dns port on loopback": (socket.AF_INET, UDP, 0, bind(("127.0.0.1", 53))),
    "bind the next port": (socket.AF_INET, TCP, 0, bind(("0.0.0.0", 2))),
    "be transparent": (socket.AF_INET, TCP, 0, lambda one: one.setsockopt(0, socket.IP_TRANSPARENT, 1)),
}


def outcome(family, kind, protocol, action):
    began = time.monotonic()
    try:
        with socket.socket(family, kind, protocol) as one:
            one.settimeout(10)
            action(one)
        result = "ok"
    except OSError as error:
        result = errno.errorcode.get(error.errno, "timeout")
    return result, time.monotonic() - began


print(json.dumps({name: outcome(*attempt) for name, attempt in ATTEMPTS.items()}))
