"""What Dagster's UI shows. Users' values go into table cells, where they stay text."""

from collections import Counter
from typing import Any

import dagster as dg
import pyarrow as pa

from dagster_project.steps import Build, scalars
from data_checks.results import WORST_FIRST, spell_row
from recsys.base.files import load_table
from recsys.base.tables import TABLE_FILE, Feature, decoded_schema
from recsys.log.cutoffs import spell_time
from recsys.workspace.artifacts import Record

_PREVIEW_ROWS = 5


def asset_metadata(build: Build, notes: list[str]) -> dict[str, Any]:
    """The latest cutoff's figures, which Dagster plots over time, and a row for each cutoff."""
    latest = list(build.made.values())[-1]
    metadata = scalars(latest.summary)
    if "rows" in metadata:
        metadata["dagster/row_count"] = metadata.pop("rows")
    if None not in build.made:
        timezone = build.config.data.timezone
        metadata["cutoffs"] = _table(
            [
                {
                    "cutoff": spell_time(cutoff or 0, timezone),
                    **scalars(sealed.summary),
                    "reused": cutoff in build.reused,
                }
                for cutoff, sealed in build.made.items()
            ]
        )
    rows = build.step.preview(build) if build.step.preview else []
    if TABLE_FILE in latest.files:
        table = load_table(latest.folder / TABLE_FILE)
        rows = table.slice(0, _PREVIEW_ROWS).to_pylist()
        metadata["dagster/column_schema"] = dg.TableSchema(
            list(map(_column, decoded_schema(table.schema)))
        )
    if rows:
        metadata["preview"] = _table(rows)
    if notes:
        metadata["notes"] = dg.MetadataValue.text(" ".join(notes))
    return metadata | {"folder": dg.MetadataValue.path(latest.folder)}


def check_result(record: Record) -> dg.AssetCheckResult:
    """Only a failure blocks; a warning shows in the UI and lets the run go on."""
    checks = sorted(record.checks, key=lambda check: WORST_FIRST.index(check["status"]))
    counts = Counter(check["status"] for check in checks)
    rows = [
        {name: check[name] for name in ("status", "name", "message")}
        | {"samples": "; ".join(map(spell_row, check["samples"]))}
        for check in checks
    ]
    return dg.AssetCheckResult(
        passed=not (counts["failed"] or counts["warned"]),
        severity=dg.AssetCheckSeverity.ERROR if counts["failed"] else dg.AssetCheckSeverity.WARN,
        description=", ".join(f"{count} {status}" for status, count in counts.items()),
        metadata={"expectations": _table(rows, width=400)},
    )


def _column(field: pa.Field) -> dg.TableColumn:
    return dg.TableColumn(
        field.name, str(field.type), Feature.of(field).description if field.metadata else None
    )


def _table(rows: list[dict[str, Any]], width: int = 60) -> dg.TableMetadataValue:
    def cell(value: Any) -> str:
        if isinstance(value, list):
            return f"{len(value)}: " + ", ".join(map(cell, value[:3])) + ", …" * (len(value) > 3)
        return (
            ""
            if value is None
            else f"{value:.4g}"
            if isinstance(value, float)
            else str(value)[:width]
        )

    names = list(dict.fromkeys(name for row in rows for name in row))
    records = [dg.TableRecord({name: cell(row.get(name)) for name in names}) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in names]))
