"""The browser and the scripts that look at the dashboard."""

import shutil

import urllib3

from tests.harness import require


def launch(playwright):
    program = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    return playwright.chromium.launch(executable_path=program)


def fetch(url, method="GET", **headers):
    """One request, as a script would make it. `.data` is the body."""
    return urllib3.request(method, url, headers=headers, retries=False, timeout=60)
