"""`RuntimeConfig`, the only reader of the `VISWORD_*` environment variables."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from visword.errors import InputError
from visword.runtime.directories import get_cache_directory, get_data_directory

_Directory = Annotated[Path, BeforeValidator(lambda path: Path(path).expanduser().resolve())]
_LOWERCASE = BeforeValidator(lambda text: str(text).lower())
_FIRST_LIST_ITEM = BeforeValidator(lambda text: str(text).partition(",")[0])  # OpenMP allows one per nesting level


class RuntimeConfig(BaseSettings):
    """Settings of this machine, which no collection stores. An omitted `name` is read from `VISWORD_NAME`.

    Attributes:
        home: Directory of the managed Solr's data and credentials.
        cache: Directory of downloads. Several homes may share it.
        solr: URL of an external SolrCloud, or several joined by commas. None selects the managed Solr.
        solr_user: User name for `solr`, unless the URL holds one.
        solr_password: Password for `solr`, unless the URL holds one.
        solr_heap: Heap size of the managed Solr, such as `4g`.
        conda_channel: Name or URL of the conda channel from which Solr and Java are installed.
        model: Directory or file with model weights, used instead of the download or the recipe's path.
        device: Device on which models run.
        precision: Numeric type of the `deep` recipe's model on the CPU.
        inference_threads: Threads per model run, from `OMP_NUM_THREADS`. 0 means one per core.
        token: HTTP token with write access.
        read_token: HTTP token with read access.
    """

    model_config = SettingsConfigDict(env_prefix="VISWORD_", env_ignore_empty=True, frozen=True)

    home: _Directory = Field(default_factory=get_data_directory)
    cache: _Directory = Field(default_factory=get_cache_directory)
    solr: str | None = Field(default=None, repr=False)  # may hold a password
    solr_user: str | None = None
    solr_password: SecretStr = SecretStr("")
    solr_heap: str | None = None
    conda_channel: str = "conda-forge"
    model: str | None = None
    device: Annotated[Literal["cpu", "cuda"], _LOWERCASE] = "cpu"
    precision: Annotated[Literal["int8", "fp32"], _LOWERCASE] = "int8"
    inference_threads: Annotated[int, _FIRST_LIST_ITEM, Field(validation_alias="OMP_NUM_THREADS")] = 0
    token: SecretStr = SecretStr("")
    read_token: SecretStr = SecretStr("")


def load_config(**overrides: str | None) -> RuntimeConfig:
    """Read the environment. `overrides` that are not None take precedence. An invalid value raises `InputError`."""
    try:
        return RuntimeConfig(**{name: value for name, value in overrides.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        details = error.errors()[0]
        raise InputError(f'invalid {details["loc"][0]} "{details["input"]}": {details["msg"]}') from None
