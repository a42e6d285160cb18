"""What the two filters share: a stack of images, and running a network on it within a budget."""

import sys

import numpy as np
import onnx
import tonnage

FRAMES, HEIGHT, WIDTH = 61, 240, 320
BUDGET = "8MiB"  # less than half of the stack itself


def noisy_stack() -> np.ndarray:
    """A wave that moves from frame to frame, under noise."""
    frame, row, column = np.ogrid[:FRAMES, :HEIGHT, :WIDTH]
    wave = np.sin((row + 2 * column + 5 * frame) / 20)
    return np.random.default_rng(0).normal(wave, 0.5).astype(np.float32)


def run_in_partitions(model: onnx.ModelProto, stack: np.ndarray) -> np.ndarray:
    """Tonnage proves that the frames are independent, and runs as many at a time as fit."""
    device = sys.argv[1] if len(sys.argv) > 1 else "AUTO"
    core = tonnage.Core()
    network = core.read_model(model.SerializeToString())
    network.reshape(stack.shape)

    config = {"INFERENCE_PRECISION_HINT": "f32"}
    whole = core.estimate_memory(network, device, config)
    config |= {"MEMORY_BUDGET": BUDGET, "OVER_BUDGET": "ADAPT"}
    compiled = core.compile_model(network, device, config)
    result = compiled(stack)[0]

    plan, peak = compiled.get_memory_plan(), compiled.get_memory().device_bytes
    print(f"All {len(stack)} frames at once would take {tonnage.format_bytes(whole.device_bytes)}.")
    print(f"{plan.partitions} partitions of up to {plan.partition_rows} took", end=" ")
    print(f"{tonnage.format_bytes(peak)}, within the budget of {BUDGET}.")
    return result
