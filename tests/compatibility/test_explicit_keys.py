"""Stored and public names are spelled out in the code, so that renaming an attribute cannot change them."""

import dataclasses
import inspect
import json
import typing

import pydantic
import pytest

import visword_app.http.application  # noqa: F401 (defines the remaining JSON models)
import visword_ingest.report  # noqa: F401
from visword import Recipe, ViswordError
from visword.annotation.annotator import Annotator
from visword.annotation.audit import LabelIssue
from visword.features.registry import BUILT_IN_EXTRACTORS, load_extractor
from visword.learning.metric import MetricReport
from visword.metadata import settings
from visword.metadata.recipe import Channel, load_recipe
from visword.runtime.json_model import JsonModel
from visword.search.duplicates import DuplicateGroup
from visword.solr.server_state import ServerState


def list_subclasses(base):
    return [found for subclass in base.__subclasses__() for found in (subclass, *list_subclasses(subclass))]


def test_every_public_json_field_has_an_explicit_key():
    models = list_subclasses(JsonModel)
    assert {LabelIssue, MetricReport, DuplicateGroup} < set(models)
    for model in models:
        annotations = typing.get_type_hints(model, include_extras=True)
        for field in dataclasses.fields(model):
            (info,) = annotations[field.name].__metadata__
            assert info.serialization_alias or info.exclude, f"{model.__name__}.{field.name}"


@pytest.mark.parametrize("model", [settings.Settings, Recipe, Channel, Annotator, ServerState])
def test_every_stored_field_has_an_explicit_key(model):
    assert [name for name, field in model.model_fields.items() if not field.alias] == []


def test_the_options_that_stored_recipes_name():
    extractors = {name: load_extractor(name) for name in BUILT_IN_EXTRACTORS}
    options = {
        name: list(inspect.signature(extractor.backbone or extractor.function).parameters)[1:]
        for name, extractor in extractors.items()
    }
    released = {
        "deep": ["grid"],
        "salient": ["segments", "rho"],
        "weakly": ["segments"],
        "sift": ["points"],
        "surf": ["points"],
        "patches": ["size", "step"],
        "lbp": ["grid"],
        "onnx": ["path", "size", "imagenet"],
    }
    assert {name: options[name] for name in released} == released


@pytest.fixture
def stored_settings():
    return json.loads(settings.create_settings(load_recipe("salient"), []).model_dump_json())


def test_a_missing_stored_key_is_an_error_and_not_a_default(stored_settings):
    del stored_settings["group_key"]
    with pytest.raises(pydantic.ValidationError, match="group_key"):
        settings.parse_settings(json.dumps(stored_settings), "the test")


def test_a_later_format_is_refused(stored_settings):
    with pytest.raises(ViswordError, match=r"the test has format 3.*upgrade visword"):
        settings.parse_settings(json.dumps(stored_settings | {"format": 3}), "the test")
