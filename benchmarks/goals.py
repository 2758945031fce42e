"""The goals at scale in one table. Each figure comes from a stage that runs its peers in the same run."""

import deep
import million
import speed
from harness import load_rows, run_benchmark, stage


def _index_rows(workspace, source_stage, column):
    return {row[column]: row for row in load_rows(workspace, source_stage)}


def _build_row(goal, target, measured, is_met):
    return {"Goal": goal, "Target": target, "Measured": measured, "Met": "yes" if is_met else "**no**"}


def _check_search_goals(workspace):
    systems = _index_rows(workspace, million.compare_with_peers, "System")
    sizes, size = _index_rows(workspace, million.measure_growth, "Size"), million.get_size(workspace)
    default, filtered, hnsw = systems["visword"], systems["visword, 1% filter"], systems["Solr HNSW"]
    ratio = default["Median ms"] / systems["FAISS exact"]["Median ms"]
    yield _build_row(
        f"One query at {size:,}",
        "Recall@10 of 0.95, in 0.5 of exact FAISS's time",
        f"{default['Recall@10']:.3f}, in {ratio:.2f}",
        default["Recall@10"] >= 0.95 and ratio <= 0.5,
    )
    ratio = filtered["Median ms"] / default["Median ms"]
    yield _build_row(
        "With a filter that keeps 1%",
        "Recall@10 of 0.95, and no slower",
        f"{filtered['Recall@10']:.3f}, in {ratio:.2f} of the time",
        filtered["Recall@10"] >= 0.95 and ratio <= 1,
    )
    # Effort is a query parameter, so one index serves every recall.
    ratio = default["Indexed per s"] / hnsw["Indexed per s"]
    recall = max(row["Recall@10"] for name, row in systems.items() if name.startswith("visword, effort"))
    yield _build_row(
        f"Indexing at {size:,}",
        "2 times the rate of Solr's HNSW, at equal recall",
        f"{ratio:.2f} times; recall up to {recall:.3f}, against {hnsw['Recall@10']:.3f}",
        ratio >= 2 and recall >= hnsw["Recall@10"],
    )
    count = sizes[size]["Found itself, of 1,000"]
    yield _build_row(f"An indexed descriptor finds itself at {size:,}", "1,000 of 1,000", f"{count:,}", count == 1000)
    ratio = sizes[100_000]["Median ms"] / sizes[10_000]["Median ms"]
    yield _build_row("Query time from 10,000 to 100,000", "2 times at most", f"{ratio:.2f} times", ratio <= 2)
    (rebuild,) = load_rows(workspace, million.measure_rebuild)
    heap_mb, python_mb = rebuild["Solr's heap limit, MB"], max(rebuild["Peak MB"], sizes[size]["Search MB"])
    yield _build_row(
        f"Memory at {size:,}",
        "2 GB of Solr's heap; 2 GB of Python",
        f"A limit of {heap_mb:,} MB; a peak of {python_mb:,.0f} MB",
        max(heap_mb, python_mb) <= 2048,
    )


def _check_ingest_goals(workspace):
    frame_count = speed.get_examination_size(workspace)
    row = _index_rows(workspace, speed.measure_ingestion, "Frames")[frame_count]
    ratio, seconds, max_seconds = row["Times the plain recipe"], row["Seconds"], 120 * frame_count // 50_000
    yield _build_row(
        f"`salient` ingest of {frame_count:,} frames",
        f"30 times the plain recipe; {max_seconds} s",
        f"{ratio:.0f} times; {seconds:.0f} s",
        ratio >= 30 and seconds <= max_seconds,
    )
    utilization = _index_rows(workspace, deep.measure_speed, "System")["visword"]["Model busy"]
    yield _build_row("`deep` ingest", "The model is busy 85% of the time", f"{utilization:.0%}", utilization >= 0.85)
    loss = max(row["Exhaustive"] - row["visword"] for row in load_rows(workspace, deep.measure_quality))
    yield _build_row(
        "P@10 lost against exhaustive search", "0.005 at most", f"{loss:.4f} on the worst set", loss <= 0.005
    )


@stage("goals")
def check_goals(workspace):
    """what must hold at scale"""
    yield from _check_search_goals(workspace)
    yield from _check_ingest_goals(workspace)


if __name__ == "__main__":
    run_benchmark(
        million.compare_with_peers,
        million.measure_growth,
        million.measure_rebuild,
        speed.measure_ingestion,
        deep.measure_speed,
        deep.measure_quality,
        summary=check_goals,
    )
