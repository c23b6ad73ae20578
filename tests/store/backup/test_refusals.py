"""A file that is not a whole export changes nothing, and neither does a bus that is in use."""

import codecs
import gzip
import io

import pytest

from dingbus import InvalidInput
from dingbus.store.backup.reader import read
from tests.harness import json_lines
from tests.store.backup import checks


def refusal_of(content):
    with pytest.raises(InvalidInput) as refused:
        list(read(io.BytesIO(content)))
    return refused.value


def test_a_cut_off_file_leaves_no_bus_behind(newcomer, export_file):
    export_file.write_bytes(export_file.read_bytes()[:-200])
    assert newcomer("import", export_file, "--json", status=2).json["error"] == "export_cut_off"
    assert not newcomer.home.exists()


def test_a_cut_off_pipe_writes_nothing(user, server, export_file):
    all_but_the_end = checks.as_file(json_lines(export_file)[:-1])
    assert "cut off" in user("import", "-", stdin=all_but_the_end, status=2).err
    assert server.client.dbsize() == 0


def test_a_cut_anywhere_is_noticed(export_file):
    whole = export_file.read_bytes()
    line_ends = [index + 1 for index, byte in enumerate(whole[:-1]) if byte == ord("\n")]
    for length in [0, 10, *line_ends, *range(1, len(whole), 499), len(whole) - 2]:
        assert refusal_of(whole[:length]).code == "export_cut_off", length


def test_the_ways_that_editors_save_it_make_no_difference(export_file):
    clean = export_file.read_bytes()
    saved = codecs.BOM_UTF8 + clean.replace(b"\n", b"\r\n\r\n").rstrip()
    assert list(read(io.BytesIO(saved))) == list(read(io.BytesIO(clean)))


def first(lines, kind):
    return checks.of_type(lines, kind)[0]


def swap_two_messages(lines):
    index = lines.index(first(lines, "message"))
    lines[index], lines[index + 1] = lines[index + 1], lines[index]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: lines.remove(first(lines, "receipt")), "receipt lines; the file has"),
        (lambda lines: lines.extend(lines[:]), "after the end"),
        (lambda lines: lines.insert(5, lines[0]), "A second export"),
        (lambda lines: lines.insert(1, first(lines, "recipient")), "also declares"),
        (lambda lines: lines.insert(1, first(lines, "source")), "also declares"),
        (lambda lines: lines.insert(1, first(lines, "message")), "No earlier line declares"),
        (lambda lines: lines.insert(1, [1]), "type: must be one of"),
        (lambda lines: lines.insert(9, {"error": "redis_away"}), "cut off"),
        (lambda lines: lines.pop(0), "not what `dingbus export` writes"),
        (lambda lines: lines[0].update(version=99), "Upgrade dingbus"),
        (lambda lines: lines[-1].pop("last_id"), "last_id"),
        (swap_two_messages, "in the order of their ids"),
        (lambda lines: first(lines, "message").update(state="lost"), "state: must be one of"),
        (lambda lines: first(lines, "message").update(source="a\x1fb"), "control characters"),
        (lambda lines: first(lines, "message").update(created_at="2026-01-01"), "created_at"),
        (lambda lines: first(lines, "message").pop("body"), "either body or body_base64"),
        (lambda lines: first(lines, "message").update(body=None, body_base64="*"), "base64"),
        (lambda lines: first(lines, "recipient")["declaration"].update(host="a b"), "host"),
        (lambda lines: first(lines, "source")["declaration"].update(name=""), "not be empty"),
        (lambda lines: first(lines, "source")["state"].update(since="soon"), "state.since"),
    ],
)
def test_damage_is_named(export_file, damage, cause):
    lines = json_lines(export_file)
    damage(lines)
    assert cause in refusal_of(checks.as_file(lines)).message


def test_other_encodings_are_named(export_file):
    assert "unpack it first" in refusal_of(gzip.compress(export_file.read_bytes())).message
    assert "CR alone" in refusal_of(export_file.read_bytes().replace(b"\n", b"\r")).message
    assert "UTF-8" in refusal_of(export_file.read_text().encode("utf-16")).message


@pytest.mark.parametrize(
    "use",
    [
        lambda bus: bus.add_recipient("mine"),
        lambda bus: bus.emit("postmaster", source="mine", event_id="1"),
        lambda bus: bus.add_source("mine", to="postmaster", every="1h"),
    ],
)
def test_a_bus_in_use_is_refused_and_untouched(bus, export_file, use):
    use(bus)
    before = checks.exported(bus)[1:]
    with pytest.raises(InvalidInput) as refused:
        checks.import_lines(bus, json_lines(export_file))
    assert refused.value.code == "bus_not_empty"
    assert checks.exported(bus)[1:] == before


def test_a_newer_store_is_neither_exported_nor_overwritten(user, server, export_file):
    server.client.set("dingbus:decl:format", "99")
    assert user("export", "--json", status=2).json["error"] == "format_too_new"
    user("import", export_file, status=2)
    assert server.client.keys() == [b"dingbus:decl:format"]


def test_a_user_who_may_not_scan_gets_no_partial_export(user, server):
    server.client.execute_command("ACL", "SETUSER", "default", "-scan")
    assert user("export", "--json", status=3).json["error"] == "not_permitted"
