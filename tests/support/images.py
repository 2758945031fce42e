"""Test images: generated from a seed, or the photographs that scikit-image ships."""

import csv
import io

import av
import cv2
import numpy as np
import pydicom
import tifffile
from PIL import Image, ImageDraw
from skimage import data

TINTS = {"coral": (200, 110, 95), "moss": (110, 150, 90), "sand": (195, 170, 110), "slate": (95, 120, 170)}


def generate_scene(seed, label="coral", size=(200, 200)):
    """Return smooth RGB noise of `size` (width, height) around the tint of the class `label`."""
    rng = np.random.default_rng([seed, list(TINTS).index(label)])

    def generate_noise(grid, channel_count):
        planes = [
            cv2.resize(rng.normal(size=(grid, grid)), size, interpolation=cv2.INTER_CUBIC) for _ in range(channel_count)
        ]
        return np.dstack(planes)

    pixels = TINTS[label] + rng.normal(0, 6, 3)
    for amplitude, grid, channel_count in ((22, 5, 1), (12, 16, 1), (7, 12, 3)):
        pixels = pixels + amplitude * generate_noise(grid, channel_count)
    return pixels.clip(0, 255).astype(np.uint8)


def draw_lesion(pixels, x, y, radius=14):
    return cv2.circle(pixels.copy(), (x, y), radius, (120, 10, 25), -1, cv2.LINE_AA)


def load_photographs():
    return {"astronaut": data.astronaut(), "cat": data.chelsea(), "coffee": data.coffee(), "rocket": data.rocket()}


def encode_jpeg(pixels, quality=92):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def save_image(pixels, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_scenes(directory, count, start=0):
    """Write `count` images per class in groups of four, and a manifest with an age, a date and a note for each."""
    rows = [("path", "label", "group", "age", "Exam Date", "note")]
    for label in TINTS:
        for seed in range(start, start + count):
            save_image(generate_scene(seed, label), directory / label / f"{seed}.jpg", quality=92)
            note = "follow-up of the duodenum" if seed % 10 == 3 else "first visit"
            date = f"{2000 + seed % 25}-03-15"
            rows.append((f"{label}/{seed}.jpg", label, f"{label}-{seed // 4}", 20 + seed, date, note))
    with (directory / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return directory


def write_dicom(path, pixels, photometric="MONOCHROME2", **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.ComputedRadiographyImageStorage
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    dataset.update({"Modality": "CR", "BodyPartExamined": "CHEST", **tags})
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_video(path, frames, codec="mpeg4", **options):
    """Write `frames` at 5 a second, or at 25 for MPEG-2. `options` are those of `codec`."""
    with av.open(path, "w") as container:
        height, width = frames[0].shape[:2]
        rate = 25 if codec == "mpeg2video" else 5
        stream = container.add_stream(codec, rate, options, width=width, height=height, bit_rate=10**7)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def write_still(path, seed, label="coral", **options):
    return save_image(generate_scene(seed, label, (64, 64)), path, **options)


def write_clip(path, seeds):
    """Write a video with one scene per item of `seeds`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, [generate_scene(seed, "sand", (64, 64)) for seed in seeds])


def write_slice(path, seed, **tags):
    return write_dicom(path, generate_scene(seed, "slate", (64, 64))[..., 0].copy(), **tags)


def generate_speckle(seed, size=(256, 256)):
    """Return a gray RGB image of `size` (width, height) that resembles an ultrasound scan."""
    rng = np.random.default_rng(seed)

    def generate_noise(x_cell, y_cell):
        grid = rng.normal(size=(size[1] // y_cell + 1, size[0] // x_cell + 1))
        return cv2.resize(grid, size, interpolation=cv2.INTER_CUBIC)

    gray = 90 + 25 * generate_noise(70, 25) + 15 * generate_noise(25, 8) + 14 * generate_noise(5, 2)
    return np.dstack([gray.clip(25, 220).astype(np.uint8)] * 3)


def draw_text(pixels, text, position, size, color=(255, 255, 255)):
    """Return `pixels` with `text` at `position` in a font that the overlay network has not been trained on."""
    image = Image.fromarray(pixels)
    ImageDraw.Draw(image).text(position, text, color, font_size=size)
    return np.asarray(image)


def draw_calipers(pixels, center, radius, color=(255, 255, 255), width=1):
    """Return `pixels` with two measurements across `center`, the horizontal one with a dotted line."""
    image, (x, y), arm = Image.fromarray(pixels), center, 3 + 2 * width
    draw = ImageDraw.Draw(image)
    for end_x, end_y in ((x - radius, y), (x + radius, y), (x, y - radius * 0.7), (x, y + radius * 0.7)):
        draw.line((end_x - arm, end_y, end_x + arm, end_y), color, width)
        draw.line((end_x, end_y - arm, end_x, end_y + arm), color, width)
    for start in range(x - radius, x + radius, 5 * width):
        draw.line((start, y, start + width, y), color, width)
    return np.asarray(image)


def generate_tissue(seed, size):
    """Return RGB pixels of `size` (width, height) that resemble a stained section."""
    rng = np.random.default_rng(seed)

    def generate_noise(cell):
        grid = rng.standard_normal((size[1] // cell + 2, size[0] // cell + 2), np.float32)
        return cv2.resize(grid, size, interpolation=cv2.INTER_CUBIC)

    stroma = (0.6 + 0.3 * generate_noise(150) + 0.3 * generate_noise(20)).clip(0.1, 2)
    nuclei = (3 * (generate_noise(7) + 0.5 * generate_noise(90) - 1.1)).clip(0, 1)
    return (245 * np.exp(-np.dstack([stroma, nuclei]) @ np.float32([[0.15, 0.55, 0.3], [1, 1.4, 0.7]]))).astype(
        np.uint8
    )


def write_svs(path, pixels, resolution=0.5):
    """Write `pixels` as an Aperio slide with a thumbnail, a reduced level, and a label and a macro image in green."""
    header = f"Aperio Image Library\n{pixels.shape[1]}x{pixels.shape[0]}|AppMag = 20|MPP = {resolution}"
    options = {"compression": "jpeg", "compressionargs": {"level": 95}, "metadata": None}
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels, tile=(240, 240), description=header, **options)
        writer.write(pixels[::8, ::8], description=header, **options)
        writer.write(
            cv2.resize(pixels, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA),
            tile=(240, 240),
            description=header,
            **options,
        )
        for name, subfile_type in (("label", 1), ("macro", 9)):
            green = np.full((200, 300, 3), (0, 255, 0), np.uint8)
            writer.write(
                green, description=f"Aperio Image Library\n{name} 300x200", subfiletype=subfile_type, **options
            )
    return path
