"""Trains the two example networks and writes them, with samples, beside this script.

pip install torch scikit-learn onnx onnxscript openvino pillow
python examples/models/train.py
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

FOLDER = Path(__file__).parent
HELD_OUT = 360


class Scale(nn.Module):
    """Takes pixels as an image file holds them, from 0 to 255."""

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return image * (1 / 255)


def convolutional() -> nn.Module:
    return nn.Sequential(
        Scale(),
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )


def perceptron() -> nn.Module:
    return nn.Sequential(Scale(), nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


def train(network: nn.Module, images: np.ndarray, labels: np.ndarray) -> nn.Module:
    """Returns the trained network, ending in a softmax."""
    inputs, targets = torch.from_numpy(images), torch.from_numpy(labels)
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    for _ in range(40):
        for batch in torch.randperm(len(inputs)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
            optimizer.step()
    return nn.Sequential(network, nn.Softmax(dim=1)).eval()


def to_onnx(network: nn.Module, name: str) -> onnx.ModelProto:
    """With a dynamic batch."""
    model = torch.onnx.export(
        network,
        (torch.zeros(2, 1, 8, 8),),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    ).model_proto
    model.graph.name = name
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.value_info):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    return model


def fix_batch_at_one(model: onnx.ModelProto) -> onnx.ModelProto:
    del model.graph.value_info[:]
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 1
    return model


def save_ir(model: onnx.ModelProto, path: Path) -> None:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
    import openvino.passes

    converted = openvino.Core().read_model(model.SerializeToString())
    converted.set_friendly_name(path.stem)
    passes = openvino.passes.Manager()
    passes.register_pass(openvino.passes.ConstantFolding())
    passes.run_passes(converted)
    openvino.save_model(converted, path, compress_to_fp16=False)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    pixels = np.round(digits.images[:, None] * (255 / 16)).astype(np.float32)
    images, test_images, labels, test_labels = train_test_split(
        pixels, digits.target, test_size=HELD_OUT, random_state=0
    )

    cnn = train(convolutional(), images, labels)
    mlp = train(perceptron(), images, labels)
    save_ir(fix_batch_at_one(to_onnx(cnn, "digits_cnn")), FOLDER / "digits_cnn.xml")
    onnx.save(fix_batch_at_one(to_onnx(mlp, "digits_mlp")), FOLDER / "digits_mlp.onnx")
    for name, network in (("digits_cnn", cnn), ("digits_mlp", mlp)):
        guesses = network(torch.from_numpy(test_images)).argmax(1).numpy()
        print(f"{name}: {(guesses == test_labels).sum()} of {HELD_OUT} held-out digits right")

    seven = test_images[test_labels == 7][:1]
    np.save(FOLDER / "seven.npy", seven)
    Image.fromarray(seven[0, 0].astype(np.uint8)).save(FOLDER / "seven.png")
    np.savez_compressed(
        FOLDER / "held_out.npz", images=test_images.astype(np.uint8), labels=test_labels
    )


if __name__ == "__main__":
    main()
