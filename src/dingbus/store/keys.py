"""The key schema. Lua scripts use these names as `K.NAME`; a name ending in ':' is a prefix.

Recipients and hosts appear in lower case. Times are milliseconds on Redis's clock.
"""

from dingbus.model import limits, names

FORMAT_VERSION = "2"
MIGRATING_TO_2 = "1-to-2"

POSTMASTER, MAIL_PREFIX, ALERT_PREFIX = names.POSTMASTER, names.MAIL_PREFIX, names.ALERT_PREFIX
BUILT_IN_POSTMASTER = f'{{"name": "{POSTMASTER}", "status": "active"}}'

# A gate key's value is a message's id, the content's digest, a call's nonce and the id's lag.
ID_LENGTH, DIGEST_BYTES, NONCE_BYTES = 13, 8, 7
ID_PATTERN = "%x" * ID_LENGTH  # For Lua.
# Up to this size, a body lies behind its record's content, which spares it an entry in a hash.
ATTACHED_BODY_BYTES = 1024

# Words that are in every record are stored as one character.
CODES = {
    "held": "h", "unread": "u", "read": "r", "archived": "a", "withdrawn": "w", "superseded": "s",
    "scheduled": "t", "expired": "e", "forwarded": "f", "unavailable": "x",
    "queued": "Q", "attempted": "A", "delivered": "D", "failed": "F",
    "high": "0", "normal": "1", "low": "2",
}  # fmt: skip
SHORT_FACTS = {word: CODES[word] for word in ("attempted", "delivered", "read", "archived")}

# How many of anything one script takes on, and how many messages one delivery cycle does.
PAGE = 200
MOST_IN_A_CYCLE = 1024
SMALL_BODY_BYTES = 16384  # Up to this size, a body comes with its record.
MOST_SCHEDULED = limits.SCHEDULED_MESSAGES

GATHER_MILLIS = limits.GATHER_MILLIS
FIRST_BACK_OFF_MILLIS = limits.FIRST_BACK_OFF_SECONDS * 1000
LONGEST_BACK_OFF_MILLIS = limits.LONGEST_BACK_OFF_SECONDS * 1000
LEASE_MILLIS = limits.LEASE_SECONDS * 1000

# How far a message has come, for expectations, and how soon each is looked at again at the latest.
STAGES = {"none": 0, "stored": 1, "undelivered": 2, "woken": 3, "read": 4, "failed": 5, "done": 6}
LONGEST_GAP_BETWEEN_LOOKS = 600_000

POLLED_MILLIS = 5_000
SIGNAL_STREAMS, SIGNALS_KEPT = 16, 256
EVERY_INBOX = "*"  # The topic that is signalled with each recipient's own.

# Declarations hold commands, so a client may only read what is under this prefix.
DECLARED = "dingbus:decl:"
FORMAT = DECLARED + "format"  # string: the format version, "importing" or MIGRATING_TO_2
RECIPIENTS = DECLARED + "recipients"  # hash: recipient -> JSON
IMPORT = DECLARED + "import"  # hash: the latest import's token and last step; expires when done
IMPORT_QUEUE = DECLARED + "import-line"  # sorted set, during an import: id -> its place
MIGRATION = DECLARED + "migration"  # hash, during a migration: its cursor
MIGRATION_INBOXES = DECLARED + "migration-inboxes"  # set: those whose indexes are still to do
SOURCES = DECLARED + "sources"  # hash: source -> JSON
SOURCE_HOSTS = DECLARED + "source-hosts"  # set: hosts with sources; rebuilt if lost
EXPECTATIONS = DECLARED + "expectations"  # hash: expectation -> JSON
SECRETS = DECLARED + "secrets"  # set: variables that commands must not inherit

# Everything else.
DATA = "dingbus:d:"
GATE = DATA + "g"  # + 16 bytes of hash; string: message id, digest, nonce, lag
LAST_ID = DATA + "last-id"  # string: the newest message id
CONTENTS = DATA + "contents"  # hash: id -> what is fixed of its record (lua/message.lua)
STATES = DATA + "states"  # hash: id -> what changes of its record
FORMAT_1_MESSAGES = DATA + "messages"  # hash: id -> record, until it is migrated
BODIES = DATA + "bodies"  # hash: id -> bytes, unless they are attached to its content
RESULTS = DATA + "results"  # hash: id -> the body of its result, unless that is empty
LATEST_RESULT = DATA + "latest-result"  # stream: one entry, as new as the newest result
FOLDER = DATA + "folder:"  # + folder:recipient; sorted set of ids (lua/folders.lua)
SOURCES_OF = DATA + "sources-of:"  # + recipient; hash: source -> page (lua/by_source.lua)
FROM_SOURCE = DATA + "by-source:"  # + recipient:source; sorted set of its earlier pages
FAILURES = DATA + "failures:"  # + recipient; sorted set of ids that failed and wait no longer
APPEARED = DATA + "appeared:"  # + recipient; sorted set (lua/finding.lua)
THREAD = DATA + "thread:"  # + first id; sorted set of the later ids
EXPIRY = DATA + "expiry"  # sorted set: waiting id -> deadline
SCHEDULE = DATA + "schedule:"  # + recipient; sorted set: scheduled id -> when it appears
SCHEDULES = DATA + "schedules"  # sorted set: recipient -> when to look at its schedule
SUPERSEDE = DATA + "supersede:"  # + recipient; hash (lua/supersede.lua)
WAITED_FOR = DATA + "waited-for"  # sorted set: topic -> until when it is to be signalled; expires
POLLED = DATA + "polled"  # sorted set: recipient -> until when it counts as listening; expires
SIGNALS = DATA + "signals:"  # + number; stream of topics that have changed (lua/signals.lua)

QUEUE = DATA + "line:"  # + recipient; stream of ids that await a DING
GROUP = "ding"  # the consumer group of every queue
DUE = DATA + "due:"  # + host; sorted set: recipient -> when to try next
POSTPONED = DATA + "postponed:"  # + host; sorted set: recipient -> when to ask its policy again
WAKE_STATE = DATA + "wake-state"  # hash: recipient -> JSON (delivery/policy_state.lua)
WAKES = DATA + "wakes:"  # + recipient; sorted set: its latest DINGs -> when, under max_wakes
LEASES = DATA + "leases"  # hash: recipient, or recipient \x1f lane -> token of its cycle
LANES = DATA + "lanes:"  # + recipient; sorted set: its queue by lane (delivery/lane_index.lua)
SORTED = DATA + "lanes-sorted:"  # + recipient; hash: how far the queue is in its lanes
READY = DATA + "lanes-ready:"  # + recipient; sorted set: lane -> its place
BACKING_OFF = DATA + "lanes-backing-off:"  # + recipient; sorted set: lane -> when to try next
LEASED = DATA + "lanes-leased:"  # + recipient; sorted set: lane -> when its lease ends
WATERMARKS = DATA + "watermarks"  # hash: recipient -> the last entry that has had its DING
FAILING = DATA + "failing"  # hash: recipient -> JSON of its failing DINGs (delivery/failing.lua)
FAULT = DATA + "fault:"  # + recipient; string: the error that a script met in its work; expires
FAILED = DATA + "failed:"  # + recipient; sorted set of unread ids whose DING failed
DELIVERY_QUEUE_NAME = "dingbus-deliver-"  # + host: the RQ queue, and the id of its standing job
DOORBELL = "rq:queue:" + DELIVERY_QUEUE_NAME

PENDING_ALERTS = DATA + "pending-alerts"  # hash: cause -> record or "", until its alert is stored
BURST = DATA + "burst:"  # + kind:recipient; string: when a burst had its alert; expires
WATCH = DATA + "watch"  # sorted set: recipient -> when to look for stranded mail; rebuilt if lost
RETIRING = DATA + "retiring"  # set: retired recipients whose mail is not yet passed on

RETAINING = DATA + "retaining"  # sorted set: recipient -> when to look for messages to delete
RETAINED = DATA + "retained:"  # + recipient; sorted set (maintenance/retained.lua)
RETAINED_UP_TO = DATA + "retained-up-to"  # hash: recipient -> the last id entered there

MAIL_UNREAD = DATA + "mail-unread:"  # + recipient; hash: source -> count
MAIL_RECENT = DATA + "mail-recent:"  # + recipient:source; sorted set: id -> time; expires
MAIL_TEXT = DATA + "mail-text:"  # + recipient:source:digest; string; expires
THREAD_RUN = DATA + "thread-run:"  # + first id; string: replies since the last pause; expires
INVOCATION = DATA + "invocation:"  # + recipient:invocation; string: admitted ids; expires
TAKEN = DATA + "taken:"  # + recipient; hash: unread id -> its lease (inbox/leases.lua)
GROUP_ORDER = DATA + "group-order:"  # + recipient; sorted set (inbox/group_order.lua)
BEHIND = DATA + "behind:"  # + recipient; sorted set of the unread that are not first in their group
AGENTS = DATA + "agents"  # hash: recipient -> JSON of its sessions (agents/listeners.lua)
CONVERSATIONS = DATA + "conversations:"  # + recipient; hash: group or "" -> the agent's id for it
REMINDERS = DATA + "reminders"  # sorted set: agent -> when to look for mail that it ignores
EPISODE = DATA + "episode:"  # + hash of source and alert; string: its resolutions; expires

ROUTES = DATA + "routes"  # hash: route -> JSON of who may subscribe
SUBSCRIPTIONS = DATA + "subscriptions"  # hash: id -> JSON
SUBSCRIPTIONS_OF = DATA + "subscriptions-of:"  # + recipient; set of ids
SUBSCRIPTION_CHANGES = DATA + "subscription-changes"  # stream (subscriptions/changes.lua)
ARRIVAL = DATA + "arrival:"  # + hash of route and event; string: the version that it met; expires

SOURCE_STATE = DATA + "source:"  # + source; hash: slots and lease (sources/source.lua)
SOURCE_HISTORY = DATA + "source-history:"  # + source; list of JSON, oldest first
RAN_AHEAD = DATA + "ran-ahead"  # hash: source -> its last slot before the clock went back
RECURRING = DATA + "recurring:"  # + host; sorted set: source -> when it is due; rebuilt if lost
FOLLOWED = DATA + "followed:"  # + host; the same for long-running sources
TICK_QUEUE_NAME = "dingbus-tick-"  # + host: the RQ queue, and the id of its alarm's job
ALARMS = "rq:scheduler:scheduled_jobs:dingbus"  # rq-scheduler's sorted set: job -> second

EXPECTATION_STATES = DATA + "expectation-states"  # hash: name -> JSON (expectations/state.py)
EXPECTATIONS_DUE = DATA + "expectations-due"  # sorted set: name -> when to look; rebuilt if lost
EXPECTED = DATA + "expected:"  # + recipient:source; set of the expectations that watch it
EXPECTED_GONE = DATA + "expected-gone:"  # + recipient:source; hash: stage -> its newest deleted

ROLES = DATA + "roles"  # hash: role:host:instance -> JSON of its last heartbeat
ALIVE = DATA + "alive:"  # + role:host; sorted set: instance -> alive until
COUNTS = DATA + "counts"  # hash: what:hour -> count; older hours are folded into what:0
