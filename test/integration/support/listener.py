"""A loopback listener that serves each connection on a thread of its own."""
import contextlib
import socket
import threading

from .system import free_port, release_port


def shut(sock):
    """Ends a connection and wakes any thread that is blocked on it."""
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


class Listener:
    """Subclasses define serve(sock). `accepted` has every connection so far, and `entry` suits `databases`."""

    def __init__(self, host="127.0.0.1", port=None):
        self.host, self.port = host, port or free_port()
        self.entry = {"host": self.host, "port": self.port}
        self.accepted = []
        self.listen()

    def listen(self):
        self.listener = socket.create_server((self.host, self.port), backlog=256)
        threading.Thread(target=self._accept, args=[self.listener], daemon=True).start()

    def refuse(self):
        """New connections are refused until `listen`."""
        shut(self.listener)
        self.listener.close()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = listener.accept()
                self.accepted.append(sock)
                threading.Thread(target=self._serve, args=[sock], daemon=True).start()

    def _serve(self, sock):
        with sock, contextlib.suppress(OSError):
            self.serve(sock)

    def drop(self):
        """Closes every open connection."""
        for sock in list(self.accepted):
            shut(sock)

    def close(self):
        self.refuse()
        self.drop()
        release_port(self.port)
