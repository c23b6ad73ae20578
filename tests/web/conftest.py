from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from dingbus import Bus
from harness.user import start_web
from tests.harness import RedisServer, User
from tests.web.browser import launch
from tests.web.realistic import stage


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The realistic bus and its dashboard. A test that writes uses recipients of its own."""
    with RedisServer() as server, Bus(server.url) as bus:
        ids = stage(bus)
        environment = {"DINGBUS_URL": server.url, "DINGBUS_HOST": "here", "TZ": "UTC"}
        with User(tmp_path_factory.mktemp("site"), **environment) as user:
            yield SimpleNamespace(url=start_web(user), bus=bus, ids=ids, user=user, server=server)
