"""Translation of users' filter expressions to Solr filter queries."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from visword.errors import InputError
from visword.metadata.groups import GROUP_PATTERN, GroupHasher
from visword.metadata.identifying_fields import is_patient_id_field
from visword.metadata.normalization import BUILT_IN_FIELDS, normalize_field_name, normalize_labels
from visword.solr.indexed_fields import format_probability
from visword.solr.intervals import Interval, parse_interval
from visword.solr.queries import HAS_SUBJECT, build_has_field_filter, build_pair_filter, build_path_filter, quote_text
from visword.solr.statistics import IndexStatistics

Filters = str | Iterable[str] | Mapping[str, object]

MAX_FILTERS = 200
POSITION_FIELDS = ("frame", "seconds")
PROBABILITY = "probability"
_FILTER_PATTERN = re.compile(r"([^=<>!]+)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_MULTI_VALUED_FIELDS = ("label", "suggested")
_RANGE_SYNTAX = "write a number or a date such as 2024-03-31, a range as LOW..HIGH, and a bound as FIELD>=LOW"


class _Condition(NamedTuple):
    field: str
    operator: str
    value: str

    def build_error(self, cause: str) -> InputError:
        return InputError(f'invalid filter "{"".join(self)[:100]}": {cause}')


class _Clause(NamedTuple):
    """The `query` of an equality, and the values that it covers if they are ordered."""

    query: str
    interval: Interval | None = None
    path: str | None = None

    def overlaps(self, other: "_Clause") -> bool:
        if self.path and other.path:
            shorter, longer = sorted((self.path, other.path), key=len)
            return longer.startswith(shorter[:-1] if shorter.endswith("*") else os.path.join(shorter, ""))
        return bool(self.interval and other.interval and self.interval.overlaps(other.interval))


class FilterParser:
    """Parses filters for the collection with `statistics`, whose groups come from `hasher`."""

    def __init__(self, statistics: IndexStatistics, hasher: GroupHasher) -> None:
        self._statistics = statistics
        self._hasher = hasher

    def parse_filters(self, filters: Filters) -> list[str]:
        """Translate `filters`, which must all hold. Only `=` conditions on one field that do not overlap are united.

        `filters` are expressions such as `label=polyp`, `age>=60` or `date=2020..2021-06`, or a mapping from a field to
        one or several values.
        """
        conditions = _parse_conditions(filters)
        if len(conditions) > MAX_FILTERS:
            raise InputError(f"{len(conditions)} filters exceed the limit of {MAX_FILTERS}")
        conditions = [condition._replace(field=self._resolve_field(condition)) for condition in conditions]
        suggested = [value for field, operator, value in conditions if (field, operator) == ("suggested", "=")]
        equalities: dict[str, list[_Clause]] = {}
        queries = []
        for condition in conditions:
            if self._is_probability(condition):
                queries.append(_build_probability_query(condition, normalize_labels(";".join(suggested))))
            elif condition.operator == "=":
                equalities.setdefault(condition.field, []).append(self._build_equality(condition))
            elif condition.operator == "!=":
                queries.append(f"*:* -({self._build_equality(condition).query})")
            else:
                queries.append(self._build_comparison(condition))
        return queries + list(map(_combine_clauses, equalities.values()))

    def _resolve_field(self, condition: _Condition) -> str:
        name, stored_names = normalize_field_name(condition.field), self._statistics.field_names
        names = {*stored_names, *BUILT_IN_FIELDS, *POSITION_FIELDS, PROBABILITY}
        if name in names or is_patient_id_field(name):
            return name
        if name == "labels":
            return "label"
        raise InputError(f'no field "{condition.field.strip()}"; there are: {", ".join(sorted(names))}')

    def _is_probability(self, condition: _Condition) -> bool:
        if condition.field == "suggested":
            return condition.operator[0] in "<>"
        return condition.field == PROBABILITY and PROBABILITY not in self._statistics.field_names

    def _has_matches(self, query: str) -> bool:
        return self._statistics.count_images([query]) > 0

    def _build_comparison(self, condition: _Condition) -> str:
        name, interval = condition.field, parse_interval(condition.operator, condition.value)
        if not interval:
            raise condition.build_error(_RANGE_SYNTAX)
        types = self._list_ordered_types(name)
        if not types & interval.types:
            content = f"{'s or '.join(sorted(types))}s" if types else "text, which has no order"
            raise condition.build_error(f'"{name}" holds {content}')
        return interval.build_query(name)

    def _list_ordered_types(self, name: str) -> set[str]:
        if name in POSITION_FIELDS:
            return {"number"}
        kinds = () if name in BUILT_IN_FIELDS else ("number", "date")
        return {kind for kind in kinds if self._has_matches(f"{kind}_{name}:*")}

    def _build_equality(self, condition: _Condition) -> _Clause:
        name, _, value = condition
        if name == "path" and value:
            return _Clause(build_path_filter([value, os.path.abspath(value)]), path=os.path.abspath(value))
        if not value:
            position_query = f" -number_{name}:*" if name in POSITION_FIELDS else ""
            return _Clause(f"*:* -{build_has_field_filter(name)}{position_query}")
        literal = build_pair_filter(name, value)
        if name == "group" or is_patient_id_field(name):
            return _Clause(" OR ".join([literal, *self._build_patient_queries(name, value)]))
        if name in _MULTI_VALUED_FIELDS and ";" in value and (labels := normalize_labels(value)):
            return _Clause(f"{literal} OR ({' '.join(f'+{build_pair_filter(name, label)}' for label in labels)})")
        types = self._list_ordered_types(name)
        if (interval := parse_interval("=", value)) and types & interval.types:
            if interval.is_empty:
                raise condition.build_error("the range ends before it starts")
            is_code = interval.is_point and "." in value and self._has_matches(literal)  # 578.10 is not 578.1
            return _Clause(literal if is_code else f"{literal} OR {interval.build_query(name)}", interval)
        is_suspect = value[0] in "=<>!" or ".." in value or (types and self._is_mistyped(name, value))
        if is_suspect and not self._has_matches(literal):
            raise condition.build_error(f'no image has this text in "{name}"; {_RANGE_SYNTAX}')
        return _Clause(literal)

    def _is_mistyped(self, name: str, value: str) -> bool:
        """Return whether `value` resembles a range or a date, or the field `name` holds no text at all."""
        has_text = self._has_matches(f"+{build_has_field_filter(name)} -number_{name}:* -date_{name}:*")
        return not has_text or bool(re.search(r"\d\s*([-–—/,:+]|to|\.\d+\.)", value))

    def _build_patient_queries(self, name: str, patient_id: str) -> list[str]:
        if GROUP_PATTERN.fullmatch(patient_id) or not self._has_matches(HAS_SUBJECT):
            return []
        groups = self._hasher.list_possible_groups(patient_id)
        return [
            build_pair_filter(name, group) if name == "group" else f"subjects:{quote_text(group)}" for group in groups
        ]


def _parse_conditions(filters: Filters) -> list[_Condition]:
    if isinstance(filters, Mapping):
        return [
            _Condition(name, "=", str(value))
            for name, values in filters.items()
            for value in (values if isinstance(values, list | tuple | set) else [values])
        ]
    conditions = []
    for text in [filters] if isinstance(filters, str) else filters:
        if not (match := _FILTER_PATTERN.fullmatch(text)):
            raise InputError(f'invalid filter "{text[:100]}"; write FIELD=VALUE, FIELD=LOW..HIGH or FIELD>=LOW')
        conditions.append(_Condition(match[1], match[2], match[3].strip()))
    return conditions


def _combine_clauses(clauses: list[_Clause]) -> str:
    """Unite disjoint `clauses`. Those that overlap are intersected, since one was added to narrow the other."""
    alternatives: list[list[_Clause]] = []
    for clause in clauses:
        overlapping = [group for group in alternatives if all(map(clause.overlaps, group))]
        for group in overlapping:
            group.append(clause)
        if not overlapping:  # it may still narrow an earlier clause in another way
            alternatives.append([*filter(clause.overlaps, (group[0] for group in alternatives)), clause])
    return " OR ".join(f"({' '.join(f'+({clause.query})' for clause in group)})" for group in alternatives)


def _build_probability_query(condition: _Condition, labels: list[str]) -> str:
    """Match the probability of one of the suggested `labels`, or without them of the best suggestion."""
    interval = parse_interval(condition.operator, condition.value) if condition.operator != "!=" else None
    bounds = interval.numbers if interval and not interval.is_empty else None
    if not bounds or not all(bound is None or 0 <= bound <= 1 for bound in bounds):
        raise condition.build_error("a probability is from 0 to 1; write probability>=0.8 or probability=0.4..0.6")
    (low, high), (opening, closing) = bounds, "{}" if condition.operator in ("<", ">") else "[]"
    return " OR ".join(
        f"probabilities:{'[' if low is None else opening}{format_probability(label, low or 0)} TO "
        f"{format_probability(label, 1 if high is None else high)}{']' if high is None else closing}"
        for label in labels or [""]
    )
