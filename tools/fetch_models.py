"""Fetch pretrained models from Hugging Face, and write each as ONNX and as OpenVINO IR.

    python tools/fetch_models.py FOLDER [NAME ...]

FOLDER/NAME/ gets model.onnx, model.xml with model.bin, and sample inputs in inputs.npz.
Needs torch, transformers, timm, onnx and openvino.
"""

import argparse
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

Inputs = dict[str, Any]


class Wrapper(torch.nn.Module):
    """Gives a model positional inputs and plain outputs, as the exporter needs."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.model, *inputs)


def export(
    path: Path,
    model: Any,
    call: Callable[..., Any],
    inputs: Inputs,
    outputs: list[str],
    dynamic: dict[str, dict[int, str]] | None = None,
) -> Inputs:
    with torch.no_grad():
        torch.onnx.export(
            Wrapper(model, call).eval(),
            tuple(torch.from_numpy(array) for array in inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=dynamic,
            opset_version=17,
            dynamo=False,
        )
    return inputs


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def tokens(high: int, *shape: int) -> Any:
    return np.random.default_rng(0).integers(1000, high, shape, dtype=np.int64)


def classifier(path: Path, repository: str) -> Inputs:
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    inputs = {"pixel_values": noise(1, 3, 224, 224)}
    return export(path, model, lambda m, x: m(x).logits, inputs, ["logits"])


def minilm(path: Path) -> Inputs:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    ids = tokens(30000, 2, 24)
    mask = np.ones_like(ids)
    mask[1, 17:] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def detr(path: Path) -> Inputs:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def call(model: Any, image: Any) -> Any:
        result = model(image)
        return result.logits, result.pred_boxes

    return export(path, model, call, {"pixel_values": noise(1, 3, 256, 320)}, ["logits", "boxes"])


def distilgpt2(path: Path) -> Inputs:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    names = [f"{i}.{part}" for i in range(model.config.n_layer) for part in ("key", "value")]

    def call(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    inputs = {
        "input_ids": tokens(50000, 1, 3),
        "attention_mask": np.ones((1, 8), np.int64),
        "position_ids": np.arange(5, 8, dtype=np.int64)[None],
        **{f"past.{name}": 0.5 * noise(1, 12, 5, 64) for name in names},
    }
    dynamic = {
        "input_ids": {1: "new"},
        "attention_mask": {1: "all"},
        "position_ids": {1: "new"},
        **{f"past.{name}": {2: "past"} for name in names},
    }
    outputs = ["logits", *(f"present.{name}" for name in names)]
    return export(path, model, call, inputs, outputs, dynamic)


def whisper(path: Path) -> Inputs:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def call(model: Any, features: Any, ids: Any) -> Any:
        # With a cache, the causal mask is made of ops that the exporter has.
        return model(features, decoder_input_ids=ids, use_cache=True).logits

    inputs = {"input_features": 0.5 * noise(1, 80, 3000), "decoder_input_ids": tokens(50000, 1, 6)}
    return export(path, model, call, inputs, ["logits"], {"decoder_input_ids": {1: "tokens"}})


def flan_t5(path: Path) -> Inputs:
    repository = "google/flan-t5-small"
    model = transformers.T5ForConditionalGeneration.from_pretrained(repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)

    def call(model: Any, ids: Any, mask: Any, answer: Any) -> Any:
        return model(ids, attention_mask=mask, decoder_input_ids=answer, use_cache=True).logits

    prompts = ["Translate to German: The house is wonderful.", "What is the capital of France?"]
    inputs = dict(tokenizer(prompts, padding=True, return_tensors="np"))
    answers = tokenizer(["Das Haus ist wunderbar.", "Paris"], padding=True, return_tensors="np")
    inputs["decoder_input_ids"] = np.pad(answers.input_ids[:, :-1], [(0, 0), (1, 0)])
    dynamic = {name: {1: "answer" if "decoder" in name else "prompt"} for name in inputs}
    return export(path, model, call, inputs, ["logits"], dynamic)


def wav2vec2(path: Path) -> Inputs:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    inputs = {"input_values": noise(1, 16000)}
    dynamic = {"input_values": {1: "samples"}}
    return export(path, model, lambda m, x: m(x).logits, inputs, ["logits"], dynamic)


def piper(path: Path) -> Inputs:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", voice), path)
    phonemes = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 3, 0, 35, 0, 62, 0, 24, 0, 2]
    return {
        "input": np.array([phonemes], np.int64),
        "input_lengths": np.array([len(phonemes)], np.int64),
        # Noise, speed, and noise in durations: without noise the voice is repeatable.
        "scales": np.array([0, 1, 0], np.float32),
    }


MODELS: dict[str, Callable[[Path], Inputs]] = {
    "resnet50": lambda path: classifier(path, "microsoft/resnet-50"),
    "minilm": minilm,
    "vit": lambda path: classifier(path, "google/vit-base-patch16-224"),
    "detr": detr,
    "distilgpt2": distilgpt2,
    "flan_t5": flan_t5,
    "whisper": whisper,
    "wav2vec2": wav2vec2,
    "piper": piper,
}


def convert_to_ir(folder: Path) -> None:
    # Without its telemetry package, OpenVINO reports nothing to anyone.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    try:
        converted = openvino.convert_model(folder / "model.onnx")
        openvino.save_model(converted, folder / "model.xml", compress_to_fp16=False)
    except (RuntimeError, openvino.frontend.OpConversionFailure) as error:
        print(f"OpenVINO cannot convert {folder.name}, so it has no IR: {error}", file=sys.stderr)


def fetch(name: str, folder: Path) -> None:
    # The inputs are written last, so they mark a complete folder.
    if (folder / "inputs.npz").exists():
        return
    print(f"Fetching {name} into {folder}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    inputs = MODELS[name](folder / "model.onnx")
    convert_to_ir(folder)
    np.savez(folder / "inputs.npz", **inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MODELS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MODELS):
        parser.error(f"unknown model {', '.join(unknown)}: choose from {', '.join(MODELS)}")
    for name in arguments.names or MODELS:
        fetch(name, arguments.folder / name)


if __name__ == "__main__":
    main()
