"""A TCP relay that injects network faults.

    relay = make_relay(db)
    pooler = make_pooler(databases={"db": relay.entry})
    relay.split = 1                     # forwards one byte at a time
    relay.stall(); relay.resume()       # forwards nothing meanwhile, not even a close
    relay.garbled = b"BEGIN"            # these bytes reach the target as as many question marks
    relay.linger = 0.1                  # forwards a close this many seconds late
    relay.drop()                        # closes the open connections
    relay.refuse(); relay.listen()      # refuses new connections meanwhile
    b"PGBOUNCER_" in relay.sent         # with relay.record = True: all that went to the target
    relay.flights                       # how often data went to the target after it had answered; set relay.delay
"""
import contextlib
import socket
import threading
import time

from .listener import Listener, shut


class Relay(Listener):
    def __init__(self, target, **address):
        self.target = (target.host, target.port)
        self.split = None
        self.garbled = None
        self.record = False
        self.delay = self.linger = 0
        self.flights, self.answered = 0, True
        self.sent, self.received = bytearray(), bytearray()
        self.flowing = threading.Event()
        self.flowing.set()
        super().__init__(**address)

    def stall(self):
        self.flowing.clear()

    def resume(self):
        self.flowing.set()

    def close(self):
        super().close()
        self.resume()

    def serve(self, sock):
        self.flowing.wait()
        with socket.create_connection(self.target) as upstream:
            back = threading.Thread(target=self._pump, args=[upstream, sock, self.received], daemon=True)
            back.start()
            self._pump(sock, upstream, self.sent)
            back.join()

    def _pump(self, source, sink, record):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(self.split or 1 << 16):
                self.flowing.wait()
                time.sleep(self.delay * (record is self.received))
                self.flights += record is self.sent and self.answered
                self.answered = record is self.received
                if self.record:
                    record += data
                if self.garbled and record is self.sent:
                    data = data.replace(self.garbled, b"?" * len(self.garbled))
                sink.sendall(data)
                if self.split:
                    time.sleep(0.0002)  # lets the peer read this piece alone
        time.sleep(self.linger)
        self.flowing.wait()
        shut(sink)
