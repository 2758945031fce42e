"""The default recipe against DINOv2 with FAISS."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageOps

import peer
from harness import run_benchmark, stage
from measurement import CPU_COUNT, compute_precision_at_10, measure_median_ms, measure_seconds
from support.images import encode_jpeg
from support.internals import get_index
from visword.features.backbones.dinov2 import DEFAULT_GRID, PATCH_SIDE, Dinov2Backbone
from visword.features.backbones.preprocessing import preprocess_imagenet
from visword.images.decoding import decode_image
from visword.numerics.vectors import l2_normalize
from workspace import list_half_splits, load_entries_by_path

MEDICAL_DATASETS = ("capsule", "ultrasound")
DATASETS = (*MEDICAL_DATASETS, "corel1k")


def _load_tensor(path):
    return preprocess_imagenet(decode_image(path).pixels, DEFAULT_GRID * PATCH_SIDE)


@stage("quality")
def measure_quality(workspace):
    """P@10 without labels, and that of an exhaustive search of the same vectors"""
    for dataset in DATASETS:
        collection, rows = workspace.index_dataset(dataset), workspace.read_rows(dataset)
        index, ids = get_index(collection), {record.path: record.id for record in collection.records()}
        signatures = dict(index.reader.scan_signatures())
        vectors = index.compute_vectors([signatures[ids[row["path"]]] for row in rows])
        result = {
            "Set": dataset,
            "visword": collection.evaluate(depth=100).summary()["p@10"],
            "Exhaustive": compute_precision_at_10(vectors @ vectors.T, rows, rows),
        }
        if not workspace.quick:  # the peer takes minutes
            embeddings = peer.load_embeddings(workspace, dataset, rows)
            result["Peer"] = compute_precision_at_10(embeddings @ embeddings.T, rows, rows)
        yield result


@stage("learning")
def measure_learning(workspace):
    """wrong hits in the top 10 after `learn` on one half of the groups, queried with the other half, in both orders"""
    for dataset in MEDICAL_DATASETS:
        source, precisions = workspace.index_dataset(dataset), []
        entries = load_entries_by_path(source)
        for train, test in list_half_splits(workspace.read_rows(dataset)):
            collection, queries = workspace.copy_subset("half", train, source), [entries[row["path"]] for row in test]
            before = collection.evaluate(queries, depth=100).summary()["p@10"]
            collection.learn(["knn"])
            after = collection.evaluate(queries, depth=100).summary()["p@10"]
            embeddings = [peer.load_embeddings(workspace, dataset, rows) for rows in (test, train)]
            probe = peer.fit_probe(workspace, dataset, train)
            label_scores = [l2_normalize(probe.predict_proba(vectors)) for vectors in embeddings]
            peers = [compute_precision_at_10(a @ b.T, test, train) for a, b in (embeddings, label_scores)]
            precisions.append([before, after, *peers])
        errors = dict(
            zip(("Before", "After learn", "Peer", "Peer with a probe"), 1 - np.mean(precisions, 0), strict=True)
        )
        yield {"Set": dataset, **errors, "After ÷ peer": errors["After learn"] / errors["Peer"]}


def _crop_randomly(image, rng):
    fraction = rng.uniform(0.7, 0.9)
    x, y = rng.uniform(0, 1 - fraction, 2) * image.size
    return image.crop((x, y, x + fraction * image.width, y + fraction * image.height))


TRANSFORMS = {
    "shrunk to 40%": lambda image, _: ImageOps.scale(image, 0.4),
    "enlarged to 170%": lambda image, _: ImageOps.scale(image, 1.7),
    "JPEG quality 25": lambda image, _: image,
    "cropped to 70–90% a side": _crop_randomly,
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "quarter turns": lambda image, rng: image.rotate(90 * rng.integers(1, 4), expand=True),
    "borders added": lambda image, rng: ImageOps.expand(
        image, tuple(rng.integers(0, image.width // 3, 4).tolist()), str(rng.choice(["black", "white", "grey"]))
    ),
}


@stage("copies")
def measure_copy_detection(workspace):
    """how often the first hit of a transformed copy has the original's pixels / or is in its group of `duplicates`"""
    collections = {dataset: workspace.index_dataset(dataset) for dataset in MEDICAL_DATASETS}
    groups = [
        {image.path for image in group.images}
        for collection in collections.values()
        for group in collection.duplicates()
    ]
    for title, transform in TRANSFORMS.items():
        result = {"Change": title}
        for dataset, collection in collections.items():
            rng, outcomes = np.random.default_rng(0), []
            paths = [row["path"] for row in workspace.read_rows(dataset)]
            for path in rng.choice(paths, 30 if workspace.quick else 100, replace=False):
                pixels = np.asarray(transform(Image.open(path).convert("RGB"), rng))
                hit_path = collection.search(encode_jpeg(pixels, quality=25 if "JPEG" in title else 90), 1)[0].path
                is_original = np.array_equal(decode_image(hit_path).pixels, decode_image(path).pixels)
                outcomes.append([is_original, is_original or any({hit_path, path} <= group for group in groups)])
            result[dataset] = " / ".join(f"{fraction:.2f}" for fraction in np.mean(outcomes, axis=0))
        yield result


@stage("network")
def measure_network_fidelity(workspace):
    """the cosine of the ONNX graph's final class token with PyTorch's, over 40 images"""
    import torch

    tensors = [_load_tensor(row["path"]) for dataset in DATASETS for row in workspace.read_rows(dataset)[::80]][:40]
    with torch.inference_mode():
        expected = peer.load_model()[1](torch.tensor(np.stack(tensors)).permute(0, 3, 1, 2)).pooler_output.numpy()
    for precision in ("fp32", "int8"):
        backbone = Dinov2Backbone(workspace.config.model_copy(update={"precision": precision}))
        tokens = np.array([backbone.run_network(tensor)[-1][0] for tensor in tensors])
        cosines = np.sum(l2_normalize(tokens) * l2_normalize(expected), axis=1)
        yield {"Precision": precision, "Minimum": cosines.min(), "Mean": cosines.mean()}


@stage("speed")
def measure_speed(workspace):
    """ingest of 5,000 images from all sets (the peer, whose rate is steady, on every tenth), and one warm query"""
    all_rows = [row for dataset in DATASETS for row in workspace.read_rows(dataset)]
    all_rows += workspace.read_rows("corel5k", "train.csv")
    rows = all_rows[: 1000 if workspace.quick else 5000]
    paths, query_paths = [row["path"] for row in rows], [row["path"] for row in all_rows[-40:]]
    collection = workspace.reset_collection("speed")
    job = workspace.run_job("ingest", "--manifest", workspace.write_manifest("speed", rows), "-c", collection.name)
    collection.search(query_paths[0])
    query_ms = measure_median_ms(collection.search, query_paths)

    # The time per image if the workers did nothing but inference.
    backbone = Dinov2Backbone(workspace.config.model_copy(update={"inference_threads": 1}))
    tensor, repetitions = _load_tensor(paths[0]), 500
    backbone.run_network(tensor)
    with ThreadPoolExecutor(CPU_COUNT) as executor:
        inference_seconds = measure_seconds(lambda: list(executor.map(backbone.run_network, [tensor] * repetitions)))
    yield {
        "System": "visword",
        "Images per s": len(rows) / job.seconds,
        "Query ms": query_ms,
        "Peak MB": job.peak_mb,
        "Model busy": inference_seconds / repetitions * len(rows) / job.seconds,
    }

    peer.embed_images(paths[: peer.BATCH_SIZE])
    seconds = measure_seconds(lambda: peer.build_index(peer.embed_images(paths[::10])))
    index = peer.build_index(np.tile(peer.embed_images(paths[:10]), (len(paths) // 10, 1)))
    query_ms = measure_median_ms(lambda path: index.search(peer.embed_images([path]), 10), query_paths)
    yield {"System": "Peer", "Images per s": len(paths[::10]) / seconds, "Query ms": query_ms}


if __name__ == "__main__":
    run_benchmark(measure_quality, measure_learning, measure_copy_detection, measure_network_fidelity, measure_speed)
