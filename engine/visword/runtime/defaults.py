"""Defaults shared by the library, the command line and the HTTP API. `--help` imports this module."""

DEFAULT_COLLECTION_NAME = "images"
DEFAULT_HIT_COUNT = 10
DEFAULT_EFFORT = 1.0
DEFAULT_DUPLICATE_THRESHOLD = 0.9
DEFAULT_EVALUATION_DEPTH = 1000  # hits per query
DEFAULT_MAX_QUERIES = 3000
DEFAULT_FRAME_TIMEOUT = 120  # seconds
DEFAULT_HISTORY_LENGTH = 100  # changes
DEFAULT_WORD_PAGE_SIZE = 24

# Imports create a million objects and no garbage. Collecting at Python's default threshold costs a fifth of a search.
STARTUP_GC_THRESHOLD = 200_000
