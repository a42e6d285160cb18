"""Export pretrained decoders with the exporters that their users run.

    python tools/export_decoders.py FOLDER [NAME ...]

FOLDER/NAME/ gets what the exporter writes, with the model's tokenizer. The exporters' requirements
conflict, so each is installed in an environment of its own, in FOLDER/.environments or
--environments. Those borrow this interpreter's packages, so that PyTorch is installed only once.
"""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "NNCF_CI": "1"}


@dataclass(frozen=True)
class Exporter:
    name: str
    packages: tuple[str, ...]
    module: str
    arguments: str  # with {source} and {output}


OPTIMUM_CLI = "optimum.commands.optimum_cli"
OPENVINO = Exporter(
    "optimum-intel",
    ("optimum-intel[openvino]==2.2.*", "nncf==3.4.*", "transformers==4.57.*"),
    OPTIMUM_CLI,
    "export openvino --model {source} {output} --disable-convert-tokenizer",
)
ONNX = Exporter(
    "optimum-onnx",
    ("optimum-onnx[onnxruntime]==0.1.*", "transformers==4.57.*"),
    OPTIMUM_CLI,
    "export onnx --model {source} {output} --no-post-process",
)
GENAI = Exporter(
    "onnxruntime-genai",
    ("onnxruntime-genai==0.18.*", "transformers==5.*", "onnx", "onnx-ir", "onnxruntime"),
    "onnxruntime_genai.models.builder",
    "-m {source} -o {output} -c {output}/.cache -e cpu",
)

GENERATION = "--task text-generation-with-past"
EXPORTS = {
    "smollm2-ov-fp16": (OPENVINO, SMOLLM2, f"{GENERATION} --weight-format fp16"),
    "smollm2-ov-int4": (OPENVINO, SMOLLM2, f"{GENERATION} --weight-format int4 --group-size 64"),
    "smollm2-onnx": (ONNX, SMOLLM2, GENERATION),
    "smollm2-genai-int4": (GENAI, SMOLLM2, "-p int4 --extra_options hf_token=false"),
    "whisper-tiny": (
        OPENVINO,
        "openai/whisper-tiny",
        "--task automatic-speech-recognition-with-past --weight-format fp32",
    ),
    "t5-small": (
        OPENVINO,
        "google-t5/t5-small",
        "--task text2text-generation-with-past --weight-format fp32",
    ),
}


def install(exporter: Exporter, environments: Path) -> Path:
    """Returns the interpreter of the exporter's environment."""
    folder = environments / exporter.name
    python, stamp = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(exporter.packages)
    if stamp.exists() and stamp.read_text() == wanted:
        return python
    print(f"Installing {exporter.name} in {folder}", file=sys.stderr)
    venv.create(folder)
    own_packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    (own_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [str(python), "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts"]
    subprocess.run([*pip, *exporter.packages], check=True)
    stamp.write_text(wanted)
    return python


def export(python: Path, exporter: Exporter, source: str, options: str, folder: Path) -> None:
    """The folder appears only when it is complete."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    words = f"{exporter.arguments} {options}".split()
    arguments = [word.format(source=source, output=partial) for word in words]
    command = [str(python), __file__, "--run", exporter.module, *arguments]
    subprocess.run(command, check=True, env=os.environ | NO_TELEMETRY)
    shutil.rmtree(partial / ".cache", ignore_errors=True)
    partial.rename(folder)


def run_exporter(module: str, arguments: list[str]) -> None:
    """Runs in the exporter's environment."""
    # Without its telemetry package, OpenVINO reports nothing to anyone.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import torch
    from torch.jit import _freeze, _script, _trace

    # PyTorch 2.16 took these from its public names, where the exporters look for them.
    torch.jit.trace, torch.jit.trace_module = _trace.trace, _trace.trace_module
    torch.jit.script, torch.jit.freeze = _script.script, _freeze.freeze
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def main() -> None:
    if sys.argv[1:2] == ["--run"]:
        return run_exporter(sys.argv[2], sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(EXPORTS)}; all by default")
    parser.add_argument("--environments", type=Path, help="where to install the exporters")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(EXPORTS):
        parser.error(f"unknown model {', '.join(unknown)}: choose from {', '.join(EXPORTS)}")
    environments = arguments.environments or arguments.folder / ".environments"
    for name in arguments.names or EXPORTS:
        if not (arguments.folder / name).exists():
            exporter, source, options = EXPORTS[name]
            python = install(exporter, environments.resolve())
            print(f"Exporting {source} as {name}", file=sys.stderr)
            export(python, exporter, source, options, arguments.folder / name)


if __name__ == "__main__":
    main()
