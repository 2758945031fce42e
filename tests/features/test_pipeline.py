import pytest

from support.images import generate_scene
from support.internals import get_index
from visword import InputError
from visword_ingest import ingest


def test_a_recipe_file_fuses_a_users_extractors_by_weight(collection_factory, scene_directory, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        '[[channels]]\nextractor = "extractors:sample_colors"\nwords = 30\nweight = 3\noptions = { step = 25 }\n'
        '[[channels]]\nextractor = "extractors:mean_colour"\n'
    )
    collection = collection_factory(path)
    ingest(collection, scene_directory)
    assert collection.info()["recipe"] == "mine"
    assert [(block.prefix, block.weight) for block in get_index(collection).vocabulary.layout.blocks] == [
        ("w1_", 0.25),
        ("p0_", 0.75),
    ]
    assert {hit.labels[0] for hit in collection.search(generate_scene(99, "moss"))} == {"moss"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[[channels]]\nextractor = "lbp"\nword = 3',
            'unknown key "word"; the keys are: extractor, options, weight, words',
        ),
        ('[[channels]]\nextractor = "lbp"\nwords = 0', "channels.1.words: Input should be greater"),
        ('[[channels]]\nextractor = "lbp"\noptions = { cells = 3 }', "its options are: grid"),
        ('[[channels]]\nextractor = "lpb"', 'no extractor "lpb"; there are: deep'),
        ('[[channels]]\nextractor = "shutil:rmtree"', "is not an extractor"),
        ('rerank = "best"\n[[channels]]\nextractor = "lbp"', 'no re-ranker "best"; there are: cosine'),
        ("channels = [", "cannot be read as TOML"),
    ],
)
def test_an_invalid_recipe_names_the_cause(collection_factory, tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        collection_factory(tmp_path / "r.toml").add(generate_scene(0))
