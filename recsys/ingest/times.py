"""Times, however they are spelled, as int64 microseconds since 1970 in UTC."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.ids import Ids
from recsys.config.data import DATE_ORDERS, TIME_UNITS
from recsys.ingest.sql import connect, first_line
from recsys.ingest.values import TEXT, BadValue, first_where, plain, trimmed
from recsys.log.calendar import DAY, HOUR, SECOND, to_micros

NO_TIME = np.iinfo(np.int64).min

_EARLIEST = to_micros(datetime(2, 1, 1, tzinfo=UTC))
_LATEST = to_micros(datetime(9000, 1, 1, tzinfo=UTC))
_ELAPSED_FROM = datetime(2019, 8, 9)  # A Friday, as the first day of CIKM's log is.
_QUARTER = HOUR // 4  # Clocks change on a quarter hour.
_EXCEL_1970 = 25569
_MICROS = {"epoch_s": 10**6, "epoch_ms": 10**3, "epoch_us": 1, "elapsed_s": 10**6, "excel": DAY}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_COMPACT_DATE = re.compile(r"(19[89]|20\d)\d(0\d|1[0-2])[0-3]\d(\d\d){0,3}")
_SPELLING = (
    r"(?i)^(?P<date>[^:]*?)(?:(?:T|[\s,_]+(?:at\s)?)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?[\s\x{a0}\x{202f}]*(?P<half>[ap]\.?m\.?)?\s*"
    r"(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: UTC)?)?$"
)
_NUMERIC_DATES = {
    "day_first": ("%d %m %Y", "%d %m %y"),
    "month_first": ("%m %d %Y", "%m %d %y"),
    "year_first": ("%y %m %d",),
}
_CLEAR_DATES = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")


@dataclass
class TimeReader:
    """Reads one column in batches. The order of day and month is settled over all of them."""

    format: str | None
    timezone: str
    setting: str

    def __post_init__(self) -> None:
        self._orders = [self.format] if self.format in DATE_ORDERS else list(DATE_ORDERS)
        self._batches: list[dict[str, np.ndarray]] = []
        self._doubtful: list[tuple[str, str, str | None]] = []
        self.spelling: str | None = None
        """How the times turned out to be written, as soon as that is known."""

    def add(self, values: Ids) -> None:
        values = plain(values)
        times = self._unambiguous(values)
        if isinstance(times, pa.Array):
            readings = self._spelled_out(times)
        else:
            readings = dict.fromkeys(self._orders, times)
        for times in {id(times): times for times in readings.values()}.values():
            wild = (times > _LATEST) | ((times < _EARLIEST) & (times != NO_TIME))
            if wild.any():
                shown = values.cast(pa.int64()) if pa.types.is_timestamp(values.type) else values
                raise BadValue(
                    f"{first_where(shown, wild)} is thousands of years away; check its unit and "
                    f"{self.setting}, or drop such rows with data.where"
                )
        self._batches.append(readings)

    def finish(self) -> np.ndarray:
        """All the times so far, with NO_TIME where a row has none."""
        for one, other, example in self._doubtful:
            if one in self._orders and other in self._orders:
                choices = " or ".join(f'"{order}"' for order in self._orders)
                raise BadValue(f"{example} is ambiguous; set {self.setting} to {choices}")
        batches, self._batches = self._batches, []
        return np.concatenate([np.empty(0, np.int64), *(b[self._orders[0]] for b in batches)])

    def _unambiguous(self, values: pa.Array) -> np.ndarray | pa.Array:
        """The times, or trimmed text that needs a closer look."""
        kind = values.type
        if values.null_count == len(values):
            return np.full(len(values), NO_TIME)
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            zone = "with" if getattr(kind, "tz", None) else "without"
            self.spelling = "dates" if pa.types.is_date(kind) else f"dates and times {zone} a zone"
            return self._instants(values)
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        if not (is_number or kind == TEXT or pa.types.is_decimal(kind)):
            raise BadValue(f"it holds {kind}, not dates; name another, or use data.derived")
        if self.format and "%" in self.format:
            return self._by_pattern(values, self.format)
        if is_number:
            return self._numbers(values)
        text = values.cast(TEXT)
        times = self._plain_text(text)
        if times is None:
            text = trimmed(text)
            times = self._plain_text(text)
        return text if times is None else times

    def _plain_text(self, text: pa.Array) -> np.ndarray | None:
        for kind in (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                # Arrow is slow to fail on many values, so a few go first.
                text.take(np.linspace(0, len(text) - 1, 64, dtype=int)).cast(kind)
                values = text.cast(kind)
                if pa.types.is_floating(kind):
                    rounded = pc.match_substring_regex(text, r"^\d(\.\d{0,7})?[eE]")
                    if example := first_where(text, rounded):
                        raise BadValue(f"{example} has lost digits; export the column as text")
                return self._unambiguous(values)
        return None

    def _instants(self, values: pa.Array) -> np.ndarray:
        zone = getattr(values.type, "tz", None)
        values = values.cast(pa.timestamp("us", zone), safe=False)
        times = values.cast(pa.int64()).fill_null(NO_TIME).to_numpy()
        return times if zone or self.timezone == "UTC" else _from_local(times, self.timezone)

    def _numbers(self, values: pa.Array) -> np.ndarray:
        if pa.types.is_floating(values.type):
            values = values.cast(pa.float64())
            values = pc.if_else(pc.is_finite(values), values, None)
        numbers = values.fill_null(0).to_numpy()
        numbers = numbers.astype(np.result_type(numbers, np.int64), copy=False)
        unit = self.format if self.format in TIME_UNITS else None
        known = values.drop_null().to_numpy()
        if unit is None and len(known):
            sample = np.sort(known[:: len(known) // 1000 + 1])
            usual = sample[len(sample) // 2]
            dated = [bool(_COMPACT_DATE.fullmatch(f"{number:.0f}")) for number in sample]
            if dated[len(sample) // 2] and np.mean(dated) > 0.9:
                self.spelling = _COMPACT[len(f"{usual:.0f}")]
                return self._by_pattern(values, self.spelling)
            if usual < 1e8:
                raise BadValue(
                    f'{usual} is too small for an epoch time; set {self.setting} to "elapsed_s" '
                    '(seconds since the log began), "excel" (days), "epoch_s" or a pattern'
                )
            self.spelling = TIME_UNITS[np.searchsorted([1e11, 1e14, 1e17], usual)]
        if unit is None:  # From 1973 to 5138, the size of an epoch time tells its unit.
            size = np.abs(numbers)
            scale = np.where(size < 1e11, 10**6, np.where(size < 1e14, 10**3, 1))
            numbers = np.floor_divide(numbers, 1000, out=numbers.copy(), where=size >= 1e17)
        elif unit == "epoch_ns":
            numbers, scale = numbers // 1000, np.array(1)
        else:
            scale = np.array(_MICROS[unit])
        limit = 2 * _LATEST // scale
        micros = np.clip(numbers, -limit, limit) * scale
        micros = micros.round().astype(np.int64) if micros.dtype.kind == "f" else micros
        if unit == "elapsed_s":
            micros += to_micros(_ELAPSED_FROM.replace(tzinfo=ZoneInfo(self.timezone)))
        elif unit == "excel":
            whole_seconds = (micros + SECOND // 2) // SECOND * SECOND
            local = pa.array(whole_seconds - _EXCEL_1970 * DAY, pa.timestamp("us"))
            micros = self._instants(local).copy()
        if values.null_count:
            micros[values.is_null().to_numpy(zero_copy_only=False)] = NO_TIME
        return micros

    def _by_pattern(self, values: pa.Array, pattern: str) -> np.ndarray:
        import duckdb

        if pa.types.is_floating(values.type):
            values = values.cast(pa.int64(), safe=False)
        text = trimmed(values)
        try:
            with connect(self.timezone) as connection:
                connection.register("times", pa.table({"text": text}))
                query = connection.execute("SELECT try_strptime(text, ?) FROM times", [pattern])
                times = plain(query.to_arrow_table()[0])
        except duckdb.Error as error:
            raise BadValue(f"{self.setting}: {first_line(error)}") from None
        unread = pc.and_(text.is_valid(), times.is_null())
        if "%Y" in pattern:  # DuckDB would take 24 for the year 24.
            unread = pc.or_kleene(unread, pc.less(pc.year(times.cast(pa.timestamp("us"))), 100))
        if example := first_where(text, unread):
            raise BadValue(f'{example} does not fit "{pattern}"; mend it, or {self.setting}')
        return self._instants(times)

    def _spelled_out(self, text: pa.Array) -> dict[str, np.ndarray]:
        """The times under each order of day and month that fits every date so far."""
        encoded = pc.dictionary_encode(text)
        text, rows = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
        parts = pc.extract_regex(text, _SPELLING)
        self._refuse(text, parts.is_null())
        clocks, offsets, valid = _clocks(parts)
        self._refuse(text, ~valid)
        dates = pc.dictionary_encode(parts.field("date"))
        spellings, date_of = dates.dictionary.to_pylist(), dates.indices.to_numpy()
        days = {order: np.array([_day(s, order) for s in spellings]) for order in self._orders}
        fitting = [order for order in days if not np.isnan(days[order]).any()]
        if not fitting:
            best = min(days.values(), key=lambda numbers: np.isnan(numbers).sum())
            self._refuse(text, np.isnan(best)[date_of])
        self._orders = fitting
        self.spelling = fitting[0] if len(fitting) == 1 else None
        readings = {}
        for place, order in enumerate(fitting):
            for other in fitting[:place]:
                if example := first_where(text, (days[order] != days[other])[date_of]):
                    self._doubtful.append((order, other, example))
            local = days[order].astype(np.int64)[date_of] * DAY + clocks
            in_zone = self._instants(pa.array(local, pa.timestamp("us")))
            times = np.where(offsets == NO_TIME, in_zone, local - offsets)
            readings[order] = np.append(times, NO_TIME)[rows]
        return readings

    def _refuse(self, text: pa.Array, unread: pa.Array | np.ndarray) -> None:
        if example := first_where(text, unread):
            order = f" like the others ({self._orders[0]})" if len(self._orders) == 1 else ""
            raise BadValue(
                f"{example} is not a time with a year, a month and a day{order}; mend it, or set "
                f'{self.setting} to its pattern, such as "%d.%m.%Y %H:%M"'
            )


def _from_local(times: np.ndarray, timezone: str) -> np.ndarray:
    """A time that daylight saving repeats or skips takes the offset from before the change."""
    # Not Arrow's assume_timezone, which knows only the zones that the system has installed.
    quarters = pc.dictionary_encode(pa.array(times.clip(_EARLIEST, _LATEST) // _QUARTER))
    zone, epoch = ZoneInfo(timezone), datetime(1970, 1, 1)
    starts = (epoch + timedelta(minutes=15 * n) for n in quarters.dictionary.to_pylist())
    offsets = np.array([to_micros(zone.utcoffset(start) or timedelta()) for start in starts])
    return np.where(times == NO_TIME, NO_TIME, times - offsets[quarters.indices.to_numpy()])


def _clocks(parts: pa.StructArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each time since midnight, its offset from UTC or NO_TIME, and whether it is a real time."""

    def number(name: str) -> np.ndarray:
        digits = pc.replace_substring(pc.utf8_lpad(parts.field(name), 1, "0"), ",", ".")
        return digits.cast(pa.float64()).to_numpy()

    def starts(name: str, pattern: str) -> np.ndarray:
        found = pc.match_substring_regex(parts.field(name), "^" + pattern, ignore_case=True)
        return found.to_numpy(zero_copy_only=False)

    hour, minute, second = number("hour"), number("minute"), number("second")
    has_half = starts("half", ".")
    valid = (hour <= np.where(has_half, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(has_half, hour % 12 + 12 * starts("half", "p"), hour)
    clocks = np.round((hour * 3600 + minute * 60 + second) * SECOND).astype(np.int64)
    offsets = np.round((number("hours") + number("minutes") / 60) * HOUR).astype(np.int64)
    offsets = np.where(starts("sign", "-"), -offsets, offsets)
    return clocks, np.where(starts("utc", ".") | starts("sign", "."), offsets, NO_TIME), valid


def _day(spelling: str, order: str) -> float:
    """Days since 1970, or NaN."""
    spelling = re.sub(
        r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)", "", spelling
    )
    spelling = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", spelling)
    words = " ".join(re.findall(r"\d+|[A-Za-z]+", spelling))
    for pattern in _CLEAR_DATES + _NUMERIC_DATES[order]:
        with suppress(ValueError):
            return (datetime.strptime(words, pattern).date() - date(1970, 1, 1)).days
    return np.nan
