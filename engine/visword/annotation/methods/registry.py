"""Annotation methods by name. To add one, write a module beside this one and list it here. `--help` imports this."""

import math
import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from visword.errors import InputError

if TYPE_CHECKING:
    from visword.annotation.methods.base import Method

LATE_FUSION_SUFFIX = ":late"


class RegisteredMethod(NamedTuple):
    path: str  # `module:attribute` of a `Method`, relative to this package
    max_default_size: float = math.inf  # images × labels above which `learn` tries it only on request


METHODS = {
    "ridge": RegisteredMethod("ridge:RIDGE"),
    "knn": RegisteredMethod("knn:KNN"),
    "jec": RegisteredMethod("jec:JEC"),
    "tagprop": RegisteredMethod("tagprop:TAGPROP"),
    "2pknn": RegisteredMethod("two_pass_knn:TWO_PASS_KNN"),
    "svm-chi2": RegisteredMethod("svm:CHI2_SVM", max_default_size=2_000_000),
    "svm-intersection": RegisteredMethod("svm:INTERSECTION_SVM", max_default_size=30_000),
}


def load_method(name: str) -> "Method":
    """Import the method `name`, which may end in `:late`. An unknown name raises `InputError`."""
    from visword.annotation.methods.base import create_late_fusion

    if not (registered := METHODS.get(name.removesuffix(LATE_FUSION_SUFFIX))):
        raise InputError(f'no annotation method "{name}"; there are: {", ".join(METHODS)}, each also as NAME:late')
    method = pkgutil.resolve_name(f"{__package__}.{registered.path}")
    return method if name in METHODS else create_late_fusion(method)
