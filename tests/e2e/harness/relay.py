"""What may stand between a client and berm: a proxy that ends TLS, drops idle links or breaks."""

import contextlib
import select
import socket
import threading
from urllib.parse import urlsplit


class Relay:
    """Passes connections from a loopback port of its own on to `berm`."""

    def __init__(self, berm, idle_seconds=None, tls=None):
        self._target = ("127.0.0.1", urlsplit(berm.url).port)
        self._idle_seconds = idle_seconds
        self._tls = tls
        self._links = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        """Breaks the links that are open. New ones work."""
        for link in self._links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            self._links.append(server)
            with self._tls.wrap_socket(client, server_side=True) if self._tls else client as near:
                while ready := select.select([near, server], [], [], self._idle_seconds)[0]:
                    # More than a TLS record, so that nothing stays behind in the TLS layer.
                    if not (data := ready[0].recv(1 << 16)):
                        return
                    (server if ready[0] is near else near).sendall(data)
