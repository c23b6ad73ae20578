"""The fixed limits. Those that a recipient can set are its options."""

BODY_BYTES = 25 * 1024 * 1024
SUBJECT_CHARACTERS = 1_000
IDENTIFIER_BYTES = 512
SCHEDULED_MESSAGES = 1_000_000  # For one recipient.
