"""Hierarchical labels: paths such as `bleeding/active`, and IRMA codes such as `1121-127-700-500`."""

import re
from collections import defaultdict
from collections.abc import Mapping

from visword.metadata.irma import AXIS_LENGTHS, is_irma_code
from visword.metadata.normalization import normalize_text

MIN_LEVEL_PROBABILITY = 0.6


def truncate_label(label: str, probabilities: Mapping[str, float]) -> tuple[str, float]:
    """Return the deepest level of `label` that reaches `MIN_LEVEL_PROBABILITY`, and its probability.

    `probabilities` holds the probability of each complete label. A path keeps at least its first level.
    """
    if is_irma_code(label):
        return predict_irma_code(probabilities)
    prefix, probability = label, probabilities[label]
    while probability < MIN_LEVEL_PROBABILITY and "/" in prefix:
        prefix = prefix.rpartition("/")[0]
        ancestor = normalize_text(prefix) + "/"
        subtree = (value for name, value in probabilities.items() if (normalize_text(name) + "/").startswith(ancestor))
        probability = min(1, sum(subtree))
    return prefix, probability


def predict_irma_code(probabilities: Mapping[str, float]) -> tuple[str, float]:
    """Return the code that `probabilities` by label support, with `*` at uncertain positions, and its probability."""
    codes = {name.lower(): value for name, value in probabilities.items() if is_irma_code(name)}
    pattern = "-".join(_predict_axis(codes, axis).ljust(length, "*") for axis, length in enumerate(AXIS_LENGTHS))
    return pattern, min(1, sum(value for code, value in codes.items() if re.fullmatch(pattern.replace("*", "."), code)))


def _predict_axis(probabilities: Mapping[str, float], axis: int) -> str:
    """Extend a prefix of `axis` by its most probable digit while that reaches `MIN_LEVEL_PROBABILITY`."""
    prefix = ""
    while True:
        children: dict[str, float] = defaultdict(float)
        for code, probability in probabilities.items():
            digits = code.split("-")[axis]
            if digits.startswith(prefix) and len(digits) > len(prefix):
                children[digits[: len(prefix) + 1]] += probability
        if max(children.values(), default=0) < MIN_LEVEL_PROBABILITY:
            return prefix
        prefix = max(children, key=children.__getitem__)
