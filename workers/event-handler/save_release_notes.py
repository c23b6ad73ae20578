"""Saves each published release's notes in `notes/`.

The message comes as one line of JSON on standard input. Exit 0 archives it. Any other exit leaves
it unread and has it tried again, and after the last attempt an alert is raised.
"""

import json
import sys
from pathlib import Path

message = json.load(sys.stdin)
release = json.loads(message["body"])["release"]

# A crash can repeat a DING. Named after the message, a second run only writes the same file again,
# and no text from outside becomes a path.
path = Path("notes", f"{message['id']}.md")
path.parent.mkdir(exist_ok=True)
path.write_text(f"# {release['tag_name']}\n\n{release['body'] or ''}\n", "utf-8")
