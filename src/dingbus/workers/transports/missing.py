"""When a worker lacks what a transport needs, DINGs wait for it and use up no attempt."""

from dingbus.errors import NotNow
from dingbus.store.maintenance.alerts import raise_alert
from dingbus.workers.ding import Ding


def wait_for(ding: Ding, variable: str, cause: str, command: str = "") -> NotNow:
    """The fix is to run `command`, or else to set the variable."""
    recipient = ding.recipient
    fix = f"{f'Run `{command}`' if command else 'Set it'} there and restart it."
    if ding.message.kind != "alert":
        raise_alert(
            ding.store,
            about=recipient.name,
            kind="secret",
            cause=f"{recipient.key}:{variable}:{ding.message.id}",
            subject=f"DINGs for {recipient.name} wait: {cause}",
            body=f"{cause} on the worker of {recipient.host}. {fix}\n",
        )
    return NotNow(f"{cause} on {recipient.host}" + (f": {command}" if command else ""))
