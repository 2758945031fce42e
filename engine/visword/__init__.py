"""Search your own images by example."""

import lazy_loader

# Exports load on first access, so a command that needs no OpenCV, numba or scikit-learn does not import them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
