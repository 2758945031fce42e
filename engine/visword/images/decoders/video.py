"""Video through PyAV, as a player displays it."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from visword.images.decoders.file_cache import get_cached
from visword.images.decoders.request import FrameRequest
from visword.images.decoders.video_frames import FrameDecoder, Origin, TimedFrame
from visword.images.decoders.video_index import VideoIndex, build_index, read_packets, seek_packets
from visword.images.pixels import DecodedImage, check_image_size, compute_display_size
from visword.numerics.arrays import PixelArray

# Self-contained formats only. FFmpeg's playlist formats would open other files and URLs.
_ALLOWED_CONTAINERS = "mov,mp4,avi,matroska,webm,mpeg,mpegvideo,mpegts,asf,flv,h264,hevc"
_IDENTITY = (1, 0, 0, 1)


def decode_video(file: BinaryIO, request: FrameRequest, frame_rate: float | None = None) -> Iterator[DecodedImage]:
    """Yield the frames of `file` for `request`. `frame_rate` applies if the stream has no timestamps."""
    with _open_container(file) as container:
        stream = container.streams.video[0]
        check_image_size(stream.codec_context.width, stream.codec_context.height, stream.frames)
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        origin = FrameDecoder(container, frame_rate).find_origin(read_packets(container))
    matrix, reformatter = _read_display_matrix(origin.frame), VideoReformatter()
    for frame, number, seconds in _decode_range(file, request, origin, frame_rate):
        check_image_size(frame.width, frame.height, number + 1)
        width, height = compute_display_size(frame.width, frame.height, pixel_aspect)
        scale = min(1, request.min_side / min(width, height)) if request.min_side else 1
        scaled = reformatter.reformat(frame, round(width * scale), round(height * scale), "rgb24", interpolation="AREA")
        size = (height, width) if _is_transposing(matrix) else (width, height)
        yield DecodedImage(
            _apply_display_matrix(np.asarray(scaled.to_ndarray(), np.uint8), matrix), size, number, round(seconds, 3)
        )


def _decode_range(
    file: BinaryIO, request: FrameRequest, origin: Origin, frame_rate: float | None
) -> Iterator[TimedFrame]:
    frames, index = request.select_frames(), None
    if request.partition_count > 1 or (request.start and origin.is_seekable):
        index = get_cached(file, "video index", lambda: _build_file_index(file))
        frames = request.select_frames(index.packet_count - origin.hidden_count)
    if not frames:
        return
    is_last_partition = request.partition_index == request.partition_count - 1
    with contextlib.ExitStack() as stack:
        container = stack.enter_context(_open_container(file))
        should_seek = index and frames.start and origin.is_seekable
        packets = seek_packets(container, index, frames.start + origin.hidden_count) if index and should_seek else None
        if should_seek and not packets:
            container = stack.enter_context(_open_container(file))
        decoder = FrameDecoder(container, frame_rate)
        for timed in decoder.decode_frames(packets or read_packets(container), origin):
            if timed.number >= frames.stop and not is_last_partition:
                break
            if timed.number >= frames.start:
                yield timed
    damaged = [number - origin.hidden_count for number in decoder.damaged_numbers]
    damaged = [number for number in damaged if number in frames]
    if damaged and request.report_damage:
        request.report_damage(
            f"damaged packets: {len(damaged):,}, the first at frame {damaged[0]:,}; their frames are left out"
        )


@contextlib.contextmanager
def _open_container(file: BinaryIO) -> Iterator[InputContainer]:
    file.seek(0)
    with av.open(file, "r", container_options={"format_whitelist": _ALLOWED_CONTAINERS}) as container:
        if not container.streams.video:
            raise ValueError("it has no video stream")
        yield container


def _build_file_index(file: BinaryIO) -> VideoIndex:
    with _open_container(file) as container:
        return build_index(container)


def _read_display_matrix(frame: av.VideoFrame) -> tuple[int, ...]:
    """Return (a, b, c, d), which display the pixel at (x, y) at (a x + c y, b x + d y)."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return _IDENTITY if data is None else tuple(np.frombuffer(bytes(data), np.int32)[[0, 1, 3, 4]].tolist())


def _is_transposing(matrix: tuple[int, ...]) -> bool:
    return abs(matrix[1]) > abs(matrix[0])


def _apply_display_matrix(pixels: PixelArray, matrix: tuple[int, ...]) -> PixelArray:
    a, b, c, d = matrix
    if _is_transposing(matrix):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])
