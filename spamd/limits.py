"""Every limit on input. The limits page of the manual lists them."""

# Past these, an entry is refused.
MESSAGE_BYTES = 64 * 2**20
OTHER_FIELDS_BYTES = 2**20
FEATURES = 1000
FEATURES_BYTES = 64 * 2**10
ID_BYTES = 1024
RULES = 200_000

# Past these, both ends are read and scored, so that padding on one side cannot push the rest out.
# Such a message is never a sure normal.
TEXT_CHARACTERS = 64_000
BLANK_CHARACTERS = 2 * 2**20
HEADER_BYTES = 256 * 2**10
PART_BYTES = 2**20
TEXT_BYTES_PER_MAIL = 2 * 2**20
ENCODED_MESSAGE_BYTES = 8 * 2**20

# Past these, a mail's structure is given up. The texts in the next bytes are still read, and the last part.
MIME_PARTS = 1000
DASHED_LINES = 100_000
HEADER_BYTES_PER_MAIL = 512 * 2**10
SKIPPED_BYTES = 16 * 2**20

# Past these, some styles are not applied. Such a mail is never a sure normal either.
STYLED_CHARACTERS_PER_MAIL = 200_000
SELECTOR_STEPS = 100_000
SELECTOR_STEPS_PER_ELEMENT = 50
STYLE_VALUE_TOKENS = 200

# Past these, the further mails that one report forwards are not learnt.
FORWARDS = 100
FORWARDED_CHARACTERS = 500_000

# Past this, an example gives up the earlier labels and bodies that stood the shortest time.
EARLIER_BYTES = 2**19

# A batch ends at whichever comes first.
BATCH_ENTRIES = 1000
BATCH_BYTES = 2**19
FEEDBACK_BATCHES = 4
"""Feedback is read this many batches at a time, so that one step is weighed while another is committed."""
