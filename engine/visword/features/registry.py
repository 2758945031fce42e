"""Extractors by name. To add a built-in one, write a module in `extractors` and list it here."""

import functools
import importlib
from importlib.metadata import entry_points
from typing import NamedTuple

from visword.errors import InputError
from visword.features.extractor import Extractor

ENTRY_POINT_GROUP = "visword.extractors"


class BuiltInExtractor(NamedTuple):
    path: str  # `module:function`, relative to `visword.features.extractors`
    title: str | None = None  # how explanations name its visual words, if not by the extractor's name


BUILT_IN_EXTRACTORS = {
    "deep": BuiltInExtractor("deep:extract_deep", "patches"),
    "salient": BuiltInExtractor("salient:extract_salient", "colour and texture"),
    "weakly": BuiltInExtractor("weakly:extract_weakly"),
    "sift": BuiltInExtractor("keypoints:extract_sift"),
    "surf": BuiltInExtractor("keypoints:extract_surf"),
    "patches": BuiltInExtractor("patches:extract_patches"),
    "lbp": BuiltInExtractor("lbp:extract_lbp"),
    "onnx": BuiltInExtractor("onnx_model:extract_onnx"),
}


@functools.cache
def load_extractor(name: str) -> Extractor:
    """Import the extractor `name`: a built-in name, an entry point name or `module:function`."""
    built_in = BUILT_IN_EXTRACTORS.get(name)
    path = f"visword.features.extractors.{built_in.path}" if built_in else name
    module, _, attribute = path.partition(":")
    if not attribute:
        plugins = entry_points(group=ENTRY_POINT_GROUP)
        if name not in plugins.names:
            names = ", ".join([*BUILT_IN_EXTRACTORS, *sorted(plugins.names)])
            raise InputError(f'no extractor "{name}"; there are: {names}, or write module:function')
        target = plugins[name].load()
        return target if isinstance(target, Extractor) else Extractor(target)
    try:
        target = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f'cannot load the extractor "{name}": {error}. Install it, or add its directory to PYTHONPATH'
        ) from error
    # Recipes are also read from Solr and from backups, so they must not be able to call arbitrary functions.
    if not isinstance(target, Extractor):
        raise InputError(f'"{name}" is not an extractor; decorate the function with @visword.extractor()')
    return target


def get_extractor_title(name: str) -> str:
    """Return the display name of the visual words of the extractor `name`."""
    built_in = BUILT_IN_EXTRACTORS.get(name)
    return built_in.title if built_in and built_in.title else name
