"""Re-rankers by name. To add one, write a module beside this one and list it here. `--help` imports this module."""

import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from visword.errors import InputError

if TYPE_CHECKING:
    from visword.numerics.arrays import FloatArray
    from visword.ranking.batch import Batch

RerankFunction = Callable[["Batch", "Batch"], "FloatArray"]


class Reranker(NamedTuple):
    path: str  # `module:function`, relative to this package
    depth: int  # how many of the best candidates by cosine it scores

    def load_function(self) -> RerankFunction:
        """Import the scoring function."""
        return pkgutil.resolve_name(f"{__package__}.{self.path}")


NO_RERANKING = "cosine"  # keeps the order of the fused cosine

RERANKERS = {
    "l1": Reranker("histogram:score_l1", depth=100),
    "l2": Reranker("histogram:score_l2", depth=100),
    "chi2": Reranker("histogram:score_chi2", depth=100),
    "intersection": Reranker("histogram:score_intersection", depth=100),
    "bhattacharyya": Reranker("histogram:score_bhattacharyya", depth=100),
    "emd": Reranker("earth_mover:score_earth_mover", depth=50),
    "idm": Reranker("image_distortion:score_image_distortion", depth=50),
    "windows": Reranker("local_windows:score_local_windows", depth=50),
    "geometry": Reranker("geometry:score_geometry", depth=50),
}


def list_reranker_names() -> list[str]:
    """Return the valid values of `rerank`."""
    return [NO_RERANKING, *RERANKERS]


def get_reranker(name: str) -> Reranker | None:
    """Return the re-ranker `name`, or None for `NO_RERANKING`. An unknown name raises `InputError`."""
    if name not in list_reranker_names():
        raise InputError(f'no re-ranker "{name}"; there are: {", ".join(list_reranker_names())}')
    return RERANKERS.get(name)
