"""The numbers and dates that a filter's value covers. `2020` may be either."""

import datetime
import math
import re
from typing import Any, NamedTuple

from visword.metadata.normalization import parse_iso_datetime

_NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]\d+)?|[+-]?\d*\.\d+e\d+", re.IGNORECASE)  # 12E3 is a code


class Interval(NamedTuple):
    """Bounds as `numbers`, which are inclusive unless `is_exclusive`, and as half-open `dates`. None is unbounded."""

    numbers: tuple[float | None, float | None] | None
    dates: tuple[datetime.datetime | None, datetime.datetime | None] | None
    is_exclusive: bool

    @property
    def types(self) -> set[str]:
        """The prefixes of the Solr fields that it can match."""
        return {name for name, bounds in (("number", self.numbers), ("date", self.dates)) if bounds}

    @property
    def is_point(self) -> bool:
        """Whether it is one number."""
        return bool(self.numbers and self.numbers[0] == self.numbers[1])

    @property
    def is_empty(self) -> bool:
        """Whether it ends before it starts."""
        bounds = self.numbers or self.dates
        return bool(bounds and not self.is_point and not _precedes(*bounds))

    def overlaps(self, other: "Interval") -> bool:
        """Return whether it shares values with `other`. Ranges that only share an end, as bins do, do not overlap."""
        if self.numbers and other.numbers:
            (low, high), (other_low, other_high) = self.numbers, other.numbers
            touches = (self.is_point or other.is_point) and (low == other_high or high == other_low)
            return touches or (_precedes(low, other_high) and _precedes(other_low, high))
        dates, other_dates = self.dates, other.dates
        return bool(
            dates and other_dates and _precedes(dates[0], other_dates[1]) and _precedes(other_dates[0], dates[1])
        )

    def build_query(self, name: str) -> str:
        """Return the query for these values in the field `name`."""
        clauses = []
        if self.numbers:
            bounds = " TO ".join("*" if bound is None else repr(bound) for bound in self.numbers)
            clauses.append(f"number_{name}:" + (f"{{{bounds}}}" if self.is_exclusive else f"[{bounds}]"))
        if self.dates:
            bounds = " TO ".join(f"{bound.isoformat()}Z" if bound else "*" for bound in self.dates)
            clauses.append(f"date_{name}:[{bounds}}}")
        return " OR ".join(clauses)


def parse_interval(operator: str, value: str) -> Interval | None:
    """Return what a filter's `operator` and `value` cover, or None unless the bounds are numbers or ISO 8601 dates."""
    if operator == "=":
        low, separator, high = map(str.strip, value.partition(".."))
        high = high if separator else low
    else:
        low, high = (value, "") if ">" in operator else ("", value)
    is_exclusive = "=" not in operator
    numbers = dates = None
    if all(_NUMBER_PATTERN.fullmatch(bound) and math.isfinite(float(bound)) for bound in (low, high) if bound):
        numbers = (float(low) if low else None, float(high) if high else None)
    first, last = _parse_period(low), _parse_period(high)
    if (first or not low) and (last or not high):
        dates = (first[is_exclusive] if first else None, last[not is_exclusive] if last else None)
    return Interval(numbers, dates, is_exclusive) if (low or high) and (numbers or dates) else None


def _precedes(start: Any, end: Any) -> bool:  # noqa: ANN401
    return start is None or end is None or start < end


def _parse_period(text: str) -> tuple[datetime.datetime, datetime.datetime] | None:
    """Parse an ISO 8601 year, month, day or second, as its start and its exclusive end."""
    from dateutil.relativedelta import relativedelta

    padding, duration = {
        len("YYYY"): ("-01-01", relativedelta(years=1)),
        len("YYYY-MM"): ("-01", relativedelta(months=1)),
        len("YYYY-MM-DD"): ("", relativedelta(days=1)),
    }.get(len(text), ("", relativedelta(seconds=1)))
    start = parse_iso_datetime(text + padding)
    return (start, start + duration) if start and start.year < datetime.MAXYEAR else None
