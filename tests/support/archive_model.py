"""A seeded state machine that works on an archive as a clinic would, beside a model of what the collection must hold.

The model knows each file by its content, and never reads the collection's provenance.
"""

import copy
import csv
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

from support.images import generate_scene, save_image, write_video
from visword import InputError
from visword_ingest import ingest

MAX_FILES = 10
MAX_FRAMES = 6
SIZE = (64, 64)
STEP_WEIGHTS = {
    "ingest": 18,
    "add_file": 8,
    "move_file": 7,
    "swap_files": 3,
    "replace_file": 4,
    "remove_file": 4,
    "put_file_back": 4,
    "truncate_or_extend": 6,
    "save_again": 2,
    "edit_manifest": 12,
    "relabel": 18,
    "delete": 2,
    "undo": 6,
    "sync_and_undo": 1,
    "back_up": 1,
    "restore": 0.4,
    "rebuild": 0.4,
}


@dataclass
class File:
    """The version of a content that is, or last was, on disk. A still has no `frame_count`."""

    path: str | None
    frame_count: int | None
    version: int = 0

    @property
    def frames(self):
        return [None] if self.frame_count is None else list(range(self.frame_count))


@dataclass
class Expected:
    """The collection. Keys are contents, or (content, frame) where the frame "file" stands for all."""

    files: dict = field(default_factory=dict)  # as last ingested; `path` is None once it has left the results
    ids: dict = field(default_factory=dict)
    manual: dict = field(default_factory=dict)  # "deleted" keys have a third element
    cells: dict = field(default_factory=dict)  # the row that was last applied: (written path, label)
    baselines: dict = field(default_factory=dict)  # the cell from which a change replaces the manual label
    changes: list = field(default_factory=list)  # (id, key, before, after)


class ArchiveMachine:
    """Applies random steps to `directory` and `collection`, and checks every label and id after each."""

    def __init__(self, collection, directory, seed):
        self.collection, self.random = collection, random.Random(seed)
        self.archive, self.backup_path = directory / "archive", directory / "backup"
        self.archive.mkdir(parents=True)
        self.files, self.rows, self.removed_bytes = {}, {}, {}  # by content
        self.expected, self.snapshot = Expected(), None
        self.numbers = itertools.count(seed * 1_000_000)
        self.step_counts = Counter()
        save_image(generate_scene(next(self.numbers), size=SIZE), self.archive / "constant.png")
        for _ in range(MAX_FILES // 2):
            self.add_file()
        self.ingest()
        self.check_collection()

    def run(self, step_count, weights=STEP_WEIGHTS):
        """Run `step_count` steps. A step that has nothing to act on does not count."""
        log = []
        while len(log) < step_count:
            (name,) = self.random.choices(list(weights), list(weights.values()))
            if getattr(self, name)() is not False:
                log.append(name)
                self.step_counts[name] += 1
                self.check_collection(log[-20:])

    def check_collection(self, log=()):
        expected, found = self.expected, {}
        for record in self.collection.records():
            assert found.setdefault((record.path, record.frame), record) is record, log
        del found[str(self.archive / "constant.png"), None]
        images = {(expected.files[content].path, frame): (content, frame) for content, frame in self.list_images()}
        assert found.keys() == images.keys(), log
        for location, (content, frame) in images.items():
            cell = expected.cells.get(content, ("", ""))[1]
            label = expected.manual.get((content, frame)) or expected.manual.get((content, "file")) or cell
            assert found[location].labels == ([label] if label else []), (location, log)
            assert found[location].id == expected.ids.setdefault((content, frame), found[location].id), (location, log)
        assert len(set(expected.ids.values())) == len(expected.ids), log

    def list_images(self):
        manual = self.expected.manual
        return [
            (content, frame)
            for content, file in self.expected.files.items()
            for frame in (file.frames if file.path else ())
            if not (manual.get((content, frame, "deleted")) or manual.get((content, "file", "deleted")))
        ]

    def choose_content(self, condition=lambda _: True):
        contents = [content for content, file in self.files.items() if file.path and condition(content)]
        return self.random.choice(contents) if contents else None

    def is_movable(self, content):
        """A file that both changes and moves between two ingests cannot be recognized."""
        return content not in self.expected.files or self.expected.files[content].version == self.files[content].version

    def is_editable(self, content):
        return content not in self.expected.files or self.expected.files[content].path == self.files[content].path

    def create_path(self, content):
        directory = self.archive / self.random.choice(["a", "b", "b/c"])
        directory.mkdir(parents=True, exist_ok=True)
        return str(directory / f"{next(self.numbers)}.{'jpg' if self.files[content].frame_count is None else 'dat'}")

    def write_file(self, content):
        file, temporary = self.files[content], self.archive.with_name("new")
        if file.frame_count is None:
            save_image(generate_scene(content, size=SIZE), temporary, format="JPEG", quality=95 - file.version % 7)
        else:
            frames = [generate_scene(content * MAX_FRAMES + frame, "moss", SIZE) for frame in file.frames]
            write_video(temporary.with_suffix(".avi"), frames).replace(temporary)
        temporary.replace(file.path)

    def create_content(self, path=None):
        content = next(self.numbers)
        self.files[content] = File(path, self.random.choice([None, self.random.randint(1, MAX_FRAMES)]))
        self.files[content].path = path or self.create_path(content)
        self.write_file(content)
        return content

    def take_file_away(self, content):
        path = self.archive / self.files[content].path
        self.removed_bytes[content], self.files[content].path = path.read_bytes(), None
        path.unlink()
        return str(path), self.rows.pop(content, None)

    def add_file(self):
        if sum(bool(file.path) for file in self.files.values()) >= MAX_FILES:
            return False
        content = self.create_content()
        self.rows[content] = (self.files[content].path, f"cell{next(self.numbers)}")
        return True

    def move_file(self):
        if (content := self.choose_content(self.is_movable)) is None:
            return False
        file = self.files[content]
        file.path = str((self.archive / file.path).rename(self.create_path(content)))
        if content in self.rows and self.random.random() < 0.5:  # or else the row still has the old path
            self.rows[content] = (file.path, self.rows[content][1])
        return True

    def swap_files(self):
        first = self.choose_content(self.is_movable)
        if (second := self.choose_content(lambda content: content != first and self.is_movable(content))) is None:
            return False
        a, b = self.files[first], self.files[second]
        temporary = (self.archive / a.path).rename(self.archive.with_name("new"))
        (self.archive / b.path).rename(a.path)
        temporary.rename(b.path)
        a.path, b.path = b.path, a.path
        for content in self.rows.keys() & {first, second}:
            self.rows[content] = (self.files[content].path, self.rows[content][1])
        return True

    def replace_file(self):
        if (content := self.choose_content(self.is_movable)) is None:
            return False
        path, row = self.take_file_away(content)
        successor = self.create_content(path)
        if row and row[0] == path:
            self.rows[successor] = row
        return True

    def remove_file(self):
        return (content := self.choose_content(self.is_movable)) is not None and self.take_file_away(content)

    def put_file_back(self):
        if not self.removed_bytes or sum(bool(file.path) for file in self.files.values()) >= MAX_FILES:
            return False
        content = self.random.choice(list(self.removed_bytes))
        self.files[content].path = self.create_path(content)
        (self.archive / self.files[content].path).write_bytes(self.removed_bytes.pop(content))
        return True

    def truncate_or_extend(self):
        content = self.choose_content(lambda content: self.files[content].frame_count and self.is_editable(content))
        if content is not None:
            self.files[content].frame_count = self.random.randint(1, MAX_FRAMES)
        return self.write_new_version(content)

    def save_again(self):
        return self.write_new_version(self.choose_content(self.is_editable))

    def write_new_version(self, content):
        if content is None:
            return False
        self.files[content].version += 1
        self.write_file(content)
        self.snapshot = None
        return True

    def edit_manifest(self):
        if (content := self.choose_content()) is None:
            return False
        path, _ = self.rows.pop(content, (self.files[content].path, ""))
        earlier_cell = self.expected.baselines.get(content) or ""
        if (cell := self.random.choice([None, "", earlier_cell, f"cell{next(self.numbers)}"])) is not None:
            self.rows[content] = (path, cell)
        return True

    def write_manifest(self):
        columns = self.random.sample(["path", "label", "note"], 3)
        with (self.archive / "labels.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, columns, delimiter=self.random.choice(",;\t"))
            writer.writeheader()
            rows = [("constant.png", ""), *self.rows.values()]
            writer.writerows({"path": path, "label": cell, "note": "seen"} for path, cell in rows)
        return self.archive / "labels.csv"

    def ingest(self, sync=None):
        sync = self.random.random() < 0.5 if sync is None else sync
        report = ingest(self.collection, self.archive, manifest=self.write_manifest(), sync=sync, force=True)
        assert report.failed == []
        expected, paths = self.expected, {file.path for file in self.files.values()}
        for content, file in self.files.items():
            if file.path:
                expected.files[content] = copy.copy(file)
                self.apply_row(content)
            elif content in expected.files and (sync or expected.files[content].path in paths):
                expected.files[content].path = None

    def apply_row(self, content):
        expected, row = self.expected, self.rows.get(content)
        previous = expected.cells.pop(content, None)
        if row and row[0] in (self.files[content].path, previous and previous[0]):
            expected.cells[content] = row
        cell, baseline = expected.cells.get(content, (None, None))[1], expected.baselines.pop(content, None)
        if cell and baseline is not None and cell != baseline:
            expected.manual.pop((content, "file"), None)
        expected.baselines[content] = cell or baseline or cell

    def select_image(self):
        if not (images := self.list_images()):
            return None, None
        content, frame = self.random.choice(images)
        if frame is None or self.random.random() < 0.3:
            return self.expected.files[content].path, (content, "file")
        return self.expected.ids[content, frame], (content, frame)

    def record_change(self, key, value):
        (change,) = self.collection.history(limit=1)
        self.expected.changes.append((change.id, key, self.expected.manual.get(key), value))
        self.expected.manual[key] = value

    def relabel(self):
        image, key = self.select_image()
        if image:
            self.collection.relabel(image, label := f"manual{next(self.numbers)}")
            self.record_change(key, label)
        return bool(image)

    def delete(self):
        image, key = self.select_image()
        if image:
            self.collection.delete(image)
            self.record_change((*key, "deleted"), True)
        return bool(image)

    def undo(self):
        if not self.expected.changes:
            return False
        change_id, key, before, after = self.random.choice(self.expected.changes[-8:])
        is_revertible = self.expected.manual.get(key) == after
        try:
            self.collection.undo(change_id)
        except InputError:
            assert not is_revertible
            return True
        assert is_revertible
        del self.expected.manual[key]
        if before:
            self.expected.manual[key] = before
        return True

    def sync_and_undo(self):
        self.ingest(sync=True)
        self.check_collection()
        if (content := self.choose_content()) is not None:
            self.take_file_away(content)
            ingest(self.collection, self.archive, sync=True, force=True)
            assert self.collection.undo().action == "ingest"

    def back_up(self):
        self.ingest()
        self.check_collection()
        self.collection.backup(self.backup_path)
        self.snapshot = copy.deepcopy(self.expected)

    def restore(self):
        if not self.snapshot:
            self.back_up()
        self.collection.drop()
        self.collection.restore(self.backup_path)
        self.expected = copy.deepcopy(self.snapshot)

    def rebuild(self):
        self.collection.rebuild()
