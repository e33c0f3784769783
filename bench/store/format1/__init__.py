"""Format 1, converted as it is read, so that the rest of the package sees only today's records.

Format 1 had no plans and no snapshots: each cell's record told of its own experiment and held its measurements. It had
no signatures and no hashes of weights either, and an earlier release that took up such a cell wrote null for them.

Nothing here may follow a later change to the rest of the package, since those files will not.
"""

from .cells import Format1Record, read_record
from .measurements import METRICS, read_calibration
from .missing import UNHASHED_WEIGHTS, fill_record, fill_snapshot
from .plans import plans_of

__all__ = [
    "METRICS",
    "UNHASHED_WEIGHTS",
    "Format1Record",
    "fill_record",
    "fill_snapshot",
    "plans_of",
    "read_calibration",
    "read_record",
]
