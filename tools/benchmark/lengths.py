"""Times an encoder at lengths that it has never had, beside a static one."""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import Any

import numpy as np

from .command import Tonnage
from .decoding import checked_error, sample_tokens
from .timing import median_ms, once_ms

STATIC_LENGTH = 128
NEW_LENGTHS = range(96, STATIC_LENGTH)
# The length's bounds, and config.
VARIANTS: list[tuple[str, dict[str, int]]] = [
    ("1..512", {}),
    ("?", {}),
    ("1..512", {"PLAN_AHEAD": 0}),
]


def _inputs(length: int, padded_to: int) -> dict[str, np.ndarray]:
    return {
        "input_ids": sample_tokens(STATIC_LENGTH, 1000)[None, :padded_to].copy(),
        "attention_mask": (np.arange(padded_to) < length).astype(np.int64)[None],
    }


def time_new_lengths(path: Path, precision: str, tonnage: Tonnage) -> list[dict[str, Any]]:
    """From NumPy arrays to an array, each new length once, in a shuffled order."""
    core = tonnage.package().Core()

    def load(length: str, config: dict[str, int]) -> Any:
        model = core.read_model(path)
        model.reshape({port.any_name: f"1,{length}" for port in model.inputs})
        settings = {"INFERENCE_PRECISION_HINT": precision} | tonnage.settings() | config
        return core.compile_model(model, tonnage.device, settings).create_infer_request()

    def repeated_ms(request: Any, seconds: float) -> float:
        whole = _inputs(STATIC_LENGTH, STATIC_LENGTH)
        return median_ms(lambda: request.infer(whole), seconds)

    static = load(str(STATIC_LENGTH), {})
    static_ms = repeated_ms(static, tonnage.seconds)
    rows = []
    for bounds, config in VARIANTS:
        request = load(bounds, config)
        seen_ms = repeated_ms(request, tonnage.seconds / 2)
        inputs = [_inputs(n, n) for n in np.random.default_rng(0).permutation(NEW_LENGTHS)]
        times = [once_ms(request.infer, each) for each in inputs]
        length = NEW_LENGTHS[1]
        expected = static.infer(_inputs(length, STATIC_LENGTH))[0][:, :length]
        found = request.infer(_inputs(length, length))[0]
        rows.append(
            {
                "length": bounds,
                "plan_ahead": request.get_compiled_model().get_property("PLAN_AHEAD"),
                "precision": precision,
                "static_ms": static_ms,
                "seen_ms": seen_ms,
                "new_ms": statistics.median(times),
                "slowest_new_ms": max(times),
                "error": checked_error(f"BERT at {length} tokens", found, expected, precision),
            }
        )
    return rows
