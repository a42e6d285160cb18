"""Serves 16 networks to four cameras in a quarter of the memory that they would take together.

python examples/many_networks.py [DEVICE]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import onnx.numpy_helper
import onnx.parser
import tonnage

NETWORKS, CAMERAS, FRAMES = 16, 4, 50
PIXELS, HIDDEN, CLASSES = 32 * 32, 256, 10
CONFIG = {"RESIDENCY": "ON_DEMAND", "INFERENCE_PRECISION_HINT": "f32"}


class Classifier:
    """Stands for one of your models. It has random weights, so NumPy can check its answers."""

    def __init__(self, number: int) -> None:
        random = np.random.default_rng(number)
        self.name = f"classifier_{number}"
        self.first = random.normal(0, 0.05, (PIXELS, HIDDEN)).astype(np.float32)
        self.second = random.normal(0, 0.1, (HIDDEN, CLASSES)).astype(np.float32)

    def onnx(self) -> bytes:
        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["": 17]>
            {self.name} (float[1,{PIXELS}] frame) => (float[1,{CLASSES}] scores) {{
                sums = MatMul(frame, first)
                hidden = Relu(sums)
                scores = MatMul(hidden, second)
            }}""")
        for name, weights in {"first": self.first, "second": self.second}.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
        return bytes(model.SerializeToString())

    def scores(self, frame: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(frame @ self.first, 0) @ self.second)


def watch(camera: int, served: list[tuple[Classifier, tonnage.CompiledModel]]) -> None:
    """Every frame goes through the first network, and through one other."""
    random = np.random.default_rng(camera)
    for _ in range(FRAMES):
        frame = random.random((1, PIXELS), np.float32)
        for classifier, compiled in (served[0], served[random.integers(1, NETWORKS)]):
            scores = compiled(frame)[0]  # This brings the network back if it has left.
            np.testing.assert_allclose(scores, classifier.scores(frame), atol=1e-4)


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "AUTO"
    core = tonnage.Core()
    classifiers = [Classifier(number) for number in range(NETWORKS)]
    models = [core.read_model(classifier.onnx()) for classifier in classifiers]
    total = sum(core.estimate_memory(model, device, CONFIG).device_bytes for model in models)
    core.set_property(device, {"DEVICE_MEMORY_BUDGET": total // 4})

    with ExitStack() as closing, ThreadPoolExecutor(CAMERAS) as cameras:
        served: list[tuple[Classifier, tonnage.CompiledModel]] = []
        for classifier, model in zip(classifiers, models, strict=True):
            priority = {"MODEL_PRIORITY": "MEDIUM" if served else "HIGH"}
            compiled = core.compile_model(model, device, CONFIG | priority)
            served.append((classifier, closing.enter_context(compiled)))
        list(cameras.map(lambda camera: watch(camera, served), range(CAMERAS)))

        for classifier, compiled in served:
            print(f"{classifier.name:14}", compiled.get_property("GPU_RESIDENCY"))
        peak = core.get_memory_snapshot(device).device.device_bytes
        print(f"{tonnage.format_bytes(total)} of networks ran in {tonnage.format_bytes(peak)},")
        print(f"and all {2 * CAMERAS * FRAMES} answers match NumPy's.")


if __name__ == "__main__":
    main()
