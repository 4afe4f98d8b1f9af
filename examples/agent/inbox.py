"""Records one webhook, which makes its job, and exits. First prints the URL to send it to.

examples/shop has a receiver that is fit to face a network.
"""

from http.server import BaseHTTPRequestHandler, HTTPServer

from common import crash_point, ledger


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        crash_point("before the event is recorded")
        answer = ledger.receive("payments", raw, self.headers)
        crash_point("before the provider is answered")
        self.send_response_only(answer.status)
        self.end_headers()
        print(f"{answer.outcome}, answered {answer.status}")


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Inbox) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.timeout = 60
        server.handle_request()
