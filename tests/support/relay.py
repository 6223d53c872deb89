"""A TCP relay to a server on loopback, which a test can cut."""

import socket
import threading
from contextlib import suppress


class Relay:
    """`cut()` drops its connections and refuses new ones, until `mend()`."""

    def __init__(self, target_port, address="127.0.0.1"):
        self.address, self.port, self._target = address, 0, ("127.0.0.1", target_port)
        self.mend()

    def mend(self):
        listener = socket.create_server((self.address, self.port))
        self.port, self._sockets = listener.getsockname()[1], {listener}
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def cut(self):
        for one in list(self._sockets):
            self._drop(one)

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                server = socket.create_connection(self._target)
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.add(ends[0])
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        self._drop(source)
        self._drop(sink)

    def _drop(self, one):
        self._sockets.discard(one)
        with suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
        one.close()
