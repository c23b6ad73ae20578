"""The package as users install it."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import dingbus
from tests.harness import ROOT, User, require


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_it_installs_outside_the_checkout_and_runs_the_main_job(tmp_path, form):
    venv.create(tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if form == "wheel":
        build = ["wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT]
        subprocess.run([*pip, *build], check=True)
        [package] = tmp_path.glob("*.whl")
        install = ["install", package, "--constraint", ROOT / "requirements/runtime.txt"]
    else:
        require(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
        # The wheel shows that the declared dependencies suffice; here they are borrowed.
        [packages] = programs.parent.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        install = ["install", f"git+file://{ROOT}", "--no-deps", "--no-build-isolation", "-I"]
    subprocess.run([*pip, "--python", programs / "python", *install, "--no-compile"], check=True)

    with User(tmp_path) as user:
        user.env.pop("PYTHONPATH", None)
        user.env["PATH"] = f"{programs}:{user.env['PATH']}"
        where = user("-c", "import dingbus; print(dingbus.__file__)", program="python").out
        shown = user(ROOT / "scripts/demo.sh", program="sh").out
        assert "export default" in user("connect", "pi", "--as", "ada", "--print").out
    assert where.startswith(str(tmp_path))
    assert shown.count('"outcome": "created"') == shown.count('"outcome": "deduplicated"') == 1
    assert shown.count('"body": "disk 91% full\\n"') == 1
    assert "archived; delivery delivered" in shown


def test_the_lowest_lock_holds_each_declared_lower_bound():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = (ROOT / "requirements/lowest.txt").read_text()
    locked = dict(re.findall(r"^(\S+)==(\S+)", lowest, re.M))
    for requirement in map(Requirement, declared):
        [bound] = (each.version for each in requirement.specifier if each.operator == ">=")
        assert Version(locked[requirement.name]) == Version(bound), requirement.name


def test_the_public_names_are_kept_for_ever():
    assert set(dingbus.__all__) >= {
        "Bus", "Conflict", "DingbusError", "Envelope", "InvalidInput", "Message", "NotNow",
        "Receipt", "Refused", "TryAgain", "Fact", "Finding", "Spooled", "Status", "Trace",
    }  # fmt: skip
    assert all(hasattr(dingbus, name) for name in dingbus.__all__)


def test_the_package_imports_its_names_when_they_are_asked_for(newcomer):
    program = """if True:
        import sys, dingbus
        assert [each for each in sys.modules if each.startswith("dingbus.")] == ["dingbus.errors"]
        assert issubclass(dingbus.errors.RedisAway, dingbus.TryAgain)
        assert set(dir(dingbus)) >= set(dingbus.__all__)
        assert not hasattr(dingbus, "Buss")
        from dingbus import *
        assert Bus is sys.modules["dingbus.bus"].Bus
    """
    newcomer("-c", program, program=sys.executable)
