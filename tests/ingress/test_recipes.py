"""The examples in `ingress/` and the event handler in `workers/`, run as they are shipped."""

import json
import re
import shlex
import shutil
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from tests.harness import ROOT, free_port, require, until
from tests.ingress import helpers
from tests.ingress.helpers import SECRET, Ingress, stored

RECIPES = ROOT / "ingress"
SECRETS = dict.fromkeys(["GITHUB_WEBHOOK_SECRET", "ALERTMANAGER_TOKEN", "CI_TOKEN"], SECRET)


@pytest.fixture(scope="module")
def ingress(tmp_path_factory):
    folder, declarations = tmp_path_factory.mktemp("recipes"), RECIPES / "dingbus.toml"
    with helpers.shared_ingress(folder, declarations.read_text(), ["ops"], SECRETS) as running:
        yield running


def from_github(ingress, path, event, payload):
    headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": "d1", **helpers.github(payload)}
    return ingress.post(path, payload, headers)


def test_the_github_route(ingress):
    run = {"conclusion": "failure", "head_branch": "main", "html_url": "https://ci.example/1"}
    reply = from_github(ingress, "/github", "workflow_run", {"workflow_run": run})
    [message] = stored(ingress, reply)
    assert (message.subject, message.text) == ("CI failed on main", run["html_url"])


def test_the_ci_step(ingress):
    require(shutil.which("curl") and shutil.which("jq"), "curl or jq")
    env = {"DINGBUS_API": ingress.url, "no_proxy": "*", **SECRETS}
    step = {"program": RECIPES / "ci-step.sh", "env": env}
    for log in ('3 "failed"\n', "another run's log"):
        ingress.user("ops", "ci:api", "run-1", "Tests of main", stdin=log, **step)
    [message] = until(lambda: ingress.bus.ls("ops", source="ci:api"))
    assert ingress.bus.read(message.id).text == '3 "failed"\n'
    assert "token_not_allowed" in ingress.user("ops", "cron", "1", "", status=22, **step).out


def test_the_systemd_units_command(user, bus):
    bus.add_recipient("ops")
    [line] = re.findall("^ExecStart=(.*)", (RECIPES / "daily-check.service").read_text(), re.M)
    program, *arguments = shlex.split(line.replace("$$", "$"))
    # A zone in which it is about noon, so that both runs fall on one day.
    noon = {"TZ": f"UTC{datetime.now(UTC).hour - 12:+}"}
    outcomes = [user(*arguments, program=program, env=noon).out.split()[0] for _ in range(2)]
    assert outcomes == ["created", "deduplicated"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", bus.ls("ops")[0].event_id)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units(newcomer):
    units = [RECIPES / f"daily-check.{kind}" for kind in ("service", "timer")]
    assert "daily-check" not in newcomer("verify", *units, program="systemd-analyze").err


def test_the_event_handler(user, bus):
    shutil.copytree(ROOT / "workers" / "event-handler", user.folder, dirs_exist_ok=True)
    user("apply")
    user.start_worker()
    ingress = Ingress(user, None, env=SECRETS)
    payload = {"action": "published", "release": {"tag_name": "v1", "body": "Faster."}}
    for _ in range(2):
        assert from_github(ingress, "/releases", "release", payload).receipts

    [message] = until(lambda: bus.ls("release-notes", archive=True))
    [notes] = (user.folder / "notes").iterdir()
    assert (notes.stem, notes.read_text()) == (message.id, "# v1\n\nFaster.\n")


class Alertmanager:
    """The real one, on loopback, with the recipe's intervals shortened."""

    def __init__(self, ingress):
        program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
        folder = ingress.user.folder
        (folder / "token").write_text(SECRET)
        recipe = (RECIPES / "alertmanager.yml").read_text()
        recipe = re.sub(r"(group_wait|group_interval|repeat_interval): .*", r"\1: 300ms", recipe)
        recipe = recipe.replace("http://127.0.0.1:8787", ingress.url)
        recipe = recipe.replace("/etc/prometheus/dingbus-token", str(folder / "token"))
        (folder / "alertmanager.yml").write_text(recipe)
        self.address = f"127.0.0.1:{free_port()}"
        self.process = ingress.user.start(
            "--config.file=alertmanager.yml",
            "--storage.path=alertmanager-data",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
            program=require(program, "Alertmanager"),
        )
        until(self._is_ready)

    def _call(self, path, document=None):
        data = document and json.dumps(document).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://{self.address}{path}", data, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read().decode()

    def _is_ready(self):
        assert self.process.poll() is None, self.process.log.read_text()
        with suppress(OSError):
            return self._call("/-/ready")

    def report(self, instance, **times):
        labels = {"alertname": "DiskFull", "instance": instance}
        self._call("/api/v2/alerts", [{"labels": labels, **times}])

    def await_repeats(self):
        def sent():
            pattern = r'^alertmanager_notifications_total\{integration="webhook".*\} (\d+)'
            return int(re.search(pattern, self._call("/metrics"), re.M)[1])

        enough = sent() + 3
        until(lambda: sent() >= enough)


def test_a_real_alertmanager_through_firing_repeats_regrouping_and_resolving(ingress):
    alertmanager, expected = Alertmanager(ingress), []

    def subjects():
        return [each.subject for each in ingress.bus.ls("ops", all=True, source="route:alerts")]

    def expect(subject):
        expected.append(subject)
        until(lambda: len(subjects()) >= len(expected))
        alertmanager.await_repeats()
        assert subjects() == expected

    started = datetime.now(UTC).isoformat()
    alertmanager.report("a", startsAt=started)
    expect("[firing] DiskFull on a")
    alertmanager.report("b")
    expect("[firing] DiskFull on b")
    alertmanager.report("a", startsAt=started, endsAt=datetime.now(UTC).isoformat())
    expect("[resolved] DiskFull on a")
    assert [each.subject for each in ingress.bus.ls("ops", source="route:alerts")] == expected[1:]
    alertmanager.report("a", startsAt=started)
    expect("[firing] DiskFull on a")
    alertmanager.report("a", startsAt=started, endsAt=datetime.now(UTC).isoformat())
    expect("[resolved] DiskFull on a")
    alertmanager.report("a")
    expect("[firing] DiskFull on a")
    alertmanager.process.terminate()
