from pathlib import Path

import pytest

from visword import InputError
from visword.runtime.config import load_config


def test_the_documented_environment_variables(monkeypatch, tmp_path):
    variables = {
        "VISWORD_HOME": "~/data",
        "VISWORD_CACHE": str(tmp_path / "caf\udce9"),
        "VISWORD_SOLR": "http://visword:secret-1@node",
        "VISWORD_SOLR_USER": "user",
        "VISWORD_SOLR_PASSWORD": "secret-2",
        "VISWORD_SOLR_HEAP": "4g",
        "VISWORD_CONDA_CHANNEL": "mirror",
        "VISWORD_MODEL": "weights",
        "VISWORD_DEVICE": "CUDA",
        "VISWORD_PRECISION": "fp32",
        "VISWORD_TOKEN": "secret-3",
        "VISWORD_READ_TOKEN": "secret-4",
        "OMP_NUM_THREADS": "3,1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    config = load_config()
    assert (config.home, config.cache) == ((Path.home() / "data").resolve(), tmp_path / "caf\udce9")
    assert (config.solr, config.solr_user, config.solr_heap) == ("http://visword:secret-1@node", "user", "4g")
    assert (config.conda_channel, config.model, config.device, config.precision) == (
        "mirror",
        "weights",
        "cuda",
        "fp32",
    )
    assert config.inference_threads == 3
    secrets = [secret.get_secret_value() for secret in (config.solr_password, config.token, config.read_token)]
    assert secrets == ["secret-2", "secret-3", "secret-4"]
    assert "secret-" not in repr(config)


def test_an_argument_overrides_the_environment_and_an_empty_variable_is_unset(monkeypatch):
    monkeypatch.setenv("VISWORD_MODEL", "from-environment")
    monkeypatch.setenv("VISWORD_DEVICE", "")
    assert load_config(model="from-argument").model == "from-argument"
    assert load_config(model=None).model == "from-environment"
    assert load_config().device == "cpu"


def test_an_invalid_value_names_the_setting_and_the_choices():
    with pytest.raises(InputError, match=r"invalid device \"tpu\".*'cpu' or 'cuda'"):
        load_config(device="tpu")
