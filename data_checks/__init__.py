"""The data gates: Great Expectations suites for every asset, and reports of their results."""

from data_checks.catalogue import check_catalogue
from data_checks.custom import validate_expectations
from data_checks.data_docs import write_data_docs
from data_checks.event_log import check_event_log
from data_checks.outputs import check_lists, check_model, check_training_table
from data_checks.reports import print_results, write_junit
from data_checks.results import CheckResult
from data_checks.snapshots import check_snapshots

__all__ = [
    "CheckResult",
    "check_catalogue",
    "check_event_log",
    "check_lists",
    "check_model",
    "check_snapshots",
    "check_training_table",
    "print_results",
    "validate_expectations",
    "write_data_docs",
    "write_junit",
]
