from support.images import generate_scene, write_video


def test_adding_a_video_again_keeps_each_frames_own_labels(collection_factory, tmp_path):
    collection = collection_factory()
    video = write_video(tmp_path / "exam.mp4", [generate_scene(seed) for seed in range(3)])
    ids = collection.add(video, labels=(label for label in ["normal"]))
    collection.relabel(ids[2], "bleeding")
    write_video(video, [generate_scene(seed) for seed in range(4)])
    labels = [collection.get(image_id).labels for image_id in collection.add(video)]
    assert labels == [["normal"], ["normal"], ["bleeding"], ["normal"]]
