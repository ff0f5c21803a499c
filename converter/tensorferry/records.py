"""Result objects as JSON."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from typing import Any

from tensorferry.errors import CannotConvert, TensorferryError


def plain(value: Any) -> Any:
    """Named tuples become objects. JSON has no infinity or NaN, so those become the strings "inf" and "nan"."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    match value:
        case Mapping():
            return {str(key): plain(entry) for key, entry in value.items()}
        case list() | tuple():
            return [plain(entry) for entry in value]
        case float() if not math.isfinite(value):
            return str(value)
        case bytes():
            return value.decode(errors="backslashreplace")
        case complex() | os.PathLike():
            return str(value)
    return value


def error_record(error: TensorferryError) -> dict[str, Any]:
    if isinstance(error, CannotConvert):
        return {"error": error.reason, "exit_code": error.exit_code, "blockers": error.blockers}
    return {"error": error.reason, "exit_code": error.exit_code, "hint": error.hint}


def json_text(result: Any) -> str:
    return json.dumps(plain(result), indent=2)
