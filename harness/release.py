"""The release of format 1, installed from this repository's history."""

import subprocess
import sys

from harness.user import ROOT, User

FORMAT_1 = "49458c343d5120b139692309411a0fd2b25c46aa"


def is_in_history():
    return _git("cat-file", "-e", FORMAT_1).returncode == 0


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=False)


class Release:
    def __init__(self, folder):
        self.source, self.packages = folder / "source", folder / "packages"
        self.source.mkdir()
        archive = _git("archive", FORMAT_1)
        assert archive.stdout, f"The release comes from the git history: {archive.stderr}"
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
