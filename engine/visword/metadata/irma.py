"""IRMA codes: their syntax, the table of valid codes, and ImageCLEF's hierarchical error."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from visword.errors import InputError
from visword.runtime.files import decode_text

AXIS_LENGTHS = (4, 3, 3, 3)  # technique, direction, anatomy, biosystem
CODE_FORMAT = "TTTT-DDD-AAA-BBB"
_WILDCARD_PENALTY = 0.5


def is_irma_code(label: str) -> bool:
    """Return whether `label` is a well-formed code."""
    return re.fullmatch(r"\d[\da-z]{3}(-[\da-z]{3}){3}", label, re.IGNORECASE | re.ASCII) is not None


def resembles_irma_code(label: str) -> bool:
    """Return whether `label` is a code, possibly with a missing or extra character or axis."""
    return re.fullmatch(r"\d[\w*]{2,5}(-[\w*]{1,5}){2,4}", label) is not None


class IrmaCodeTable:
    """The tree of valid codes. `axes` holds the valid digit strings of each axis."""

    def __init__(self, axes: Iterable[Iterable[str]]) -> None:
        self._children: list[dict[str, set[str]]] = []
        for axis_codes in axes:
            self._children.append(defaultdict(set))
            for code in axis_codes:
                for depth, digit in enumerate(code):
                    self._children[-1][code[:depth]].add(digit)

    def compute_error(self, expected: str, predicted: str) -> float:
        """Return the error of the code `predicted` against `expected`, in [0, 1].

        A position weighs 1 / (branching factor × depth). A wildcard costs half as much as a wrong digit.
        """
        total = 0.0
        for children, expected_axis, predicted_axis in zip(
            self._children, expected.lower().split("-"), predicted.lower().split("-"), strict=True
        ):
            cost = max_cost = penalty = 0.0
            for depth, (expected_digit, digit) in enumerate(zip(expected_axis, predicted_axis, strict=True)):
                weight = 1 / (max(1, len(children.get(expected_axis[:depth], ()))) * (depth + 1))
                is_unspecified = expected_digit == "0"
                if digit != expected_digit and not penalty and not (digit == "*" and is_unspecified):
                    penalty = _WILDCARD_PENALTY if digit == "*" else 1
                cost += weight * (0 if penalty == _WILDCARD_PENALTY and is_unspecified else penalty)
                max_cost += weight
            total += cost / max_cost / len(AXIS_LENGTHS)
        return total


def read_code_table(path: Path) -> IrmaCodeTable:
    """Read `path`: lines that start with a complete code, or four `* Axis` headings with `[code] meaning` lines."""
    axes: list[list[str]] = [[] for _ in AXIS_LENGTHS]
    axis = -1
    text, _ = decode_text(path.read_bytes(), errors="replace")  # codes are ASCII, and meanings are not used
    for line_number, line in enumerate(text.lower().splitlines(), 1):
        token = re.split(r"[\s,;]", line.strip().lstrip('"'))[0].rstrip('"')
        if is_irma_code(token):
            for axis_codes, code in zip(axes, token.split("-"), strict=True):
                axis_codes.append(code)
        elif token.startswith("*"):
            axis += 1
        elif (
            (code := token.strip("[]")) != token
            and 0 <= axis < len(AXIS_LENGTHS)
            and re.fullmatch(rf"[\da-z]{{1,{AXIS_LENGTHS[axis]}}}", code)
        ):
            axes[axis].append(code)
        elif token[:1].isdigit() or token.startswith("["):
            raise InputError(f'{path}, line {line_number}: "{token}" is not an IRMA code; write it as {CODE_FORMAT}')
    if not all(axes):
        raise InputError(f"{path} lists no IRMA codes; give one per line, as {CODE_FORMAT}")
    return IrmaCodeTable(axes)
