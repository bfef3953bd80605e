"""Read a request's body within the stated limit."""

import zlib

from starlette.exceptions import HTTPException
from starlette.requests import Request

from lanemeter.schemas.limits import MAX_EVENT_BYTES

_GZIP = zlib.MAX_WBITS | 16


async def read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"the body is larger than {MAX_EVENT_BYTES // 2**20} MiB, decompressed")
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "the only content encoding is gzip")
    if int(request.headers.get("content-length", 0)) > MAX_EVENT_BYTES:
        raise too_large
    body = bytearray()
    member = zlib.decompressobj(_GZIP)
    try:
        async for piece in request.stream():
            while piece and encoding == "gzip" and len(body) <= MAX_EVENT_BYTES:
                member = zlib.decompressobj(_GZIP) if member.eof else member
                body += member.decompress(piece, MAX_EVENT_BYTES + 1 - len(body))
                piece = member.unused_data
            body += piece
            if len(body) > MAX_EVENT_BYTES:
                raise too_large
    except zlib.error:
        raise HTTPException(400, "the body is not valid gzip") from None
    if encoding == "gzip" and not member.eof:
        raise HTTPException(400, "the gzip body is cut short")
    return bytes(body)
