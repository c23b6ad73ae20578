"""A registration script. Run it at every deployment: a second run changes nothing."""

from dingbus import Bus

FOLDERS = {"root": "/", "tmp": "/tmp"}

with Bus() as bus:
    bus.add_recipient("janitor")
    for name, folder in FOLDERS.items():
        bus.add_source(
            f"disk:{name}",
            to="janitor",
            cron="0 6 * * *",
            tz="Europe/Berlin",
            command=["df", "-h", folder],
            subject=f"Disk usage of {folder}",
        )
