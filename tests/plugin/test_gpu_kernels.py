"""Every tile of every GPU kernel, against ONNX Runtime and the portable kernel.

The portable kernels run on any device. A CPU takes a second to build each, so there only a few
tiles run unless the slow tests are asked for.
"""

from pathlib import Path

import numpy as np
import pytest
from gpu_models import Model, config_flags, kernels_of, known_tiles, tuning_text

FAMILIES = {"tiled": "portable", "mma": "mma", "wgmma": "wgmma"}
TOLERANCES = {"f32": 1e-5, "f16": 3e-3}
TILES = known_tiles(Path(__file__).parents[2])
# With and without slices, and in both precisions.
QUICK_ON_A_CPU = {
    ("gemm_tiled", "f32", 64, 128),
    ("gemm_tiled", "f16", 16, 32),
    ("attention_tiled", "f32", 32, 2),
}


def products():
    model = Model()
    model.product(197, 264, 200)
    model.product(1, 1000, 1032)
    model.product(2100, 296, 72)
    model.product(67, 37, 21)
    model.product(33, 40, 50, batch=(3,), constant=False)
    model.convolution((2, 24, 13, 11), 72, (3, 3), pads=[1, 1, 1, 1])
    model.convolution((1, 3, 31, 29), 32, (7, 7), pads=[3, 3, 3, 3], strides=[2, 2])
    model.convolution((2, 2, 17, 18), 8, (4, 4), strides=[4, 4])
    model.convolution((3, 5, 9, 14), 16, (2, 3), pads=[0, 2, 1, 0], dilations=[2, 3])
    model.convolution((1, 18, 10, 10), 48, (3, 1), group=3, strides=[1, 2])
    return model


def attentions():
    model = Model()
    lowest = np.finfo(np.float32).min
    padding = np.where(np.arange(70) < np.array([[70], [9]]), 0, lowest).astype(np.float32)
    # Its first keys are all hidden from the last queries.
    band = np.where(abs(np.arange(150) - np.arange(131)[:, None]) < 20, 0, -np.inf)
    model.attention(2, 3, 197, 197, 64)
    model.attention(1, 2, 1, 300, 64)
    model.attention(2, 2, 37, 70, 24, mask=padding[:, None, None])
    model.attention(1, 2, 131, 150, 80, mask=band.astype(np.float32))
    return model


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    return {
        "gemm": products().save(folder / "products.onnx"),
        "attention": attentions().save(folder / "attentions.onnx"),
    }


@pytest.fixture(scope="module")
def profile(cli):
    return cli.json("devices")["devices"][0]


def assert_close(outputs, expected, tolerance):
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        assert np.linalg.norm(got - want) < tolerance * np.linalg.norm(want), f"output {index}"


def check_variant(cli, model, kernel, sizes, precision):
    config = {
        "INFERENCE_PRECISION_HINT": precision,
        "FORCE_KERNELS": FAMILIES[kernel.split("_")[1]],
        "TUNING": tuning_text(kernel, sizes),
    }
    outputs = cli.run(model.path, model.inputs, **config)
    assert_close(outputs, model.expected(), TOLERANCES[precision])
    if config["FORCE_KERNELS"] != "portable":
        portable = config | {"FORCE_KERNELS": "portable"}
        assert_close(outputs, cli.run(model.path, model.inputs, **portable), TOLERANCES[precision])

    # The profile names what really ran, so a fallback cannot pass for the kernel under test.
    measured = cli.json("bench", model.path, "-niter", 1, "-pc", *config_flags(config))
    label = ",".join(f"{name}={value}" for name, value in sorted(sizes.items()))
    ran = [layer["kernel"] for layer in measured["layers"] if layer["kernel"].startswith(kernel)]
    assert len(ran) >= len(outputs)
    assert all(name.endswith(" " + label) for name in ran)
    estimate = cli.json("estimate", model.path, "--layers", *config_flags(config))
    assert set(ran) <= set(kernels_of(estimate))
    assert estimate["device"]["peak_bytes"] == measured["device"]["peak_bytes"]


def variants():
    for kernel, sizes in TILES:
        family = kernel.split("_")[1]
        if family in FAMILIES:
            for precision in ["f32", "f16"] if family == "tiled" else ["f16"]:
                name = "-".join(map(str, (kernel, precision, *sizes.values())))
                yield pytest.param(kernel, sizes, precision, id=name)


def is_quick(kernel, sizes, precision):
    return (kernel, precision, *list(sizes.values())[:2]) in QUICK_ON_A_CPU


@pytest.mark.parametrize(("kernel", "sizes", "precision"), variants())
def test_variant(cli, models, profile, request, kernel, sizes, precision):
    capability = profile["compute_capability"]
    if (kernel.endswith("_mma") and capability < 80) or ("wgmma" in kernel and capability != 90):
        pytest.skip("needs an NVIDIA GPU with these tensor cores")
    wants_all = profile["is_gpu"] or "not slow" not in request.config.option.markexpr
    if not wants_all and not is_quick(kernel, sizes, precision):
        pytest.skip("slow to build on a CPU; run with -m ''")
    check_variant(cli, models[kernel.split("_")[0]], kernel, sizes, precision)
