"""The docs match the product. `make commands` regenerates the command reference."""

import inspect
import re
from pathlib import Path

import typer.main

import visword
import visword_ingest
from support.images import generate_scene, write_scenes
from support.models import write_pooling_model
from visword import Collection
from visword_app.cli import app
from visword_ingest import ingest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GENERATED_MARKER = "<!-- What follows is written by `make commands`. -->\n"


def list_commands(command, name="visword"):
    if not hasattr(command, "commands"):
        return {name: command}
    subcommands = (list_commands(subcommand, f"{name} {key}") for key, subcommand in command.commands.items())
    return {key: found for commands in subcommands for key, found in commands.items()}


def render_reference(name, command):
    context = command.make_context(name, [], resilient_parsing=True, terminal_width=110, max_content_width=110)
    return f"\n## {name}\n\n```text\n{command.get_help(context)}\n```\n"


def remove_whitespace(text):
    return "".join(text.split())


def test_the_command_reference_has_every_command_option_and_help_text():
    """Typer's layout differs between versions, so the texts are compared without it."""
    _, *parts = re.split(r"^## (.*)", (ROOT / "docs/commands.md").read_text(), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    commands = list_commands(typer.main.get_command(app))
    assert list(sections) == list(commands)
    flag_pattern = re.compile(r"^  --?[\w-]+", re.MULTILINE)
    for name, command in commands.items():
        assert flag_pattern.findall(sections[name]) == flag_pattern.findall(render_reference(name, command))
        for text in filter(None, [command.help, *(parameter.help for parameter in command.params)]):
            assert remove_whitespace(text) in remove_whitespace(sections[name]), name


def test_the_library_documents_every_parameter():
    exports = [getattr(package, name) for package in (visword, visword_ingest) for name in package.__all__]
    classes = [export for export in exports if inspect.isclass(export)]
    methods = [method for owner in classes for name, method in vars(owner).items() if not name.startswith("_")]
    documented = [
        item for item in [*exports, *methods] if inspect.isfunction(item) and item.__module__.startswith("visword")
    ]
    assert len(documented) > 40
    for item in [*documented, Collection, visword.ViswordClassifier]:
        parameters = set(inspect.signature(item).parameters) - {"self"}
        described = {name for pair in re.findall(r"`(\w+)`|^ +(\w+): ", item.__doc__, re.MULTILINE) for name in pair}
        assert parameters - described == set(), item.__qualname__


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 10
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_library_examples_run(solr_client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path / "archive", 12)
    scope = {}
    try:
        for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL):
            exec(code, scope)
        assert scope["hits"][0].labels == ["moss"]
    finally:
        Collection("archive").drop()


def test_the_recipe_examples_run(collection_factory, tmp_path, monkeypatch):
    page = (ROOT / "docs/recipes.md").read_text()
    for language, name in (("toml", "mine.toml"), ("python", "mine.py")):
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1])
    write_pooling_model(tmp_path / "model.onnx")
    monkeypatch.syspath_prepend(tmp_path)
    collection = collection_factory(tmp_path / "mine.toml")
    assert ingest(collection, write_scenes(tmp_path / "archive", 5)).added == 20
    assert [hit.labels for hit in collection.search(generate_scene(99, "slate"), 5)] == [["slate"]] * 5


if __name__ == "__main__":
    page = ROOT / "docs/commands.md"
    reference = "".join(render_reference(*item) for item in list_commands(typer.main.get_command(app)).items())
    page.write_text(page.read_text().partition(GENERATED_MARKER)[0] + GENERATED_MARKER + reference)
