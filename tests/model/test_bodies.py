"""A body on its way into JSON and back."""

import base64

from hypothesis import given
from hypothesis import strategies as st

from dingbus.model import bodies
from dingbus.model.envelope import from_json

IDENTITY = {"recipient": "ann", "source": "ci", "event_id": "1"}


@given(st.binary() | st.text().map(str.encode))
def test_any_body_comes_back_from_json_as_it_was(body):
    assert from_json(bodies.to_json(body), IDENTITY)["body"] == body


def test_text_stays_readable():
    assert bodies.to_json("café".encode()) == {"body": "café"}
    assert bodies.to_json(b"caf\xe9") == {"body_base64": "Y2Fm6Q=="}


def test_base64_may_be_wrapped():
    assert bodies.from_base64(base64.encodebytes(bytes(200)).decode()) == bytes(200)
