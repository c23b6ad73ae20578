"""Takes over from a systemd timer whose service runs:

    emit janitor --source systemd:daily-check --event-id "$(date +%F)" -- df -h /

Both use one source name and one event id a day, so they can run side by side and make one message.
`since` makes up for the latest slot, if the timer missed it.
"""

from datetime import UTC, datetime, timedelta

from dingbus import Bus

with Bus() as bus:
    bus.add_recipient("janitor")
    bus.add_source(
        "systemd:daily-check",
        to="janitor",
        cron="0 6 * * *",
        tz="Europe/Berlin",  # The zone in which the timer's host runs `date`.
        event_id="{date}",
        command=["df", "-h", "/"],
        since=datetime.now(UTC) - timedelta(hours=25),
    )
