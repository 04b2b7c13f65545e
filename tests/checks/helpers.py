"""What the tests of the gates share."""

import pyarrow as pa

from recsys.config import Config
from recsys.config.section import validated
from recsys.log.events import Dataset, EventLog


def config_of(timezone="UTC", k=50, **checks):
    return validated(Config, {"data": {"timezone": timezone}, "task": {"k": k}, "checks": checks})


def dataset_of(events, items=None, users=None):
    tables = [None if table is None else pa.table(table) for table in (items, users)]
    return Dataset(EventLog.from_table(pa.table(events)), *tables)


def having(status, results):
    return {result.name: result for result in results if result.status == status}


def failed(results):
    return having("failed", results)


def only_failure(results, name):
    assert list(failed(results)) == [name]
    return failed(results)[name]
