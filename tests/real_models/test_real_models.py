"""Trained models against ONNX Runtime or OpenVINO, and their estimates against what they take.

TONNAGE_MODELS names the folder that tools/fetch_models.py filled; scripts/test-models sets it.
"""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from ir_builders import compile_reference
from PIL import Image

onnxruntime = pytest.importorskip("onnxruntime")

F32, OWN_F16, IN_F16, IN_BF16, INT8 = 1e-3, 1e-2, 2e-2, 3e-2, 3e-2


def picture(channels, height, width, dtype=np.float32):
    """Smooth blotches of every size, from 0 to 255."""
    random = np.random.default_rng(0)

    def blotches(cells):
        coarse = Image.fromarray(random.uniform(0, 85, (cells, cells)).astype(np.float32))
        return np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))

    return np.array([[sum(map(blotches, [4, 12, 36])) for _ in range(channels)]], dtype)


def speech(rate=16000):
    wave = np.sin(np.arange(2 * 576).reshape(2, 576) ** 1.3 / 30).astype(np.float32)
    return {"input": wave, "state": np.zeros((2, 2, 128), np.float32), "sr": np.array(rate)}


LANDMARKS = "ir/landmarks-regression-retail-0009.fp32.v11.xml"
LANDMARKS_INT8 = "ir/landmarks-regression-retail-0009.fp16-int8.v11.xml"
VEHICLES = "ir/vehicle-attributes-recognition-barrier-0039.fp16.v10.xml"
FACES = "ir/face-detection-retail-0004.fp16.v11.xml"
TEXT = "ir/text-image-super-resolution-0001.fp32.v10.xml"
MNIST, YUNET = "onnx/mnist-8.onnx", "onnx/yunet_n_320_320.onnx"
SILERO = "onnx/silero_vad_16k_op15.onnx"
CORPUS_INPUTS = {
    LANDMARKS: lambda: {"0": picture(3, 48, 48)},
    LANDMARKS_INT8: lambda: {"0": picture(3, 48, 48)},
    VEHICLES: lambda: {"input": picture(3, 72, 72, np.float16)},
    FACES: lambda: {"data": picture(3, 300, 300)},
    TEXT: lambda: {"0": picture(1, 360, 640)},
    MNIST: lambda: {"Input3": picture(1, 28, 28) / 255},
    YUNET: lambda: {"input": picture(3, 320, 320)},
    SILERO: speech,
}
PRETRAINED = ["resnet50", "minilm", "vit", "detr", "distilgpt2", "whisper", "wav2vec2", "piper"]
PRETRAINED = [f"{name}/model.{suffix}" for name in PRETRAINED for suffix in ["onnx", "xml"]]
FLAN_T5 = "flan_t5/model.onnx"
QUICK = [LANDMARKS, LANDMARKS_INT8, MNIST]


@pytest.fixture
def find(request):
    """Gives a model's path and its inputs."""

    def find(name):
        if name in CORPUS_INPUTS:
            return request.getfixturevalue("corpus") / name, CORPUS_INPUTS[name]()
        if "TONNAGE_MODELS" not in os.environ:
            pytest.skip("the pretrained models are not fetched; run scripts/test-models")
        path = Path(os.environ["TONNAGE_MODELS"]) / name
        return path, dict(np.load(path.parent / "inputs.npz"))

    return find


def cases(names):
    return [
        pytest.param(name, id=name, marks=[] if name in QUICK else pytest.mark.slow)
        for name in names
    ]


def reference(path, inputs):
    if path.suffix == ".xml":
        return compile_reference(path)(list(inputs.values())).to_tuple()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")  # or int8 saturates on AVX2
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, inputs)


def error(runner, path, inputs, **config):
    """The largest relative L2 error of any output."""
    errors = []
    outputs = runner.run(path, inputs.values(), **config)
    for got, wanted in zip(outputs, reference(path, inputs), strict=True):
        # OpenVINO widens the f16 outputs of version 10.
        assert (got.shape, got.dtype.kind) == (wanted.shape, wanted.dtype.kind)
        if path.name in FACES:
            # What follows the row that ends a list of detections has no meaning.
            count = np.flatnonzero(np.append(wanted[0, 0, :, 0], -1) < 0)[0]
            assert count > 0 and (count == got.shape[2] or got[0, 0, count, 0] == -1)
            got, wanted = got[0, 0, :count], wanted[0, 0, :count]
        errors.append(np.linalg.norm(np.float64(got) - wanted) / np.linalg.norm(np.float64(wanted)))
    return np.max(errors)


@pytest.mark.parametrize("name", cases([*CORPUS_INPUTS, *PRETRAINED]))
def test_f32(runner, find, record_property, name):
    found = error(runner, *find(name))
    record_property("error", f"{found:.1e}")
    assert found < {VEHICLES: OWN_F16, LANDMARKS_INT8: INT8}.get(name, F32)


@pytest.mark.slow
@pytest.mark.parametrize("name", [LANDMARKS, VEHICLES, TEXT, MNIST, YUNET, *PRETRAINED[:-2]])
def test_f16(runner, find, record_property, name):
    found = error(runner, *find(name), INFERENCE_PRECISION_HINT="f16")
    record_property("error", f"{found:.1e}")
    assert found < IN_F16


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "tolerance"), [("f32", F32), ("bf16", IN_BF16)])
def test_flan_t5_matches(runner, find, record_property, precision, tolerance):
    found = error(runner, *find(FLAN_T5), INFERENCE_PRECISION_HINT=precision)
    record_property("error", f"{found:.1e}")
    assert found < tolerance


@pytest.mark.slow
def test_flan_t5_names_the_layer_that_overflows_f16(ov, device, find, record_property):
    path, inputs = find(FLAN_T5)
    compiled = ov.Core().compile_model(path, device, {"INFERENCE_PRECISION_HINT": "f16"})
    with pytest.raises(ov.PrecisionOverflow) as caught:
        compiled(inputs)
    record_property("layer", caught.value.layer)

    # The first feed-forward block whose result, by ONNX Runtime, is too large.
    model = onnx.load(path)
    blocks = [node for node in model.graph.node if node.name.endswith("/wo/MatMul")]
    sums = [next(n for n in model.graph.node if block.output[0] in n.input) for block in blocks]
    del model.graph.output[:]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(n.output[0]) for n in sums)
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    too_large = [np.abs(result).max() > np.finfo(np.float16).max for result in results]
    assert caught.value.layer == blocks[too_large.index(True)].name


def test_the_version_3_model_is_refused(cli, corpus):
    (path,) = corpus.glob("ir/*.v3.xml")
    assert "IR version 3" in cli("estimate", path, status=2).stderr


def weight_bytes(cli, path):
    return cli.json("estimate", path, "--precision", "f32")["device"]["breakdown"]["weights"]


def test_int8_weights_stay_small(cli, corpus, record_property):
    ratio = weight_bytes(cli, corpus / LANDMARKS_INT8) / weight_bytes(cli, corpus / LANDMARKS)
    record_property("ratio", f"{ratio:.3f}")
    assert ratio <= 0.3


@pytest.mark.slow
def test_a_transformer_with_int8_weights(cli, runner, find, record_property, tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    path, inputs = find("minilm/model.onnx")
    quantization.quantize_dynamic(path, tmp_path / "int8.onnx")
    ratio = weight_bytes(cli, tmp_path / "int8.onnx") / weight_bytes(cli, path)
    found = error(runner, tmp_path / "int8.onnx", inputs)
    record_property("ratio", f"{ratio:.3f}")
    record_property("error", f"{found:.1e}")
    assert ratio <= 0.3 and found < INT8


@pytest.mark.parametrize("name", cases([*CORPUS_INPUTS, *PRETRAINED]))
def test_estimate(ov, device, find, record_property, name):
    """Exact at the shapes given, unless a size follows from data with no bound, as speech does."""
    path, inputs = find(name)
    core = ov.Core()
    model = core.read_model(path)
    config = {"INFERENCE_PRECISION_HINT": "f32"}
    shapes = ",".join(f"{key}{list(value.shape)}" for key, value in inputs.items())
    estimate = core.estimate_memory(model, device, config | {"DATA_SHAPE": shapes})
    compiled = core.compile_model(model, device, config)
    compiled.create_infer_request().infer(inputs)
    peak = compiled.get_property("GPU_PEAK_MEMORY")
    record_property("estimate", estimate.peak_bytes)
    record_property("peak", peak)
    if name.startswith("piper"):
        assert not estimate.exact and estimate.unbounded_tensors and estimate.peak_bytes <= peak
    else:
        assert estimate.exact and estimate.peak_bytes == peak
        assert estimate.plan.arena_bytes <= 1.02 * estimate.plan.arena_lower_bound
