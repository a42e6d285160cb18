"""Show how reading and planning a graph grow with its size.

    python tools/scaling_benchmark.py [BUILD_FOLDER]

It writes graphs of several forms with 10,000 and 100,000 nodes, and compares the processor time and
the peak resident memory of `tonnage estimate` on them. It plans for a device profile, so that no
driver's start-up hides in the smaller figure. It fails if a ratio is over 15.
"""

import argparse
import itertools
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
PROFILE = ROOT / "tests/fuzz/seeds/profile/devices.json"
SIZES = 10_000, 100_000
ROUNDS = 3
LIMIT = 15
WIDTH = 16
WEIGHT = -1


class Node(NamedTuple):
    """Tensor 0 is the input, tensor i is the i-th node's output, and WEIGHT is a new matrix."""

    kind: str
    inputs: list[int]


def elementwise_run(size: int) -> Iterator[Node]:
    for last in range(size):
        yield Node("Add", [last, 0]) if last % 2 else Node("Tanh", [last])


def residual_blocks(size: int) -> Iterator[Node]:
    for last in range(0, size, 4):
        yield Node("MatMul", [last, WEIGHT])
        yield Node("Relu", [last + 1])
        yield Node("Softmax", [last + 2])
        yield Node("Add", [last + 3, last])


def wide_fan(size: int) -> Iterator[Node]:
    """Every node reads the input, and all their outputs are live at once."""
    for index in range(size - 1):
        yield Node("Softmax", [0]) if index % 2 else Node("MatMul", [0, WEIGHT])
    yield Node("Concat", list(range(1, size)))


def long_skips(size: int) -> Iterator[Node]:
    """Lifetimes nest, as in a U-Net."""
    half = size // 2
    yield from (Node("Softmax", [last]) for last in range(half))
    yield from (Node("MatMul", [half + step, half - step - 1]) for step in range(half))


def random_skips(size: int) -> Iterator[Node]:
    reaches = np.random.default_rng(0).integers(0, 200, size)
    for last, reach in enumerate(reaches.tolist()):
        yield Node("Softmax", [last]) if last % 2 else Node("Add", [last, max(last - reach, 0)])


def growing_concatenation(size: int) -> Iterator[Node]:
    yield from (Node("Concat", [last, 0]) for last in range(size))


FORMS = [elementwise_run, residual_blocks, wide_fan, long_skips, random_skips]
FORMS.append(growing_concatenation)


def matrix(number: int) -> np.ndarray:
    return np.full((WIDTH, WIDTH), number, np.float32)


def write_onnx(nodes: list[Node], folder: Path) -> Path:
    protos, weights = [], []
    for number, (kind, inputs) in enumerate(nodes, 1):
        if WEIGHT in inputs:
            weights.append(numpy_helper.from_array(matrix(number), f"w{number}"))
        names = [f"w{number}" if each == WEIGHT else f"t{each}" for each in inputs]
        protos.append(helper.make_node(kind, names, [f"t{number}"]))
        if kind == "Concat":
            protos[-1].attribute.append(helper.make_attribute("axis", 0))
    source = helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, [WIDTH, WIDTH])
    result = helper.make_empty_tensor_value_info(f"t{len(nodes)}")
    graph = helper.make_graph(protos, "scaling", [source], [result], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "m.onnx"
    )
    return folder / "m.onnx"


def write_ir(nodes: list[Node], folder: Path) -> Path:
    layers: list[str] = []
    edges: list[str] = []

    def add(number: int, kind: str, inputs: list[int], data: str) -> None:
        ports = "".join(f'<port id="{port}"/>' for port in range(1, len(inputs) + 1))
        output = "" if kind == "Result" else '<output><port id="0"/></output>'
        layers.append(
            f'<layer id="{number}" name="t{number}" type="{kind}" version="opset1">'
            f"<data {data}/><input>{ports}</input>{output}</layer>"
        )
        for port, source in enumerate(inputs, 1):
            edges.append(
                f'<edge from-layer="{source}" from-port="0" to-layer="{number}" to-port="{port}"/>'
            )

    square = f'element_type="f32" shape="{WIDTH},{WIDTH}"'
    add(0, "Parameter", [], square)
    with (folder / "m.bin").open("wb") as weights:
        for number, (kind, inputs) in enumerate(nodes, 1):
            if WEIGHT in inputs:
                place = (
                    f'offset="{weights.tell()}" size="{weights.write(matrix(number).tobytes())}"'
                )
                add(-number, "Const", [], f"{square} {place}")
            add(
                number,
                kind,
                [-number if each == WEIGHT else each for each in inputs],
                f'axis="{int(kind != "Concat")}"',
            )
    add(len(nodes) + 1, "Result", [len(nodes)], "")
    text = (
        f'<net version="11"><layers>{"".join(layers)}</layers><edges>{"".join(edges)}</edges></net>'
    )
    (folder / "m.xml").write_text(text)
    return folder / "m.xml"


def estimate(command: Path, model: Path) -> tuple[float, float]:
    """Seconds and MiB."""
    arguments = [command, "estimate", model, "-d", "GPU", "-c", f"DEVICE_PROFILE={PROFILE}"]
    # A child of this process would start with its peak memory, so GNU time stands between.
    timed = ["time", "--format", "%M", *map(str, arguments)]
    before = children_seconds()
    done = subprocess.run(timed, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return children_seconds() - before, int(done.stderr.split()[-1]) / 1024


def measure(command: Path, models: dict[int, Path]) -> list[np.ndarray]:
    """The mean seconds and MiB of each size.

    A shared processor's speed drifts, so the sizes take turns, with as many nodes in each turn.
    """
    runs: dict[int, list[tuple[float, float]]] = {size: [] for size in models}
    for _, (size, model) in itertools.product(range(ROUNDS), models.items()):
        runs[size] += [estimate(command, model) for _ in range(max(models) // size)]
    return [np.mean(each, axis=0) for each in runs.values()]


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path, nargs="?", default=ROOT / "build")
    command = parser.parse_args().build / "bin/tonnage"
    if not shutil.which("time"):
        sys.exit("This needs GNU time: apt-get install time")
    writers: dict[str, Callable[[list[Node], Path], Path]] = {"ONNX": write_onnx, "IR": write_ir}
    print(
        "| Graph | Format | Seconds | Ratio | MiB | Ratio |\n| --- | --- | --- | --- | --- | --- |"
    )
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            Path(folder, str(size)).mkdir()
        for form, (name, write) in itertools.product(FORMS, writers.items()):
            models = {size: write(list(form(size)), Path(folder, str(size))) for size in SIZES}
            (small_time, small_memory), (large_time, large_memory) = measure(command, models)
            ratios = large_time / small_time, large_memory / small_memory
            worst = max(worst, *ratios)
            print(
                f"| {form.__name__.replace('_', ' ')} | {name} "
                f"| {small_time:.2f}, {large_time:.2f} | {ratios[0]:.1f} "
                f"| {small_memory:.0f}, {large_memory:.0f} | {ratios[1]:.1f} |",
                flush=True,
            )
    if worst > LIMIT:
        sys.exit(f"A ratio of {worst:.1f} is over the limit of {LIMIT}")


if __name__ == "__main__":
    main()
