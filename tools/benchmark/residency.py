"""Times inferences that must first bring their weights back to a GPU, host to host, in f16.

python -m tools.benchmark.residency
"""

from __future__ import annotations

import argparse
import importlib
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from . import models, peers, processes
from .cases import NETWORKS, TOLERANCES, Case
from .command import BenchmarkError

ROUNDS = 5
ROWS = {
    "always": "ALWAYS",
    "resident": "ON_DEMAND, resident",
    "evicted": "evicted",
    "in_turns": "evicted, and evicting another for room",
    "from_file": "evicted, past HOST_MEMORY_BUDGET",
    "loaded_again": "loaded again, with its kernels built",
    "pytorch": "PyTorch: one copy into a buffer that it kept, and a CUDA graph",
}


class Subject:
    """One loaded network, whose request holds the case's inputs."""

    def __init__(self, core: Any, model: Any, case: Case, device: str, **config: str) -> None:
        config["INFERENCE_PRECISION_HINT"] = case.precision
        self.compiled = core.compile_model(model, device, config)
        self.request = self.compiled.create_infer_request()
        self.request.infer({file.stem: np.load(file) for file in case.input_folder.glob("*.npy")})
        self.expected = np.load(case.expected).astype(np.float64)
        self.tolerance = TOLERANCES[case.precision]

    def infer_ms(self) -> float:
        """A wrong result is never timed."""
        start = time.perf_counter()
        outputs = self.request.infer(share_outputs=True)
        elapsed = time.perf_counter() - start
        difference = outputs[0] - self.expected
        # Not numpy.linalg, whose threads would go on spinning during the next run.
        error = np.sqrt(np.square(difference).sum() / np.square(self.expected).sum())
        if not error < self.tolerance:
            raise BenchmarkError(f"an output has a relative error of {error:.1e}")
        outputs[0][...] = np.nan
        return 1000 * elapsed

    def evicted_ms(self) -> float:
        self.compiled.evict()
        return self.infer_ms()


def medians(samplers: dict[str, Callable[[], float]], seconds: float) -> dict[str, float]:
    """The samplers take turns, so that a drift in the machine's speed touches all alike."""
    samples: dict[str, list[float]] = {name: [] for name in samplers}
    for _ in range(ROUNDS):
        for name, sample in samplers.items():
            sample()
            deadline = time.perf_counter() + seconds / ROUNDS
            samples[name].append(sample())
            while time.perf_counter() < deadline:
                samples[name].append(sample())
    return {name: statistics.median(values) for name, values in samples.items()}


def time_tonnage(case: Case, device: str, package: Path, seconds: float) -> dict[str, float]:
    sys.path.insert(0, str(package))
    core = importlib.import_module("tonnage").Core()
    model = core.read_model(case.model)
    model.reshape(
        {file.stem: list(np.load(file).shape) for file in case.input_folder.glob("*.npy")}
    )

    def load(**config: str) -> Subject:
        return Subject(core, model, case, device, **config)

    def load_again_ms() -> float:
        start = time.perf_counter()
        subject = load()
        elapsed = time.perf_counter() - start
        subject.compiled.close()
        return 1000 * elapsed

    always = load()
    from_file = load(RESIDENCY="ON_DEMAND", HOST_MEMORY_BUDGET="0")
    core.set_property(device, {"HOST_MEMORY_BUDGET": "NONE"})
    pair = [load(RESIDENCY="ON_DEMAND") for _ in range(2)]
    samplers = {
        "always": always.infer_ms,
        "resident": pair[0].infer_ms,
        "evicted": pair[0].evicted_ms,
        "from_file": from_file.evicted_ms,
        "loaded_again": load_again_ms,
    }
    figures = medians(samplers, seconds)

    def in_turns_ms() -> float:
        pair.reverse()
        return pair[0].infer_ms()

    budget = always.compiled.get_memory().device_bytes * 3 // 2
    always.compiled.close()
    from_file.compiled.close()
    core.set_property(device, {"DEVICE_MEMORY_BUDGET": budget})
    return figures | medians({"in_turns": in_turns_ms}, seconds)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.benchmark.residency",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-d", "--device", default="GPU", help="an NVIDIA GPU, since the peer runs on CUDA")
    add("--networks", nargs="+", default=["resnet50", "bert_base"], choices=NETWORKS)
    add("--seconds", type=float, default=1.0, help="to time each figure for (default 1)")
    add("--package", type=Path, default=Path("build/python"), help="the folder with the package")
    add("--work", type=Path, help="a folder to keep the models in (default: a temporary one)")
    add("--json", type=Path, metavar="FILE", help="write all figures")
    return parser.parse_args()


def measure(options: argparse.Namespace, root: Path) -> dict[str, dict[str, float]]:
    cases = [Case(network, 1, "f16", root) for network in options.networks]
    exports = [(case.network, case.model) for case in cases if not case.model.exists()]
    processes.run_each(models.export, exports, len(cases))
    peer_jobs = [(case, options.seconds) for case in cases]
    peer_times = processes.run_in_turns(peers.time_with_upload, peer_jobs, len(cases))
    jobs = [(case, options.device, options.package.resolve(), options.seconds) for case in cases]
    times = processes.run_each(time_tonnage, jobs, 1)
    return {
        case.network: figures | {"pytorch": peer}
        for case, figures, peer in zip(cases, times, peer_times, strict=True)
    }


def main() -> None:
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        root = options.work or Path(temporary)
        root.mkdir(parents=True, exist_ok=True)
        try:
            results = measure(options, root)
        except BenchmarkError as error:
            sys.exit(str(error))
    print(f"| Median ms | {' | '.join(results)} |\n|{' --- |' * (len(results) + 1)}")
    for key, label in ROWS.items():
        print(f"| {label} | {' | '.join(f'{row[key]:.3f}' for row in results.values())} |")
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
