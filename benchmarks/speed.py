"""Ingestion against scikit-image, and every feature through every interface as a collection grows."""

import contextlib
import functools
import itertools
import subprocess
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import cv2
import httpx
import numpy as np
import psutil
from more_itertools import always_iterable, chunked, take
from threadpoolctl import threadpool_limits

from frames import generate_frames, list_frame_directories
from harness import run_benchmark, stage
from measurement import CPU_COUNT, measure_median_ms, measure_seconds, sample_memory
from support import reference
from support.internals import get_index
from support.processes import WRITE_TOKEN, launch_chromium, run_command, start_server
from visword.features.registry import load_extractor
from visword.images.decoding import decode_image
from visword.search.candidates import find_nearest
from visword_ingest import ingest

SEARCHED_RECIPES = ("salient", "deep")  # those whose searches and jobs are timed
AUTH_HEADERS = {"Authorization": f"Bearer {WRITE_TOKEN}"}
REGION = (120, 120, 80, 80)
CLIENT_COUNT = 32


def get_sizes(workspace):
    return (1000, 10_000) if workspace.quick else (1000, 10_000, 100_000)


def get_examination_size(workspace):
    return 10_000 if workspace.quick else 50_000  # frames


def _run_reference(name, path):
    getattr(reference, f"extract_{name}")(reference.load_image(path))


def _run_extractor(name, path):
    extractor = load_extractor(name)
    extractor(decode_image(path, min_side=extractor.side).pixels)


@stage("extractors")
def measure_extractors(workspace):
    """milliseconds per 336² frame on one core, decoding included"""
    cv2.setNumThreads(0)
    paths = [row["path"] for row in generate_frames(workspace, 1000)[0][:15]]
    for name in ("salient", "weakly", "patches", "lbp"):
        with threadpool_limits(1):
            reference_ms = measure_median_ms(functools.partial(_run_reference, name), paths)
            visword_ms = measure_median_ms(functools.partial(_run_extractor, name), paths * 10)
        yield {
            "Extractor": name,
            "visword": visword_ms,
            "scikit-image": reference_ms,
            "Ratio": reference_ms / visword_ms,
        }


@stage("ingestion")
def measure_ingestion(workspace):
    """`visword ingest --recipe salient`, files to searchable, against the reference's extraction on as many cores"""
    examination_size = get_examination_size(workspace)
    paths = [row["path"] for row in generate_frames(workspace, examination_size)[0][:200]]
    extract_reference = functools.partial(_run_reference, "salient")
    with ProcessPoolExecutor(CPU_COUNT, initializer=threadpool_limits, initargs=[1]) as executor:
        list(executor.map(extract_reference, paths[:8]))
        reference_rate = len(paths) / measure_seconds(lambda: list(executor.map(extract_reference, paths, chunksize=5)))

    def run_ingest(size):
        return workspace.run_job(
            "ingest", *list_frame_directories(workspace, size), "-c", "frames", "--recipe", "salient"
        )

    workspace.reset_collection("frames")
    run_ingest(1000)  # warms Solr
    for size in (1000, examination_size):
        workspace.reset_collection("frames")
        first, second = run_ingest(size), run_ingest(size)
        yield {
            "Frames": size,
            "Seconds": first.seconds,
            "Per second": size / first.seconds,
            "Times the plain recipe": size / first.seconds / reference_rate,
            "Peak MB": first.peak_mb,
            "Unchanged per second": size / second.seconds,
        }
    workspace.reset_collection("frames")


def _measure_ingests(workspace, sizes, recipes):
    for recipe in recipes:
        result = {"Recipe": recipe}
        for size in sizes:
            collection = workspace.reset_collection(f"frames-{size}-{recipe}")
            workspace.wait_for_merges()
            _, manifest = generate_frames(workspace, size)
            job = workspace.run_job("ingest", "--manifest", manifest, "-c", collection.name, "--recipe", recipe)
            result[f"{size:,}"] = f"{size / job.seconds:.0f} / {job.peak_mb:,.0f}"
            if recipe not in SEARCHED_RECIPES:
                collection.drop()
        yield result


@stage("recipes")
def measure_recipes(workspace):
    """each recipe's whole ingest with a manifest: images per second / peak MB"""
    recipes = (*SEARCHED_RECIPES, "weakly", "sift", "surf", "patches", "lbp")
    yield from _measure_ingests(workspace, get_sizes(workspace)[:-1], recipes)


@stage("archive")
def measure_largest_ingest(workspace):
    """the same at the largest size"""
    yield from _measure_ingests(workspace, get_sizes(workspace)[-1:], SEARCHED_RECIPES)


def _ensure_collections(workspace):
    """Yield (title, collection) for each size and searched recipe, ingesting those that are missing."""
    for size, recipe in itertools.product(get_sizes(workspace), SEARCHED_RECIPES):
        collection = workspace.open_collection(f"frames-{size}-{recipe}", recipe=recipe)
        if not collection.exists() or collection.count() != size:
            ingest(collection, manifest=generate_frames(workspace, size)[1])
        yield f"{recipe} {size:,}", collection


def _time_interfaces(workspace, collection, client, page):
    """Yield (case, milliseconds through each interface)."""
    records, url = take(60, collection.records()), f"/api/collections/{collection.name}"
    negative_ids = [record.id for record in records[:2]]
    cases = {  # library options, and HTTP parameters
        "by id": ({}, {}),
        "region": ({"region": REGION}, {"region": ",".join(map(str, REGION))}),
        "text": ({"text": "bleeding"}, {"text": "bleeding"}),
        "1% filter": ({"filters": ["age=7"]}, {"filter": "age=7"}),
        "feedback": ({"unlike": negative_ids}, {"unlike": negative_ids}),
    }

    def time_command(*arguments):
        return 1000 * workspace.run_job(*arguments, "-c", collection.name).seconds

    def request_search(parameters, record):
        client.get(f"{url}/search", params={"id": record.id, **parameters}).raise_for_status()

    def load_page(parameters, record):
        page.goto(
            str(httpx.URL("/", params={"c": collection.name, "id": record.id, **parameters})), wait_until="commit"
        )
        page.locator(".card").first.wait_for(state="attached")

    def upload_file(action, path):
        client.post(f"{url}/{action}", files={"image": Path(path).read_bytes()}).raise_for_status()

    for record in records * 8:  # warms the JVM
        request_search({}, record)
    for case, (options, parameters) in cases.items():
        flags = [f"--{name}={value}" for name, values in parameters.items() for value in always_iterable(values)]
        library_ms = measure_median_ms(
            functools.partial(collection.search, **options), [record.id for record in records]
        )
        http_ms = measure_median_ms(functools.partial(request_search, parameters), records)
        page_ms = measure_median_ms(functools.partial(load_page, parameters), records[:3])
        yield case, [library_ms, http_ms, time_command("search", records[0].id, *flags), page_ms]
    paths = [record.path for record in records]
    for case, action in (("by file", "search"), ("annotate", "annotate")):
        library_ms = measure_median_ms(getattr(collection, action), paths)
        http_ms = measure_median_ms(functools.partial(upload_file, action), paths)
        yield case, [library_ms, http_ms, time_command(action, paths[0])]


@stage("interfaces")
def measure_interfaces(workspace):
    """median milliseconds through the library / HTTP / a new command-line process / a fresh load of the page"""
    collections = dict(_ensure_collections(workspace))
    workspace.wait_for_merges()
    with (
        start_server(workspace.environment) as url,
        httpx.Client(base_url=url, headers=AUTH_HEADERS, timeout=600) as client,
        launch_chromium() as browser,
    ):
        page = browser.new_page(base_url=url)
        page.goto(f"/?token={WRITE_TOKEN}")
        for title, collection in collections.items():
            collection.annotate(next(collection.records()))
            timings = _time_interfaces(workspace, collection, client, page)
            yield {"Collection": title} | {case: " / ".join(f"{ms:,.0f}" for ms in times) for case, times in timings}
    help_ms = measure_median_ms(lambda _: run_command("--help", check=True), range(5))
    yield {"Collection": f"None: `--help` takes {help_ms:.0f}"}


@stage("recall")
def measure_recall(workspace):
    """the fraction of the exhaustive top 10 among Solr's candidates, for 200 indexed frames, excluding themselves"""
    for title, collection in _ensure_collections(workspace):
        index = get_index(collection)
        ids, signatures = zip(*index.reader.scan_signatures(), strict=True)
        vectors = np.vstack([index.compute_vectors(batch) for batch in chunked(signatures, 5000)])
        queries, rows = vectors[:200], {image_id: row for row, image_id in enumerate(ids)}
        scores = queries @ vectors.T
        np.fill_diagonal(scores, -np.inf)
        is_top_10 = scores >= np.partition(scores, -10, axis=1)[:, [-10]]
        result = {"Collection": title}
        for effort in (1, 2):
            found = (
                [rows[candidate.id] for candidate in find_nearest(index, query, 10, [], effort)] for query in queries
            )
            counts = [expected[found_rows].sum() for expected, found_rows in zip(is_top_10, found, strict=True)]
            result[f"Effort {effort}"] = np.minimum(counts, 10).mean() / 10
        yield result


@stage("jobs")
def measure_jobs(workspace):
    """bytes per image in Solr, and seconds / peak MB from the command line; `evaluate` runs 300 queries"""
    commands = {
        "duplicates": [],
        "evaluate": ["--max-queries", 300],
        "backup": [workspace.directory / "backup.visword"],
        "rebuild": [],
        "learn": [],
    }
    for title, collection in _ensure_collections(workspace):
        info = collection.info()
        result = {"Collection": title, "Bytes": workspace.measure_index_bytes(info["generation"]) // info["images"]}
        for name, arguments in commands.items():
            workspace.wait_for_merges()
            job = workspace.run_job(name, *arguments, "-c", collection.name)
            result[name] = f"{job.seconds:.1f} / {job.peak_mb:,.0f}"
        yield result
        collection.drop()


@stage("load")
def measure_load(workspace):
    """32 clients search by upload and by id while `visword ingest` adds to the same collection"""
    collection, duration = workspace.reset_collection("load", recipe="salient"), 20 if workspace.quick else 120
    *_, initial_size, final_size = get_sizes(workspace)
    generate_frames(workspace, final_size)
    ingest(collection, list_frame_directories(workspace, initial_size))
    records = take(200, collection.records())
    with start_server(workspace.environment) as url:
        (server,) = (process for process in psutil.Process().children() if "serve" in process.cmdline())
        directories = list_frame_directories(workspace, final_size)
        writer = workspace.start_command("ingest", *directories, "-c", "load", stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + duration

        def run_client(number):
            statuses = Counter()
            with httpx.Client(base_url=f"{url}/api/collections/load", headers=AUTH_HEADERS, timeout=60) as client:
                for record in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.cycle(records)):
                    if number % 2:
                        response = client.post("/search", files={"image": Path(record.path).read_bytes()})
                    else:
                        response = client.post("/search", params={"id": record.id})
                    statuses[str(response.status_code)] += 1
            return statuses

        with (
            sample_memory(server.pid) as memory,
            ThreadPoolExecutor(CLIENT_COUNT) as executor,
            contextlib.ExitStack() as stack,
        ):
            stack.callback(writer.kill)
            statuses = sum(executor.map(run_client, range(CLIENT_COUNT)), Counter())
            is_still_writing = writer.poll() is None
    yield {
        **{f"Status {status}": count for status, count in statuses.items()},
        "Ingest ran throughout": str(is_still_writing),
        "Server MB, first third": max(memory[: len(memory) // 3]),
        "last third": max(memory[-len(memory) // 3 :]),
    }
    collection.drop()


if __name__ == "__main__":
    run_benchmark(
        measure_extractors,
        measure_ingestion,
        measure_recipes,
        measure_largest_ingest,
        measure_recall,
        measure_interfaces,
        measure_jobs,
        measure_load,
    )
