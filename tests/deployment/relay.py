"""A link to the gate on loopback that counts its bytes, and can be slow and break its connections."""

import random
import socket
import socketserver
import threading
import time
from contextlib import suppress

from fedchronos_common.network.address import LOOPBACK, Address
from fedchronos_common.storage import write_record


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port, *, delay=0.0, bytes_a_second=float("inf"), breaks=0.0):
        """``breaks`` is the chance that a connection is cut instead of passing on its next piece."""
        super().__init__((LOOPBACK, 0), None)
        self.port, self.delay, self.bytes_a_second, self.breaks = port, delay, bytes_a_second, breaks
        self.passed, self.broken, self._luck = {"up": 0, "down": 0}, 0, random.Random(0)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def carry(self, home):
        write_record(Address(host=LOOPBACK, port=self.server_address[1]), home.address)

    def finish_request(self, site, _):
        with suppress(OSError), socket.create_connection((LOOPBACK, self.port)) as gate:
            threading.Thread(target=self._pump, args=[gate, site, "down"], daemon=True).start()
            self._pump(site, gate, "up")

    def _pump(self, source, sink, direction):
        with suppress(OSError):
            while piece := source.recv(65536):
                if self._luck.random() < self.breaks:
                    self.broken += 1
                    break
                time.sleep(self.delay + len(piece) / self.bytes_a_second)
                sink.sendall(piece)
                self.passed[direction] += len(piece)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def server_close(self):
        self.shutdown()
        super().server_close()
