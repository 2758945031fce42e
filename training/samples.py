"""Training samples: backgrounds with drawn text and measurement marks, and the masks of both."""

import functools
import io
import string

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from backgrounds import SIDE, generate_background, sample_log_uniform

_COLORS = [(255, 255, 0), (0, 255, 0), (0, 255, 255), (255, 40, 40), (255, 160, 0), (90, 150, 255), (255, 0, 255)]
_ALPHABETS = {
    "wqy": "".join(map(chr, [*range(0x4E00, 0x9000, 7), *range(0x30A1, 0x30F0), *range(0xAC00, 0xD000, 37)])),
    "DejaVuSans.": "".join(
        map(chr, [*range(0x410, 0x450), *range(0x3B1, 0x3C9), *range(0x5D0, 0x5EA), *range(0x627, 0x63A)])
    ),
}
_MIN_CONTRAST = 65  # in some channel, against the median of the background
_MIN_COVERAGE = 25  # of 255, for a pixel to count as drawn

load_font = functools.cache(ImageFont.truetype)


def _generate_text(rng, font_path):
    def pick(alphabet, low, high):
        return "".join(alphabet[index] for index in rng.integers(len(alphabet), size=rng.integers(low, high)))

    other_script = next((letters for name, letters in _ALPHABETS.items() if name in font_path), string.ascii_letters)
    generators = [
        lambda: pick(string.ascii_uppercase + "AEIO", 2, 10),
        lambda: pick(string.ascii_uppercase, 1, 2) + pick(string.ascii_lowercase + "aeiounrst", 2, 9),
        lambda: pick(string.digits, 2, 10),
        lambda: pick("-/.:", 1, 2).join(pick(string.digits, 2, 4) for _ in range(rng.integers(2, 4))),
        lambda: pick(other_script, 2, 7),
    ]
    words = [generators[index]() for index in rng.choice(5, rng.integers(1, 5), p=[0.35, 0.2, 0.15, 0.15, 0.15])]
    return str(rng.choice([" ", " ", " ", "^", ", ", ": ", "  "])).join(words)


def _select_color(rng, background):
    for _ in range(10):
        kind = rng.random()
        gray = 255 if kind < 0.45 else rng.uniform(70, 255) if kind < 0.65 else rng.uniform(0, 40)
        color = np.array(_COLORS[rng.integers(len(_COLORS))] if kind > 0.8 else [gray] * 3, np.float32)
        color = rng.uniform(0, 255, 3) if kind > 0.96 else color
        if np.abs(color - np.median(background.reshape(-1, 3)[::7], axis=0)).max() > _MIN_CONTRAST:
            break
    return color


def _blend(pixels, alpha, color):
    pixels += alpha[..., None] / np.float32(255) * (color - pixels)


def _render_lines(rng, font_paths):
    """Return the coverage of the glyphs, of their outline or None, and of the lines' boxes."""
    font_path, height = (
        font_paths[rng.integers(len(font_paths))],
        sample_log_uniform(rng, 6, 24 if rng.random() < 0.85 else 48),
    )
    scale = 1 if height >= 9 and rng.random() < 0.5 else rng.uniform(max(1, 9 / height), 3)
    font, side = load_font(font_path, round(height * scale)), round(SIDE * scale)
    glyphs, boxes = Image.new("L", (side, side)), Image.new("L", (side, side))
    draw, (x, y) = ImageDraw.Draw(glyphs), rng.uniform([-0.1, -0.01], [0.7, 0.95]) * side
    draw.fontmode = "1" if rng.random() < 0.2 else "L"
    y = rng.choice([y, y, y, 1, side - 1.3 * font.size])
    for _ in range(rng.choice([1, 1, 2, 3, 4])):
        draw.text((x, y), text := _generate_text(rng, font_path), 255, font)
        ImageDraw.Draw(boxes).rectangle(draw.textbbox((x, y), text, font), 255)
        y += font.size * rng.uniform(1.05, 1.7)
    outline = glyphs.filter(ImageFilter.MaxFilter(3)) if rng.random() < 0.15 else None
    angle = rng.choice([0, 90, 180, 270, rng.uniform(-30, 30)], p=[0.88, 0.04, 0.01, 0.04, 0.03])
    stretch = rng.uniform(0.6, 1, 2) if rng.random() < 0.2 and height > 9 and scale > 1.5 else np.ones(2)

    def reduce(image):
        reduced = image.rotate(angle, Image.BILINEAR).resize((SIDE * stretch).astype(int).tolist(), Image.BOX)
        return np.asarray(reduced.crop((0, 0, SIDE, SIDE)))

    return reduce(glyphs), outline and reduce(outline), reduce(boxes)


def _draw_banner(rng, pixels, rows):
    color = [(0, 0, 0), (0, 0, 0), (255, 255, 255), rng.uniform(0, 140, 3), [rng.uniform(0, 255)] * 3][rng.integers(5)]
    band = pixels[max(0, rows[0] - rng.integers(1, 9)) : rows[-1] + rng.integers(2, 9)]
    band += (1 if rng.random() < 0.85 else 0.5) * (np.array(color, np.float32) - band)


def _render_marks(rng):
    """Return the coverage of calipers, an outline, an arrow or a ruler."""
    scale = rng.choice([1, 1, 1.5, 2, 2, 3])
    image = Image.new("L", (side := round(SIDE * scale), side))
    draw, width = ImageDraw.Draw(image), int(rng.choice([1, 1, 2, 2, 3] if scale < 3 else [2, 3, 4]))
    center, radii = rng.uniform(0.1, 0.9, 2) * side, rng.uniform(8, 55, 2) * scale
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    period = rng.uniform(2.5, 7) * max(scale, width)
    dash = rng.choice([0.01, 0.3, 0.5, 1.01]) * period

    def draw_line(start, end, line_width=width):
        draw.line([*start, *end], 255, line_width)

    def draw_dashes(points):
        line_width = int(rng.choice([width, max(1, width - 1)]))
        lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
        for offset in np.arange(0, lengths[-1], period):
            start, end = (
                [np.interp(at, lengths, axis) for axis in points.T]
                for at in (offset, offset + max(dash, line_width - 0.5))
            )
            draw_line(start, end, line_width)

    kind = rng.random()
    if kind < 0.6:
        arm, is_diagonal = rng.uniform(2, 7) * scale, rng.random() < 0.3
        for axis, radius in list(zip(axes, radii, strict=True))[: rng.integers(1, 3)]:
            ends = np.round([center - axis * radius, center + axis * radius])
            for end in ends:
                for direction in np.array([[1, 1], [1, -1]] if is_diagonal else [[1, 0], [0, 1]]):
                    draw_line(end - arm * direction, end + arm * direction)
            if rng.random() < 0.7:
                draw_dashes(ends)
    elif kind < 0.72:
        turns = np.linspace(0, 2 * np.pi, 60)
        draw_dashes(center + np.column_stack([np.cos(turns), np.sin(turns)]) * radii @ axes)
    elif kind < 0.82:
        draw.rectangle([*(center - radii), *(center + radii)], None, 255, width)
    elif kind < 0.92:
        draw_line(center, center + axes[0] * radii[0])
        for sign in (1, -1):
            draw_line(center, center + (axes[0] + sign * 0.5 * axes[1]) * 6 * scale)
    else:
        for y in np.arange(0, side, rng.uniform(8, 25) * scale):
            draw_line((center[0], y), (center[0] + 4 * scale, y))
    return np.asarray(image.resize((SIDE, SIDE), Image.BOX))


def _degrade(rng, pixels):
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.2:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.8)))
    elif rng.random() < 0.1:
        image = image.filter(ImageFilter.UnsharpMask(1.5, 120, 0))
    if rng.random() < 0.45:
        image.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(40, 96)))
        image = Image.open(buffer)
    return np.asarray(image.convert("L").convert("RGB") if rng.random() < 0.1 else image)


def generate_sample(rng, photographs, font_paths):
    """Return RGB pixels (SIDE, SIDE, 3), and masks (SIDE, SIDE, 3) of text lines, glyph strokes and marks."""
    pixels, masks = generate_background(rng, photographs), np.zeros((SIDE, SIDE, 3), bool)
    if rng.random() < 0.1:
        _draw_banner(rng, pixels, np.sort(rng.integers(0, SIDE, 2)))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        glyphs, outline, boxes = _render_lines(rng, font_paths)
        if not glyphs.any():
            continue
        if not masks.any() and rng.random() < 0.35:
            _draw_banner(rng, pixels, np.flatnonzero(boxes.any(axis=1)))
        color = _select_color(rng, pixels[boxes > 0] if boxes.any() else pixels)
        if outline is not None:
            _blend(pixels, outline, 0 if color.max() > 100 else 255)
        _blend(pixels, glyphs, color)
        masks[..., 0] |= boxes > 100
        masks[..., 1] |= (glyphs if outline is None else outline) > _MIN_COVERAGE
    for _ in range(rng.choice([0, 0, 1, 2])):
        if (marks := _render_marks(rng)).any():
            color = _select_color(rng, pixels[marks > 0])
            _blend(pixels, marks, color if color.max() > 150 else 255)
            masks[..., 2] |= marks > _MIN_COVERAGE
    return _degrade(rng, pixels), masks
