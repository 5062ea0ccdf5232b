"""Pictures, as models take them."""

import base64
from collections.abc import Iterable

LARGEST = 3_750_000  # in base64 that is the 5 MB at which some providers stop
_MOST_AT_ONCE = 4
# How each kind begins, in base64.
_KINDS = {"iVBORw0KGg": "png", "/9j/": "jpeg", "R0lGOD": "gif", "UklGR": "webp"}
SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def showable(encoded: Iterable[str]) -> tuple[str, ...]:
    """As data addresses, less whatever is too large or no picture."""
    fitting = (data for data in encoded if len(data) * 3 // 4 <= LARGEST)
    found = [f"data:image/{kind};base64,{d}" for d in fitting for start, kind in _KINDS.items() if d.startswith(start)]
    return tuple(found[:_MOST_AT_ONCE])


def of_file(content: bytes) -> tuple[str, ...]:
    return showable([base64.b64encode(content).decode()])
