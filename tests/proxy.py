"""A relay between a client and Redis that fails at a chosen point."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def relay(server, on_request):
    """Yields a URL. Each request goes through `on_request(data, forward)`, which returns the
    reply, or None to hang up. `forward(data)` sends to Redis and gives its reply."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as upstream, suppress(OSError):
                upstream.connect(str(server.socket))

                def forward(data, *, expect_reply=True):
                    upstream.sendall(data)
                    return upstream.recv(1 << 20) if expect_reply else None

                while data := _request(self.request):
                    if (reply := on_request(data, forward)) is None:
                        return
                    self.request.sendall(reply)

    path = server.folder / "relay"
    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as listening:
        listening.daemon_threads = True
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        yield f"unix://{path}"
        listening.shutdown()


def _request(connection):
    """One whole command: an array of bulk strings."""
    with connection.makefile("rb", buffering=0) as stream:
        if not (data := stream.readline()):
            return b""
        for _ in range(int(data[1:])):
            header = stream.readline()
            data += header + connection.recv(int(header[1:]) + 2, socket.MSG_WAITALL)
        return data
