"""Decoding video packets to frames whose numbers and times do not depend on where decoding started."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import av
from av.container import InputContainer

from visword.images.decoders.video_index import NumberedPacket, get_format_name

_DEFAULT_FRAME_RATE = 25
_MAX_REORDERED_PACKETS = 32


class Origin(NamedTuple):
    """A video's first `frame`, its `time` in seconds, and the `hidden_count` packets that are never shown before it."""

    frame: av.VideoFrame
    time: float
    hidden_count: int

    @property
    def is_seekable(self) -> bool:
        """Whether a packet is a frame. Interlaced video may store each field in its own."""
        return not self.frame.interlaced_frame


class TimedFrame(NamedTuple):
    """A `frame`, with its `number` and its time in `seconds` from the first."""

    frame: av.VideoFrame
    number: int
    seconds: float


class FrameDecoder:
    """Decodes the video of `container`, at `frame_rate` where it has no timestamps.

    Attributes:
        damaged_numbers: The packets that could not be decoded.
    """

    def __init__(self, container: InputContainer, frame_rate: float | None) -> None:
        self._stream = container.streams.video[0]
        self._frame_rate = frame_rate or float(self._stream.guessed_rate or _DEFAULT_FRAME_RATE)
        # AVI has the times of decoding, which differ from those of display if frames are reordered.
        self._has_times = get_format_name(container) != "avi" or not self._stream.codec_context.has_b_frames
        self._times: dict[int, float] = {}
        self._keyframe_numbers: deque[int] = deque()
        self.damaged_numbers: list[int] = []

    def find_origin(self, packets: Iterator[NumberedPacket]) -> Origin:
        """Decode the first frame of `packets`, which begin at the start of the video."""
        frame = next(self._decode_packets(packets), None)
        if frame is None:
            raise ValueError("it has no decodable frame")
        first_number = frame.pts or 0
        for numbered in itertools.islice(packets, _MAX_REORDERED_PACKETS):
            self._record_packet(numbered)
        if (time := self._times.get(first_number)) is None:
            return Origin(frame, 0, first_number - len(self.damaged_numbers))
        # Such packets precede the first keyframe of a stream that was cut, or an edit list hides them.
        hidden = {number for number, other in self._times.items() if other < time} - set(self.damaged_numbers)
        return Origin(frame, time, len(hidden))

    def decode_frames(self, packets: Iterator[NumberedPacket], origin: Origin) -> Iterator[TimedFrame]:
        """Yield the frames of `packets`. A damaged packet keeps its number, and each keyframe restores the count."""
        next_number, counted_damage, anchor = 0, 0, (0, 0.0)
        for frame in self._decode_packets(packets):
            packet_number = frame.pts or 0
            while self._keyframe_numbers and self._keyframe_numbers[0] <= packet_number:
                keyframe_number = self._keyframe_numbers.popleft()
                if origin.is_seekable:
                    next_number = max(next_number, keyframe_number - origin.hidden_count)
                    counted_damage = sum(number < keyframe_number for number in self.damaged_numbers)
            while counted_damage < len(self.damaged_numbers) and self.damaged_numbers[counted_damage] < packet_number:
                next_number, counted_damage = next_number + 1, counted_damage + 1
            # FFmpeg guesses the timestamps that a program stream omits, and sometimes too early.
            if (time := self._times.pop(packet_number, None)) is not None and time - origin.time > anchor[1]:
                anchor = (next_number, time - origin.time)
            yield TimedFrame(frame, next_number, anchor[1] + (next_number - anchor[0]) / self._frame_rate)
            next_number += 1

    def _decode_packets(self, packets: Iterator[NumberedPacket]) -> Iterator[av.VideoFrame]:
        """Yield frames whose `pts` is the number of their packet."""
        codec = self._stream.codec_context
        for numbered in packets:
            self._record_packet(numbered)
            numbered.packet.pts = numbered.number
            try:
                yield from codec.decode(numbered.packet)
            except av.FFmpegError:
                self.damaged_numbers.append(numbered.number)
        yield from codec.decode(None)

    def _record_packet(self, numbered: NumberedPacket) -> None:
        packet, number, time_offset = numbered
        if packet.is_keyframe:
            self._keyframe_numbers.append(number)
        if self._has_times and packet.pts is not None and self._stream.time_base:
            self._times[number] = float((packet.pts + time_offset) * self._stream.time_base)
