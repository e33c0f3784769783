"""The only code that knows the results folder. docs/architecture.md shows its layout."""

from .cells import Busy, CellFolder, File
from .lookup import is_cell, matrix_folders, open_cell, taking_work
from .matrices import MatrixFolder, slug
from .packing import pack
from .records import Damaged
from .results import JobOutcome, Result, Status

__all__ = [
    "Busy",
    "CellFolder",
    "Damaged",
    "File",
    "JobOutcome",
    "MatrixFolder",
    "Result",
    "Status",
    "is_cell",
    "matrix_folders",
    "open_cell",
    "pack",
    "slug",
    "taking_work",
]
