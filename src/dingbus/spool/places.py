"""Where things lie under the home."""

SPOOL = "spool"
SPOOL_WAITING = f"{SPOOL}/waiting"
DROP_FOLDER = "inbox"
DROP_ERRORS = "inbox-errors.txt"  # One a line, kept current by the drop folder's watcher.
