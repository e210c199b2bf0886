"""A server on a free local port that speaks the OpenAI protocol. Set its `answer` to make it misbehave."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def saying(text):
    return 200, {"choices": [{"index": 0, "message": {"role": "assistant", "content": text}}]}


@contextmanager
def serving():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mock.headers.append(self.headers)
            self.send(200, {"data": [{"id": name} for name in mock.models]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.headers.append(self.headers)
            mock.bodies.append(body)
            self.send(*mock.answer(body))

        def send(self, status, content):
            self.send_response(status)
            headers = {"Content-Type": "application/json", "Retry-After-Ms": "1", "Location": f"{mock.url}/elsewhere"}
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.url, mock.models, mock.headers, mock.bodies = f"http://127.0.0.1:{mock.server_port}/v1", ["only"], [], []
        mock.answer = lambda body: saying(f"She counted {body['seed'] % 1000} steps. Then more.")
        mock.handle_error = lambda *_: None
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()
