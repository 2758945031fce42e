"""Importing the dependencies that only an extra installs."""

import importlib
from types import ModuleType

from visword.errors import ViswordError


def import_extra(module_name: str, extra: str) -> ModuleType:
    """Return the module `module_name`, or raise an error with the command that installs `extra`."""
    try:
        return importlib.import_module(module_name)
    except ImportError:
        package = module_name.partition(".")[0]
        raise ViswordError(f"{package} is not installed; run: pip install 'visword[{extra}]'") from None
