import pytest

from support.images import TINTS, generate_scene
from visword import InputError
from visword.indexing.editing import store_suggestions


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        (["label=CORAL"], 40),
        (["label=coral", "label=moss"], 80),
        (["label!=coral"], 120),
        (["label=coral", "age=25..29"], 5),
        (["age>57"], 8),
        (["age>=57"], 12),
        (["age=21.0"], 4),
        (["Exam Date=2024"], 4),
        (["exam_date=2023-03..2024-03-14"], 4),
        (["exam_date>2023"], 4),
        (["exam_date<=2000-03-15"], 8),
        (["age=20..40", "age=35..70"], 24),
        (["age=20..25", "age=25..29"], 40),
        (["age=20..29", "age=50..59", "age=21"], 44),
        (["exam_date=2023..2024", "exam_date=2024-03"], 4),
        (["frame=0..3"], 0),
        (["note="], 0),
        ({"group": ["moss-1", "sand-2"]}, 8),
    ],
)
def test_filters(shared_collection, scene_directory, filters, count):
    assert shared_collection.count(filters=filters) == count
    assert len(shared_collection.search(scene_directory / "slate/0.jpg", k=20, filters=filters)) == min(20, count)


@pytest.mark.parametrize(
    "text",
    [
        *("age=60-70", "age=>60", "age=<60", "age==60", "age=60 to 70", "age=70..60", "age=60..x", "age=sixty"),
        *("age!=60-70", "exam_date=15.03.2024", "exam_date>60", "note>5", "label>5", "label=>moss", "frame=last"),
        *("probability>80", "probability=high"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_an_error(shared_collection, text):
    with pytest.raises(InputError, match=f'invalid filter "{text}"'):
        shared_collection.count(filters=[text])


def test_path_prefixes(shared_collection, scene_directory, monkeypatch):
    monkeypatch.chdir(scene_directory)
    filter_lists = (["moss"], ["moss/"], ["mo"], ["s*"], ["moss", "sand"], [".", "moss/1*"], ["moss/1.jpg"], ["a b/*"])
    counts = [shared_collection.count(filters=[f"path={path}" for path in paths]) for paths in filter_lists]
    assert counts == [40, 40, 0, 80, 80, 11, 1, 0]


def test_codes_several_labels_and_probabilities(fast_collection):
    fields = [{"icd9": code, "ages": "60-70"} for code in ("578.10", 578.1, "12E3", 12000)]
    labels = ["polyp;ulcer", "polyp", "", ""]
    ids = fast_collection.add(list(map(generate_scene, range(4))), labels=labels, fields=fields)
    store_suggestions(fast_collection.writer.alias, {ids[2]: {"polyp": 0.9, "ulcer": 0.2}, ids[3]: {"ulcer": 0.6}})
    for filters, rows in [
        *(([f"icd9={values['icd9']}"], [row]) for row, values in enumerate(fields)),
        (["icd9=578..579", "ages=60-70"], [0, 1]),
        (["label=ulcer; polyp"], [0]),
        (["probability>=0.6"], [2, 3]),
        (["suggested>0.6"], [2]),
        (["suggested=ulcer", "probability=0.1..0.5"], [2]),
        (["suggested=ulcer", "probability>0.7"], []),
    ]:
        assert sorted(ids.index(record.id) for record in fast_collection.records(filters=filters)) == rows, filters


def test_text_and_facets(shared_collection, scene_directory):
    assert {hit.fields["age"] for hit in shared_collection.search(text="Duodenum follow-up", k=50)} == {23, 33, 43, 53}
    hits = shared_collection.search(scene_directory / "moss/0.jpg", text="duodenum", k=4)
    assert {(hit.labels[0], hit.fields["note"]) for hit in hits} == {("moss", "follow-up of the duodenum")}
    assert shared_collection.facets(text="duodenum")["label"] == dict.fromkeys(TINTS, 4)


def test_users_text_stays_text_in_solr(collection_factory):
    texts = [
        "{!lucene}*:*",
        "${user.home}",
        'a" OR kind:"image',
        "back\\",
        "it's",
        "*",
        "<script>",
        "=1+1",
        "Έλκος, AND",
    ]
    collection = collection_factory()
    ids = collection.add(
        [generate_scene(index) for index in range(len(texts))],
        labels=[[text] for text in texts],
        groups=texts,
        fields=[{"note": text} for text in texts],
    )
    for key, text in zip(ids, texts, strict=True):
        for name in ("label", "group", "note"):
            assert [hit.id for hit in collection.search(filters=[f"{name}={text}"])] == [key]
    assert [hit.id for hit in collection.search(text="${user.home}")] == [ids[1]]
    assert len(collection.search(ids[0], k=20, distinct=True)) == len(texts)
