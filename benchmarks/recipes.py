"""The papers' experiments, and every recipe on every data set."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import visword
from harness import run_benchmark, stage
from measurement import CPU_COUNT, compute_precision_at_10
from support import reference
from support.internals import get_index
from visword.images.decoding import decode_image
from visword.images.pixels import resize_image, resize_longest_side
from visword.metadata.presets import PRESETS
from visword.metadata.recipe import load_recipe
from visword.numerics.vectors import l2_normalize
from visword_ingest import evaluate

DATASETS = ("capsule", "ultrasound", "corel1k", "mednist")
WORD_COUNT = 400


def _extract_reference_descriptors(path):
    return reference.extract_salient(resize_longest_side(reference.load_image(path), 336))[0]


@stage("salient")
def compare_salient_with_reference(workspace):
    """P@10 over k-means seeds, and that of the scikit-image reference with the thesis's tf-idf"""
    from sklearn.cluster import KMeans

    def summarize_precisions(values):
        return {"Mean": np.mean(values), "Minimum": min(values), "Maximum": max(values)}

    seeds = range(2 if workspace.quick else 5)
    for dataset in DATASETS[:2]:
        source, precisions = workspace.index_dataset(dataset, "salient"), []
        collection = workspace.copy_subset("seeds", workspace.read_rows(dataset), source)
        for seed in seeds:
            collection.rebuild(load_recipe("salient").model_copy(update={"seed": seed}))
            precisions.append(collection.evaluate(depth=100).summary()["p@10"])
        yield {"Set": dataset, "System": "visword", **summarize_precisions(precisions)}
    rows, precisions = workspace.read_rows("capsule"), []
    with ProcessPoolExecutor(CPU_COUNT) as executor:
        images = list(executor.map(_extract_reference_descriptors, [row["path"] for row in rows], chunksize=16))
    for seed in seeds:
        sample = np.random.default_rng(seed).permutation(np.vstack(images))[:40_000]
        codebook = KMeans(WORD_COUNT, n_init=1, max_iter=30, random_state=seed).fit(sample)
        words = (codebook.predict(descriptors) if len(descriptors) else [0] for descriptors in images)
        counts = np.array([np.bincount(image_words, minlength=WORD_COUNT) for image_words in words])
        vectors = l2_normalize(counts * np.log(len(rows) / (1 + np.count_nonzero(counts, axis=0))))
        precisions.append(compute_precision_at_10(vectors @ vectors.T, rows, rows))
    yield {"Set": "capsule", "System": "reference", **summarize_precisions(precisions)}


@stage("exactness")
def measure_exactness(workspace):
    """each image as the query: it has the best score, and the top 10 are those of brute force in NumPy"""
    for dataset in DATASETS[:2]:
        collection = workspace.index_dataset(dataset, "salient")
        ids, signatures = zip(*get_index(collection).reader.scan_signatures(), strict=True)
        vectors, rows = get_index(collection).compute_vectors(signatures), {key: row for row, key in enumerate(ids)}
        finds_itself, is_exact = [], []
        for record in collection.records():
            hits, scores = collection.search(record.path), vectors @ vectors[rows[record.id]]
            finds_itself.append(any(hit.id == record.id and hit.score == hits[0].score for hit in hits))
            is_exact += [scores[rows[hit.id]] >= np.sort(scores)[-10] - 1e-6 for hit in hits]
        yield {"Set": dataset, "Finds itself": np.mean(finds_itself), "Same as brute force": np.mean(is_exact)}


@stage("thesis")
def reproduce_thesis_table(workspace):
    """the thesis's table on capsule, with the vocabulary sweep"""
    sizes = [WORD_COUNT] if workspace.quick else [100, WORD_COUNT, 1000]
    for recipe in ("salient", "weakly", "surf"):
        for evaluation in evaluate(workspace.index_dataset("capsule", recipe), sweep=sizes, depth=100):
            metrics = evaluation.summary()
            yield {
                "Recipe": recipe,
                "Words": evaluation.words,
                **{f"P@{k}": metrics[f"p@{k}"] for k in (10, 20, 50, 100)},
            }


@stage("table")
def compare_recipes(workspace):
    """P@10 / mAP / images per second of a whole ingest; 200 queries per set, sampled evenly from the classes"""
    for recipe in PRESETS:
        result = {"Recipe": recipe}
        for dataset in DATASETS[: 1 if workspace.quick else None]:
            manifest = workspace.data_directory / dataset / "labels.csv"
            (evaluation,) = evaluate([], recipe=recipe, manifest=manifest, max_queries=200, config=workspace.config)
            metrics = evaluation.summary()
            result[dataset] = f"{metrics['p@10']:.2f} / {metrics['map']:.2f} / {evaluation.images_per_second:.0f}"
        yield result


@stage("windows")
def measure_local_windows(workspace):
    """the mean cosine of 200 pairs from corel1k, by local windows and by the global histogram"""
    rng = np.random.default_rng(0)
    images = [
        decode_image(row["path"]).pixels for row in rng.choice(workspace.read_rows("corel1k"), 400, replace=False)
    ]
    resized = [
        resize_image(pixels, *(np.array(pixels.shape[1::-1]) * rng.uniform(0.5, 2)).astype(int).tolist())
        for pixels in images[:200]
    ]
    for title, others in (("resized to 50–200%", resized), ("different", images[200:])):
        scores = [visword.compare(*pair).to_json() for pair in zip(images, others, strict=False)]
        yield {"Pairs": title, **{scope: np.mean([score[scope]["cosine"] for score in scores]) for scope in scores[0]}}


@stage("duplicates")
def count_duplicates(workspace):
    """groups of duplicates in ultrasound, and whether the known pair is among them"""
    groups = workspace.index_dataset("ultrasound", "salient").duplicates()
    titles = [" ".join(image.title for image in group.images) for group in groups]
    yield {
        "Groups": len(groups),
        "Labels disagree": sum(group.labels_disagree for group in groups),
        "benign (433) with malignant (145)": str(any("(433)" in title and "(145)" in title for title in titles)),
    }


if __name__ == "__main__":
    run_benchmark(
        compare_salient_with_reference,
        measure_exactness,
        reproduce_thesis_table,
        compare_recipes,
        measure_local_windows,
        count_duplicates,
    )
