import functools
import json

import onnx
import pytest
from gpu_models import config_flags


@pytest.fixture
def kernels_of(cli, tmp_path):
    """The kernel of each launch, for a (model, inputs) pair."""

    def kernels_of(case, *arguments):
        onnx.save(case[0], tmp_path / "model.onnx")
        device = "GPU" if "--profile" in arguments else cli.device
        flags = "--layers", "--json", "-d", device
        report = json.loads(cli("estimate", tmp_path / "model.onnx", *flags, *arguments).stdout)
        return [layer["kernel"] for layer in report["networks"][0]["plan"]["layers"]]

    return kernels_of


@pytest.fixture(scope="module")
def saved(request, tmp_path_factory):
    """One of the test module's MODELS as a file, with its outputs by ONNX Runtime."""

    @functools.cache
    def saved(name):
        path = tmp_path_factory.mktemp("saved") / f"{name}.onnx"
        model = request.module.MODELS[name]().save(path)
        return model, model.expected()

    return saved


@pytest.fixture
def plan_on_h100(cli, root, tmp_path):
    """The estimate of a gpu_models.Model for a saved H100, by default with no chains."""

    def plan_on_h100(model, **config):
        path = model.save(tmp_path / "planned.onnx").path
        flags = ["--profile", root / "tests" / "execution" / "h100_profile_v1.json", "-d", "GPU"]
        flags += config_flags({"ENABLE_CHAINS": "NO"} | config)
        return json.loads(cli("estimate", path, "--layers", "--json", *flags).stdout)["networks"][0]

    return plan_on_h100


@pytest.fixture
def planned(plan_on_h100):
    """The kernels of that plan, without their sizes."""

    def planned(model, **config):
        layers = plan_on_h100(model, **config)["plan"]["layers"]
        return [layer["kernel"].split("@")[0] for layer in layers]

    return planned


@pytest.fixture(scope="session")
def tensor_cores(cli):
    if cli.json("devices")["devices"][0]["compute_capability"] < 80:
        pytest.skip("needs an NVIDIA GPU with tensor cores")


@pytest.fixture(scope="session")
def hopper(cli):
    if cli.json("devices")["devices"][0]["compute_capability"] != 90:
        pytest.skip("needs an NVIDIA Hopper GPU")
