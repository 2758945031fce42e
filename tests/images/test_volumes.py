import itertools

import nibabel
import nrrd
import numpy as np
import pytest

from support.images import generate_scene, write_dicom
from visword import ImageError
from visword.images.decoding import decode_frames, decode_image

# (slices from the feet, rows from the front, columns from the right), as DICOM stores an axial series
SLICES = np.stack([generate_scene(seed, size=(40, 24))[..., 1].astype(np.int16) * 5 for seed in range(5)])
LPS_STEPS = np.array([[0, 0, 3], [0, 2, 0], [1, 0, 0]])  # millimeters along each axis of `SLICES`


def read_slices(source):
    return np.array([image.pixels for image in decode_frames(source)])


def test_every_storage_order_gives_the_slices_of_the_dicom_series(tmp_path):
    expected = read_slices(write_dicom(tmp_path / "series.dcm", SLICES, PixelSpacing=[2, 1]))
    assert expected.shape == (5, 48, 40, 3)
    rng = np.random.default_rng(0)
    for number, order in enumerate(itertools.permutations(range(3))):
        signs = rng.choice([-1, 1], 3)
        array = SLICES.transpose(order)[:: signs[0], :: signs[1], :: signs[2]]
        steps = LPS_STEPS[list(order)] * signs[:, None]
        affine = nibabel.affines.from_matvec((steps * [-1, -1, 1]).T.astype(float))
        image_class, suffix = (nibabel.Nifti1Image, ".nii.gz") if number % 2 else (nibabel.Nifti2Image, ".nii")
        nibabel.save(image_class(array, affine), nifti := tmp_path / f"{number}{suffix}")
        header = {
            "space": "left-posterior-superior",
            "space directions": steps,
            "encoding": ["raw", "gzip"][number % 2],
        }
        nrrd.write(str(tmp_path / f"{number}.nrrd"), array, header)
        assert np.array_equal(read_slices(nifti), expected)
        assert np.array_equal(read_slices((tmp_path / f"{number}.nrrd").read_bytes()), expected)
    assert decode_image(nifti).frame == 2


def test_a_ct_volume_has_the_soft_tissue_window_of_its_series(tmp_path):
    body = np.pad(SLICES // 10, ((0, 0), (8, 8), (8, 8)), constant_values=-1000)
    body[:, 10:13] = 900
    image = nibabel.Nifti1Image((body.T + 1024).astype(np.uint16), np.diag([-1, -1, 1, 1]))
    image.header.set_slope_inter(1, -1024)
    series = write_dicom(tmp_path / "ct.dcm", body, WindowCenter=40, WindowWidth=400)
    assert np.array_equal(read_slices(image.to_bytes()), read_slices(series))


def test_time_points_follow_one_another():
    image = nibabel.Nifti1Image(np.stack([SLICES.T, SLICES.T // 2], axis=-1), np.eye(4))
    means = read_slices(image.to_bytes()).mean(axis=(1, 2, 3))
    assert (len(means), bool((means[5:] < means[:5]).all())) == (10, True)


def test_unreadable_volumes_are_refused_with_the_cause(tmp_path):
    image = nibabel.Nifti1Image(SLICES.T, np.eye(4))
    oversized = image.header.copy()
    oversized.set_data_shape((2000, 2000, 2000))
    for data, cause in (
        (image.to_bytes()[:2000], "truncated"),
        (oversized.binaryblock + bytes(100), "exceeds the limit"),
        (b"NRRD0004\ntype: uchar\ndimension: 1\nsizes: 9\nencoding: raw\ndata file: other.raw\n\n", "in another file"),
    ):
        with pytest.raises(ImageError, match=cause):
            decode_image(data)
