"""A stand-in for Anthropic's and OpenAI's model services, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "Noted."


class MockModel:
    """Answers every request with one word, and keeps the conversation of each turn."""

    def __init__(self):
        self.turns = []
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_openai = "/responses" in self.path
        # The programs also ask for titles and summaries, which come without tools.
        if request.get("tools"):
            self.server.model.turns.append(_news_in(request["input" if is_openai else "messages"]))
            self.server.model.may_answer.wait()
        events = _openai_events() if is_openai else _anthropic_events()
        stream = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(stream.encode())

    def log_message(self, *_):
        pass


def _news_in(conversation):
    """The text that follows the model's last answer."""
    news = []
    for item in conversation:
        content = item.get("content") or []
        parts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
        news = [] if item.get("role") == "assistant" else news + parts
    return "\n".join(news)


def _anthropic_events():
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": ANSWER},
        },
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai_events():
    content = [{"type": "output_text", "text": ANSWER}]
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {
            "type": "response.output_item.done",
            "item": {"type": "message", "role": "assistant", "content": content},
        },
        {"type": "response.completed", "response": {"id": "resp_1"}},
    ]
