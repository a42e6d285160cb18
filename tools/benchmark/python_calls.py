"""Times Tonnage's Python package on NumPy arrays. It runs in a process of its own."""

from __future__ import annotations

import importlib
import sys

import numpy as np

from .cases import Case
from .command import Tonnage
from .peers import median_ms


def time_calls(case: Case, command: Tonnage) -> dict[str, float]:
    """Milliseconds with the inputs already in the request's pinned memory, and from arrays."""
    sys.path.insert(0, str(command.path.resolve().parent.parent / "python"))
    core = importlib.import_module("tonnage").Core()
    inputs = {file.stem: np.load(file) for file in case.input_folder.glob("*.npy")}
    model = core.read_model(case.model)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    config = dict(setting.split("=", 1) for setting in command.config)
    config["INFERENCE_PRECISION_HINT"] = case.precision
    compiled = core.compile_model(model, command.device, config)
    request = compiled.create_infer_request()
    request.infer(inputs)
    return {
        "pinned_ms": median_ms(lambda: request.infer(share_outputs=True), command.seconds),
        "call_ms": median_ms(lambda: compiled(inputs), command.seconds),
        "infer_ms": median_ms(lambda: request.infer(inputs), command.seconds),
    }
