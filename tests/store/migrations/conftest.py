"""The release of format 1, installed from this repository's history."""

import subprocess
import sys

import pytest

from tests.harness import ROOT, User, require

FORMAT_1 = "49458c343d5120b139692309411a0fd2b25c46aa"


class Release:
    def __init__(self, folder):
        self.source, self.packages = folder / "source", folder / "packages"
        self.source.mkdir()
        archive = subprocess.run(
            ["git", "archive", FORMAT_1], cwd=ROOT, capture_output=True, check=False
        )
        require(archive.stdout, "The git history of the release")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=self.source, check=True)
        install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
        command = [sys.executable, "-m", "pip", *install, "--target", self.packages, self.source]
        subprocess.run(command, check=True, capture_output=True)

    def user(self, folder, **env):
        """Someone who runs the release's commands. Its own test helpers can be imported too."""
        someone = User(folder, PYTHONPATH=f"{self.packages}:{self.source}", **env)
        someone.env["PATH"] = f"{self.packages / 'bin'}:{someone.env['PATH']}"
        where = someone("-c", "import dingbus; print(dingbus.__file__)", program="python").out
        assert where.startswith(str(self.packages))
        return someone


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def old(release, tmp_path, server):
    """The release, on the test's server and in the same home as `user`."""
    with release.user(tmp_path, DINGBUS_URL=server.url) as someone:
        yield someone
