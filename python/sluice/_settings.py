"""Keywords as the text that every other part of Sluice reads."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping

# A smaller number is more likely a slip for gigabytes or percent, and the library refuses it.
_LEAST_BYTES = 1 << 20


def _value_text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if _LEAST_BYTES <= number < float("inf"):
            return f"{int(number)}B"
        return f"{number:.12f}".rstrip("0").rstrip(".")
    return "none" if value is None else str(value)


def as_text(settings: Mapping[str, object]) -> str:
    items = []
    for key, value in settings.items():
        text = _value_text(value)
        if key == "trace" and text.strip().lower() not in ("", "none"):
            # Workers may have another working directory.
            text = os.path.join(os.getcwd().replace("%", "%%"), os.path.expanduser(text))
        if '"' in text:
            raise ValueError(f"{key}: {text!r} may not hold a double quote")
        items.append(f'{key}="{text}"')
    return ",".join(items)
