"""The manual's examples run, its links lead somewhere, and its promises name real tests."""

import json
import re
import sys
import urllib.request

import click
import pytest

from dingbus.cli.main import dingbus
from tests.harness import ROOT, free_port, json_lines, until

PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("[!.]*/*.md")})


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def test_the_readmes_first_example_does_its_work_once_and_leaves_nothing_waiting(newcomer):
    first, _ = examples("README.md", "sh")
    again = first.splitlines()[-1]
    assert newcomer("-ec", first + again, program="sh").out.endswith("noted\nnoted\n")
    assert len(json_lines(newcomer.folder / "dings.jsonl")) == 1
    assert newcomer("ls", "--json").lines == []
    newcomer("doctor")


def test_the_examples_about_inboxes_run(user):
    shown = user("-ec", "".join(examples("docs/inboxes.md", "sh")), program="sh").out
    assert shown.count("created") == 5
    assert "archived" in shown


def test_the_example_about_groups_runs(user):
    first, *_ = examples("docs/side-by-side.md", "sh")
    assert user("-ec", first, program="sh").out.count("created") == 4


def test_the_example_about_waking_runs(user):
    assert "changed ada" in user("-ec", "".join(examples("docs/waking.md", "sh")), program="sh").out


def test_the_example_about_results_runs(user):
    user.start_worker()
    assert "It is 20" in user("-ec", "".join(examples("docs/results.md", "sh")), program="sh").out


@pytest.mark.parametrize("page", ["docs/python.md", "docs/results.md"])
def test_the_python_examples_run(user, page):
    script = "\n".join(examples(page, "python"))
    assert "created" in user("-c", script, program=sys.executable).out


def test_the_fastapi_example_answers_with_the_consumers_result(user, bus):
    bus.add_recipient("billing")
    [example] = [each for each in examples("docs/python.md", "python") if "FastAPI" in each]
    (user.folder / "shop.py").write_text(example)
    port = free_port()
    shop = user.start("shop:app", "--port", port, program="uvicorn")
    user.start("-c", "import asyncio, shop; asyncio.run(shop.bill())", program=sys.executable)
    until(lambda: "running on" in shop.log.read_text())
    order = urllib.request.Request(f"http://127.0.0.1:{port}/orders/7", method="PUT")
    answers = [json.load(urllib.request.urlopen(order)) for _ in range(2)]
    assert answers == [{"status": "done", "answer": "charged"}] * 2
    assert len(bus.ls("billing", all=True)) == 1


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (heading and heading not in anchors(target)):
                broken.append((page.name, path, heading))
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_each_promise_names_tests_that_exist():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text()))
    written = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert len(named) > 8
    assert {name for name in named if f"def {name}(" not in written} == set()


def commands(group, context):
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield command
        if isinstance(command, click.Group):
            yield from commands(command, context)


def test_every_command_and_option_has_help(user):
    for command in commands(dingbus, click.Context(dingbus)):
        assert command.help, command.name
        options = [each for each in command.params if isinstance(each, click.Option)]
        assert [each.name for each in options if not each.help and not each.hidden] == []
    assert "Working through an inbox:" in user("--help").out


def test_the_shell_completes_commands_and_options(user):
    def complete(*words):
        asked = {
            f"_{words[0].upper()}_COMPLETE": "bash_complete",
            "COMP_WORDS": " ".join(words),
            "COMP_CWORD": str(len(words) - 1),
        }
        return user(program=words[0], env=asked).out.split()

    assert complete("dingbus", "recipient", "ret") == ["plain,retire"]
    assert complete("emit", "ann", "--sup") == ["plain,--supersede"]


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"\*\*`([\w/.]+)`\*\*", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 15
    assert [each for each in named if not (ROOT / "src/dingbus" / each).exists()] == []
