"""The hand-crafted extractors written with scikit-image, as references for the compiled ones."""

import numpy as np
from skimage import color, feature, io, segmentation, transform, util


def load_image(path):
    pixels = io.imread(path)
    return color.gray2rgb(pixels) if pixels.ndim == 2 else pixels[..., :3]


def extract_salient(rgb, *, segments=320, rho=0.25):
    """Algorithm 7.1 of the thesis. Return the descriptors, and their (x, y) from 0 to 1."""
    lab = color.rgb2lab(rgb)
    superpixels = segmentation.slic(rgb, n_segments=segments, compactness=10, start_label=0)
    scale = max(rgb.shape[:2]) / 336
    a = np.ascontiguousarray(lab[..., 1])
    # SURF's detector: the determinant of Hessian by box filters.
    hessian = np.max([feature.hessian_matrix_det(a, sigma * scale) for sigma in (3, 5, 7)], axis=0)
    keypoints = feature.peak_local_max(hessian, min_distance=2, threshold_abs=0.01)  # strongest first

    is_black, radius = lab[..., 0] < 8, round(9 * scale)
    strongest = {}
    for y, x in keypoints:
        window = is_black[max(0, y - radius) : y + radius + 1, max(0, x - radius) : x + radius + 1]
        if window.mean() <= rho:
            strongest.setdefault(superpixels[y, x], (y, x))

    descriptors, positions = [], []
    for superpixel, (y, x) in strongest.items():
        colors = lab[superpixels == superpixel]
        descriptors.append([*lab[y, x], *colors.min(axis=0), *colors.max(axis=0)])
        positions.append([x / rgb.shape[1], y / rgb.shape[0]])
    return np.reshape(descriptors, (-1, 9)), np.reshape(positions, (-1, 2))


def compute_weakly_channels(rgb):
    """Return the 15 channels of Wang et al., each from 0 to 1."""
    r, g, b = np.moveaxis(util.img_as_float(rgb), -1, 0)
    l1_norm, l2_norm = r + g + b + 1e-6, np.sqrt(r * r + g * g + b * b) + 1e-6
    codes = feature.local_binary_pattern(util.img_as_ubyte(color.rgb2gray(rgb)), 8, 1, "uniform")
    return [
        l1_norm / 3,
        *np.moveaxis(color.rgb2hsv(rgb), -1, 0),
        *(r / l2_norm, g / l2_norm, b / l2_norm),
        *(r / l1_norm, g / l1_norm),
        (codes + 0.5) / 16,
        *((r - g + 1) / 2, (r + g - 2 * b + 2) / 4),
        *(r, g, b),
    ]


def extract_weakly(rgb, *, segments=320):
    superpixels = segmentation.slic(rgb, n_segments=segments, compactness=10, start_label=0)
    channels = compute_weakly_channels(rgb)
    descriptors = []
    for superpixel in np.unique(superpixels):
        mask = superpixels == superpixel
        descriptors.append(
            np.concatenate([np.histogram(channel[mask], 16, (0, 1))[0] / mask.sum() for channel in channels])
        )
    return np.array(descriptors)


def extract_lbp(rgb, *, grid=8):
    gray = util.img_as_ubyte(transform.resize(color.rgb2gray(rgb), (128, 128), anti_aliasing=True))
    codes = feature.local_binary_pattern(gray, 8, 1, "nri_uniform")
    cells = util.view_as_blocks(codes, (128 // grid, 128 // grid)).reshape(grid * grid, -1)
    return np.array([np.sqrt(np.histogram(cell, 59, (0, 59))[0] / cell.size) for cell in cells])


def extract_patches(rgb, *, size=9, step=3):
    gray = transform.resize(color.rgb2gray(rgb), (64, 64), anti_aliasing=True)
    descriptors = []
    for row in util.view_as_windows(gray, size, step):
        for patch in row:
            descriptors.append((patch - patch.mean()).ravel() / (patch.std() + 0.02))
    return np.array(descriptors)
