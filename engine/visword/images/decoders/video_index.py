"""The packets of a video stream in decoding order, from its start or from a keyframe."""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import av
from av.container import InputContainer

_INDEXED_FORMATS = ("mov", "avi")  # whose header lists every packet
_CONCATENABLE_FORMATS = ("mpegts", "mpeg")  # whose timestamps may restart
_BYTE_SEEK_FORMATS = (*_CONCATENABLE_FORMATS, "mpegvideo", "h264", "hevc")
_TIMED_FORMATS = ("mov", "matroska", "mpegts", "flv")  # which store every packet's time of display
_MAX_TIMESTAMP_GAP = 10  # seconds; as in FFmpeg, a longer one is a discontinuity


class NumberedPacket(NamedTuple):
    """A `packet`, its `number` in decoding order, and the `time_offset` that makes its timestamps continue."""

    packet: av.Packet
    number: int
    time_offset: int


class Keyframe(NamedTuple):
    """A packet's `number` and `time_offset`, its `timestamp` for a seek, and its `position` and `size` in bytes."""

    number: int
    time_offset: int
    timestamp: int
    position: int
    size: int


class VideoIndex(NamedTuple):
    """The `keyframes` of a stream, and its `packet_count`."""

    keyframes: list[Keyframe]
    packet_count: int


def get_format_name(container: InputContainer) -> str:
    """Return the first of FFmpeg's names for the format of `container`."""
    return container.format.name.split(",")[0]


def read_packets(container: InputContainer) -> Iterator[NumberedPacket]:
    """Yield the video packets of the newly opened `container`."""
    return _number_packets(container, _demux_packets(container), 0, 0)


def build_index(container: InputContainer) -> VideoIndex:
    """Return the index of the newly opened `container`. Unless its header has one, the whole file is read."""
    stream = container.streams.video[0]
    entries = stream.index_entries
    if get_format_name(container) in _INDEXED_FORMATS and len(entries) >= stream.frames > 0:
        keyframes = [
            Keyframe(number, 0, entry.timestamp, entry.pos, entry.size)
            for number, entry in enumerate(entries)
            if entry.is_keyframe
        ]
        return VideoIndex(keyframes, len(entries))
    keyframes, number = [], -1
    for packet, number, time_offset in read_packets(container):
        if packet.is_keyframe and packet.pos is not None:
            keyframes.append(Keyframe(number, time_offset, packet.pts or packet.dts or 0, packet.pos, packet.size))
    return VideoIndex(keyframes, number + 1)


def seek_packets(container: InputContainer, index: VideoIndex, number: int) -> Iterator[NumberedPacket] | None:
    """Return the packets of `container` from a keyframe of `index` that suffices for the frame `number`.

    None means that it must be read from the start. Its position is then undefined.
    """
    row = bisect.bisect(index.keyframes, number, key=lambda keyframe: keyframe.number) - 1
    if row < 1 or not (packets := _seek_keyframe(container, index.keyframes, row)):
        return None
    head = list(itertools.islice(packets, 2))
    first_pts, next_pts = head[0].packet.pts, head[-1].packet.pts
    has_ordered_pts = get_format_name(container) in _TIMED_FORMATS and first_pts is not None and next_pts is not None
    # In an open GOP, the frames after the keyframe in decoding order are shown before it, and need the previous GOP.
    if container.streams.video[0].codec_context.has_b_frames and not (has_ordered_pts and next_pts >= first_pts):  # type: ignore[operator]
        return _seek_keyframe(container, index.keyframes, row - 1) if row > 1 else None
    return itertools.chain(head, packets)


def _seek_keyframe(container: InputContainer, keyframes: list[Keyframe], row: int) -> Iterator[NumberedPacket] | None:
    """Seek to the keyframe before that in `row`, since a seek may land late or inside a packet, and read on to it."""
    previous, target = keyframes[row - 1], keyframes[row]
    try:
        if get_format_name(container) in _BYTE_SEEK_FORMATS:
            container.seek(previous.position, unsupported_byte_offset=True)
        else:
            container.seek(max(0, previous.timestamp), stream=container.streams.video[0])
    except av.FFmpegError:
        return None
    packets = _demux_packets(container)
    for packet in packets:
        if packet.pos is not None and packet.pos >= target.position:
            if packet.size == target.size:
                return _number_packets(container, itertools.chain([packet], packets), target.number, target.time_offset)
            if packet.pos > target.position + target.size:
                break
    return None


def _demux_packets(container: InputContainer) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(container.streams.video[0]) if packet.size)


def _number_packets(
    container: InputContainer, packets: Iterator[av.Packet], first_number: int, time_offset: int
) -> Iterator[NumberedPacket]:
    is_concatenable = get_format_name(container) in _CONCATENABLE_FORMATS
    max_gap = _MAX_TIMESTAMP_GAP / (container.streams.video[0].time_base or 1)
    last_dts = end_pts = None
    for number, packet in enumerate(packets, first_number):
        if is_concatenable and packet.dts is not None and packet.pts is not None:
            if last_dts is not None and end_pts is not None and not 0 <= packet.dts - last_dts <= max_gap:
                time_offset = end_pts - packet.pts
            last_dts, end_pts = packet.dts, max(end_pts or 0, packet.pts + time_offset + (packet.duration or 1))
        yield NumberedPacket(packet, number, time_offset)
