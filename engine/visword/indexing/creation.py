"""The options with which a caller asks for a collection to be created."""

from dataclasses import dataclass

from visword.errors import InputError
from visword.features.pipeline import PipelineCache
from visword.metadata.presets import DEFAULT_RECIPE
from visword.metadata.recipe import Recipe, RecipeSource, load_recipe
from visword.metadata.settings import Settings, create_settings
from visword.ranking.rerankers.registry import get_reranker

MAX_SHARDS_OR_REPLICAS = 256


def load_valid_recipe(source: RecipeSource) -> Recipe:
    """Load the recipe `source`, and check that its re-ranker exists."""
    recipe = load_recipe(source)
    get_reranker(recipe.rerank)
    return recipe


@dataclass(frozen=True)
class CreationOptions:
    """The arguments of `Collection`. None means the default for a new collection, and accepts any existing value."""

    recipe: Recipe | None = None
    thumbnails: bool | None = None
    shards: int | None = None
    replicas: int | None = None

    def __post_init__(self) -> None:
        for name, value in (("shards", self.shards), ("replicas", self.replicas)):
            if value is not None and not 1 <= value <= MAX_SHARDS_OR_REPLICAS:
                raise InputError(f"{name} must be from 1 to {MAX_SHARDS_OR_REPLICAS}, got {value}")

    def create_settings(self, pipelines: PipelineCache) -> Settings:
        """Return the settings of a new collection, with the digests of the models in `pipelines`."""
        recipe = self.recipe or load_recipe(DEFAULT_RECIPE)
        return create_settings(
            recipe,
            pipelines.get_pipeline(recipe).load_model_digests(),
            thumbnails=self.thumbnails is None or self.thumbnails,
            shards=self.shards or 1,
            replicas=self.replicas or 1,
        )

    def check_settings(self, settings: Settings, collection_name: str) -> None:
        """Raise `InputError` if an option differs from `settings`, those of the existing `collection_name`."""
        if self.recipe and self.recipe != settings.recipe:
            raise InputError(
                f'"{collection_name}" has the recipe "{settings.recipe.name}", which differs from the given '
                f'"{self.recipe.name}"; omit the recipe, use another collection, or run `visword rebuild --recipe`'
            )
        for name, requested, stored in (
            ("thumbnails", self.thumbnails, settings.thumbnails),
            ("shards", self.shards, settings.shards),
            ("replicas", self.replicas, settings.replicas),
        ):
            if requested is not None and requested != stored:
                raise InputError(
                    f'"{collection_name}" was created with {name}={stored}, got {name}={requested}; '
                    "omit the option, or use another collection"
                )
