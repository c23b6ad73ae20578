"""`emit --batch` takes JSON in the shapes that programs print it."""

import json
import subprocess
import tempfile
import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dingbus.cli import json_stream

BATCH = ["emit", "postmaster", "--batch", "--source", "ci", "--json"]
EVENTS = [{"event_id": 1, "body": {"tags": ["]", {"a": '"}\\'}]}}, {"event_id": 2, "body": "é,"}]

awkward = st.text('"\\[]{},:\n é', max_size=6)
values = st.recursive(
    awkward | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
    max_leaves=6,
)


def cut(data, read_bytes=2**18):
    with tempfile.TemporaryFile() as file, patch.object(json_stream, "_READ_BYTES", read_bytes):
        file.write(data)
        file.seek(0)
        return list(json_stream.texts(file, lambda: None))


@settings(deadline=None)
@given(
    st.lists(st.dictionaries(awkward, values, max_size=3), max_size=4),
    st.sampled_from([None, 0, 2, "\t"]),
    st.integers(1, 40),
)
def test_any_layout_gives_the_same_objects_however_it_arrives(objects, indent, read_bytes):
    array = json.dumps(objects, indent=indent)
    one_by_one = "\n".join(json.dumps(each, indent=indent) for each in objects)
    texts = cut(f"{array}\n{one_by_one}\n{array}".encode(), read_bytes)
    assert [json.loads(each.content) for each in texts] == objects * 3


def test_an_indented_array_saved_on_windows_is_taken(user, bus):
    text = "\ufeff" + json.dumps(EVENTS, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    first, second = (bus.read(each["message_id"]) for each in user(*BATCH, stdin=text).lines)
    assert (json.loads(first.body), second.text) == (EVENTS[0]["body"], "é,")
    assert user(*BATCH, stdin="[]").lines == []


def test_a_bad_item_stops_no_other_and_an_array_cut_short_is_refused(user):
    text = '[\n {"event_id": 1}, 7,\n {\n  "event_id": 2,\n  "body": oops\n },\n {"event_id": 3},'
    answers = user(*BATCH, stdin=text, status=2).lines
    assert [each.get("event_id") or (each["line"], each.get("item")) for each in answers] == [
        "1", (2, 2), (3, 3), "3", (7, None),
    ]  # fmt: skip
    assert answers[2]["message"].startswith("Line 3, item 3: ")
    assert answers[2]["message"].endswith("at line 5 column 11.")
    assert "its ] is missing" in answers[4]["message"]


@pytest.mark.parametrize("broken", ["{", '{"a":', "[", "[1, 2]", '[{"a": 1', '[{"a', '"x', "}"])
def test_a_broken_line_swallows_no_later_one(broken):
    texts = cut(broken.encode() + b'\n{"event_id": 1}\n{"event_id": 2}\n')
    assert [each.line for each in texts if b"event_id" in repr(each.content).encode()] == [2, 3]


def test_an_object_may_go_on_after_a_first_line_with_fields(user, bus):
    text = '{ "event_id": 1, "body": {"a": "{",\r\n  "b": 2}\n}\n{"event_id": 2,\n{"event_id": 3}'
    first, broken, last = user(*BATCH, stdin=text, status=2).lines
    assert json.loads(bus.read(first["message_id"]).body) == {"a": "{", "b": 2}
    assert (broken["line"], last["event_id"]) == (4, "3")


def test_an_array_is_answered_as_it_goes(user):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with user.start(*BATCH, **pipes) as process:
        for event_id, before in (("1", b"["), ("2", b",")):
            process.stdin.write(before + b'{"event_id": %s}' % event_id.encode())
            assert json.loads(process.stdout.readline())["event_id"] == event_id


def test_neither_a_long_array_nor_an_oversized_item_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "LONGEST_TEXT", 2**20)
    path = tmp_path / "array.json"
    path.write_text(json.dumps([{"body": "x" * 20_000_000}, *[{"body": "x" * 10_000}] * 2_000]))
    tracemalloc.start()
    with path.open("rb") as file:
        kinds = [type(each.content).__name__ for each in json_stream.texts(file, lambda: None)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kinds == ["InvalidInput"] + ["bytes"] * 2_000
    assert peak < 5_000_000
