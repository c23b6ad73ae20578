"""The pages as a person meets them."""

import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from dingbus.store import keys
from dingbus.store.sources.state import Record
from harness.user import start_web
from tests.staging import ding

HOSTILE = (
    "</title></pre>\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
    "<b id=injected>{{ 7*7 }} `x` &amp; ../?#"
)

# The worst contrast of any text with what is behind it, as WCAG 2 computes it.
WORST_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const luminance = (colour) => channels(colour).slice(0, 3)
    .map((value) => value / 255)
    .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
    .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour).length == 3 ? colour : behind(element.parentElement);
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((element) => {
    const pair = [getComputedStyle(element).color, behind(element)].map(luminance);
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
  }));
}"""


@pytest.fixture
def page(browser):
    """No page may run a stranger's script, break its own policy or ask another site."""
    complaints, origins = [], set()
    with browser.new_page() as opened:
        opened.set_default_timeout(60_000)
        opened.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        opened.on("pageerror", lambda error: complaints.append(error.message))
        opened.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
        opened.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield opened
    assert (complaints, len(origins)) == ([], 1)


def test_trouble_comes_first_and_leads_to_the_message_and_its_fix(page, site):
    page.goto(site.url)
    troubles = page.locator("main section").first
    for expected in ("No worker has run on lab for 1d", "dingbus up", "trainer has 4 messages"):
        expect(troubles).to_contain_text(expected)
    expect(page.get_by_role("row", name="trainer")).to_contain_text(re.compile(r"no worker\s+4"))
    expect(page.get_by_role("img", name="in each hour")).to_have_count(3)

    troubles.get_by_role("link", name="DING to deployer failed").click()
    expect(page.locator("#explanation")).to_contain_text(f"dingbus retry {site.ids['failed']}")
    steps = page.locator(".timeline .badge").all_inner_texts()
    assert steps[0] == "accepted and stored"
    assert sum(step.endswith("Connection refused") for step in steps) == 3
    assert '\n    "branch": "main",\n' in page.locator("pre.body").inner_text()


def test_users_text_stays_text_on_every_page(page, site):
    bus = site.bus
    bus.add_recipient("victim", exec="false", host="far", max_attempts=1)
    bus.add_source(HOSTILE, to="victim", every="1h", host="far")
    failed_slot = Record(1000, "failed", 1000, HOSTILE)
    site.server.client.rpush(keys.SOURCE_HISTORY + HOSTILE, failed_slot.encode())
    subject = f"{HOSTILE}\u202e"
    bus.emit("victim", HOSTILE, subject=subject, source=HOSTILE, event_id=HOSTILE)
    ding(bus, "victim", error=HOSTILE)

    def shows_it(times):
        assert page.locator("main").inner_text().count(HOSTILE) >= times
        assert page.locator("#injected, main script, main img").count() == 0

    page.goto(site.url)
    shows_it(2)
    page.get_by_role("row", name=HOSTILE).get_by_role("link").click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    shows_it(2)
    page.get_by_role("link", name="victim").click()
    expect(page.get_by_label("Source")).to_have_value(HOSTILE)
    shows_it(3)
    page.locator(".messages a").click()
    expect(page.locator("h1")).to_have_text(HOSTILE + r"\u202e")
    shows_it(6)
    assert page.title().startswith(HOSTILE)
    for path, times in (("/search?event_id", 3), ("/search?source=x&event_id", 1)):
        page.goto(f"{site.url}{path}{urlencode({'': HOSTILE})}")
        shows_it(times)
    page.goto(f"{site.url}/source?{urlencode({'name': HOSTILE.replace('`', '')})}")
    assert page.locator("#injected").count() == 0


def test_a_source_shows_its_slots_by_shape_and_word(page, site):
    page.goto(site.url)
    page.get_by_role("link", name="disk-check", exact=True).click()
    expect(page.locator("#next-slot")).to_contain_text(":00:00")
    marks = set()
    for outcome, count in {"on time": 19, "caught up": 1, "skipped": 2, "failed": 1}.items():
        slots = page.locator(".strip").get_by_role("link", name=outcome)
        expect(slots).to_have_count(count)
        marks.add(slots.first.evaluate("slot => getComputedStyle(slot, '::before').content"))
    assert len(marks) == 4


def test_the_keyboard_alone_finds_an_event_and_downloads_its_body(page, site):
    page.goto(site.url)
    for key in ["Tab", "Tab", "Tab", *"8841", "Enter"]:
        page.keyboard.press(key)
    for target in ("Deploy main", "Download"):
        link = page.get_by_role("link", name=target)
        link.wait_for()
        for _ in range(20):
            if not link.evaluate("link => link === document.activeElement"):
                page.keyboard.press("Tab")
        expect(link).to_have_css("outline-style", "solid")
        if target != "Download":
            page.keyboard.press("Enter")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert json.loads(download.value.path().read_bytes())["run"]["id"] == 8841


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_readable_on_a_phone(page, site, scheme):
    name = scheme * 25
    site.bus.add_recipient(name)
    wide = site.bus.emit(name, "b" * 900, subject="s" * 900, source="o" * 500, event_id="e" * 500)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    messages = [f"/messages/{each}" for each in (wide.message_id, site.ids["failed"])]
    for path in ("/", f"/recipients/{name}", "/source?name=disk-check", *messages):
        page.goto(site.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.evaluate(WORST_CONTRAST) >= 4.5, path
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")


def test_it_follows_the_bus_by_itself_through_an_outage(page, user, bus, server):
    def shows(text):
        for _ in range(600):
            page.clock.fast_forward(5000)
            if page.get_by_text(text).first.is_visible():
                return True
            page.wait_for_timeout(100)
        return False

    page.clock.install()
    page.goto(start_web(user))
    assert shows("dingbus recipient add")

    bus.add_recipient("janitor")
    assert shows("No trouble")
    page.get_by_role("link", name="janitor").focus()
    bus.emit("janitor", source="cron", event_id="1")
    bus.add_recipient("newcomer")
    assert shows("newcomer")
    expect(page.get_by_role("link", name="janitor")).to_be_focused()

    server.kill()
    assert shows("Redis is away")
    server.start()
    assert shows("newcomer")

    page.context.set_offline(True)
    assert shows("This page is out of date")
