"""`source import-crontab`, and the jobs that it makes."""

import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dingbus import InvalidInput, manifest
from dingbus.manifest import references
from dingbus.scheduler.crontab import schedules, syntax, toml
from dingbus.scheduler.crontab.jobs import Crontab
from dingbus.store.sources import leases
from tests.harness import ROOT
from tests.scheduler.helpers import history, tick_here

CRONTAB = r"""
# Größe
GREETING = "  hello "
RAW=$HOME/x # no comment
0 1 1 1 * echo "$GREETING|$RAW|$SHELL|$PATH|$LOGNAME|$(pwd)"
0 1 1 1 *	echo out; echo err >&2; echo out
0 1 1 1 * true
0 1 1 1 * exit 3
0 1 1 1 * cat; echo 100\%%it's 5\%%\n $HOME
@reboot start-tunnel
SHELL=/bin/bash
HOME=/usr
CRON_TZ=Asia/Tokyo
@yearly echo ${BASH_VERSION:+bash} $PWD
0 1 1 1 * -n echo hushed
MAILTO=""
0 1 1 1 * echo hushed too
0 1 1 1 * echo loud >&2; false
"""


def read(text, **options):
    data = text.encode() if isinstance(text, str) else text
    options = {"to": ["ops"], "zone": "UTC", "is_system": False, **options}
    return Crontab(syntax.lines_of(data), **options)


def test_each_job_gets_what_cron_gave_it(user, bus, store, tmp_path):
    ada = {"HOME": str(tmp_path), "LOGNAME": "ada", "TZ": "Europe/Berlin"}
    imported = user("source", "import-crontab", "-", "--to", "ops", stdin=CRONTAB, env=ada)
    assert re.search("line 10 is left out .*: @reboot start-tunnel", imported.err)
    assert re.search("# NOT IMPORTED: .*@reboot start-tunnel", imported.out)
    assert "# Größe" in imported.out
    assert imported.out.count('to = "ops"') == 1
    assert user("source", "ls").out == ""

    (tmp_path / "dingbus.toml").write_bytes(imported.raw)
    assert "warning" not in user("apply").err
    zones = {each["name"]: each["tz"] for each in user("source", "ls", "--json").lines}
    names = list(tomllib.loads(imported.out)["sources"])
    assert [zones[name] for name in names] == ["Europe/Berlin"] * 5 + ["Asia/Tokyo"] * 4
    leases.review(store)
    for name in names:
        leases.ask(store, name)
    tick_here(store)
    said = [[bus.read(id).text for id in history(bus, name)[0].message_ids] for name in names]
    assert said == [
        [f"  hello |$HOME/x # no comment|/bin/sh|/usr/bin:/bin|ada|{tmp_path}\n"],
        ["out\nerr\nout\n"],
        [],
        ["[dingbus: the command failed: exit 3]\n"],
        ["it's 5%\n\\n $HOME\n100%\n"],
        ["bash /usr\n"],
        [],
        [],
        ["loud\n[dingbus: the command failed: exit 1]\n"],
    ]


def test_the_guide_runs_and_shows_what_is_printed(user, bus, tmp_path):
    page = (ROOT / "docs/crontab.md").read_text()
    steps, crontab, shown = re.findall(r"^```\w*\n(.*?)^```", page, re.M | re.S)
    (tmp_path / "given").write_text(crontab)
    ada = {"HOME": "/home/ada", "LOGNAME": "ada", "TZ": "Europe/Berlin"}
    listed = user("-ec", f"crontab() {{ cat given; }}\n{steps}", program="sh", env=ada).out
    assert "30 2 * * * Europe/Berlin" in listed
    assert tomllib.loads((tmp_path / "dingbus.toml").read_text()) == tomllib.loads(shown)
    again = ("source", "import-crontab", "given", "--to", "ops")
    assert "give --no-defaults" in user(*again).err
    assert "[defaults]" not in user(*again, "--no-defaults", "--json").json["toml"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("@reboot job", "--follow"),
        ("@fortnightly job", "not a cron expression"),
        ("61 * * * * job", "bad minute"),
        ("0 0 30 2 * job", "never fires"),
        ("0 0 * * * * job", "more than five fields"),
        ("9~3 * * * * job", "bad minute"),
        ("0 0 * * *", "neither"),
        ("0 0 * * * %input", "no command"),
        ("0 0 * * * jo\0b", "command:"),
        ("export A=b", "neither"),
        ("LOGNAME=other", "does not let"),
        ("CRON_TZ=Europe/Berln\n@daily job", "did you mean Europe/Berlin"),
    ],
)
def test_a_line_that_cannot_be_carried_over_is_named(line, cause):
    crontab = read(f"@daily fine\n{line}")
    [remark] = crontab.remarks
    assert (remark.is_left_out, remark.line.text) == (True, line.split("\n")[-1])
    assert cause in remark.text
    assert len(tomllib.loads(toml.written(crontab, has_defaults=True))["sources"]) == 1


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("*/90 * * * * job", "has become '*/60 * * * *'"),
        ("7~7 22-1 * * * job", "has become '7 22,23,0,1 * * *'"),
        ("@daily date +%F", "standard input"),
        (r"@daily grep a\\b", "Debian"),
        ("PGPASSWORD=x", "every client"),
        ("DB=postgres://ada:x@db/shop", "every client"),
        ("PATH=$PATH:/opt", "not expanded"),
        ("TZ=Asia/Tokyo", "does not move"),
        ("RANDOM_DELAY=30", "no effect"),
        ("MAILTO=ada@example.org", "no mail"),
    ],
)
def test_what_may_surprise_is_carried_over_with_a_warning(line, warning):
    [remark] = read(f"{line}\n@daily fine").remarks
    assert not remark.is_left_out
    assert warning in remark.text


def test_a_system_crontab_gives_up_only_this_users_jobs(monkeypatch):
    monkeypatch.setenv("LOGNAME", "root")
    crontab = read("@daily www-data php cron.php\n17 * * * * root cd / && run-parts /etc/hourly")
    [job], [remark] = crontab.jobs.values(), crontab.remarks
    assert job.options["command"] == "cd / && run-parts /etc/hourly"
    assert "runs as www-data" in remark.text


def test_a_name_says_the_program_and_outlasts_changes_around_it():
    commands = {
        "/opt/bin/Sync_Feeds.py --all": "sync-feeds",
        "cd /srv && LANG=C nice -n 5 flock -n /tmp/a.lock python3 -m report": "report",
        "test -x /usr/bin/certbot && certbot renew": "certbot",
        "/opt/bin/Sync_Feeds.py --new": "sync-feeds",
        "日本": "job",
    }
    names = list(read("\n".join(f"@daily {each}" for each in commands)).jobs)
    assert [name[:-5] for name in names] == list(commands.values())
    moved = read("\n".join(f"5 4 * * * {each}" for each in [*reversed(commands), "日本"]))
    assert list(moved.jobs) == [*reversed(names), f"{names[-1]}-2"]


def test_a_file_saved_on_windows_reads_the_same():
    saved = b"\xef\xbb\xbf" + CRONTAB.replace("\n", " \r\n").encode().rstrip()
    clean, other = (toml.written(read(each), has_defaults=True) for each in (CRONTAB, saved))
    assert other == clean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no job"),
        (b"@reboot job", "line 1 is left out"),
        (CRONTAB.encode("utf-16"), "not UTF-8"),
        (b"#" * 2**20 + b"\n", "over the limit"),
        (b"@daily job\n" * 2001, "over 2,000"),
    ],
    ids=range(5),
)
def test_a_file_with_nothing_to_carry_over_is_refused(data, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(data)


def test_the_local_zone_is_found_or_asked_for(monkeypatch, tmp_path):
    file = tmp_path / "zoneinfo" / "Asia" / "Tokyo"
    file.parent.mkdir(parents=True)
    file.touch()
    (tmp_path / "localtime").symlink_to(file)
    monkeypatch.setenv("TZ", f":{tmp_path}/localtime")
    assert schedules.local_zone() == "Asia/Tokyo"
    monkeypatch.setenv("TZ", "CET-1CEST")
    with pytest.raises(InvalidInput, match="--tz"):
        read("@daily job", zone=None)


TEXT = st.text(st.sampled_from("a \t'\"\\%#=.[$ß\x1b\x7f\x85\u202e\U000e0001"), max_size=8)
LINE = st.builds(str.format, st.sampled_from(["@daily a{}", "A{}=b", "B={}", "#{}", "{}"]), TEXT)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(LINE, max_size=8), st.booleans())
def test_the_toml_declares_exactly_the_jobs(tmp_path_factory, lines, has_defaults):
    crontab = read("\n".join(["@daily first", *lines]))
    path = tmp_path_factory.getbasetemp() / "imported.toml"
    path.write_text(toml.written(crontab, has_defaults=has_defaults))
    declared = manifest.load(path).sources
    assert {name: (each.command, each.env) for name, each in declared.items()} == {
        name: (job.options["command"], job.options["env"]) for name, job in crontab.jobs.items()
    }


def test_check_takes_the_import_as_it_is_and_names_the_recipient_that_it_needs(tmp_path):
    path = tmp_path / "dingbus.toml"
    path.write_text(toml.written(read("@daily true"), has_defaults=True))
    found, warnings = references.check(path)
    assert (len(found.sources), found.recipients) == (1, {})
    assert warnings == ["defaults.to: ops is not declared in this file, so it must be on the bus."]
