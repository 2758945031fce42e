"""Jobs and servers that are killed, and collections that grow."""

import json
import subprocess

import numpy as np

from frames import generate_frames, list_frame_directories
from harness import run_benchmark, stage
from visword_ingest import ingest

FRAME_COUNT = 2000


@stage("kills")
def measure_kill_recovery(workspace):
    """`kill -9` at a random moment while the command runs, then the same command again"""
    paths = sorted(row["path"] for row in generate_frames(workspace, FRAME_COUNT)[0])
    rng, collection = np.random.default_rng(0), workspace.reset_collection("killed")

    def start_and_wait(arguments, max_delay):
        """Return the running command after a random delay. If it finishes first, retry with a shorter one."""
        while True:
            if arguments[0] == "ingest":
                workspace.reset_collection(collection.name)
            process = workspace.start_command(*arguments, "--json", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            try:
                max_delay *= rng.uniform(0.1, 1)
                process.wait(max_delay)
            except subprocess.TimeoutExpired:
                return process

    commands = {"ingest": ["--recipe", "salient", *list_frame_directories(workspace, FRAME_COUNT)], "rebuild": []}
    for name, options in commands.items():
        arguments = [name, "-c", collection.name, *options]
        duration = workspace.run_job(*arguments).seconds
        for target in ("job", "Solr"):
            trial_count, success_count = 2 if workspace.quick else 5, 0
            for _ in range(trial_count):
                solr_process, process = workspace.get_solr_process(), start_and_wait(arguments, duration)
                (process if target == "job" else solr_process).kill()
                output, _ = process.communicate()
                reported_count = json.loads(output).get("added", 0) if output else 0
                is_durable = not reported_count or collection.count() >= reported_count
                workspace.run_job(*arguments)
                success_count += is_durable and sorted(record.path for record in collection.records()) == paths
            yield {"During": name, "Killed": target, "Trials": trial_count, "Every image there once": success_count}


@stage("growth")
def measure_growth(workspace):
    """P@10 of a collection that starts with 3 photographs and then gets 1,000 images, and of one built at once"""
    rows = workspace.read_rows("capsule")[121:1121]
    for recipe in ("salient", "deep"):
        grown = workspace.reset_collection("grown", recipe=recipe)
        grown.add(sorted((workspace.data_directory / "corel1k").glob("*/*.jpg"))[:1000:400])
        ingest(grown, manifest=workspace.write_manifest("grown", rows))
        reference = workspace.copy_subset("whole", rows, workspace.index_dataset("capsule", recipe))
        precisions = [collection.evaluate(depth=100).summary()["p@10"] for collection in (grown, reference)]
        yield {"Recipe": recipe, "Grown": precisions[0], "At once": precisions[1]}


if __name__ == "__main__":
    run_benchmark(measure_kill_recovery, measure_growth)
