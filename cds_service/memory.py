"""How a process that reads many charts keeps its memory."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_seldom() -> None:
    """Tables stay and charts are freed as they go, so the collector would search both in vain."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # The last collection would take as long as reading the tables did.
    atexit.register(gc.freeze)
