"""The peer: facebook/dinov2-small in PyTorch as its model card shows it, in batches, with exact FAISS."""

import functools

import numpy as np
from more_itertools import chunked
from PIL import Image

from visword.features.backbones.dinov2 import WEIGHTS

BATCH_SIZE = 16


@functools.cache
def load_model():
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(WEIGHTS.repository)
    return processor, AutoModel.from_pretrained(WEIGHTS.repository, revision=WEIGHTS.revision).eval()


def embed_images(paths):
    """Return the normalized final class token of each of `paths`, at 224 pixels."""
    import torch

    processor, network = load_model()
    batches = []
    for batch in chunked(paths, BATCH_SIZE):
        images = [Image.open(path).convert("RGB") for path in batch]
        with torch.inference_mode():
            batches.append(network(**processor(images=images, return_tensors="pt")).pooler_output.numpy())
    vectors = np.vstack(batches)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def build_index(vectors):
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return index


def load_embeddings(workspace, dataset, rows):
    """Return the embeddings of some `rows` of `dataset`, which is embedded once."""
    paths = [row["path"] for row in workspace.read_rows(dataset)]
    cache_path = workspace.directory / f"peer-{dataset}.npy"
    if not cache_path.exists():
        np.save(cache_path, embed_images(paths))
    indices = {path: index for index, path in enumerate(paths)}
    return np.load(cache_path)[[indices[row["path"]] for row in rows]]


def fit_probe(workspace, dataset, rows):
    """Fit logistic regression to the standardized embeddings of `rows`."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000))
    return pipeline.fit(load_embeddings(workspace, dataset, rows), [row["label"] for row in rows])
