"""A stand-in for Anthropic's and OpenAI's model services, on loopback."""

import json
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "Noted."


class MockModel:
    """Keeps what is new in each request, and answers with one word or with a shell command."""

    def __init__(self):
        self.requests = []
        self.system_prompts = []
        self.command_for = lambda news: None  # Only Anthropic's clients are given commands.
        self.answer_for = lambda whole_conversation: ANSWER
        self.error = None  # With a text, every request is refused.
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
        model, command, answer = self.server.model, None, ANSWER
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_openai = "/responses" in self.path
        if model.error:
            return self._refuse(model.error)
        # The programs also ask for titles and summaries, which come without tools.
        if request.get("tools"):
            conversation = request["input" if is_openai else "messages"]
            news = _news_in(conversation)
            command, answer = model.command_for(news), model.answer_for(_text_of(conversation))
            model.system_prompts.append(_text_of(request.get("system", "")))
            model.requests.append(news)
            model.may_answer.wait()
        events = _openai_events(answer) if is_openai else _anthropic_events(command, answer)
        stream = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        if "bash" in (tool.get("name") for tool in request.get("tools", [])):  # As pi spells it.
            stream = stream.replace('"name": "Bash"', '"name": "bash"')
        with suppress(ConnectionError):  # The turn was interrupted.
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(stream.encode())
        return None

    def _refuse(self, text):
        self.send_response(400)
        self.send_header("content-type", "application/json")
        self.end_headers()
        error = {"type": "invalid_request_error", "message": text}
        self.wfile.write(json.dumps({"type": "error", "error": error}).encode())

    def log_message(self, *_):
        pass


def _news_in(conversation):
    """The text that follows the model's last answer."""
    news = []
    for item in conversation:
        news = [] if item.get("role") == "assistant" else [*news, _text_of(item)]
    return "\n".join(news)


def _text_of(part):
    if isinstance(part, dict):
        return _text_of(part.get("text") or part.get("content") or "")
    return part if isinstance(part, str) else "\n".join(map(_text_of, part))


def _anthropic_events(command, answer):
    usage = {"input_tokens": 1, "output_tokens": 1}
    unique = os.urandom(8).hex()
    message = {"id": f"msg_{unique}", "type": "message", "role": "assistant", "model": "mock"}
    if command:
        block = {"type": "tool_use", "id": f"toolu_{unique}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
    end = {"stop_reason": "tool_use" if command else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai_events(answer):
    content = [{"type": "output_text", "text": answer}]
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {
            "type": "response.output_item.done",
            "item": {"type": "message", "role": "assistant", "content": content},
        },
        {"type": "response.completed", "response": {"id": "resp_1"}},
    ]
