"""Loads many distinct copies of a network, and compares committed_bytes with the rise of NVML.

python -m tools.benchmark.committed -d GPU
python -m tools.benchmark.committed -d GPU --model mobilenet_v2.onnx

It needs the card to itself, and the tonnage package. Without --model it exports MobileNetV2, which
needs PyTorch. It fails if the two differ by more than 3%.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tonnage
from onnx import numpy_helper

MIB = 1 << 20
TOLERANCE = 0.03


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.benchmark.committed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("-d", "--device", default="AUTO")
    parser.add_argument("--model", type=Path, help="ONNX, with static inputs but for the batch")
    parser.add_argument("--copies", type=int, default=50)
    return parser.parse_args()


def variant(model: onnx.ModelProto, number: int, core: tonnage.Core) -> tonnage.Model:
    """The model at batch 1, with weights of its own."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for tensor in copy.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            scaled = numpy_helper.to_array(tensor) * np.float32(1 - number / 512)
            tensor.CopyFrom(numpy_helper.from_array(scaled, tensor.name))
    for port in copy.graph.input:
        port.type.tensor_type.shape.dim[0].dim_value = 1
    return core.read_model(copy.SerializeToString())


def load_and_run(core: tonnage.Core, model: tonnage.Model, device: str) -> Any:
    """Returns the request, which keeps its network loaded."""
    request = core.compile_model(model, device).create_infer_request()
    request.infer()
    return request


def measure(model: onnx.ModelProto, copies: int, device: str) -> dict[str, int]:
    core = tonnage.Core()

    def used() -> int:
        return int(core.get_property(device, "GPU_DEVICE_MEMORY_USAGE")["used"])

    # The driver's context and the kernels' code come with the first load, and then stay.
    load_and_run(core, variant(model, copies, core), device)
    models = [variant(model, number, core) for number in range(copies)]
    estimate = core.estimate_memory(models, device).device
    core.reset_peak_memory(device)
    before = used()
    requests = [load_and_run(core, each, device) for each in models]
    rise = used() - before
    figures = core.get_memory_snapshot(device).device
    del requests
    return {
        "device_bytes": figures.device_bytes,
        "committed_bytes": figures.committed_bytes,
        "committed_bytes, estimated": estimate.committed_bytes,
        "rise of the memory used": rise,
    }


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.model or Path(folder) / "mobilenet_v2.onnx"
        if not arguments.model:
            from . import models  # It imports PyTorch.

            models.export("mobilenet_v2", path)
        figures = measure(onnx.load(path), arguments.copies, arguments.device)
    for name, count in figures.items():
        print(f"{name:<28}{count / MIB:10.1f} MiB")
    error = figures["committed_bytes"] / figures["rise of the memory used"] - 1
    print(f"committed_bytes is {error:+.1%} from the rise")
    return int(abs(error) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
