"""The user's files, read into a `Dataset` under our column names."""

from recsys.ingest.dataset import read_dataset, read_user_ids
from recsys.ingest.files import input_files
from recsys.ingest.inputs import input_columns
from recsys.ingest.layouts import write_submission

__all__ = ["input_columns", "input_files", "read_dataset", "read_user_ids", "write_submission"]
