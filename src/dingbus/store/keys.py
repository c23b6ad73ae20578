"""The key schema. Lua scripts use these names as `K.NAME`; a name ending in ':' is a prefix.

Recipients and hosts appear in lower case. Times are milliseconds on Redis's clock.
"""

FORMAT_VERSION = "1"

# Declarations hold commands, so a client may only read what is under this prefix.
DECLARED = "dingbus:decl:"
FORMAT = DECLARED + "format"  # string: the format version, or "importing"
RECIPIENTS = DECLARED + "recipients"  # hash: recipient -> JSON
IMPORT = DECLARED + "import"  # hash: the latest import's token and last step; expires when done
IMPORT_LINE = DECLARED + "import-line"  # sorted set, during an import: id -> its place in line
SOURCES = DECLARED + "sources"  # hash: source -> JSON
SOURCE_HOSTS = DECLARED + "source-hosts"  # set: hosts with sources; rebuilt if lost
SECRETS = DECLARED + "secrets"  # set: variables that commands must not inherit

# Everything else.
DATA = "dingbus:d:"
GATE = DATA + "g"  # + 16 bytes of hash; string: message id, digest, nonce, lag
LAST_ID = DATA + "last-id"  # string: the newest message id
MESSAGES = DATA + "messages"  # hash: id -> record (lua/lib/message.lua)
BODIES = DATA + "bodies"  # hash: id -> bytes
FOLDER = DATA + "folder:"  # + folder:recipient; sorted set of ids (lua/lib/folders.lua)
SOURCES_SEEN = DATA + "sources:"  # + recipient; set: the sources of its messages
FROM_SOURCE = DATA + "from:"  # + recipient:source; stream whose entry ids are message ids
THREAD = DATA + "thread:"  # + first id; sorted set of the later ids
EXPIRY = DATA + "expiry"  # sorted set: waiting id -> deadline
SUPERSEDE = DATA + "supersede:"  # + recipient; hash: source and key -> id and time

LINE = DATA + "line:"  # + recipient; stream of ids that await a DING
GROUP = "ding"  # the consumer group of every line
DUE = DATA + "due:"  # + host; sorted set: recipient -> when to try next
LEASES = DATA + "leases"  # hash: recipient -> token of the turn that holds it
FAILED = DATA + "failed:"  # + recipient; sorted set of unread ids whose DING failed
QUEUE_NAME = "dingbus-deliver-"  # + host: the RQ queue, and the id of its standing job
DOORBELL = "rq:queue:" + QUEUE_NAME

TROUBLES = DATA + "troubles"  # hash: cause -> id and record, until its alert is stored
WATCH = DATA + "watch"  # sorted set: recipient -> when to look for stranded mail; rebuilt if lost
RETIRING = DATA + "retiring"  # set: retired recipients whose mail is not yet passed on

MAIL_UNREAD = DATA + "mail-unread:"  # + recipient; hash: source -> count
MAIL_RECENT = DATA + "mail-recent:"  # + recipient:source; sorted set: id -> time; expires
MAIL_TEXT = DATA + "mail-text:"  # + recipient:source:digest; string; expires
THREAD_RUN = DATA + "thread-run:"  # + first id; string: replies since the last pause; expires
INVOCATION = DATA + "invocation:"  # + recipient:invocation; string: admitted ids; expires
TAKEN = DATA + "taken:"  # + recipient; hash: unread id -> when `next` last admitted it
AGENTS = DATA + "agents"  # hash: recipient -> JSON of its sessions (lua/lib/listening.lua)
REMINDERS = DATA + "reminders"  # sorted set: agent -> when to look for mail that it ignores

SOURCE_STATE = DATA + "source:"  # + source; hash: slots and lease (lua/lib/source.lua)
SOURCE_HISTORY = DATA + "source-history:"  # + source; list of JSON, oldest first
RECURRING = DATA + "recurring:"  # + host; sorted set: source -> when it is due; rebuilt if lost
FOLLOWED = DATA + "followed:"  # + host; the same for long-running sources
TICK_QUEUE_NAME = "dingbus-tick-"  # + host: the RQ queue, and the id of its alarm's job
ALARMS = "rq:scheduler:scheduled_jobs:dingbus"  # rq-scheduler's sorted set: job -> second

ROLES = DATA + "roles"  # hash: role:host:instance -> JSON of its last heartbeat
ALIVE = DATA + "alive:"  # + role:host; sorted set: instance -> alive until
COUNTS = DATA + "counts"  # hash: what:hour -> count; older hours are folded into what:0
