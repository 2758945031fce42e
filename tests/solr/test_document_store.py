import pytest

from support.images import generate_scene
from support.internals import get_store
from visword.solr.queries import ALL_IMAGES


def test_images_added_one_by_one_end_in_few_segments(collection_factory, solr_client):
    collection = collection_factory()
    collection.add([generate_scene(seed, "moss") for seed in range(30)])
    for seed in range(9):
        collection.add(generate_scene(seed, "sand"))
    assert len(solr_client.send_request(f"{collection.info()['generation']}/admin/segments")["segments"]) <= 4


@pytest.mark.parametrize("page_size", [1, 4, 80])
@pytest.mark.parametrize(("filters", "image_count"), [([], 160), (["label:moss"], 40)])
def test_a_scan_of_many_pages_gives_each_image_once_and_in_order(shared_collection, page_size, filters, image_count):
    store = get_store(shared_collection)
    expected = sorted(document["id"] for document in store.find_documents(ALL_IMAGES, "id", 1000, filters))
    assert len(expected) == image_count
    assert [document["id"] for document in store.scan_images("id", filters, page_size)] == expected
