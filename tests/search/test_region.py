import pytest

from support.images import draw_lesion, generate_scene

LESION_CENTERS = [(40, 50), (150, 60), (100, 160), (160, 150)]


def test_a_region_query_retrieves_and_localizes_similar_lesions(writable_collection):
    ids = writable_collection.add(
        [draw_lesion(generate_scene(50 + index, "sand"), *center) for index, center in enumerate(LESION_CENTERS)]
    )
    hits = writable_collection.search(draw_lesion(generate_scene(7, "sand"), 100, 100), 4, region=(85, 85, 30, 30))
    assert {hit.id for hit in hits} == set(ids)
    for hit in hits:
        x, y, width, height = hit.box
        assert (x + width / 2, y + height / 2) == pytest.approx(LESION_CENTERS[ids.index(hit.id)], abs=15)
