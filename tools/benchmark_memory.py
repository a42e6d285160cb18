"""Measures what an estimate and a load cost the host, and what dynamic shapes cost.

    python tools/benchmark_memory.py FOLDER [--device DEVICE] [--build BUILD] [--only PART]

FOLDER holds resnet50 and minilm, from tools/fetch_models.py. BUILD must have the Python package.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

MIB = 1 << 20
SPARSE_WIDTH = 8192
SPARSE_BYTES = 20 * 10**9
LENGTHS = 1000
LONGEST = 256
WARM_UP_LENGTHS = (1, 2, 3, 5, 8, 13, 32, 100, LONGEST)


def write_sparse_model(folder: Path) -> Path:
    """Matrix products in a row, whose weights are a file of holes."""
    size = SPARSE_WIDTH**2 * 4
    count = -(-SPARSE_BYTES // size)
    layers: list[str] = []
    edges: list[str] = []

    def add(kind: str, data: str = "", *sources: int) -> int:
        number = len(layers)
        inputs = "".join(f'<port id="{port + 1}"/>' for port in range(len(sources)))
        output = "" if kind == "Result" else '<output><port id="0"/></output>'
        layers.append(
            f'<layer id="{number}" name="layer{number}" type="{kind}" version="opset1">'
            f"<data {data}/><input>{inputs}</input>{output}</layer>"
        )
        edges.extend(
            f'<edge from-layer="{source}" from-port="0" to-layer="{number}" to-port="{port + 1}"/>'
            for port, source in enumerate(sources)
        )
        return number

    value = add("Parameter", f'element_type="f32" shape="1,{SPARSE_WIDTH}"')
    square = f'element_type="f32" shape="{SPARSE_WIDTH},{SPARSE_WIDTH}" size="{size}"'
    for index in range(count):
        value = add("MatMul", "", value, add("Const", f'{square} offset="{index * size}"'))
    add("Result", "", value)
    path = folder / "sparse.xml"
    path.write_text(
        f'<net version="11"><layers>{"".join(layers)}</layers><edges>{"".join(edges)}</edges></net>'
    )
    with path.with_suffix(".bin").open("wb") as weights:
        weights.truncate(count * size)
    return path


def measure_estimates(options: argparse.Namespace) -> None:
    """Whole processes. It runs first, since a child's peak starts at its parent's size."""
    with tempfile.TemporaryDirectory() as folder:
        resnet = options.folder / "resnet50" / "model.onnx"
        for name, model in (("20 GB", write_sparse_model(Path(folder))), ("ResNet-50", resnet)):
            command = [options.build / "bin" / "tonnage", "estimate", model, "-d", options.device]
            seconds = []
            for _ in range(9):
                start = time.perf_counter()
                child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
                _, status, usage = os.wait4(child.pid, 0)
                seconds.append(time.perf_counter() - start)
                if status != 0:
                    sys.exit(f"The estimate of {model} failed")
            median = statistics.median(seconds)
            print(
                f"estimate {name}: {median * 1e3:.0f} ms, {usage.ru_maxrss / 1024:.0f} MiB resident"
            )


def import_package(options: argparse.Namespace) -> Any:
    sys.path.insert(0, str(options.build / "python"))
    return importlib.import_module("tonnage")


def anonymous_bytes() -> int:
    """Resident memory, without mapped files."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def measure_loads(options: argparse.Namespace) -> None:
    core = import_package(options).Core()
    for name in ("resnet50/model.onnx", "resnet50/model.xml", "minilm/model.onnx"):
        path = options.folder / name
        core.compile_model(path, options.device)  # The driver now has its context and programs.
        ctypes.CDLL(None).malloc_trim(0)
        samples = [anonymous_bytes()]
        loaded = threading.Event()

        def sample(samples: list[int] = samples, loaded: threading.Event = loaded) -> None:
            while not loaded.wait(0.0005):
                samples.append(anonymous_bytes())

        sampler = threading.Thread(target=sample)
        sampler.start()
        network = core.compile_model(path, options.device)
        samples.append(anonymous_bytes())
        loaded.set()
        sampler.join()
        weights = network.get_property("GPU_MEMORY_BREAKDOWN")["weights"]
        print(
            f"load {name}: host memory rose by {(max(samples) - samples[0]) / MIB:.1f} MiB at most,"
            f" for {weights / MIB:.1f} MiB of weights"
        )
        del network


def measure_dynamic_shapes(options: argparse.Namespace) -> None:
    import numpy as np

    core = import_package(options).Core()
    model = core.read_model(options.folder / "minilm" / "model.onnx")

    def seconds(request: Any, length: int) -> float:
        inputs = [np.ones((1, length), np.int64) for _ in model.inputs]
        start = time.perf_counter()
        request.infer(inputs)
        return time.perf_counter() - start

    def builds() -> int:
        return int(core.get_property(options.device, "GPU_PROGRAM_BUILDS"))

    network = core.compile_model(model, options.device)
    request = network.create_infer_request()
    seconds(request, LONGEST)
    at_longest = network.get_property("GPU_PEAK_MEMORY")
    for length in WARM_UP_LENGTHS:
        seconds(request, length)

    # Each length is timed beside a network that was reshaped to it, in the same moment.
    lengths = random.Random(0).choices(range(1, LONGEST + 1), k=LENGTHS)
    dynamic = static = 0.0
    host_first: list[float] = []
    host_again: list[float] = []
    late_builds = 0
    for length in dict.fromkeys(lengths):
        reshaped = model.clone()
        reshaped.reshape({port.any_name: [1, length] for port in model.inputs})
        peer = core.compile_model(reshaped, options.device).create_infer_request()
        seconds(peer, length)
        for repeat in range(lengths.count(length)):
            before, start = builds(), time.thread_time()
            dynamic += seconds(request, length)
            (host_again if repeat else host_first).append(time.thread_time() - start)
            late_builds += builds() - before
            static += seconds(peer, length)
    planning = statistics.median(host_first) - statistics.median(host_again)
    peak = network.get_property("GPU_PEAK_MEMORY")
    print(
        f"MiniLM at {LENGTHS} random lengths up to {LONGEST}:\n"
        f"  {dynamic / LENGTHS * 1e3:.2f} ms, {dynamic / static:.2f} times the static time\n"
        f"  {planning * 1e3:.1f} ms of the host's time to plan a new length\n"
        f"  {late_builds} builds after warm-up\n"
        f"  a peak of {peak} bytes, and {at_longest} at the longest"
    )


def main() -> None:
    parts = {
        "estimate": measure_estimates,
        "load": measure_loads,
        "dynamic": measure_dynamic_shapes,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="AUTO")
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name, measure in parts.items():
        if options.only in (None, name):
            measure(options)


if __name__ == "__main__":
    main()
