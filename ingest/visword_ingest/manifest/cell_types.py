"""Parsing of numbers and dates in local notations. An ambiguous cell is resolved by the rest of its column."""

import datetime
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from dateutil import parser

from visword.errors import InputError
from visword.metadata.normalization import is_missing_marker

DateOrder = Literal["dmy", "mdy"]

_ASCII_NUMERALS = str.maketrans("−－＋．，０１２３４５６７８９", "--+.,0123456789")
_SPREADSHEET_EPOCH = datetime.datetime(1899, 12, 30)
_SECONDS_PER_DAY = 86_400
_MONTHS_PER_YEAR = 12
_YEARS_PER_CENTURY = 100
_MAX_DIGITS = 15  # a longer integer is an identifier, which a float would alter
_TIME = r"(?:[ T,]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[AP]M|Z|[+-]\d\d:?\d\d)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST_DATE = re.compile(rf"(\d{{1,2}})([./-]) ?(\d{{1,2}})\2 ?(?:\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_UNAMBIGUOUS_DATE = re.compile(
    rf"(?:\d{{4}}([./-])\d{{1,2}}\1\d{{1,2}}|(?:[a-z]+day,? )?"
    rf"(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[ -]{_MONTH}|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?),?[ -](?:\d{{4}}|\d\d)){_TIME}",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"(19|20)\d{6}")
_SERIAL_DATE = re.compile(r"[1-5]\d{4}(\.\d+)?", re.ASCII)  # days since the spreadsheet epoch
_CODE_COLUMN = re.compile(
    r"(^|_)(icd\w*|codes?|id|snomed|cpt|loinc|drg|dx|diagnos[ei]s|slide|block|accession|version|section)\d*(_|$)"
)
_CODE_CELL = re.compile(r"[A-Z]\d{2,3}\.\d+|0\d+\.\d+", re.ASCII)  # V45.81 and 008.45
_UNSIGNED_EXPONENT = re.compile(r"\d+[eE]\d+", re.ASCII)  # 12E3; programs write 1.2E+04


class AmbiguousCellError(ValueError):
    """The cell at index `row` of its column has two interpretations."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def convert_column(
    name: str, cells: Sequence[object], *, decimal_comma_likely: bool, dates: DateOrder | None
) -> list[object]:
    """Return `cells` with numbers and dates converted, and other cells unchanged.

    Args:
        name: The column's name. If it mentions a date, `20240331` and serial day numbers are dates.
        cells: Text, or values that a spreadsheet has typed already.
        decimal_comma_likely: Whether the file's locale suggests a decimal comma, which makes `1.200` ambiguous.
        dates: The order of day and month, where the column does not determine it.
    """
    if "date" in name.split("_"):  # a date cell that has lost its format is a number
        cells = [format_cell(cell) if type(cell) in (int, float) else cell for cell in cells]
    first_rows: dict[str, int] = {}
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and cell:
            first_rows.setdefault(cell, row)
    values: dict[str, object] = {
        **_exclude_codes(name, first_rows, _parse_numbers(first_rows, decimal_comma_likely)),
        **_parse_dates(first_rows, dates, allow_compact="date" in name),
    }
    if "date" in name.split("_"):
        values |= {
            text: _SPREADSHEET_EPOCH + datetime.timedelta(seconds=round(_SECONDS_PER_DAY * float(text)))
            for text in first_rows
            if _SERIAL_DATE.fullmatch(text)
        }
    values |= {text: "" for text in first_rows if is_missing_marker(text)}
    return [values.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]


def check_birth_years(cells: Sequence[object]) -> None:
    """Raise `AmbiguousCellError` if one of the dates of birth `cells` has a two-digit year that fits two centuries."""
    for row, cell in enumerate(cells):
        is_date = isinstance(cell, str) and (_YEAR_LAST_DATE.fullmatch(cell) or _UNAMBIGUOUS_DATE.fullmatch(cell))
        if is_date and not re.search(r"\d{4}", text := str(cell)):
            year = int(re.sub(f"{_TIME}$", "", text, flags=re.IGNORECASE)[-2:])
            if year <= datetime.date.today().year % _YEARS_PER_CENTURY:
                raise AmbiguousCellError(
                    row, f'the century of "{text}" is ambiguous; write the year with four digits, or delete the column'
                )


def format_cell(cell: object) -> str:
    """Return `cell` as text. A spreadsheet's whole number has no decimals."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def parse_assignments(assignments: Sequence[str]) -> dict[str, object]:
    """Parse `assignments` of the form `NAME=VALUE`, converting each value as a manifest's cell."""
    values = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f'expected NAME=VALUE, got "{assignment}"')
        try:
            (values[name],) = convert_column(name, [value.strip()], decimal_comma_likely=False, dates=None)
        except AmbiguousCellError:
            raise InputError(
                f'"{assignment}" is ambiguous; write a date as 2024-03-31 and a number as 1234.5'
            ) from None
    return values


def _exclude_codes(name: str, texts: Iterable[str], numbers: dict[str, float]) -> dict[str, float]:
    """Return `numbers`, parsed from the `texts` of the column `name`, without those whose spelling matters."""
    numbers = {text: value for text, value in numbers.items() if not _UNSIGNED_EXPONENT.fullmatch(text)}
    fractions = {text: value for text, value in numbers.items() if "." in text and value % 1}
    has_synonyms = len(set(fractions.values())) < len(fractions)
    if has_synonyms or _CODE_COLUMN.search(name) or any(map(_CODE_CELL.fullmatch, texts)):
        return {text: value for text, value in numbers.items() if "." not in text or (text == str(value) and value % 1)}
    return numbers


def _parse_numbers(first_rows: dict[str, int], decimal_comma_likely: bool) -> dict[str, float]:
    with_point, with_comma = (
        {text: value for text in first_rows if (value := _parse_number(text, *marks)) is not None}
        for marks in (".,", ",.")
    )
    only_point, only_comma = with_point.keys() - with_comma.keys(), with_comma.keys() - with_point.keys()
    if bool(only_point) != bool(only_comma):
        return with_point if only_point else with_comma
    for text in with_point.keys() & with_comma.keys():
        if with_point[text] != with_comma[text] and ("," in text or decimal_comma_likely or only_comma):
            raise AmbiguousCellError(
                first_rows[text],
                f'"{text}" may mean {with_point[text]} or {with_comma[text]}; save the sheet as xlsx, '
                "or write it without a thousands separator and with two or four decimals",
            )
    return with_comma | with_point


def _parse_number(text: str, decimal_mark: str, thousands_mark: str) -> float | None:
    text = text.translate(_ASCII_NUMERALS)
    grouping = rf"[{thousands_mark} '’\u00a0\u202f]"
    # A leading zero indicates a code, such as 007.
    if not re.fullmatch(
        rf"[+-]?(?=[.,]?\d)(0|[1-9]\d*|[1-9]\d{{0,2}}({grouping}\d{{3}})+|)([{decimal_mark}]\d+)?([eE][+-]?\d\d?)?",
        text,
        re.ASCII,
    ):
        return None
    literal = re.sub(grouping, "", text).replace(decimal_mark, ".")
    return None if literal.lstrip("+-").isdigit() and len(literal) > _MAX_DIGITS else float(literal)


def _parse_dates(
    first_rows: dict[str, int], order: DateOrder | None, *, allow_compact: bool
) -> dict[str, datetime.datetime]:
    year_last = {
        text: (int(match[1]), int(match[3]), match[2])
        for text in first_rows
        if (match := _YEAR_LAST_DATE.fullmatch(text))
    }
    is_day_first = any(first > _MONTHS_PER_YEAR >= second for first, second, _ in year_last.values())
    is_month_first = any(second > _MONTHS_PER_YEAR >= first for first, second, _ in year_last.values())
    if is_day_first == is_month_first:
        is_day_first = order != "mdy"
        for text, (first, second, separator) in year_last.items():
            is_ambiguous = first != second and max(first, second) <= _MONTHS_PER_YEAR
            if not order and is_ambiguous and (separator != "." or is_month_first):  # dots imply day first
                raise AmbiguousCellError(
                    first_rows[text],
                    f'"{text}" may have the day or the month first; specify which with --dates dmy or --dates mdy',
                )
    dates = {}
    for text in first_rows:
        if text in year_last or _UNAMBIGUOUS_DATE.fullmatch(text) or (allow_compact and _COMPACT_DATE.fullmatch(text)):
            try:
                date = parser.parse(text, dayfirst=is_day_first and text in year_last)
            except (ValueError, OverflowError):
                continue
            # Archives record the past, so the two-digit year 55 is not 2055.
            is_future = str(date.year) not in text and date.year > datetime.date.today().year + 1
            dates[text] = date.replace(year=date.year - _YEARS_PER_CENTURY) if is_future else date
    return dates
