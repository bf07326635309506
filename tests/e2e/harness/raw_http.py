"""HTTP as bytes, for requests that no proper client would send."""

import http.client
import json
import socket
from urllib.parse import urlsplit

from .machine import patience


def connect(berm, data=b""):
    address = urlsplit(berm.url)
    connection = socket.create_connection((address.hostname, address.port), timeout=patience(60))
    connection.sendall(data)
    return connection


def head(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def read_reply(connection):
    """(status, the JSON body or None)"""
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        body = reply.read()
        assert not body or reply.getheader("Content-Type") == "application/json"
        return reply.status, json.loads(body) if body else None


def exchange(berm, data):
    with connect(berm, data) as connection:
        return read_reply(connection)
