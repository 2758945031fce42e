import imagecodecs
import numpy as np
import pytest

from support.images import encode_jpeg, generate_scene, write_clip
from visword import ImageError
from visword.images.decoding import decode_frames, decode_image
from visword.images.isolation import DecoderPool


def test_another_process_gives_the_same_frames_and_errors(tmp_path, monkeypatch):
    data, pool = write_clip(tmp_path / "a.mp4", range(3)).read_bytes(), DecoderPool()
    expected = [image.pixels.tobytes() for image in decode_frames(data)]
    monkeypatch.delattr("visword.images.decoding._decode_source")
    assert decode_image(pool.wrap_file(data), frame=1).pixels.tobytes() == expected[1]
    with pytest.raises(ImageError, match="not an image"):
        decode_image(pool.wrap_file(b"text"))
    assert [image.pixels.tobytes() for image in decode_frames(pool.wrap_file(data))] == expected


@pytest.mark.parametrize(
    ("limits", "cause"), [({"timeout": 0.2}, "over 0.2 s"), ({"max_memory_bytes": 250 << 20}, "over 250 MiB")]
)
def test_a_file_past_a_limit_is_refused_and_the_next_is_read(limits, cause):
    pool = DecoderPool(**limits)
    with pytest.raises(ImageError, match=cause):
        decode_image(pool.wrap_file(imagecodecs.png_encode(np.zeros((12_000, 12_000), np.uint8), level=1)))
    assert decode_image(pool.wrap_file(encode_jpeg(generate_scene(0)))).size == (200, 200)
