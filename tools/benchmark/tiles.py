"""Times images and volumes in tiles, beside the same network with no budget."""

from __future__ import annotations

import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from .command import BenchmarkError, Tonnage

BUDGET = 256 << 20
ROUNDS = 3
# The largest relative L2 error of the tiled run against the whole.
TOLERANCES = {"f32": 1e-5, "f16": 5e-3}


class UNet(nn.Module):
    """Two convolutions a level, pools down, transposed convolutions up, and joined skips."""

    def __init__(self, axes: int, channels: int, widths: list[int], norm_groups: int = 0) -> None:
        super().__init__()
        conv, up = (getattr(nn, f"{kind}{axes}d") for kind in ("Conv", "ConvTranspose"))

        def block(inputs: int, width: int) -> nn.Module:
            layers: list[nn.Module] = []
            for source in (inputs, width):
                layers.append(conv(source, width, 3, padding=1))
                layers += (
                    [nn.GroupNorm(norm_groups, width), nn.SiLU()] if norm_groups else [nn.ReLU()]
                )
            return nn.Sequential(*layers)

        levels = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.pool = getattr(nn, f"MaxPool{axes}d")(2)
        self.down = nn.ModuleList(map(block, [channels, *widths], widths))
        self.up = nn.ModuleList(up(coarse, fine, 2, 2) for coarse, fine in levels)
        self.join = nn.ModuleList(block(2 * fine, fine) for _, fine in levels)
        self.head = conv(widths[0], 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.down:
            skips.append(block(self.pool(skips[-1]) if skips else x))
        x = skips.pop()
        for up, join in zip(self.up, self.join, strict=True):
            x = join(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)  # type: ignore[no-any-return]


class SuperResolution(nn.Module):
    """Residual blocks and a pixel shuffle, which add detail to a bilinear enlargement."""

    def __init__(self, width: int = 32, blocks: int = 4) -> None:
        super().__init__()

        def conv(inputs: int = width, outputs: int = width) -> nn.Module:
            return nn.Conv2d(inputs, outputs, 3, padding=1)

        self.head = conv(3)
        self.blocks = nn.ModuleList(nn.Sequential(conv(), nn.ReLU(), conv()) for _ in range(blocks))
        self.tail = nn.Sequential(conv(outputs=4 * 16), nn.PixelShuffle(2), nn.ReLU(), conv(16, 3))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.head(image)
        for block in self.blocks:
            x = x + block(x)
        enlarged = nn.functional.interpolate(image, scale_factor=2, mode="bilinear")
        return self.tail(x) + enlarged  # type: ignore[no-any-return]


NETWORKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "U-Net": (lambda: UNet(2, 3, [16, 32, 64, 128]), (1, 3, 2160, 3840)),
    "Super-resolution": (SuperResolution, (1, 3, 1080, 1920)),
    "U-Net with GroupNorm": (lambda: UNet(2, 3, [16, 32, 64, 128], 8), (1, 3, 2160, 3840)),
    "3-D U-Net": (lambda: UNet(3, 1, [16, 32, 64]), (1, 1, 256, 256, 256)),
}


def export(name: str, path: Path) -> None:
    """With seeded random weights, and for any size."""
    build, shape = NETWORKS[name]
    torch.manual_seed(0)
    sample = torch.zeros(*shape[:2], *[16] * len(shape[2:]))
    axes = {axis: f"extent_{axis}" for axis in range(2, len(shape))}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about tracing.
        options: dict[str, Any] = {"input_names": ["image"], "dynamic_axes": {"image": axes}}
        torch.onnx.export(
            build().eval(), (sample,), path, opset_version=17, dynamo=False, **options
        )


def time_tiles(name: str, path: Path, precision: str, tonnage: Tonnage) -> dict[str, Any]:
    """From host to host, in each request's own tensors. The two take turns."""
    shape = NETWORKS[name][1]
    core = tonnage.package().Core()
    model = core.read_model(path)
    model.reshape(shape)
    free = {"INFERENCE_PRECISION_HINT": precision} | tonnage.settings()
    limited = free | {"OVER_BUDGET": "ADAPT", "MEMORY_BUDGET": str(BUDGET)}
    networks = [core.compile_model(model, tonnage.device, config) for config in (free, limited)]
    requests = [network.create_infer_request() for network in networks]
    image = np.random.default_rng(0).random(shape, np.float32)
    whole, tiled = (request.infer(image, share_outputs=True)[0] for request in requests)
    error = float(np.linalg.norm(tiled - whole) / np.linalg.norm(whole))
    if not error < TOLERANCES[precision]:
        raise BenchmarkError(f"{name} in tiles has a relative error of {error:.1e}")

    times: list[list[float]] = [[], []]
    deadline = time.perf_counter() + tonnage.seconds
    while len(times[0]) < ROUNDS or time.perf_counter() < deadline:
        for request, own in zip(requests, times, strict=True):
            request.infer(share_outputs=True)
            own.append(request.latency)
    return {
        "network": name,
        "shape": shape,
        "precision": precision,
        "error": error,
        "whole_bytes": networks[0].get_memory().device_bytes,
        "bytes": networks[1].get_memory().device_bytes,
        "whole_ms": statistics.median(times[0]),
        "ms": statistics.median(times[1]),
        "adaptations": networks[1].get_memory_plan().adaptations,
    }
