"""Images without overlays: procedural imitations of medical images, and crops of photographs."""

import numpy as np
from PIL import Image, ImageDraw

SIDE = 160
_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32)


def sample_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_noise(rng, cell_width, cell_height=None):
    """Return normal noise (SIDE, SIDE) that is smooth within cells of this size in pixels."""
    width, height = SIDE / cell_width, SIDE / (cell_height or cell_width)
    grid = Image.fromarray(rng.standard_normal((int(height) + 3, int(width) + 3), np.float32))
    return np.asarray(grid.resize((SIDE, SIDE), Image.BICUBIC, box=(1, 1, width + 1, height + 1)))


def _generate_fractal(rng, cell, stretch=1.0):
    return sum(
        generate_noise(rng, stretch * max(1, cell / 2**octave), max(1, cell / 2**octave)) * 0.5**octave
        for octave in range(3)
    )


def _generate_ridges(rng, cell, stretch=1.0):
    """Return thin, curved and interrupted lines from 0 to 1, like vessels and fasciae."""
    field = _generate_fractal(rng, cell, stretch) if rng.random() < 0.5 else generate_noise(rng, cell * stretch, cell)
    width = rng.uniform(0.7, 3) / cell * np.exp(0.4 * generate_noise(rng, 10))
    return np.exp(-np.square(field / width)) * (generate_noise(rng, rng.uniform(6, 40)) + rng.uniform(-0.5, 1)).clip(
        0, 1
    )


def _generate_spots(rng, cell, threshold):
    """Return clustered spots from 0 to 1, like specular highlights and nuclei."""
    field = generate_noise(rng, cell * rng.uniform(1, 1.8), cell) + 0.7 * generate_noise(rng, rng.uniform(10, 40))
    return ((field - threshold) * rng.uniform(1, 6)).clip(0, 1)


def _compute_radius(rng):
    """Return the distance from a random center, in units of a random ellipse's radius."""
    x, y = rng.uniform(0.1, 0.9, 2) * SIDE
    radius = rng.uniform(35, 150)
    return np.hypot((_X - x) / radius, (_Y - y) / (radius * rng.uniform(0.7, 1.4)))


def _generate_ultrasound(rng):
    grain, stretch = sample_log_uniform(rng, 0.8, 3.5), rng.uniform(1.3, 5)
    speckle = np.hypot(*(generate_noise(rng, grain * stretch, grain) for _ in range(2)))
    echo = 0.6 * _generate_fractal(rng, rng.uniform(5, 25), rng.uniform(1, 6)) + 0.6 * generate_noise(rng, 50)
    echo += rng.uniform(0, 3) * _generate_ridges(rng, rng.uniform(8, 30), rng.uniform(2, 6))
    gray = rng.uniform(30, 170) + rng.uniform(20, 60) * (echo + rng.uniform(0.3, 1.2) * np.log(speckle + 0.3))
    gray *= np.exp(-_Y / rng.uniform(80, 1000))
    if rng.random() < 0.3:
        gray *= np.abs(_X - rng.uniform(0, SIDE)) < (_Y + rng.uniform(0, 150)) * rng.uniform(0.4, 1)
    pixels = np.dstack([gray] * 3)
    if rng.random() < 0.2:  # Doppler
        flow = (
            _generate_fractal(rng, rng.uniform(3, 14), rng.uniform(1, 2))
            + generate_noise(rng, 45, 25)
            - rng.uniform(0.6, 1.6)
        )
        colors = np.dstack([150 + 300 * flow, 220 * flow, 0 * flow])[..., :: rng.choice([1, 1, -1])]
        pixels = np.where(flow[..., None] > 0, colors, pixels)
    return pixels


def _generate_tomogram(rng):
    levels = rng.uniform(0, rng.uniform(120, 330), rng.integers(4, 12))
    tissue = _generate_fractal(rng, sample_log_uniform(rng, 6, 50))
    gray = np.interp(tissue, np.sort(rng.normal(0, 1, len(levels))), levels)
    gray += rng.uniform(-130, 220) * _generate_ridges(rng, rng.uniform(6, 40))
    gray += rng.uniform(-60, 220) * _generate_spots(rng, rng.uniform(1.5, 6), rng.uniform(1.8, 3.5))
    if rng.random() < 0.75:  # skin, fat and bone around the body
        radius = _compute_radius(rng) + rng.uniform(0, 0.05) * _generate_fractal(rng, 30)
        edges = np.sort(rng.uniform(rng.uniform(0.7, 0.92), 1, 8))
        rings = np.interp(radius, edges, [*rng.choice([0, 30, 120, 220, 320], 7), rng.uniform(0, 20)])
        gray = np.where(radius < edges[0], gray, rings * (1 + rng.uniform(0, 0.4) * _generate_fractal(rng, 8)))
    gray += rng.uniform(0, 12) * generate_noise(rng, rng.uniform(1, 2.5))
    return np.dstack([gray] * 3)


def _generate_radiograph(rng):
    """Return fans of shaded bars, like fingers, ribs and teeth."""
    gray = rng.uniform(0, 90) + rng.uniform(0, 25) * generate_noise(rng, 60)
    for _ in range(rng.integers(1, 5)):
        (x, y), angle, width = rng.uniform(0, SIDE, 2), rng.uniform(0, 2 * np.pi), sample_log_uniform(rng, 1.2, 7)
        spread, length, level = rng.uniform(0, 0.45), width * rng.uniform(4, 14), rng.uniform(60, 230)
        for index in range(rng.integers(3, 9)):
            cosine, sine = np.cos(angle + index * spread), np.sin(angle + index * spread)
            along = ((_X - x) * cosine + (_Y - y) * sine) / (length * rng.uniform(0.8, 1.2))
            across = ((_Y - y) * cosine - (_X - x) * sine) / width - index * 3.2 * (1 - spread / 0.45)
            bar = np.exp(-np.square(np.square(across)) - np.square(np.square(np.square(2 * along - 1))))
            gray = np.maximum(gray, level * bar * (1.2 - 0.5 * along))
    return np.dstack([gray * (1 + rng.uniform(0.03, 0.2) * _generate_fractal(rng, 6))] * 3)


def _generate_endoscopy(rng):
    color = np.array([1, rng.uniform(0.35, 0.8), rng.uniform(0.1, 0.65)]) * rng.uniform(140, 270)
    shading = np.exp(0.3 * _generate_fractal(rng, rng.uniform(15, 70)) + rng.uniform(0, 0.12) * generate_noise(rng, 3))
    pixels = (
        color * shading[..., None] * (1 - _generate_ridges(rng, rng.uniform(8, 40))[..., None] * rng.uniform(0, 0.7, 3))
    )
    for _ in range(rng.integers(3)):  # highlights, debris and bubbles
        is_spot = rng.random() < 0.75
        alpha = _generate_spots(rng, rng.uniform(1.2, 6), rng.uniform(1.5, 3)) if is_spot else _generate_ridges(rng, 12)
        pixels += alpha[..., None] * (np.array([255, 255, rng.uniform(150, 255)]) - pixels)
    center = rng.uniform(0, SIDE, 2)
    for _ in range(rng.integers(25) if rng.random() < 0.5 else 0):  # foam
        (x, y), radius = center + rng.normal(0, 20, 2), sample_log_uniform(rng, 2, 16)
        distance = np.hypot(_X - x, (_Y - y) * rng.uniform(0.8, 1.3)) - radius
        rim = np.exp(-np.square(distance / rng.uniform(0.6, 1.5))) - 0.6 * np.exp(-np.square(distance / 1.5 + 1.3))
        pixels *= 1 + rng.uniform(-0.3, 0.9) * (rim * (1 + 0.6 * np.tanh((_X - x) / radius)))[..., None]
    return pixels * (_compute_radius(rng) < 1)[..., None] if rng.random() < 0.5 else pixels


def _generate_histology(rng):
    stroma = (_generate_fractal(rng, rng.uniform(4, 25), rng.uniform(1, 3)) + rng.uniform(-0.5, 1.5)).clip(0, 2)
    stroma += rng.uniform(0, 2) * _generate_ridges(rng, rng.uniform(5, 20))
    nuclei = _generate_spots(rng, rng.uniform(2, 9), rng.uniform(0.5, 2.2))
    stains = np.array([[0.15, 0.55, 0.3], [1.0, 1.4, 0.7]]) * rng.uniform(0.5, 1.5, (2, 3))
    return 245 * np.exp(-np.dstack([stroma, nuclei]) @ stains)


def _generate_shapes(rng):
    """Return overlapping filled shapes and grids of them, like buildings and foliage."""
    image = Image.new("RGB", (2 * SIDE, 2 * SIDE))
    draw, base = ImageDraw.Draw(image), rng.uniform(0, 255, 3)
    for size in np.sort(np.exp(rng.uniform(np.log(8), np.log(400), rng.integers(10, 120))))[::-1]:
        (x, y), (width, height) = rng.uniform(-20, 2 * SIDE, 2), size * rng.uniform(0.6, 1.4, 2)
        color = tuple((base + rng.normal(0, 60) + rng.normal(0, 25, 3)).clip(0, 255).astype(int).tolist())
        shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
        for index in range(rng.integers(3, 9) if rng.random() < 0.05 else 1):
            shape((x + 1.6 * index * width, y, x + (1.6 * index + 1) * width, y + height), color)
    return np.asarray(image.reduce(2)) + rng.uniform(0, 20) * _generate_fractal(rng, 6)[..., None]


def _crop_photograph(rng, photograph):
    side = min(*photograph.size, SIDE * sample_log_uniform(rng, 0.7, 6))
    x, y = (rng.uniform(0, length - side) for length in photograph.size)
    pixels = np.asarray(photograph.resize((SIDE, SIDE), Image.LANCZOS, box=(x, y, x + side, y + side)), np.float32)
    pixels = np.rot90(pixels, rng.choice([0, 0, 0, 1, 2, 3]))[
        ..., rng.permutation(3) if rng.random() < 0.8 else [1, 1, 1]
    ]
    pixels = 255 - pixels if rng.random() < 0.2 else pixels
    return (pixels - pixels.mean()) * sample_log_uniform(rng, 0.8, 2.2) + pixels.mean() + rng.uniform(-50, 30)


def generate_background(rng, photographs):
    """Return a random RGB image (SIDE, SIDE, 3) from 0 to 255. `photographs` are Pillow images without text."""
    generators = {
        _generate_ultrasound: 0.16,
        _generate_tomogram: 0.15,
        _generate_radiograph: 0.05,
        _generate_endoscopy: 0.15,
        _generate_histology: 0.04,
        _generate_shapes: 0.04,
        lambda rng: _crop_photograph(rng, photographs[rng.integers(len(photographs))]): 0.38,
        lambda rng: np.full((SIDE, SIDE, 3), rng.choice([0, 0, 20, 128, 255])): 0.03,
    }
    generate = list(generators)[rng.choice(len(generators), p=list(generators.values()))]
    return generate(rng).clip(0, 255).astype(np.float32)
