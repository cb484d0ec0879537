"""A slow link: a TCP relay on loopback, whose connections share one rate towards their clients."""

import contextlib
import socket
import threading
import time


class SlowLink:
    def __init__(self, port, address, bytes_a_second):
        host, target = address.split(":")
        self.rate, self.carried = bytes_a_second, 0
        self._target, self._wire = (host, int(target)), threading.Lock()
        self._sockets = [socket.create_server(("127.0.0.1", port))]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for each in self._sockets:
            with contextlib.suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._sockets[0].accept()
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                for way in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._relay, args=way, daemon=True).start()

    def _relay(self, source, sink, slowly):
        with contextlib.suppress(OSError):
            while data := source.recv(2**14):
                if slowly:
                    with self._wire:
                        self.carried += len(data)
                        time.sleep(len(data) / self.rate)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
