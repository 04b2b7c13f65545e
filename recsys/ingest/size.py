"""The size of the inputs, estimated in a moment from their headers and their first rows."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.needs import Size
from recsys.config.data import DataSettings
from recsys.ingest.inputs import Inputs, Part
from recsys.ingest.values import plain

_SAMPLE_ROWS = 300_000


def estimate_size(settings: DataSettings, frames: Mapping[str, Any] = {}) -> Size:
    inputs = Inputs.open(settings, frames)
    events, listed = (
        sum(p.source.count_rows() for p in own) for own in (inputs.events, inputs.items)
    )
    item = "node_id" if inputs.nodes else "item_id"
    users, active = _distinct(inputs.events, ("user_id", item), events)
    if inputs.nodes:
        listed = _distinct(inputs.items, (item,), listed)[0]
    # A catalogue has about all the items, so it corrects a high guess.
    active = min(active, listed or active)
    return Size(events, users, max(listed, active), active)


def _distinct(parts: list[Part], names: tuple[str, ...], rows: float) -> list[float]:
    """Distinct ids grow about as the root of the rows. A derived one is taken not to repeat."""
    first = next((part for part in parts if part.source.count_rows()), None)
    stored = {name: first.columns[name] for name in names if first and name in first.columns}
    sample = None
    if first and stored:
        sample = next(first.source.batches([*stored.values()], _SAMPLE_ROWS), None)

    def count(name: str) -> float:
        if not sample or name not in stored or pa.types.is_nested(sample[stored[name]].type):
            return rows
        ids = plain(sample[stored[name]][:_SAMPLE_ROWS])
        try:
            return len(pc.unique(ids)) * max(rows / len(ids), 1) ** 0.5
        except pa.ArrowNotImplementedError:
            return rows

    return [count(name) for name in names]
