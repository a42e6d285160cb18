"""Scripts written for OpenVINO give the same results with only the import changed."""

from pathlib import Path

import numpy as np
import pytest
import small_models

SCRIPTS = Path(__file__).parent / "scripts"
NO_TELEMETRY = "import sys; sys.modules['openvino_telemetry'] = None\n"


@pytest.mark.parametrize("name", ["classification", "async_queue", "embedding"])
def test_script(name, python, example_models, device, tmp_path):
    pytest.importorskip("openvino")
    folder = small_models.embedder(tmp_path).parent if name == "embedding" else example_models
    source = (SCRIPTS / f"{name}.py").read_text()
    switched = source.replace("import openvino", "import tonnage")

    expected = python("-c", NO_TELEMETRY + source, folder, "CPU", tmp_path / "expected.npy")
    assert python("-c", switched, folder, device, tmp_path / "actual.npy") == expected
    np.testing.assert_allclose(
        np.load(tmp_path / "actual.npy"), np.load(tmp_path / "expected.npy"), atol=1e-5, strict=True
    )
