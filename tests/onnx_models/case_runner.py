"""Runs models through bin/case_runner, which keeps its device open from one to the next."""

import json
import os
import select
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

TIMEOUT_SECONDS = 300
DTYPES = {
    "boolean": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{
        f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)
    },
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
}
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Failure(Exception):
    """A device error, an internal error, a crash or a hang."""


class Unsupported(Failure):
    pass


class Invalid(Failure):
    pass


def write_tensor(path, value):
    """Leaves out what Tonnage has no type for. It refuses such a model before reading inputs."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype in TYPE_NAMES:
        header = f"{TYPE_NAMES[value.dtype]} [{','.join(map(str, value.shape))}]\n"
        path.write_bytes(header.encode() + value.tobytes())


def read_tensor(path):
    header, data = path.read_bytes().split(b"\n", 1)
    name, shape = header.decode().split()
    return np.frombuffer(data, DTYPES[name]).reshape(json.loads(shape))


class CaseRunner:
    def __init__(self):
        root = Path(__file__).resolve().parents[2]
        build = Path(os.environ.get("TONNAGE_BUILD_DIR", root / "build"))
        self.command = [build / "bin/case_runner", os.environ.get("TONNAGE_TEST_DEVICE", "AUTO")]
        self.process = None

    def run(self, model, inputs, **config):
        """The outputs of a model, which is a path or bytes. In f32 unless told otherwise."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if isinstance(model, bytes):
                (folder / "model.onnx").write_bytes(model)
                model = folder / "model.onnx"
            for index, value in enumerate(inputs):
                write_tensor(folder / f"input_{index}", value)
            common = json.loads(os.environ.get("TONNAGE_TEST_CONFIG", "{}"))
            settings = {"INFERENCE_PRECISION_HINT": "f32"} | common | config
            self.ask([str(model), name, *(f"{key}={value}" for key, value in settings.items())])
            count = len(list(folder.glob("output_*")))
            return [read_tensor(folder / f"output_{index}") for index in range(count)]

    def ask(self, fields):
        if self.process is None:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe)
        self.process.stdin.write("\t".join(fields).encode() + b"\n")
        self.process.stdin.flush()
        ready = select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0]
        answer = self.process.stdout.readline().decode(errors="replace") if ready else ""
        if not answer:
            self.process.kill()
            status = self.close()
            raise Failure(f"the runner died with status {status}" if ready else "the runner hung")
        status, message = answer.rstrip("\n").split(" ", 1)
        if status != "done":
            raise {"unsupported": Unsupported, "invalid": Invalid}.get(status, Failure)(message)

    def close(self):
        """Ends the process and returns its exit status. The next run starts another."""
        process, self.process = self.process, None
        if process is None:
            return 0
        process.communicate()
        return process.returncode
