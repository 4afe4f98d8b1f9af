"""A proxy on loopback in front of a test's PostgreSQL, which loses one COMMIT or its reply."""

import re
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace


@contextmanager
def losing(cluster, what, after):
    """Cuts the connection at the first COMMIT that follows the text `after`.

    `what` is "commit", which the server then never sees, or "reply".
    """
    has_cut = threading.Event()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            address = ("127.0.0.1", cluster.port)
            with suppress(OSError), socket.create_connection(address) as server:
                for each in (server, self.request):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.relay(self.request, server)

        def relay(self, client, server):
            sent, is_committing = b"", False
            while True:
                origin = select.select([client, server], [], [])[0][0]
                if not (data := origin.recv(65536)):
                    return
                if origin is client and not has_cut.is_set():
                    sent += data
                    if re.search(rb"(?i)commit\s*[;\0]", sent.partition(after.encode())[2]):
                        if what == "commit":
                            return has_cut.set()
                        is_committing = True
                elif origin is server and is_committing and b"COMMIT\0" in data:
                    return has_cut.set()
                (server if origin is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            address = f"host=127.0.0.1&port={proxy.server_address[1]}"
            yield SimpleNamespace(address=address, has_cut=has_cut)
        finally:
            proxy.shutdown()
