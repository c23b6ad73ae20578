"""The manual shows only what the commands take, and leaves out no name that users meet."""

import inspect
import re
import shlex
import sys
from textwrap import dedent
from typing import get_args

import click
import pytest
from pydantic import BaseModel

from dingbus import Bus
from dingbus.cli.main import dingbus
from dingbus.health import checks, replica_checks
from dingbus.manifest import references
from dingbus.model import message
from dingbus.store import keys
from dingbus.store.backup import entries, message_entries
from tests.harness import ROOT
from tests.test_docs import PAGES, commands, examples

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
EVERY_COMMAND = list(commands(dingbus, click.Context(dingbus)))


def blocks(*languages):
    for page in PAGES:
        for language, text in FENCE.findall(page.read_text()):
            if language in languages:
                yield page.name, dedent(text)


def calls_in(script):
    """The arguments of each `dingbus` and `emit` in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        if not re.search(r"\b(dingbus|emit) ", line):
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = ["\0" if set(word) <= set("();<>|&") and word else word for word in lexer]
        for part in "\1".join(words).split("\0"):
            # It may follow variables, `docker compose exec worker` or another program's `--`.
            start = r"(?:^\x01?(?:\w+=[^\x01]*\x01)*|\x01(?:worker|--)\x01)"
            if found := re.search(rf"{start}(?:dingbus\x01|(?=emit\x01))(.*)", part):
                yield found[1].removesuffix("\1").split("\1")


def find_command(words):
    command, context = dingbus, click.Context(dingbus)
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z][a-z-]*", words[0]):
        _, command, words = command.resolve_command(context, words)
    return command, words


def test_every_command_line_in_an_example_parses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("payload.json", "bus.jsonl", "crontab.saved"):
        (tmp_path / name).touch()
    for name in ("ada", "bob", "cy"):
        (tmp_path / "agents" / name).mkdir(parents=True)
    in_help = [("help", each.help.split("\b")[1]) for each in EVERY_COMMAND if "\b" in each.help]
    scripts = [*blocks("sh", "bash"), *in_help]
    calls = [(page, words) for page, script in scripts for words in calls_in(script)]
    refused = []
    for page, words in calls:
        try:
            command, rest = find_command([word.replace("~/", f"{tmp_path}/") for word in words])
            command.make_context(command.name, rest).close()
        except click.UsageError as error:
            refused.append((page, words, error.format_message()))
    assert refused == []
    assert len(calls) > 90


def test_every_command_that_is_mentioned_exists_and_has_those_options():
    mentions = [
        (page.name, text)
        for page in PAGES
        for text in re.findall(r"`((?:dingbus|emit) [^`]+)`", FENCE.sub("", page.read_text()))
    ]
    for page, synopsis in blocks(""):
        lines = re.sub(r"\n +", " ", synopsis)
        mentions += [(page, text) for text in re.findall(r"(?m)^\$? ?((?:dingbus|emit) .*)", lines)]
    unknown = []
    for page, text in mentions:
        command, rest = find_command(text.removeprefix("dingbus ").split(" -- ")[0].split())
        known = {flag for each in command.params for flag in each.opts} | {"--help"}
        flags = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(rest))
        unknown += [(page, text, flag) for flag in flags if flag not in known]
    assert unknown == []
    assert len(mentions) > 100


def test_every_toml_example_passes_check(tmp_path):
    found = list(blocks("toml"))
    for page, text in found:
        path = tmp_path / f"{page}.toml"
        path.write_text(text)
        references.check(path)
    assert len(found) > 8


FAILED_RUN = '{"workflow_run": {"conclusion": "failure", "head_branch": "main"}}'


@pytest.mark.parametrize(
    ("page", "before", "left_out", "after", "shown"),
    [
        ("sources", "", "up --detach|source run", "dingbus source ls", "stand-up"),
        ("storage", "dingbus recipient add ops", None, "tail -n 1 bus.jsonl", '"recipient":'),
        ("subscriptions", "dingbus recipient add dev3; dingbus apply", "unsubscribe", "", "sub-"),
        ("webhooks", f"echo '{FAILED_RUN}' > payload.json", "dingbus up", "", "CI failed on main"),
    ],
)
def test_a_pages_first_steps_run(user, page, before, left_out, after, shown):
    """Without the lines that start roles, or that hold a made-up id."""
    for declarations in examples(f"docs/{page}.md", "toml")[:1]:
        (user.folder / "dingbus.toml").write_text(declarations)
    steps = examples(f"docs/{page}.md", "sh")[0].splitlines()
    kept = [line for line in steps if not (left_out and re.search(left_out, line))]
    assert shown in user("-ec", "\n".join([before, *kept, after]), program="sh").out


def test_the_script_that_declares_runs(user, bus):
    user("-c", *examples("docs/declaring.md", "python"), program=sys.executable)
    assert [source["name"] for source in bus.status().sources] == ["nightly"]


def test_the_script_that_finds_and_replays_runs(bus, capsys):
    bus.add_recipient("billing")
    bus.fail(bus.emit("billing", source="shop", event_id="7", subject="Refund").message_id)
    exec(*examples("docs/finding.md", "python"), {"bus": bus})
    assert capsys.readouterr().out == "billing Refund\n"
    assert [each.subject for each in bus.ls("billing", unread=True)] == ["Refund"]


def missing(names, *pages):
    text = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in pages)
    quoted = " ".join(re.findall("`([^`]+)`", text.replace("```", "`")))
    return set(names) - set(re.findall(r"[\w-]+", quoted))


def test_every_command_option_and_method_has_its_place():
    assert missing(dingbus.list_commands(click.Context(dingbus)), "commands") == set()
    options = (each for command in EVERY_COMMAND for each in command.params)
    flags = {max(each.opts, key=len) for each in options if isinstance(each, click.Option)}
    assert missing(flags, *(page.stem for page in (ROOT / "docs").glob("*.md"))) == set()
    methods = [name for name, _ in inspect.getmembers(Bus) if not name.startswith("_")]
    assert missing(methods, "python") == set()


def test_every_error_code_check_and_fact_has_its_place():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    raised = r'\b(?:InvalidInput|Refused|Conflict|TryAgain|NoResult|Unauthorized)\(\s*"(\w+)"'
    only_logged = {"role_silent", "spool_held", "worker_quit"}
    assert missing(re.findall(raised, source), "commands", "storage") == only_logged
    assert missing([*checks.CHECKS, *replica_checks.CHECKS], "operating", "replication") == set()
    assert missing(message._FACTS, "inboxes") == set()


def keys_of(annotation):
    """Those of a model, and of the models within it, other than declarations."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            if name != "declaration":
                yield from keys_of(field.annotation)
    for inner in get_args(annotation):
        yield from keys_of(inner)


def test_the_formats_are_written_down_whole():
    types = [each.model_fields["type"].default for each in get_args(entries.Entry)]
    assert missing([*types, *keys_of(entries.Entry)], "storage") == set()
    page = (ROOT / "docs/storage.md").read_text()
    assert [word for word, code in keys.CODES.items() if f"`{code}` {word}" not in page] == []
    lua = "".join(path.read_text() for path in (ROOT / "src").rglob("*.lua"))
    assert set(re.findall(r"\.marks\.(\w+)", lua)) == message_entries.Marks.model_fields.keys()
