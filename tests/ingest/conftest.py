import pytest

from recsys.config.data import DataSettings
from recsys.ingest import input_columns, read_dataset


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read(write):
    """Reads tables given as text or paths, and holds `input_columns` to the result."""

    def read_tables(events, items=None, users=None, **settings):
        for table, content in {"events": events, "items": items, "users": users}.items():
            is_content = isinstance(content, str | bytes)
            settings[table] = write(f"{table}.csv", content) if is_content else content
        settings = DataSettings(**settings)
        dataset = read_dataset(settings)
        tables = {"events": dataset.events.to_table(), "items": dataset.items}
        for name, table in (tables | {"users": dataset.users}).items():
            assert set(input_columns(settings)[name]) == set(getattr(table, "column_names", ()))
        return dataset

    return read_tables
