"""Write the sample bus, and its export, into frozen/: `python -m tests.store.backup.freeze`.

Run it once for each new format. A released format's folder is never written again.
"""

import shutil
import sys
from pathlib import Path

from dingbus import Bus
from dingbus.store import keys
from dingbus.store.backup.entries import VERSION
from tests.harness import RedisServer, until
from tests.store.backup import checks, sample

FROZEN = Path(__file__).with_name("frozen")


def main():
    folder = FROZEN / f"format-{keys.FORMAT_VERSION}-export-{VERSION}"
    if folder.exists():
        sys.exit(f"{folder} exists. Delete it first, but only if it was never released.")
    with RedisServer() as server, Bus(server.url) as bus:
        sample.fill(bus)
        export = checks.as_file(checks.exported(bus))
        # A rewritten log is plain commands, which any Redis or Valkey loads. An RDB file is not.
        server.client.bgrewriteaof()
        until(lambda: not server.client.info("persistence")["aof_rewrite_in_progress"])
        [log] = server.folder.glob("appendonlydir/*.2.base.aof")
        folder.mkdir(parents=True)
        shutil.copyfile(log, folder / "store.aof")
        (folder / "export.jsonl").write_bytes(export)
    print(folder)


if __name__ == "__main__":
    main()
