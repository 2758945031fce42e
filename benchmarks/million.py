"""A million real descriptors: visword against exact FAISS, FAISS HNSW and Solr's HNSW."""

import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
from more_itertools import chunked

from harness import run_benchmark, stage
from measurement import CPU_COUNT, measure_interleaved, measure_seconds
from support.internals import get_index
from visword import Features, Recipe, Record
from visword.features.backbones.dinov2 import Dinov2Backbone
from visword.features.description import Description, Entry, serialize_features
from visword.images.decoding import decode_image
from visword.indexing.rebuild import stream_entries
from visword.metadata.identifiers import compute_image_id
from visword.metadata.settings import compute_capacity, create_settings
from visword.solr.configset import CONFIGSET_DIRECTORY, upload_configset
from visword.vocabulary.product_quantizer import QUANTIZER_TRAINING_IMAGES
from visword.vocabulary.projection import CODE_LENGTH
from visword.vocabulary.training import TRAINING_SAMPLE_SIZE, train_vocabulary

QUERY_COUNT = 500
QUERIES_PER_IMAGE = 2
DESCRIPTORS_PER_IMAGE = 100
PART_COUNT, FILTERED_PART = 100, 7  # the filter keeps 1%
HNSW_BATCH_SIZE = 1000
RECIPE = Recipe(name="descriptors", channels=[{"extractor": "onnx"}])  # never run, since the descriptors are given
HNSW_SCHEMA = f"""<schema name="peer" version="1.7"><uniqueKey>id</uniqueKey>
<fieldType name="string" class="solr.StrField"/><fieldType name="long" class="solr.LongPointField"/>
<fieldType name="vector" class="solr.DenseVectorField" vectorDimension="{CODE_LENGTH}"
 similarityFunction="dot_product"/>
<field name="id" type="string"/><field name="part" type="string"/><field name="_version_" type="long" indexed="false"/>
<field name="vector" type="vector" stored="false"/></schema>"""


def get_size(workspace):
    return 100_000 if workspace.quick else 1_000_000


def load_descriptors(workspace):
    """Return shuffled DINOv2 patch tokens of the data sets, and query tokens from other images."""
    size = get_size(workspace)
    cache_path = workspace.directory / f"descriptors-{size}.npy"
    if not cache_path.exists():
        rng, query_image_count = np.random.default_rng(0), QUERY_COUNT // QUERIES_PER_IMAGE
        image_count = size // DESCRIPTORS_PER_IMAGE + query_image_count
        paths = rng.permutation(sorted(workspace.data_directory.glob("*/**/*.[jp][pn]*g")))[:image_count]
        assert len(paths) == image_count, f"expected {image_count} images, got {len(paths)}"
        backbone = Dinov2Backbone(workspace.config.model_copy(update={"inference_threads": 1}))

        def sample_tokens(index):
            tokens = backbone.embed_image(decode_image(paths[index]).pixels)[-2][1:]
            count = QUERIES_PER_IMAGE if index < query_image_count else DESCRIPTORS_PER_IMAGE
            return np.random.default_rng(index).permutation(tokens)[:count].astype(np.float16)

        with ThreadPoolExecutor(CPU_COUNT) as executor:
            descriptors = np.vstack(list(executor.map(sample_tokens, range(len(paths)))))
        rng.shuffle(descriptors[QUERY_COUNT:])
        np.save(cache_path, descriptors)
    descriptors = np.load(cache_path, mmap_mode="r")
    return descriptors[QUERY_COUNT:], descriptors[:QUERY_COUNT]


def create_entry(descriptor, row=None):
    """Return the entry of the indexed `descriptor` at `row`, or of a query."""
    record = Record.create_anonymous()
    if row is not None:
        record = Record(compute_image_id(str(row)), str(row), fields={"part": row % PART_COUNT})
    return Entry(record, Description(serialize_features([Features.from_global_descriptor(descriptor)]), b""))


def build_collection(workspace, descriptors):
    """Train and fill a collection as `visword rebuild` does, and return it with the seconds taken."""
    collection = workspace.reset_collection(f"descriptors-{len(descriptors)}", recipe=RECIPE)
    entries = [create_entry(descriptor, row) for row, descriptor in enumerate(descriptors)]  # part of extraction

    def index_entries():
        sample = [entry.description for entry in entries[:QUANTIZER_TRAINING_IMAGES]]
        vocabulary = train_vocabulary(RECIPE, sample[:TRAINING_SAMPLE_SIZE], sample[TRAINING_SAMPLE_SIZE:])
        settings = create_settings(RECIPE, []).model_copy(update={"capacity": compute_capacity(len(entries))})
        collection.writer.alias.create(settings, vocabulary)
        stream_entries(get_index(collection), entries)
        collection.writer.commit()

    return collection, measure_seconds(index_entries)


def ensure_collection(workspace, descriptors):
    collection = workspace.open_collection(f"descriptors-{len(descriptors)}")
    if not collection.exists() or collection.count() != len(descriptors):
        build_collection(workspace, descriptors)
    workspace.wait_for_merges()
    return collection


class ExactSearch:
    """The vectors by which visword ranks, and the exact 10th best score of each query. Every system gets these."""

    def __init__(self, collection, queries):
        index, image_count = get_index(collection), collection.count()
        descriptions = [create_entry(query).description for query in queries]
        self.queries = index.compute_vectors(index.vocabulary.compute_signatures(descriptions))
        self.vectors = np.empty((image_count, CODE_LENGTH), np.float32)
        rows = {compute_image_id(str(row)): row for row in range(image_count)}
        for batch in chunked(index.reader.scan_signatures(), 20_000):
            ids, signatures = zip(*batch, strict=True)
            self.vectors[[rows[image_id] for image_id in ids]] = index.compute_vectors(signatures)
        self._cutoffs = {
            is_filtered: np.concatenate(
                [np.partition(chunk @ pool.T, -10, axis=1)[:, -10] for chunk in np.array_split(self.queries, 10)]
            )
            for is_filtered, pool in ((False, self.vectors), (True, self.vectors[FILTERED_PART::PART_COUNT]))
        }

    def compute_recall(self, results, is_filtered=False):
        """Return recall@10 of the hit rows in `results`. A hit that ties with the exact 10th counts."""
        assert not is_filtered or all(row % PART_COUNT == FILTERED_PART for rows in results for row in rows)
        trials = zip(results, self.queries, self._cutoffs[is_filtered], strict=True)
        return np.mean([np.sum(self.vectors[rows] @ query >= cutoff - 1e-5) / 10 for rows, query, cutoff in trials])


def create_visword_system(collection, queries, **options):
    examples = [create_entry(query) for query in queries]
    return lambda index: [int(hit.path) for hit in collection.search(examples[index], **options)]


def build_solr_hnsw(client, vectors):
    """Index `vectors` with Solr's default graph and visword's solrconfig, and return the seconds taken."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("schema.xml", HNSW_SCHEMA)
        archive.write(CONFIGSET_DIRECTORY / "solrconfig.xml", "solrconfig.xml")
    if "hnsw" in client.call_collections_api("LIST")["collections"]:
        client.call_collections_api("DELETE", name="hnsw")
    upload_configset(client, "hnsw", buffer.getvalue())
    client.call_collections_api("CREATE", name="hnsw", numShards=1, **{"collection.configName": "hnsw"})

    def send_batch(start):
        batch = enumerate(vectors[start : start + HNSW_BATCH_SIZE].round(5), start)
        documents = [{"id": str(row), "part": str(row % PART_COUNT), "vector": vector} for row, vector in batch]
        client.send_request("hnsw/update", body=orjson.dumps(documents, option=orjson.OPT_SERIALIZE_NUMPY))

    def index_vectors():
        with ThreadPoolExecutor(CPU_COUNT) as executor:
            list(executor.map(send_batch, range(0, len(vectors), HNSW_BATCH_SIZE)))
        client.send_update("hnsw", {"commit": {}})

    return measure_seconds(index_vectors)


@stage("peers")
def compare_with_peers(workspace):
    """building each index, and one query from descriptor to re-ranked hits"""
    import faiss

    descriptors, queries = load_descriptors(workspace)
    collection, seconds = build_collection(workspace, descriptors)
    workspace.wait_for_merges()
    build_costs = {"visword": (seconds, workspace.measure_index_bytes(collection.info()["generation"]))}
    exact, client = ExactSearch(collection, queries), collection.client
    seconds = build_solr_hnsw(client, exact.vectors)
    workspace.wait_for_merges()
    build_costs["Solr HNSW"] = seconds, workspace.measure_index_bytes("hnsw")
    graph, flat = faiss.IndexHNSWFlat(CODE_LENGTH, 16, faiss.METRIC_INNER_PRODUCT), faiss.IndexFlatIP(CODE_LENGTH)
    for name, index in (("FAISS HNSW", graph), ("FAISS exact", flat)):
        build_costs[name] = measure_seconds(index.add, exact.vectors), faiss.serialize_index(index).nbytes
    graph.hnsw.efSearch = 128
    selector = faiss.IDSelectorBatch(np.arange(FILTERED_PART, len(descriptors), PART_COUNT))

    def search_solr_hnsw(row, filters=()):
        query = f"{{!knn f=vector topK=10}}{exact.queries[row].astype(float).round(5).tolist()}"
        return [
            int(document["id"]) for document in client.select("hnsw", query, fl="id", fq=filters)["response"]["docs"]
        ]

    def create_faiss_system(index, **options):
        return lambda row: index.search(exact.queries[row : row + 1], 10, **options)[1][0]

    systems = {
        "visword": create_visword_system(collection, queries),
        **{
            f"visword, effort {effort}": create_visword_system(collection, queries, effort=effort)
            for effort in (0.5, 2, 4)
        },
        "visword, 1% filter": create_visword_system(collection, queries, filters=[f"part={FILTERED_PART}"]),
        "FAISS exact": create_faiss_system(flat),
        "FAISS exact, 1% filter": create_faiss_system(flat, params=faiss.SearchParameters(sel=selector)),
        "Solr HNSW": search_solr_hnsw,
        "Solr HNSW, 1% filter": lambda row: search_solr_hnsw(row, [f"part:{FILTERED_PART}"]),
        "FAISS HNSW": create_faiss_system(graph),
    }
    for name, (results, median_ms) in measure_interleaved(systems, QUERY_COUNT).items():
        result = {
            "System": name,
            "Recall@10": exact.compute_recall(results, name.endswith("filter")),
            "Median ms": median_ms,
        }
        if name in build_costs:
            seconds, byte_count = build_costs[name]
            result |= {"Indexed per s": len(descriptors) / seconds, "MB": byte_count / 1e6}
        yield result
    client.call_collections_api("DELETE", name="hnsw")


@stage("growth")
def measure_growth(workspace):
    """query time by collection size; indexed descriptors that find themselves, and the memory of that command"""
    descriptors, queries = load_descriptors(workspace)
    sizes = [size for size in (10_000, 100_000, 1_000_000) if size <= len(descriptors)]
    collections = {size: ensure_collection(workspace, descriptors[:size]) for size in sizes}
    systems = {size: create_visword_system(collection, queries) for size, collection in collections.items()}
    ids = [compute_image_id(str(row)) for row in range(1000)]
    for size, (results, median_ms) in measure_interleaved(systems, QUERY_COUNT).items():
        collection = collections[size]
        yield {
            "Size": size,
            "Recall@10": ExactSearch(collection, queries).compute_recall(results),
            "Median ms": median_ms,
            "Found itself, of 1,000": sum(collection.search(image_id)[0].id == image_id for image_id in ids),
            "Search MB": workspace.run_job("search", *ids[:200], "-c", collection.name).peak_mb,
        }


@stage("rebuilding")
def measure_rebuild(workspace):
    """`visword rebuild` at the full size, the job that needs the most memory"""
    job = workspace.run_job("rebuild", "-c", ensure_collection(workspace, load_descriptors(workspace)[0]).name)
    (heap_mb,) = re.findall(r"-Xmx(\d+)m", (workspace.config.home / "solr/java.args").read_text())
    yield {"Seconds": job.seconds, "Peak MB": job.peak_mb, "Solr's heap limit, MB": int(heap_mb)}


if __name__ == "__main__":
    run_benchmark(compare_with_peers, measure_growth, measure_rebuild)
