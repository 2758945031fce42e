"""A pydicom decoder plugin on imagecodecs. GDCM fails on some such files, and pydicom's own RLE decoder is slow."""

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

_PLUGIN_NAME = "visword"
_MONOCHROME_JPEG_SYNTAXES = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_DECODERS = {
    **dict.fromkeys(_MONOCHROME_JPEG_SYNTAXES, "jpeg8_decode"),
    **{syntax: "jpeg2k_decode" for syntax in uid.JPEG2000TransferSyntaxes if "MC" not in syntax.keyword},
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    uid.RLELossless: "dicomrle_decode",
}
DECODER_DEPENDENCIES = dict.fromkeys(_DECODERS, ("imagecodecs",))  # this name and `is_available` are pydicom's API


def is_available(syntax: str) -> bool:
    """Return whether this plugin decodes the transfer syntax `syntax`."""
    return syntax in _DECODERS


def decode_frame(data: bytes, runner: DecodeRunner) -> bytearray:
    """Decode the compressed frame `data`, and report its layout to pydicom's `runner`."""
    decode = getattr(imagecodecs, _DECODERS[runner.transfer_syntax])
    if runner.transfer_syntax == uid.RLELossless:
        runner.set_option("planar_configuration", 1)
        return bytearray(decode(data, np.dtype(f"<u{runner.bits_allocated // 8}")))
    frame = decode(data)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    is_planar = frame.ndim == 3 and frame.shape[2] != runner.samples_per_pixel
    runner.set_option("planar_configuration", int(is_planar))
    return bytearray(frame.tobytes())


def list_plugins(syntax: str, samples_per_pixel: int) -> list[str]:
    """Return the plugins to try for `syntax` with `samples_per_pixel`. "" lets pydicom try all that it has."""
    is_supported = is_available(syntax) and (samples_per_pixel == 1 or syntax not in _MONOCHROME_JPEG_SYNTAXES)
    return [_PLUGIN_NAME, ""] if is_supported else [""]


for _syntax in _DECODERS:
    get_decoder(_syntax).add_plugin(_PLUGIN_NAME, (__name__, decode_frame.__name__))
