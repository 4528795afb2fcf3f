"""Caption data in any known format, as one kind of record."""

from threem.data.read import read_data
from threem.data.records import DataOptions, Dataset, Row

__all__ = ["DataOptions", "Dataset", "Row", "read_data"]
