"""Between Python's values and the runtime's config, which is all strings."""

import enum
import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from tonnage._tensor import Type
from tonnage.properties.hint import PerformanceMode, Priority
from tonnage.properties.log import Level

Config = Mapping[str, Any]

_OPENVINO_KEYS = {"PERFORMANCE_HINT_NUM_REQUESTS": "NUM_REQUESTS"}
_READERS: dict[str, Callable[[str], Any]] = {
    "IDLE_TIMEOUT": lambda text: text if text == "NONE" else float(text),
    "INFERENCE_PRECISION_HINT": Type,
    "LOG_LEVEL": Level,
    "MODEL_PRIORITY": Priority,
    "PERFORMANCE_HINT": PerformanceMode,
}


def to_strings(config: Config | None) -> dict[str, str]:
    return {_OPENVINO_KEYS.get(k, str(k)): _to_string(v) for k, v in (config or {}).items()}


def device_and_config(
    device: str | Config | None, config: Config | None
) -> tuple[str, dict[str, str]]:
    """As in OpenVINO, the config may stand in the device's place."""
    if isinstance(device, Mapping):
        return "AUTO", to_strings(device) | to_strings(config)
    return device or "AUTO", to_strings(config)


def _to_string(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return "YES" if value else "NO"
    if isinstance(value, list | tuple):
        return ",".join(map(_to_string, value))
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, np.dtype | type):
        value = Type(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(value.value if isinstance(value, enum.Enum) else value)


def _from_string(key: str, value: Any) -> Any:
    if not isinstance(value, str) or key.endswith("_DIR"):
        return value
    if value and key in _READERS:
        return _READERS[key](value)
    return int(value) if value.isdecimal() else {"YES": True, "NO": False}.get(value, value)


def get_property(key: str, metric: Callable[[str], Any], config: Callable[[str], Any]) -> Any:
    """OpenVINO's properties are the metrics and the config keys together."""
    key = _OPENVINO_KEYS.get(key, key)
    config_keys = metric("SUPPORTED_CONFIG_KEYS")
    if key == "SUPPORTED_PROPERTIES":
        read_only = dict.fromkeys([key, *metric("SUPPORTED_METRICS")], "RO")
        return read_only | dict.fromkeys(config_keys, "RW")
    return _from_string(key, config(key)) if key in config_keys else metric(key)
