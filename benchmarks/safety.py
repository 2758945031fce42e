"""That labels survive random work and killed jobs, and what moves and hashed groups cost."""

import contextlib
import functools
import json
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from frames import generate_frames
from harness import run_benchmark, stage
from regression import install_versions
from support.archive_model import ArchiveMachine
from support.images import generate_scene, write_dicom, write_video
from support.internals import list_generations
from support.workers import FAST_RECIPE, extract_in_process
from visword.metadata.groups import GroupHasher, Subject

STEPS_PER_SEED = 500
KILL_COUNT = 20
KILLED_STILL_COUNT, KILLED_FRAME_COUNT, PATIENT_COUNT = 600, 300, 3
SEVEN_DIGIT_ID_COUNT = 10**7
SECONDS_PER_DAY = 86_400


def _load_checkpoint(workspace, name, compute):
    """Return the result of `compute` from an earlier run of an unfinished stage, or else compute and keep it."""
    path = workspace.directory / "checkpoints" / f"{name}{'-quick' if workspace.quick else ''}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def _delete_checkpoints(workspace, prefix):
    for path in workspace.directory.glob(f"checkpoints/{prefix}-*"):
        path.unlink()


def _reset_directory(path):
    shutil.rmtree(path, ignore_errors=True)
    return path


@stage("model")
def run_state_machine(workspace):
    """random steps, after each of which every label and id must equal a model's; a difference ends the run"""
    sys.path.append(str(Path(__file__).parents[1] / "tests/support/plugins"))

    def run_seed(seed):
        collection = workspace.reset_collection("model", recipe=FAST_RECIPE)
        with extract_in_process():
            machine = ArchiveMachine(collection, _reset_directory(workspace.directory / "model"), seed)
            machine.run(STEPS_PER_SEED)
        return machine.step_counts

    seeds = range(100, 102 if workspace.quick else 120)
    counts = [_load_checkpoint(workspace, f"model-{seed}", functools.partial(run_seed, seed)) for seed in seeds]
    for name in sorted({name for count in counts for name in count}):
        yield {"Step": name, "Count": sum(count.get(name, 0) for count in counts)}
    yield {"Step": "all", "Count": sum(sum(count.values()) for count in counts)}
    _delete_checkpoints(workspace, "model")


def _write_killed_archive(workspace, directory):
    rows, _ = generate_frames(workspace, KILLED_STILL_COUNT)
    for index, row in enumerate(rows):
        (directory / row["label"]).mkdir(parents=True, exist_ok=True)
        shutil.copy(row["path"], directory / row["label"] / f"{index}.jpg")
    write_video(directory / "exam.mp4", [generate_scene(index) for index in range(KILLED_FRAME_COUNT)])
    for index in range(PATIENT_COUNT):
        write_dicom(directory / f"dicom/{index}.dcm", generate_scene(index, "moss")[..., 0], PatientID=f"100000{index}")


@stage("kills")
def measure_kill_recovery(workspace):
    """`kill -9` at evenly spaced moments after start-up, then the same command; against a run without the kill"""
    released, root = install_versions(workspace)["Released"], _reset_directory(workspace.directory / "killed")
    archive, moved, collection = root / "archive", root / "moved", workspace.reset_collection("killed")

    def run_command(*arguments, **options):
        return workspace.run_job(*arguments, "-c", collection.name, **options)

    _write_killed_archive(workspace, archive)
    run_command("ingest", archive, "--recipe", "salient", python=released)
    run_command("relabel", archive / "exam.mp4", archive / "dicom/0.dcm", "--label", "manual", python=released)
    run_command("backup", root / "format-1", python=released)
    run_command("ingest", archive)
    run_command("backup", root / "format-2")
    archive.rename(moved)
    commands = {
        "migration": ["info"],
        "erase": ["erase", "--patient", "1000000", "--yes"],
        "drop": ["drop", "--yes"],
        "moving ingest": ["ingest", moved, "--sync"],
    }

    def reset_collection(name):
        workspace.reset_collection(collection.name)
        if name == "drop":  # a collection's first generation has a fixed name, which a new collection reuses
            collection.add(sorted(moved.glob("*/1?.jpg")))
        elif name == "migration":
            run_command("restore", root / "format-1", python=released)
        else:
            collection.restore(root / "format-2")

    def read_state(name):
        if name == "drop":
            collection.add(moved / "dicom/1.dcm", groups="new")
        reader = workspace.open_collection(collection.name)
        state = [[record.to_json() for record in reader.records()], len(list_generations(reader))]
        return [*state, [(change.action, change.images) for change in reader.history()]]

    def run_trial(name, delay, expected):
        reset_collection(name)
        arguments = [*commands[name], "-c", collection.name]
        process = workspace.start_command(*arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(delay)
        process.kill()
        if process.wait() == 0:  # it had finished, so try an earlier moment
            return run_trial(name, 0.95 * delay, expected)
        if name != "drop" or collection.exists():
            run_command(*commands[name])
        return read_state(name) == expected

    collection = workspace.open_collection(collection.name, recipe="salient")
    trial_count = 3 if workspace.quick else KILL_COUNT
    for name, arguments in commands.items():
        reset_collection(name)
        startup, duration = workspace.run_job("list").seconds, run_command(*arguments).seconds
        expected = read_state(name)
        outcomes = [
            _load_checkpoint(workspace, f"kills-{name}-{trial}", functools.partial(run_trial, name, delay, expected))
            for trial, delay in enumerate(np.linspace(0.8 * startup, 0.98 * duration, trial_count))
        ]
        yield {"During": name, "Kills": len(outcomes), "Same records, history and generations": sum(outcomes)}
    _delete_checkpoints(workspace, "kills")


@stage("moves")
def measure_move_rate(workspace):
    """files per second of `visword ingest` with `salient`: at first, and after their directory is renamed"""
    for count in (5000,) if workspace.quick else (5000, 100_000):
        rows, _ = generate_frames(workspace, count)
        root = _reset_directory(workspace.directory / "moves")
        for index, row in enumerate(rows):
            link = root / "before" / row["label"] / str(index // 1000) / f"{index}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(row["path"])
        workspace.reset_collection("moves")
        first = workspace.run_job("ingest", root / "before", "-c", "moves", "--recipe", "salient")
        (root / "before").rename(root / "after")
        workspace.wait_for_merges()
        second = workspace.run_job("ingest", root / "after", "-c", "moves", "--sync")
        yield {
            "Files": count,
            "First ingest": count / first.seconds,
            "Move": count / second.seconds,
            "Ratio": first.seconds / second.seconds,
            "Moved": second.output["moved"],
            "Extracted": second.output["added"] + second.output["updated"],
        }
    workspace.reset_collection("moves")


@stage("groups")
def measure_enumeration_cost(_):
    """CPU time of the cheapest of 20 guesses of a patient's ID, and of trying every ID of 7 digits"""
    hasher, durations = GroupHasher(secrets.token_hex(32)), []
    for guess in range(20):
        start = time.process_time()
        hasher.compute_group(Subject(f"{1_000_000 + guess}"))
        durations.append(time.process_time() - start)
    yield {"Seconds a guess": min(durations), "CPU days": min(durations) * SEVEN_DIGIT_ID_COUNT / SECONDS_PER_DAY}


if __name__ == "__main__":
    run_benchmark(run_state_machine, measure_kill_recovery, measure_move_rate, measure_enumeration_cost)
