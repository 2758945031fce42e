import av
import numpy as np
import pytest

from support.images import generate_scene, write_video
from visword.images.decoders import video_frames
from visword.images.decoders.request import FrameRequest
from visword.images.decoding import decode_frames, decode_image

SCENE = generate_scene(0, size=(320, 256))
FRAMES = [np.ascontiguousarray(SCENE[:, 4 * index : 4 * index + 64]) for index in range(60)]
OPEN_GOP = {"x264-params": "keyint=10:min-keyint=10:open-gop=1:bframes=3:b-adapt=0:scenecut=0"}
ENCODINGS = {
    "closed.mp4": ("libx264", {"g": "10"}),
    "open.mp4": ("libx264", OPEN_GOP),
    "open.mkv": ("libx264", OPEN_GOP),
    "open.mts": ("libx264", OPEN_GOP),
    "hevc.mp4": ("libx265", {"x265-params": "keyint=10:log-level=none"}),
    "reordered.avi": ("mpeg4", {"g": "10", "bf": "2"}),
    "program.mpg": ("mpeg2video", {"g": "10", "bf": "2", "qmin": "1", "qmax": "1"}),
    "vp9.webm": ("libvpx-vp9", {"g": "10", "cpu-used": "8", "deadline": "realtime"}),
}


def summarize_images(images):
    return [(image.frame, image.seconds, image.pixels.tobytes()) for image in images]


@pytest.mark.parametrize("name", ENCODINGS)
def test_seeks_and_partitions_give_the_frames_of_a_full_pass(tmp_path, name, monkeypatch):
    codec, options = ENCODINGS[name]
    path = write_video(tmp_path / name, FRAMES, codec, **options)
    images = list(decode_frames(path))
    assert [image.frame for image in images] == list(range(60))
    assert max(np.abs(image.pixels - frame.astype(int)).mean() for image, frame in zip(images, FRAMES, strict=True)) < 5
    assert np.diff([image.seconds for image in images]) == pytest.approx(images[1].seconds, abs=0.002)
    partitions = [decode_frames(path, FrameRequest(partition_index=index, partition_count=3)) for index in range(3)]
    assert [item for partition in partitions for item in summarize_images(partition)] == summarize_images(images)
    assert summarize_images(decode_image(path, frame=index) for index in range(0, 60, 3)) == summarize_images(
        images[::3]
    )

    numbers, record_packet = set(), video_frames.FrameDecoder._record_packet
    monkeypatch.setattr(video_frames, "_MAX_REORDERED_PACKETS", 0)
    monkeypatch.setattr(
        video_frames.FrameDecoder,
        "_record_packet",
        lambda self, packet: numbers.add(packet.number) or record_packet(self, packet),
    )
    decode_image(path, frame=59)
    assert not numbers.intersection(range(8, 25))


def test_a_damaged_packet_costs_its_frame_and_is_reported(tmp_path):
    path = write_video(tmp_path / "a.mp4", FRAMES, "libx264", g="10", bf="0")
    with av.open(path) as container:
        position = list(container.demux(video=0))[25].pos
    data = bytearray(path.read_bytes())
    data[position : position + 4] = b"\x7f" * 4
    damages = []
    images = list(decode_frames(bytes(data), FrameRequest(report_damage=damages.append)))
    assert [image.frame for image in images] == [index for index in range(60) if index != 25]
    assert damages == ["damaged packets: 1, the first at frame 25; their frames are left out"]
    assert summarize_images([decode_image(bytes(data), frame=41)]) == summarize_images([images[40]])


def test_times_increase_across_joined_and_cut_recordings(tmp_path):
    data = write_video(tmp_path / "a.mts", FRAMES, "libx264", g="10").read_bytes()
    times = [image.seconds for image in decode_frames(data * 3)]
    assert times == pytest.approx(np.arange(180) / 5)
    assert decode_image(data * 3, frame=175).seconds == 35
    cut = data[len(data) // 188 // 4 * 188 :]
    images = list(decode_frames(cut))
    assert [image.frame for image in images] == list(range(len(images)))
    assert summarize_images([decode_image(cut, frame=len(images) - 1)]) == summarize_images(images[-1:])


@pytest.mark.parametrize(
    ("rotation", "is_mirrored", "expected"),
    [
        (0, True, np.fliplr),
        (90, False, np.rot90),
        (180, False, lambda pixels: pixels[::-1, ::-1]),
        (-90, True, lambda pixels: pixels.swapaxes(0, 1)),
    ],
)
def test_the_display_matrix_and_the_sample_aspect_ratio_apply(tmp_path, rotation, is_mirrored, expected):
    scene = generate_scene(0, size=(128, 64))
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 5, width=64, height=64)
        stream.codec_context.sample_aspect_ratio = 2
        stream.set_display_rotation(rotation, hflip=is_mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(scene[:, ::2]), "rgb24")))
        container.mux(stream.encode())
    image = decode_image(tmp_path / "a.mp4")
    assert image.size == expected(scene).shape[1::-1]
    assert np.abs(image.pixels - expected(scene).astype(int)).mean() < 6
