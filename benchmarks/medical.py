"""Medical files: hidden text, overlays, false copies, DICOM decoding, slides, seeks and upload limits."""

import io
import itertools
import shutil
import string
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import cv2
import httpx
import matplotlib
import numpy as np
import psutil
import pydicom
import tifffile
from PIL import Image, ImageDraw, ImageFont
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from harness import run_benchmark, stage
from measurement import CPU_COUNT, measure_interleaved, measure_seconds, sample_memory
from regression import install_versions
from speed import AUTH_HEADERS
from support.images import draw_calipers, draw_text, encode_jpeg, generate_tissue, save_image, write_dicom
from support.processes import start_server
from visword.images.decoding import decode_image
from visword.images.pixels import resize_longest_side
from visword.overlays.text import COVER_COLOR, hide_text
from visword.ranking.copy_comparison import is_near_copy
from visword_ingest import ingest

BANNER_COUNT = 200
BANNER_SETS = ("ultrasound", "endoscopy", "radiology-cases", "brain-stacks", "capsule")
MIN_LEGIBLE_LENGTH = 4  # characters of a word that OCR must read in a row
OVERLAY_GALLERY_SIZE, OVERLAY_QUERY_COUNT = 450, 60
SLIDE_SIDE, SLIDE_TILE_SIDE, SLIDE_BLOCK_SIDE = 50_000, 256, 1024
SLIDE_TISSUE_RADIUS = 0.2  # of the side
CUTOUT_COUNT = 100
VIDEO_FRAME_COUNT, VIDEO_SIDE = 50_000, 336
CLIENT_COUNT = 8


def _reset_directory(path):
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def _sample_paths(workspace, dataset, count, seed=0):
    paths = [row["path"] for row in workspace.read_rows(dataset)]
    return [paths[index] for index in np.random.default_rng(seed).permutation(len(paths))[:count]]


def _draw_banner(rng, pixels):
    """Return `pixels` with three lines in a font outside the network's training, and the words of each line."""
    image = Image.fromarray(resize_longest_side(pixels, int(rng.choice([400, 512, 800, 1280]))))
    size = int(np.clip(image.width * rng.uniform(0.018, 0.055), 10, 60))
    font_name = rng.choice(["", "cmss10.ttf", "cmtt10.ttf", "cmb10.ttf", "STIXGeneral.ttf"])
    font_path = Path(matplotlib.get_data_path(), "fonts/ttf", font_name)
    font = ImageFont.truetype(font_path, size) if font_name else ImageFont.load_default(size)

    def pick(alphabet, length):
        return "".join(rng.choice(list(alphabet), length))

    lines = [
        [pick(string.ascii_uppercase, 7), pick(string.ascii_uppercase, 1) + pick(string.ascii_lowercase, 5)],
        ["ID", pick(string.digits, 8)],
        ["DOB", f"19{pick(string.digits, 2)}-0{rng.integers(1, 10)}-{rng.integers(10, 29)}"],
    ]
    draw, height = ImageDraw.Draw(image), round(3.9 * size)
    x, y = (
        rng.integers(2, image.width // 3),
        rng.choice([2, image.height - height, rng.integers(image.height - height)]),
    )
    styles = [
        ("white", "black"),
        ("black", "white"),
        ("white", "#24466e"),
        ("white", None),
        ("yellow", None),
        ("#0f0", None),
    ]
    color, band = styles[rng.integers(len(styles))]
    if band:
        draw.rectangle((0, y - 2, image.width, y + height), band)
    for index, words in enumerate(lines):
        draw.text((x, y + index * 1.3 * size), " ".join(words), color, font)
    return np.asarray(image), lines


def _count_legible_lines(data, lines):
    """Return how many of `lines` Tesseract reads part of in the image file `data`, as it is or enlarged."""
    text, image = "", Image.open(io.BytesIO(data))
    for scale in (1, 4) if max(image.size) < 400 else (1, 2):
        image.resize((image.width * scale, image.height * scale), Image.BICUBIC).save(file := io.BytesIO(), "PPM")
        command = ["env", "OMP_THREAD_LIMIT=1", "tesseract", "-", "-", "--psm", "11"]
        text += subprocess.run(command, input=file.getvalue(), capture_output=True, check=True).stdout.decode().lower()
    return sum(
        any(
            word[start : start + MIN_LEGIBLE_LENGTH].lower() in text
            for word in words
            for start in range(len(word) - MIN_LEGIBLE_LENGTH + 1)
        )
        for words in lines
    )


@stage("text")
def measure_legible_text(workspace):
    """lines that Tesseract reads in pictures with three drawn lines each, and the share of clean pictures covered"""
    directory, rng = _reset_directory(workspace.directory / "banners"), np.random.default_rng(1)
    count = (40 if workspace.quick else BANNER_COUNT) // len(BANNER_SETS)
    lines_by_path = {}
    for index, path in enumerate(path for name in BANNER_SETS for path in _sample_paths(workspace, name, count, 1)):
        pixels, lines = _draw_banner(rng, decode_image(path).pixels)
        lines_by_path[save_image(pixels, directory / f"{index}.{'jpg' if index % 2 else 'png'}")] = lines
    ingest(collection := workspace.reset_collection("banners", recipe="salient"), directory)
    renderers = {"original": Path.read_bytes, "picture": collection.picture, "thumbnail": collection.thumbnail}
    for name, render in renderers.items():
        with ThreadPoolExecutor(CPU_COUNT) as executor:
            counts = executor.map(_count_legible_lines, map(render, lines_by_path), lines_by_path.values())
            yield {"Measurement": f"legible lines of {3 * len(lines_by_path)}, {name}", "Value": sum(counts)}
    clean_sets = {
        name: _sample_paths(workspace, name, 200, 2) for name in ("capsule", "brain-stacks", "mednist", "corel1k")
    }
    for name, paths in clean_sets.items():
        images = [decode_image(path).pixels for path in paths]
        covered = sum(
            np.count_nonzero((hide_text(pixels, 1024) == COVER_COLOR).all(axis=2) & (pixels.max(axis=2) > 20))
            for pixels in images
        )
        percentage = 100 * covered / sum(np.count_nonzero(pixels.max(axis=2) > 20) for pixels in images)
        yield {"Measurement": f"% of tissue covered, {name}", "Value": percentage}


def _draw_overlay(rng, pixels):
    side, color = len(pixels), (255, 255, 0) if rng.random() < 0.25 else (255, 255, 255)
    center, radius = (rng.uniform(0.3, 0.7, 2) * side).astype(int).tolist(), int(rng.uniform(0.06, 0.2) * side)
    text = f"{rng.choice(['LT', 'RT'])} {rng.integers(1, 13)}:00\nD1 {rng.uniform(0.5, 3):.2f} cm"
    return draw_text(
        draw_calipers(pixels, center, radius, color, side // 256), text, (0.04 * side, 0.86 * side), side // 22, color
    )


@stage("overlays")
def measure_overlay_bias(workspace):
    """the share of 10 hits with drawn calipers and text, which a third of the gallery has, by the query's form"""
    versions = install_versions(workspace)
    for dataset, side in (("ultrasound", 512), ("brain-stacks", 256)):
        directory, rng = _reset_directory(workspace.directory / "overlays"), np.random.default_rng(0)
        for index, path in enumerate(_sample_paths(workspace, dataset, OVERLAY_GALLERY_SIZE + OVERLAY_QUERY_COUNT)):
            plain = resize_longest_side(decode_image(path).pixels, side)
            forms = {"plain": plain, "marked": _draw_overlay(rng, plain)}
            is_query = index < OVERLAY_QUERY_COUNT
            for form in forms if is_query else ["plain" if index % 3 else "marked"]:
                save_image(forms[form], directory / ("queries" if is_query else "gallery") / form / f"{index}.png")
        for recipe, (version, python) in itertools.product(("salient", "deep"), versions.items()):
            workspace.reset_collection("overlays")
            workspace.run_job("ingest", directory / "gallery", "-c", "overlays", "--recipe", recipe, python=python)
            row = {"Set": dataset, "Recipe": recipe, "Version": version}
            for form in forms:
                arguments = ("search", directory / "queries" / form, "-c", "overlays", "--json")
                output, _ = workspace.start_command(*arguments, python=python, stdout=subprocess.PIPE).communicate()
                row[f"{form.title()} query"] = output.count(b'"labels": ["marked"]') / output.count(b'"labels"')
            yield row
    workspace.reset_collection("overlays")


@stage("copies")
def measure_copy_confirmation(workspace):
    """the share of pairs that `duplicates` confirms as near copies"""
    edits = {
        "JPEG 50": lambda pixels: decode_image(encode_jpeg(pixels, 50)).pixels,
        "half size": lambda pixels: (
            decode_image(encode_jpeg(resize_longest_side(pixels, max(pixels.shape) // 2))).pixels
        ),
        "rotated": lambda pixels: decode_image(encode_jpeg(np.ascontiguousarray(np.rot90(pixels)))).pixels,
        "bars": lambda pixels: decode_image(encode_jpeg(np.pad(pixels, ((37, 37), (0, 0), (0, 0))))).pixels,
    }
    for dataset in ("capsule", "ultrasound", "brain-stacks", "endoscopy", "corel1k"):
        images = [decode_image(path).pixels for path in _sample_paths(workspace, dataset, 60)]
        row = {name: np.mean([is_near_copy(pixels, edit(pixels)) for pixels in images]) for name, edit in edits.items()}
        neighbors = [decode_image(row["path"]).pixels for row in workspace.read_rows(dataset)[:300]]
        pairs = [(a, b) for a, b in itertools.pairwise(neighbors) if not np.array_equal(a, b)]
        yield {"Set": dataset, **row, "Next file": np.mean(list(itertools.starmap(is_near_copy, pairs)))}


def _decode_with_pydicom(path):
    dataset = pydicom.dcmread(path)
    return apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)


@stage("dicom")
def compare_dicom_decoding(workspace):
    """median milliseconds per slice: visword to 8-bit RGB, and pydicom's `pixel_array` with its LUT functions"""
    mr_paths = sorted((workspace.data_directory / "dicom-series").rglob("*.dcm"))
    directory, series = _reset_directory(workspace.directory / "ct"), {"MR": mr_paths}
    for syntax in (pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.RLELossless):
        dataset = pydicom.dcmread(Path(pydicom.__file__).parent / "data/test_files/CT_small.dcm")
        dataset.update({"WindowCenter": 40, "WindowWidth": 400})
        series[title := f"CT, {syntax.name}"] = []
        for index, path in enumerate(mr_paths[:30]):
            pixels = cv2.resize(pydicom.dcmread(path).pixel_array, (512, 512)).astype(np.int16)
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
            dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
            if syntax.is_compressed:
                dataset.compress(syntax)
            series[title].append(directory / f"{syntax}-{index}.dcm")
            dataset.save_as(series[title][-1])
    for title, paths in series.items():
        systems = {"visword": decode_image, "pydicom": _decode_with_pydicom}
        calls = {
            name: lambda index, decode=decode, paths=paths: bool(decode(paths[index % len(paths)]) is None)
            for name, decode in systems.items()
        }
        medians = {name: median for name, (_, median) in measure_interleaved(calls, 400).items()}
        yield {"Series": title, **medians, "Ratio": medians["pydicom"] / medians["visword"]}


def _generate_slide_block(side, row, column):
    center = (np.array([row, column]) + 0.5) * SLIDE_BLOCK_SIDE / side - 0.5
    is_tissue = np.linalg.norm(center) < SLIDE_TISSUE_RADIUS
    return generate_tissue([row, column], (SLIDE_BLOCK_SIDE,) * 2) if is_tissue else None


def _write_slide(path, side):
    """Write a disk of generated tissue on glass, with one level reduced 16 times."""
    block_count = -(-side // SLIDE_BLOCK_SIDE)
    overview, tile_count = [], -(-side // SLIDE_TILE_SIDE)

    def generate_tiles():
        for row in range(block_count):
            band = np.full((SLIDE_BLOCK_SIDE, block_count * SLIDE_BLOCK_SIDE, 3), 243, np.uint8)
            for column in range(block_count):
                if (block := _generate_slide_block(side, row, column)) is not None:
                    band[:, column * SLIDE_BLOCK_SIDE :][:, :SLIDE_BLOCK_SIDE] = block
            overview.append(cv2.resize(band, None, fx=1 / 16, fy=1 / 16, interpolation=cv2.INTER_AREA))
            for y in range(0, min(SLIDE_BLOCK_SIDE, side - row * SLIDE_BLOCK_SIDE), SLIDE_TILE_SIDE):
                yield from np.hsplit(band[y : y + SLIDE_TILE_SIDE, : tile_count * SLIDE_TILE_SIDE], tile_count)

    options = {
        "tile": (SLIDE_TILE_SIDE,) * 2,
        "compression": "jpeg",
        "resolution": (2e4, 2e4),
        "resolutionunit": "CENTIMETER",
    }
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        writer.write(generate_tiles(), shape=(side, side, 3), dtype=np.uint8, subifds=1, **options)
        writer.write(np.vstack(overview)[: side // 16, : side // 16], subfiletype=1, **options)


def _measure_cutouts(collection, cutouts):
    """Return the share of (x, y, pixels) in `cutouts` whose first hit overlaps them, and the median milliseconds."""
    outcomes, durations = [], []
    for x, y, pixels in cutouts:
        start = time.perf_counter()
        tile = collection.search(pixels)[0].tile
        durations.append(time.perf_counter() - start)
        outcomes.append(max(abs(tile.x - x), abs(tile.y - y)) < SLIDE_TILE_SIDE)
    return {"Found first": np.mean(outcomes), "Query ms": 1000 * np.median(durations)}


@stage("slide")
def measure_slide(workspace):
    """`visword ingest` of a generated and a real slide, and 256² cutouts at random positions in their tissue"""
    side, rng = 12_000 if workspace.quick else SLIDE_SIDE, np.random.default_rng(0)
    if not (generated_path := workspace.directory / f"slide-{side}.tif").exists():
        _write_slide(partial_path := generated_path.with_suffix(".part"), side)
        partial_path.rename(generated_path)
    cutouts = {generated_path: [], (real_path := next((workspace.data_directory / "slides").glob("*.svs"))): []}
    while len(cutouts[generated_path]) < CUTOUT_COUNT:
        (row, column), (y, x) = (
            rng.integers(side // SLIDE_BLOCK_SIDE, size=2),
            rng.integers(SLIDE_BLOCK_SIDE - 256, size=2),
        )
        if (block := _generate_slide_block(side, row, column)) is not None:
            cutouts[generated_path].append(
                (column * SLIDE_BLOCK_SIDE + x, row * SLIDE_BLOCK_SIDE + y, block[y : y + 256, x : x + 256].copy())
            )
    real = tifffile.imread(real_path)
    while len(cutouts[real_path]) < CUTOUT_COUNT:
        y, x = rng.integers(np.subtract(real.shape[:2], 256))
        if ((pixels := real[y : y + 256, x : x + 256]).min(axis=2) < 200).mean() > 0.5:
            cutouts[real_path].append((x, y, pixels))
    for recipe, path in itertools.product(("salient", "deep"), cutouts):
        collection = workspace.reset_collection("slide")
        job = workspace.run_job("ingest", path, "-c", "slide", "--recipe", recipe)
        row = {
            "Slide": path.name,
            "Recipe": recipe,
            "Tiles": job.output["added"],
            "Seconds": job.seconds,
            "Peak MB": job.peak_mb,
        }
        yield row | _measure_cutouts(collection, cutouts[path])
    workspace.reset_collection("slide")


def _write_long_video(workspace, path, frame_count):
    """Write drifting capsule frames as H.264 with x264's default keyframe interval."""
    scenes = [
        resize_longest_side(decode_image(path).pixels, VIDEO_SIDE + 50)
        for path in _sample_paths(workspace, "capsule", 200)
    ]
    with av.open(path, "w", "mp4") as container:
        options = {"preset": "veryfast", "sc_threshold": "0"}
        stream = container.add_stream("libx264", 25, options, width=VIDEO_SIDE, height=VIDEO_SIDE)
        for index in range(frame_count):
            pixels = scenes[index // 50 % len(scenes)][index % 50 :, index % 50 :][:VIDEO_SIDE, :VIDEO_SIDE]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")))
        container.mux(stream.encode())


@stage("seek")
def measure_seeks(workspace):
    """milliseconds for a random frame at full size: the first from a file, which builds its index, and 100 more"""
    frame_count = 5000 if workspace.quick else VIDEO_FRAME_COUNT
    if not (source := workspace.directory / f"video-{frame_count}.mp4").exists():
        _write_long_video(workspace, partial_path := source.with_suffix(".part"), frame_count)
        partial_path.rename(source)
    decode_image(source)  # imports the decoder
    for path in (source, source.with_suffix(".mkv"), source.with_suffix(".ts")):
        if path != source:
            with av.open(source) as reader, av.open(path, "w") as writer:
                stream = writer.add_stream_from_template(reader.streams.video[0])
                for packet in filter(lambda packet: packet.size, reader.demux(video=0)):
                    packet.stream = stream
                    writer.mux(packet)
        first, *others = (
            1000 * measure_seconds(lambda path=path, frame=frame: decode_image(path, frame=frame))
            for frame in np.random.default_rng(0).integers(frame_count, size=101).tolist()
        )
        yield {"Container": path.suffix, "First": first, "Median": np.median(others), "Slowest": max(others)}


def _write_expensive_files(directory):
    """Write a GIF of 10,001 frames of 6000², and a small DICOM image followed by 3 GB of deflated zeros."""
    Image.new("P", (1, 1)).save(file := io.BytesIO(), "GIF")
    header, _, frame = file.getvalue().partition(b",")
    screen = (6000).to_bytes(2, "little") * 2
    (directory / "slow.gif").write_bytes(header[:6] + screen + header[10:] + (b"," + frame[:-1]) * 10_001 + b";")
    dataset = pydicom.dcmread(write_dicom(path := directory / "deflated.dcm", np.zeros((64, 64), np.uint8)))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path)
    data = path.read_bytes()
    start, compressor = 144 + int.from_bytes(data[140:144], "little"), zlib.compressobj(wbits=-15)
    body = compressor.compress(zlib.decompress(data[start:], -15)) + compressor.flush(zlib.Z_FULL_FLUSH)
    zeros = compressor.compress(bytes(10**7)) + compressor.flush(zlib.Z_FULL_FLUSH)
    path.write_bytes(data[:start] + body + zeros * 300 + compressor.flush())
    return {directory / "slow.gif": {"frame": 10_000}, path: {}}


@stage("limits")
def measure_upload_limits(workspace):
    """8 clients each upload a file 5 times to a new server, while another searches by id"""
    files = _write_expensive_files(_reset_directory(workspace.directory / "limits"))
    collection = workspace.index_dataset("ultrasound", "salient")
    url, image_id = f"/api/collections/{collection.name}/search", next(collection.records()).id
    for path, parameters in files.items():
        with (
            start_server(workspace.environment) as base_url,
            httpx.Client(base_url=base_url, headers=AUTH_HEADERS, timeout=60) as client,
        ):

            def search_by_id():
                return client.get(url, params={"id": image_id}).raise_for_status().elapsed.total_seconds()

            def upload_file(_, path=path, parameters=parameters):
                return client.post(url, params=parameters, files={"image": path.read_bytes()})

            search_by_id()
            with ThreadPoolExecutor(CLIENT_COUNT) as executor, sample_memory(_find_server().pid) as samples:
                futures, searches = [executor.submit(upload_file, index) for index in range(5 * CLIENT_COUNT)], []
                while not all(future.done() for future in futures):
                    searches.append(search_by_id())
            responses = [future.result() for future in futures]
            yield {
                "File": path.name,
                "Refused": sum(response.status_code == httpx.codes.BAD_REQUEST for response in responses),
                "Slowest refusal, s": max(response.elapsed.total_seconds() for response in responses),
                "Slowest search, s": max(searches),
                "Peak MB": max(samples, default=None),
            }


def _find_server():
    return next(child for child in psutil.Process().children() if "serve" in child.cmdline())


if __name__ == "__main__":
    run_benchmark(
        measure_legible_text,
        measure_overlay_bias,
        measure_copy_confirmation,
        compare_dicom_decoding,
        measure_slide,
        measure_seeks,
        measure_upload_limits,
    )
