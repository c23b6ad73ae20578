"""The fixed limits. Those that a recipient can set are its options."""

BODY_BYTES = 25 * 1024 * 1024
OUTPUT_BYTES = 64 * 1024  # How much of a handler's output becomes its result.
SUBJECT_CHARACTERS = 1_000
IDENTIFIER_BYTES = 512
CONCURRENCY = 256  # Half of the DINGs that one worker can have under way.
REPLAY_KEY_BYTES = 256
SCHEDULED_MESSAGES = 1_000_000  # For one recipient.

LEASE_SECONDS = 600  # How long `next` keeps a message from other takers, unless it is told.
LONGEST_LEASE_DAYS = 7

EXPRESSION_CHARACTERS = 1_000
NESTED_LOOPS = 3
# The processor time that one expression gets for one event.
EXPRESSION_SECONDS = 0.025
EXPRESSION_SECONDS_PER_MB = 0.1

SUBSCRIPTIONS = 1_000
SUBSCRIPTIONS_OF_ONE = 200

# A back-off doubles from the first to the longest.
FIRST_BACK_OFF_SECONDS, LONGEST_BACK_OFF_SECONDS = 1, 300

# A coalesced DING waits at least this long for the rest of a burst.
GATHER_MILLIS = 250
