"""Text as users save it."""

import codecs


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 with its byte order mark, as Windows writes it."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors)
