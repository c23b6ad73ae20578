"""Builds the real Dockerfile without a registry, on stand-ins made of installed Debian packages."""

import fcntl
import hashlib
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from chaos.docker import ROOT, docker, run

_SHELL = ("dash", "coreutils", "sed", "libc-bin", "netbase")
# Wheels may count on these being there.
_RUNTIME = ("libc6", "libgcc-s1", "libstdc++6")
_UNNEEDED = re.compile(r"/usr/share/(doc|man|info|locale|lintian)/|.*/(test|gconv|config-3[^/]*)/")
_LOCK = ROOT / "requirements" / "runtime.txt"
_PYTHON = "/usr/bin/python3"


@cache
def build(*, pull: bool = False) -> dict[str, str]:
    """Returns the settings that make the compose files use the images. Docker caches each step."""
    checkout = _digest(str(ROOT))
    settings = {"DINGBUS_IMAGE": f"dingbus-test:{checkout}"}
    with Path(tempfile.gettempdir(), "dingbus-test-images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        options = []
        if not pull:
            settings["DINGBUS_REDIS_IMAGE"] = _stand_in("redis")
            settings["DINGBUS_PYTHON_IMAGE"] = base = _stand_in("python")
            options = ["--network=none", f"--build-arg=PYTHON_IMAGE={base}"]
        docker("build", "--force-rm", "--tag", settings["DINGBUS_IMAGE"], *options, ROOT)
    return settings


def _stand_in(kind: str) -> str:
    name = f"dingbus-test-{kind}:{_digest(Path(__file__).read_text() + _LOCK.read_text())}"
    if docker("images", "--quiet", name):
        return name
    with tempfile.TemporaryDirectory() as scratch:
        archive, extra = Path(scratch, "root.tar"), Path(scratch, "extra")
        _write_skeleton(extra)
        files, changes = _python(extra) if kind == "python" else _redis(extra)
        with tarfile.open(archive, "w") as tar:
            for path in sorted(_with_libraries(files) - {Path("/etc")}):
                tar.add(path, recursive=False)
            tar.add(extra, ".", filter=_owned)
        changes = ["ENV PATH=/usr/local/bin:/usr/bin:/bin", *changes]
        docker("import", *(f"--change={each}" for each in changes), archive, name)
    return name


def _python(extra: Path) -> tuple[list[Path], list[str]]:
    """Like the python image, but its pip installs from wheels that it holds."""
    python = Path(_PYTHON).resolve().name
    files = _files_of(*_SHELL, *_RUNTIME, "python3-minimal", "python3-pip")
    # The whole folder, for its bytecode, which no package lists.
    files += Path("/usr/lib", python).rglob("*")
    wheels = ("wheel", "--quiet", "--wheel-dir", extra / "wheels")
    pip = (sys.executable, "-m", "pip", "--python", _PYTHON)
    run(*pip, *wheels, "--no-deps", "--requirement", _LOCK)
    run(*pip, *wheels, "hatchling")
    return files, ["ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"]


def _redis(extra: Path) -> tuple[list[Path], list[str]]:
    """Like the redis image: /data belongs to user 999."""
    (extra / "data").mkdir()
    return [*_files_of(*_SHELL, "redis-tools"), Path("/usr/bin/redis-server")], ["WORKDIR /data"]


def _write_skeleton(extra: Path) -> None:
    for folder in ("etc", "tmp"):
        (extra / folder).mkdir(parents=True)
    (extra / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (extra / "etc/group").write_text("root:x:0:\n")


def _owned(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 999 if member.name == "./data" else 0
    member.mode = 0o1777 if member.name == "./tmp" else 0o755 if member.isdir() else 0o644
    return member


def _files_of(*packages: str) -> list[Path]:
    listed = run("dpkg-query", "--listfiles", *packages).splitlines()
    return [Path(line) for line in listed if line.startswith("/")]


def _with_libraries(listed: Sequence[Path]) -> set[Path]:
    files = [path for path in listed if path.is_file() and not _UNNEEDED.match(str(path))]
    programs = [path for path in files if _is_program(path)]
    # ldd exits 1 if any program is static, and still reports on the others.
    found = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    libraries = map(Path, set(re.findall(r"(/\S+) \(0x", found)))
    return {step for path in (*files, *libraries) for step in _way_to(path)}


def _is_program(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _way_to(path: Path) -> Iterator[Path]:
    """Each folder and link that is passed in opening `path`, and the file itself."""
    for step in (*reversed(path.parents[:-1]), path):
        real = Path(os.path.normpath(step.parent.resolve() / step.name))
        yield real
        if real.is_symlink():
            yield from _way_to(real.parent / real.readlink())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
