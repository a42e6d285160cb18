"""Exports the networks, checks Tonnage's outputs, and times it beside its peers.

python -m tools.benchmark -d GPU --chart speed.svg
python -m tools.benchmark -d CPU --networks resnet50 googlenet
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import models, peers, processes, python_calls, report
from .cases import NETWORKS, PRODUCT_ROWS, PRODUCTS, UNTUNED_NETWORKS, Case
from .command import BenchmarkError, Tonnage

EXTRAS = ["products", "families", "start", "adapt", "numpy"]
# What f16 runs on without chains, without Hopper's instructions, and without any tensor cores.
FAMILIES = {
    "unchained": "ENABLE_CHAINS=NO",
    "mma": "ENABLE_WGMMA=NO",
    "portable": "FORCE_KERNELS=portable",
}
CPU_ROUNDS = 5
RESULTS_VERSION = 1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.benchmark",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-d", "--device", default="AUTO", help="GPU (beside PyTorch on CUDA), CPU or AUTO")
    add("--networks", nargs="+", default=NETWORKS, choices=NETWORKS + UNTUNED_NETWORKS)
    add("--batches", nargs="+", type=int, help="default: 1 and 32 on a GPU, 1 on a CPU")
    add("--precisions", nargs="+", choices=["f16", "f32"], help="default: both, or f32 on a CPU")
    add("--extras", nargs="*", choices=EXTRAS, help="default: all on a GPU, start on a CPU")
    add("-c", "--config", action="append", default=[], metavar="KEY=VALUE", help="for Tonnage")
    add("--seconds", type=float, default=2.0, help="to time each figure for (default 2)")
    add("--jobs", type=int, default=max(1, (os.cpu_count() or 1) // 2), help="to prepare at once")
    add("--tonnage", type=Path, default=Path("build/bin/tonnage"), help="the command to measure")
    add("--work", type=Path, help="a folder to keep the models in (default: a temporary one)")
    add("--json", type=Path, metavar="FILE", help="write all figures")
    add("--chart", type=Path, metavar="FILE", help="draw the speeds, as .svg or .png")
    return parser.parse_args()


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Benchmark:
    def __init__(self, options: argparse.Namespace, root: Path) -> None:
        self.jobs: int = options.jobs
        self.tonnage = Tonnage(
            options.tonnage, options.device, tuple(options.config), options.seconds
        )
        self.device = self.tonnage.call("devices")["devices"][0]
        self.on_gpu = self.device["id"].startswith("GPU")
        precisions = options.precisions or (["f16", "f32"] if self.on_gpu else ["f32"])
        batches = options.batches or ([1, 32] if self.on_gpu else [1])
        extras = options.extras
        if extras is None:
            extras = EXTRAS if self.on_gpu else ["start"]

        self.cases = [
            Case(network, batch, precision, root)
            for precision in precisions
            for network in options.networks
            for batch in batches
        ]
        if "products" in extras and self.on_gpu:
            self.cases += [Case(name, PRODUCT_ROWS, "f16", root) for name in PRODUCTS]
        self.forced = [
            case
            for case in self.cases
            if "families" in extras and case.precision == "f16" and case.network not in PRODUCTS
        ]
        self.start = [Case("resnet50", 1, precisions[0], root)] if "start" in extras else []
        self.adapt = []
        if "adapt" in extras:
            limited = [("resnet50", 61), ("bert_base", 1), ("bert_base", 32)]
            self.adapt = [Case(network, batch, precisions[0], root) for network, batch in limited]
        self.numpy = []
        if "numpy" in extras:
            self.numpy = [Case(name, 32, precisions[0], root) for name in ("resnet50", "bert_base")]

    def run(self, results: dict[str, Any]) -> None:
        """Adds each figure as it comes, so that a failure loses none of the earlier ones."""
        results |= {"version": RESULTS_VERSION, "device": self.device["name"]}
        results |= {"driver": self.device["driver"], "rows": [], "start": None, "adapt": []}
        everything = list(dict.fromkeys(self.cases + self.start + self.adapt + self.numpy))
        note("Exporting the networks")
        files = {case.network: case.model for case in everything}
        counts = processes.run_each(models.export, list(files.items()), self.jobs)
        flops = dict(zip(files, counts, strict=True))

        note("Timing the peers")
        timer = peers.time_on_gpu if self.on_gpu else peers.time_on_cpu
        # On a CPU this only saves their outputs, and `middle_round` times them.
        jobs = [(case, self.tonnage.seconds if self.on_gpu else 0.0) for case in everything]
        # Idle CPU runtimes keep their threads spinning for a while, so they run alone.
        theirs = processes.run_in_turns(timer, jobs, self.jobs if self.on_gpu else 1)

        results["ceilings"] = processes.run_each(peers.ceilings, [(self.on_gpu,)], 1)[0]

        note("Checking Tonnage's outputs")
        forced = {name: self.tonnage.with_config(config) for name, config in FAMILIES.items()}
        with ThreadPoolExecutor(self.jobs) as pool:
            errors = list(pool.map(self.tonnage.check, self.cases))
            for tonnage in forced.values():
                list(pool.map(tonnage.check, self.forced))

        note("Timing Tonnage")
        for case, figures, error in zip(self.cases, theirs, errors, strict=False):
            row = self.describe(case) | {"flops": flops[case.network] * case.batch, "error": error}
            if self.on_gpu:
                row |= {"peers": figures, "tonnage": self.tonnage.measure(case, self.on_gpu)}
            else:
                row |= self.middle_round(case)
            if case in self.forced:
                row["families"] = {name: each.device_ms(case) for name, each in forced.items()}
            results["rows"].append(row)
        for case in self.start:
            results["start"] = self.tonnage.start_seconds(case)
        for case in self.adapt:
            results["adapt"].append(self.describe(case) | self.within_budget(case))
        for case in self.numpy:
            (times,) = processes.run_each(python_calls.time_calls, [(case, self.tonnage)], 1)
            results.setdefault("numpy", []).append(self.describe(case) | times)

    def middle_round(self, case: Case) -> dict[str, Any]:
        """A shared CPU's speed drifts, so the runtimes take turns, and the median ratio counts."""
        rounds = []
        for _ in range(CPU_ROUNDS):
            (theirs,) = processes.run_in_turns(peers.time_on_cpu, [(case, self.tonnage.seconds)], 1)
            rounds.append({"peers": theirs, "tonnage": self.tonnage.measure(case, self.on_gpu)})
        rounds.sort(key=lambda each: each["peers"]["ONNX Runtime"]["ms"] / each["tonnage"]["ms"])
        return rounds[len(rounds) // 2]

    @staticmethod
    def describe(case: Case) -> dict[str, Any]:
        return {"network": case.network, "batch": case.batch, "precision": case.precision}

    def within_budget(self, case: Case) -> dict[str, Any]:
        """ResNet-50 gets a quarter of its estimate, and BERT a third of its weights."""
        estimate = self.tonnage.estimate(case)
        if case.network == "bert_base":
            return self.tonnage.adapt(case, estimate["breakdown"]["weights"] // 3)
        return self.tonnage.adapt(case, estimate["device_bytes"] // 4)


def main() -> int:
    options = parse_arguments()
    results: dict[str, Any] = {}
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        root = options.work or Path(scratch)
        root.mkdir(parents=True, exist_ok=True)
        try:
            Benchmark(options, root).run(results)
        except BenchmarkError as error:
            note(f"error: {error}")
            status = 1
        except KeyboardInterrupt:
            status = 130
    if results.get("rows"):
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
        report.print_results(results)
        if options.chart:
            report.draw_chart(results, options.chart)
    return status


if __name__ == "__main__":
    sys.exit(main())
