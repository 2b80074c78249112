import struct
import zlib


def _encode_chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


_CHUNKS = (
    b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0),
    b"IDAT" + zlib.compress(b"\0\xff\0\0"),
    b"IEND",
)
PNG = b"\x89PNG\r\n\x1a\n" + b"".join(map(_encode_chunk, _CHUNKS))  # one red pixel


def build_png(width, height):
    """Return a black image with one bit for each pixel."""
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(bytes((1 + (width + 7) // 8) * height)),
        b"IEND",
    )
    return PNG[:8] + b"".join(map(_encode_chunk, chunks))
