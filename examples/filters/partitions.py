"""What the two filters share: images, and running a network on them within a budget."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import tonnage

FRAMES, HEIGHT, WIDTH = 61, 240, 320
BUDGET = "8MiB"  # less than half of the stack itself, and less than the large frame


def noisy_stack(frames: int = FRAMES, height: int = HEIGHT, width: int = WIDTH) -> np.ndarray:
    """A wave that moves from frame to frame, under noise."""
    frame, row, column = np.ogrid[:frames, :height, :width]
    wave = np.sin((row + 2 * column + 5 * frame) / 20)
    return np.random.default_rng(0).normal(wave, 0.5).astype(np.float32)


def large_frame() -> np.ndarray:
    return noisy_stack(1, 1501, 2001)


def run_within_budget(
    model: onnx.ModelProto, stack: np.ndarray, describe: Callable[[Any], str]
) -> np.ndarray:
    device = sys.argv[1] if len(sys.argv) > 1 else "AUTO"
    core = tonnage.Core()
    network = core.read_model(model.SerializeToString())
    network.reshape(stack.shape)

    config = {"INFERENCE_PRECISION_HINT": "f32"}
    whole = tonnage.format_bytes(core.estimate_memory(network, device, config).device_bytes)
    config |= {"MEMORY_BUDGET": BUDGET, "OVER_BUDGET": "ADAPT"}
    compiled = core.compile_model(network, device, config)
    result = compiled(stack)[0]

    parts = describe(compiled.get_memory_plan())
    peak = tonnage.format_bytes(compiled.get_memory().device_bytes)
    print(f"All {' x '.join(map(str, stack.shape))} pixels at once would take {whole}.")
    print(f"{parts} took {peak}, within the budget of {BUDGET}.")
    return result


def run_in_partitions(model: onnx.ModelProto, stack: np.ndarray) -> np.ndarray:
    """Tonnage proves that the frames are independent, and runs as many at a time as fit."""
    return run_within_budget(
        model, stack, lambda plan: f"{plan.partitions} partitions of up to {plan.partition_rows}"
    )


def run_in_tiles(model: onnx.ModelProto, frame: np.ndarray) -> np.ndarray:
    """Tonnage works out how far the filter reaches, and overlaps the tiles by just that much."""
    return run_within_budget(model, frame, lambda plan: f"{plan.tiles} tiles")
