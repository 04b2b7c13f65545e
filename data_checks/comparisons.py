"""One day against the days before it. Most measures are the share lost of what was expected."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from data_checks.days import HOURS, Day, event_hashes
from data_checks.results import SAMPLES, Rows
from data_checks.verdicts import Measure
from recsys.config.checks import CheckSettings
from recsys.log.events import EventLog

REFERENCE_DAYS = 28
_NEARBY_HOURS = 3


def event_rows(log: EventLog, rows: np.ndarray) -> Rows:
    """The first of these events, in the user's ids."""
    return log.rows(rows[:SAMPLES]).to_table().to_pylist()


@dataclass(frozen=True)
class Comparison:
    log: EventLog
    day: Day
    earlier: list[Day]
    hours: int
    """The day's whole hours before the cutoff."""
    settings: CheckSettings
    is_catalogued: np.ndarray | None
    excuse: str

    def measures(self) -> Iterator[Measure]:
        yield from self._volume()
        if self.day.events and self._open:
            yield from self._silences()
            yield from self._event_types()
            yield from self._shares()
            for column in ("user_id", "item_id"):
                # No id could return on the log's first day, so it is no guide.
                later = [day for day in self._open if not day.likeness[column].is_first]
                yield from replace(self, earlier=later)._renumbering(column) if later else ()
            yield from self._mixes()

    @cached_property
    def _open(self) -> list[Day]:
        return [day for day in self.earlier if day.events]

    @cached_property
    def _visits_per_event(self) -> float:
        visits = sum(day.hourly_visits.sum() for day in self._open)
        return visits / max(sum(day.events for day in self._open), 1)

    def _least(self, days: list[Day], values: Any) -> Any:
        """The low end of what is usual: the lower quartile, or this weekday's median if lower."""
        values = np.asarray(values)
        least = np.sort(values, axis=0)[(len(values) - 1) // 4]
        alike = values[[day.date.weekday() == self.day.date.weekday() for day in days]]
        if len(alike):
            least = np.minimum(least, np.sort(alike, axis=0)[(len(alike) - 1) // 2])
        return least

    def _expected(self, part: Callable[[Day], Any], whole: Callable[[Day], int]) -> Any:
        """The usual share of today's whole, but no more than the usual count: a rush of
        newcomers or of views makes the others' share fall, though nothing is missing."""
        share = self._least(self._open, [part(day) / max(whole(day), 1) for day in self._open])
        count = self._least(self._open, [part(day) for day in self._open])
        return np.minimum(share * whole(self.day), count)

    def _loss(self, observed: Any, expected: Any, independence: float = 1.0) -> Any:
        """The share of `expected` that is missing; 0 where Poisson chance could explain it."""
        kept = np.clip(observed / np.maximum(expected, 1e-9), 1e-12, 1)
        deviance = 2 * expected * independence * (1 - kept + kept * np.log(kept))
        return np.where(deviance > self.settings.standard_errors**2, 1 - kept, 0.0)

    def _measure(
        self, check: str, value: Any, cause: str, samples: Callable[[], Rows] = list
    ) -> Measure:
        date = self.day.date
        return Measure(check, float(value), str(date), cause, samples, date, self.excuse)

    def _events_where(self, offends: Callable[[slice], np.ndarray]) -> Callable[[], Rows]:
        rows = self.day.rows
        return lambda: event_rows(self.log, rows.start + np.flatnonzero(offends(rows)))

    def _volume(self) -> Iterator[Measure]:
        counts = np.array([day.hourly_events[: self.hours].sum() for day in self.earlier])
        events, least = self.day.events, self._least(self.earlier, counts)
        if self.hours < HOURS:  # An hour's grace, as for silences.
            early = [day.hourly_events[: max(self.hours - 1, 0)].sum() for day in self.earlier]
            least = self._least(self.earlier, early)
        loss = self._loss(events, least, self._visits_per_event)
        cause = f"is missing: it has {events:,} events, where {least:,} or more are usual"
        yield self._measure("missing_day", loss, cause)
        if events and counts.any():
            usual = np.median(counts[counts > 0])
            most = np.quantile(counts[counts > 0], 0.75)
            today = self.day.hourly_events[: self.hours].sum()
            fall = self._loss(today, least, self._visits_per_event)
            rise = self._loss(most, today, self._visits_per_event)
            cause = f"has {events:,} events, where about {usual:,.0f} are usual"
            yield self._measure("volume", 1 / (1 - max(fall, rise)), cause)

    def _silences(self) -> Iterator[Measure]:
        """Every span of hours against the same span of earlier days, at today's level."""
        if not self.hours:
            return
        first, end = np.triu_indices(self.hours + 1, 1)
        is_last = end == self.hours
        visits = np.array([day.hourly_visits for day in [*self._open, self.day]])

        def between(counts: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
            totals = np.insert(counts.cumsum(axis=-1), 0, 0, axis=-1)
            start = np.clip(start, 0, self.hours)
            return totals[..., np.clip(stop, start, self.hours)] - totals[..., start]

        inside, events = between(visits, first, end), between(self.day.hourly_events, first, end)
        # An hour's grace at each edge, for a shop whose clocks change while data.timezone's do not.
        core = between(visits[:-1], first + 1, np.where(is_last, end, end - 1))
        expected = self._least(self._open, core)
        # Less is expected on a quiet day, and after quiet hours: a holiday tails off, while a
        # broken export stops dead.
        for reach in (HOURS, _NEARBY_HOURS):
            level = between(visits, first - reach, end + reach) - inside
            scaled = self._least(self._open, core / (level[:-1] + 1)) * level[-1]
            expected = np.minimum(expected, scaled)
        # A few stray rows of many baskets are not as many visits.
        losses = self._loss(np.minimum(inside[-1], events * self._visits_per_event), expected)
        resumes = ~is_last & (between(visits[-1], end, end + 1) > 0)
        is_long = end - first >= self.settings.min_silent_hours
        brief = f"under {self.settings.min_silent_hours} hours, as when a shop closes early"
        # Exports break within a day. A silence across midnight is a closure, as on a holiday.
        late = np.median([day.hourly_events[-1] for day in self._open])
        has_begun = self.earlier[-1].hourly_events[-1] < late / 10
        is_closure = resumes & has_begun & (first < np.argmax(visits[-1] > visits[-1].max() / 10))
        closure = "it began the evening before, as when a shop closes for a holiday"
        excuses = ((~is_long, brief), (is_closure, closure), (is_long & ~is_closure, ""))
        for check, spans in (("cut_short", is_last), ("missing_hours", resumes)):
            for applies, excuse in excuses:
                chosen = spans & applies
                span = np.lexsort((expected, losses * chosen))[-1]
                start, stop = f"{first[span]:02}:00", f"{end[span]:02}:00"
                usual = expected[span] / self._visits_per_event
                counts = f"{events[span]:,} events, where {usual:,.0f} or more are usual"
                cause = f"is cut short: from {start} it has {counts}"
                if check == "missing_hours":
                    cause = f"lacks the hours from {start} to {stop}: they have {counts}"
                row = self.day.rows.start + self.day.hourly_events[: first[span]].sum()
                found = self._measure(check, (losses * chosen)[span], cause, self._last_before(row))
                yield replace(found, excuse=self.excuse or excuse)

    def _last_before(self, row: int) -> Callable[[], Rows]:
        return lambda: event_rows(self.log, np.arange(max(row - SAMPLES, 0), row))

    def _event_types(self) -> Iterator[Measure]:
        expected = self._expected(lambda day: day.users_by_type, lambda d: d.users_by_type.sum())
        losses = self._loss(self.day.users_by_type, expected)
        kind = int(losses.argmax())
        name = self.log["event_type"].vocabulary.ids[kind].as_py()
        cause = (
            f"lacks the event_type {name!r}: {self.day.users_by_type[kind]:,} users have it,"
            f" where {expected[kind]:,.0f} or more are usual"
        )
        yield self._measure("missing_event_type", losses[kind], cause)

    def _shares(self) -> Iterator[Measure]:
        day, log, scale = self.day, self.log, self._visits_per_event

        def share(kept: Callable[[Day], int]) -> str:
            usual = np.median([1 - kept(other) / other.events for other in self._open])
            return f"{1 - kept(day) / day.events:.0%} of its events, where {usual:.0%} is usual"

        def signed_in(other: Day) -> int:
            return other.likeness["user_id"].events

        guests = self._events_where(lambda rows: log["user_id"].codes[rows] < 0)
        cause = f"has no user_id in {share(signed_in)}"
        value = self._loss(signed_in(day), self._expected(signed_in, lambda d: d.events), scale)
        yield self._measure("guests", value, cause, guests)

        if (is_catalogued := self.is_catalogued) is not None:
            strangers = self._events_where(lambda rows: ~is_catalogued[log["item_id"].codes[rows]])
            cause = f"has an unknown item_id in {share(lambda other: other.catalogued_events)}"
            # By share alone: unlike a rush of guests, a rush on unknown items is itself a fault.
            known = self._least(self._open, [d.catalogued_events / d.events for d in self._open])
            value = self._loss(day.catalogued_events, known * day.events, scale)
            yield self._measure("unknown_items", value, cause, strangers)

        def is_copied(rows: slice) -> np.ndarray:
            hashes = event_hashes(log, rows)
            _, kinds, counts = np.unique(hashes, return_inverse=True, return_counts=True)
            return counts[kinds] > 1

        usual = self._least(self._open, [d.distinct_events / d.events for d in self._open])
        value = self._loss(day.distinct_events, usual * day.events, scale)
        cause = f"has a copy of another row in {share(lambda other: other.distinct_events)}"
        yield self._measure("duplicate_events", value, cause, self._events_where(is_copied))

    def _renumbering(self, column: str) -> Iterator[Measure]:
        check = f"renumbered_{column.removesuffix('_id')}s"
        today, codes = self.day.likeness[column], self.log[column].codes
        expected = self._expected(
            lambda day: day.likeness[column].returning, lambda day: day.likeness[column].events
        )
        cause = (
            f"seems to have {column} renumbered: {today.returning:,} of its {today.ids:,} ids were"
            f" seen before, where {expected:,.0f} or more are usual"
        )
        new = self._events_where(lambda rows: ~np.isin(codes[rows], codes[: rows.start]))
        yield self._measure(check, self._loss(today.returning, expected), cause, new)

        usual = self._least(self._open, [day.likeness[column].lift for day in self._open])
        if (
            usual > 0
            and usual - max(today.lift, 0) > self.settings.standard_errors * today.lift_error
        ):
            cause = (
                f"seems to have {column} shuffled: its ids are not the lately active ones"
                f" (a lift of {today.lift:.2f}, where {usual:.2f} or more is usual)"
            )
            known = self._events_where(lambda rows: codes[rows] >= 0)
            yield self._measure(check, min(1 - today.lift / usual, 1), cause, known)

    def _mixes(self) -> Iterator[Measure]:
        """The total variation, less noise, from the nearest of the past week's mix, that of a
        week ago and the day before's."""
        if self.hours < HOURS:
            return
        week = self._open[-7:]
        alike = [day for day in week if day.date.weekday() == self.day.date.weekday()]
        for name, counts in self.day.mixes.items():
            moves = []
            for days in filter(None, (week, alike, week[-1:])):
                usual = np.sum([day.mixes[name] for day in days], axis=0)
                if counts.any() and usual.any():
                    pooled = (counts + usual) / (counts.sum() + usual.sum())
                    moved = np.abs(counts / counts.sum() - usual / usual.sum()).sum() / 2
                    sizes = np.array([counts.sum(), usual.sum()]) * self._visits_per_event
                    noise = np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum()).sum() / 2
                    moves.append((max(moved - 2 * noise, 0), moved))
            if moves:
                value, moved = min(moves)
                check = "event_mix" if name == "event_type" else "drift"
                cause = f"has an unusual mix of {name}: {moved:.0%} of it has moved"
                yield self._measure(check, value, cause)
