"""Usage: python tools/python_overhead.py [DEVICE]

Prints what each Python way to run a small network adds to the native inference. They take turns,
so that a busy machine slows them alike.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tonnage

MODEL = Path(__file__).resolve().parent.parent / "examples" / "models" / "digits_mlp.onnx"
ROUNDS = 3000


def main() -> None:
    compiled = tonnage.compile_model(MODEL, sys.argv[1] if len(sys.argv) > 1 else "AUTO")
    request = compiled.create_infer_request()
    image = np.zeros((1, 1, 8, 8), np.float32)
    calls: dict[str, Callable[[], object]] = {
        "native": request._request.infer,
        "request.infer({name: array})": lambda: request.infer({"image": image}),
        "compiled([array])[0]": lambda: compiled([image])[0],
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(1e6 * (time.perf_counter() - start))
    native = statistics.median(times.pop("native"))
    print(f"The native inference takes {native:.0f} us.")
    for name, microseconds in times.items():
        print(f"{name} adds {statistics.median(microseconds) - native:.0f} us.")


if __name__ == "__main__":
    main()
