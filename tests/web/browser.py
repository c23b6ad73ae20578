"""Starting the dashboard, and the browser that looks at it."""

import re
import shutil

import urllib3

from tests.harness import require, until


def start_web(user, *arguments, env=None):
    """Returns its address, without the closing slash."""
    process = user.start("web", "--port", 0, *arguments, env=env)
    until(lambda: "url=" in process.log.read_text() or process.poll() is not None)
    assert process.poll() is None, process.log.read_text()
    return re.search(r"url=(\S+)/", process.log.read_text())[1]


def launch(playwright):
    program = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    return playwright.chromium.launch(executable_path=program)


def fetch(url, method="GET", **headers):
    """One request, as a script would make it. `.data` is the body."""
    return urllib3.request(method, url, headers=headers, retries=False, timeout=60)
