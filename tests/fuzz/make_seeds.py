"""Write the files that the fuzzers start from, in a folder for each: make_seeds.py FOLDER."""

import io
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
LARGEST_SEED = 16384


def ir_models():
    sys.path += [str(ROOT / "tests/ir_models"), str(ROOT / "tests/onnx_models")]
    from ir_builders import save
    from ir_op_cases import FOLDABLE, OTHERS

    models = [case.model() for case in FOLDABLE + OTHERS]
    with tempfile.TemporaryDirectory() as folder:
        for model in models + [case.model(folded=True) for case in FOLDABLE]:
            path = save(model, Path(folder) / "m.xml")
            xml = b"".join(line.strip() for line in path.read_bytes().splitlines())
            yield xml + b"\0" + path.with_suffix(".bin").read_bytes()


def onnx_models():
    """ONNX's own node tests. Their small integer inputs become constants, for the host to read."""
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        model = onnx.load(path)
        for index, port in enumerate(model.graph.input):
            data = path.parent / f"test_data_set_0/input_{index}.pb"
            if port.type.HasField("tensor_type") and data.stat().st_size < 100:
                model.graph.initializer.append(onnx.load_tensor(data))
                model.graph.initializer[-1].name = port.name
        yield model.SerializeToString()


def saved(write, *arguments):
    buffer = io.BytesIO()
    write(buffer, *arguments)
    return buffer.getvalue()


def arrays():
    for dtype, order, version in [("<f4", "C", 1), (">i8", "F", 2), ("?", "C", 3), ("<f2", "F", 1)]:
        yield saved(np.lib.format.write_array, np.ones((2, 3, 2), dtype, order), (version, 0))


def images():
    picture = Image.fromarray(np.arange(9 * 11 * 3, dtype=np.uint8).reshape(9, 11, 3))
    for kind in ["PNG", "JPEG", "BMP", "GIF", "PPM"]:
        yield from (saved(picture.convert(mode).save, kind) for mode in ["RGB", "L"])
    yield from (saved(picture.convert(mode).save, "PNG") for mode in ["RGBA", "P"])


def main(folder):
    shutil.copytree(ROOT / "tests/fuzz/seeds", folder, dirs_exist_ok=True)
    seeds = {"ir": ir_models(), "onnx": onnx_models(), "npy": arrays(), "image": images()}
    seeds["export"] = map(Path.read_bytes, ROOT.glob("tests/ir_models/exports/*"))
    seeds["plugins"] = [(ROOT / "plugin/plugins.xml").read_bytes()]
    for target, files in seeds.items():
        (folder / target).mkdir(exist_ok=True)
        for index, contents in enumerate(files):
            if len(contents) <= LARGEST_SEED:
                (folder / target / f"seed_{index}").write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
