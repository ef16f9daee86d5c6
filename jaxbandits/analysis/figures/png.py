"""A figure as pixels, and as a PNG file.

Pillow tries every filter on every row, which takes five times as long as compressing them, and
hardly shrinks a figure of flat colours. It has no option to skip that.
"""

import io
import struct
import zlib

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {"RGB": 2, "RGBA": 6}
_INCHES_IN_A_METRE = 39.37
_LEVEL = 3
"""The highest of zlib's quick levels."""


def picture(figure: Figure, dpi: float) -> Image.Image:
    """Draw a figure that is `laid_out` at this `dpi`."""
    figure.savefig(buffer := io.BytesIO(), format="rgba", dpi=dpi)
    size = figure.canvas.get_width_height(physical=True)
    return Image.frombuffer("RGBA", size, buffer.getvalue())


def encode(image: Image.Image, dpi: float) -> bytes:
    """Return the PNG of a `picture`. Other threads can run while it is compressed."""
    density = round(dpi * _INCHES_IN_A_METRE)
    mode = "RGB" if image.getchannel("A").getextrema() == (255, 255) else "RGBA"
    pixels = np.frombuffer(image.tobytes("raw", mode), np.uint8).reshape(image.height, -1)
    rows = np.pad(pixels, [(0, 0), (1, 0)])  # The 0 says that a row has no filter.
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", *image.size, 8, _COLOUR_TYPES[mode], 0, 0, 0),
        b"pHYs": struct.pack(">IIB", density, density, 1),
        b"IDAT": zlib.compress(rows.data, _LEVEL),
        b"IEND": b"",
    }
    return _SIGNATURE + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )
