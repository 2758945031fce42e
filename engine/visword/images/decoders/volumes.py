"""NIfTI and NRRD volumes, as axial slices from the feet up, with the patient's front on top and right on the left."""

import bz2
import gzip
import io
import logging
import math
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, cast

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from visword.images.decoders.compression import check_decompressed_size, read_decompressed
from visword.images.decoders.file_cache import get_cached
from visword.images.decoders.request import FrameRequest
from visword.images.formats import read_start
from visword.images.intensity import DisplayRange, convert_to_rgb, estimate_range, sample_indices, sample_values
from visword.images.pixels import DecodedImage, check_image_size, create_square_pixel_image
from visword.numerics.arrays import FloatArray, NumericArray

_NIFTI_2_HEADER_BYTES = 540
_NRRD_DECOMPRESSORS: dict[str, Callable[[BinaryIO], io.BufferedIOBase]] = {
    **dict.fromkeys(("gz", "gzip"), lambda file: gzip.GzipFile(fileobj=file)),
    **dict.fromkeys(("bz2", "bzip2"), bz2.BZ2File),
}
_NRRD_COLOR_KINDS = ("RGB-color", "RGBA-color", "3-color", "vector")
_LPS = "left-posterior-superior"

logging.getLogger("nibabel").setLevel(logging.CRITICAL)


class Volume(NamedTuple):
    """`slices` (volumes, depth, height, width, channels) of pixels with `pixel_aspect`, and their `display_range`."""

    slices: NumericArray
    pixel_aspect: float
    display_range: DisplayRange | None

    @property
    def nbytes(self) -> int:
        """Its size in a cache."""
        return self.slices.nbytes


def decode_nifti(file: BinaryIO, request: FrameRequest) -> Iterator[DecodedImage]:
    """Yield the slices of the NIfTI `file` for `request`."""
    return _decode_volume(get_cached(file, "volume", lambda: _load_nifti(file)), request)


def decode_nrrd(file: BinaryIO, request: FrameRequest) -> Iterator[DecodedImage]:
    """Yield the slices of the NRRD `file` for `request`."""
    return _decode_volume(get_cached(file, "volume", lambda: _load_nrrd(file)), request)


def _decode_volume(volume: Volume, request: FrameRequest) -> Iterator[DecodedImage]:
    depth = volume.slices.shape[1]
    frame_count = len(volume.slices) * depth
    for index in request.select_frames(frame_count):
        samples = np.ascontiguousarray(volume.slices[divmod(index, depth)])
        image = create_square_pixel_image(convert_to_rgb(samples, volume.display_range), volume.pixel_aspect)
        image.samples = samples
        if frame_count > 1:
            image.frame, image.central_frame = index, depth // 2
        yield image


def _load_nifti(file: BinaryIO) -> Volume:
    import nibabel

    if read_start(file)[1]:
        file = cast(BinaryIO, gzip.GzipFile(fileobj=file))
    header_size = file.read(4)
    is_nifti_2 = _NIFTI_2_HEADER_BYTES in (int.from_bytes(header_size, order) for order in ("little", "big"))
    image_class = nibabel.Nifti2Image if is_nifti_2 else nibabel.Nifti1Image
    file.seek(0)
    image = image_class.from_file_map(image_class.make_file_map({"image": cast(io.IOBase, file)}), mmap=False)
    check_decompressed_size(math.prod(image.shape) * image.get_data_dtype().itemsize)
    proxy = image.dataobj
    try:
        array = proxy.get_unscaled()
    except (OSError, EOFError):
        raise ValueError("the volume is truncated or corrupt; copy it again") from None
    array = _reshape_to_volumes(array, 3)
    channels = structured_to_unstructured(array) if array.dtype.names else array[..., None]
    return _orient_volume(channels, image.affine[:3, :3], float(proxy.slope), float(proxy.inter))


def _load_nrrd(file: BinaryIO) -> Volume:
    import nrrd

    header = nrrd.read_header(iter(file.readline, b""))
    if "data file" in header or "datafile" in header:
        raise ValueError("a NRRD header whose data is in another file is not read; save it as one .nrrd file")
    check_decompressed_size(math.prod(header["sizes"].tolist()))
    decompress = _NRRD_DECOMPRESSORS.get(header["encoding"])
    data = read_decompressed(decompress(file) if decompress else file)
    array = nrrd.read_data(header | ({"encoding": "raw"} if decompress else {}), data)
    kinds = header.get("kinds") or ["domain"] * array.ndim
    directions = header.get("space directions")
    if directions is None:
        spacings = np.nan_to_num(header.get("spacings", np.ones(array.ndim)), nan=1)
        axes = [axis for axis, kind in enumerate(kinds) if kind in ("domain", "space")][:3]
        vectors = np.diag(spacings[axes])
    else:
        axes = [axis for axis, vector in enumerate(directions) if vector is not None and np.isfinite(vector).all()][:3]
        vectors = np.array([directions[axis][:3] for axis in axes])
    matrix = np.eye(3)
    matrix[: vectors.shape[1], : len(axes)] = vectors.T
    space = str(header.get("space", _LPS)).lower()
    initials = [word[0] for word in space.split("-")] if "-" in space else list(space)
    if initials[0] not in "lr":  # not anatomical
        initials = list("lps")
    matrix *= np.array([[1 if initial in "ras" else -1] for initial in initials[:3]])
    array = np.moveaxis(array, axes, range(len(axes)))
    array = _reshape_to_volumes(array, len(axes))
    is_color = not set(kinds).isdisjoint(_NRRD_COLOR_KINDS) and array.shape[3] in (3, 4) and array.dtype == np.uint8
    return _orient_volume(array[..., None, :] if is_color else array[..., None], matrix, 1, 0)


def _reshape_to_volumes(array: NumericArray, spatial_axis_count: int) -> NumericArray:
    """Return `array`, whose first `spatial_axis_count` axes are in space, as (i, j, k, all other axes)."""
    shape = (*array.shape[:spatial_axis_count], 1, 1)[:3]
    return array.reshape((*shape, -1), order="F")


def _orient_volume(array: NumericArray, matrix: FloatArray, slope: float, intercept: float) -> Volume:
    """Return `array` (i, j, k, volumes, channels), whose voxel steps are the columns of `matrix` in RAS coordinates.

    A value is `slope` × the stored one + `intercept`.
    """
    from nibabel import orientations

    affine = np.eye(4)
    affine[:3, :3] = matrix
    orientation = orientations.io_orientation(affine)
    if np.isnan(orientation).any():
        raise ValueError("the volume's orientation matrix is singular; export it again")
    array = np.abs(array) if array.dtype.kind == "c" else array.astype(array.dtype.newbyteorder("="), copy=False)
    array = orientations.apply_orientation(array, orientation)[::-1, ::-1]
    spacings = np.linalg.norm(matrix, axis=0)[np.argsort(orientation[:, 0])]
    axes = [2, 1, 0]  # depth, rows, columns
    if array.shape[2] > 1 and 1 in array.shape[:2]:  # a single sagittal or coronal slice, with the head on top
        array, axes = array[:, :, ::-1], [0, 2, 1] if array.shape[0] == 1 else [1, 2, 0]
    slices = array.transpose(3, *axes, 4)
    check_image_size(slices.shape[3], slices.shape[2], frame_count := slices.shape[0] * slices.shape[1])
    display_range = None
    if slices.shape[4] == 1:
        samples = (sample_values(slices[divmod(index, slices.shape[1])]) for index in sample_indices(frame_count))
        low, high = estimate_range(values * slope + intercept for values in samples)
        display_range = ((low - intercept) / slope, (high - intercept) / slope)
    return Volume(slices, spacings[axes[2]] / spacings[axes[1]], display_range)
