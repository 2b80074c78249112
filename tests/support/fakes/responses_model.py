"""A mock of OpenAI's Responses API on loopback: every reply has one reasoning item."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockResponsesModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ResponsesRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.bodies = []
        self.reasoning = "No thoughts."

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class ResponsesRequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])).decode())
        serial = len(self.server.bodies)
        reasoning = {
            "type": "reasoning",
            "id": f"rs_{serial}",
            "summary": [{"type": "summary_text", "text": self.server.reasoning}],
            "encrypted_content": f"encrypted-{serial}",
        }
        content = [{"type": "output_text", "text": "Done.", "annotations": []}]
        message = {"type": "message", "id": f"msg_{serial}", "role": "assistant"}
        items = [reasoning, message | {"content": content}]
        events = [
            {"type": f"response.output_item.{stage}", "output_index": index, "item": item}
            for index, item in enumerate(items)
            for stage in ("added", "done")
        ]
        response = {"id": f"resp_{serial}", "status": "completed", "output": items}
        events.append({"type": "response.completed", "response": response})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
