"""Every limit on input. The operations page of the manual lists them."""

# Past these, an entry is refused.
MESSAGE_BYTES = 64 * 2**20
OTHER_FIELDS_BYTES = 2**20
FEATURES = 1000
FEATURES_BYTES = 64 * 2**10
ID_BYTES = 1024

# Past these, what was read is scored.
TEXT_CHARACTERS = 16_000
MIME_PARTS = 1000
ENCODED_MESSAGES = 8
DASHED_LINES = 100_000
HEADER_BYTES = 256 * 2**10
PART_BYTES = 2**20
TEXT_BYTES_PER_MAIL = 2 * 2**20

# A batch ends at whichever comes first.
BATCH_ENTRIES = 1000
BATCH_BYTES = 2 * 2**20
