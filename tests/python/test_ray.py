"""Placement on a local cluster of two nodes. Run by scripts/test-ray."""

import json
import math
import socket
import time
import urllib.error
import urllib.request

import numpy as np
import pytest
import small_models

pytestmark = pytest.mark.slow

F32 = {"INFERENCE_PRECISION_HINT": "f32"}
NODE_MIB = 40


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """Keeps Ray on the loopback interface. It reads these settings when it is imported."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Without this file, Ray asks the clouds' metadata services where it is, even with usage
    # statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def cluster(offline, ov, build_dir, monkeypatch):
    ray = pytest.importorskip("ray")
    from ray import cluster_utils, serve
    from tonnage.ray import node_resources, resource_name

    monkeypatch.setenv("PYTHONPATH", str(build_dir / "python"))
    resources = node_resources(f"{NODE_MIB}MiB")
    assert resources[resource_name("CPU")] == NODE_MIB
    nodes = cluster_utils.Cluster()
    local = {"num_cpus": 2, "resources": resources, "node_ip_address": "127.0.0.1"}
    nodes.add_node(include_dashboard=False, **local)
    nodes.add_node(**local)
    ray.init(address=nodes.address)
    assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
    yield f"http://127.0.0.1:{port}"
    serve.shutdown()
    ray.shutdown()
    nodes.shutdown()


def post(url, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(direct.open(url, json.dumps(body).encode(), timeout=60))


def test_models_are_placed_by_their_estimates(ov, cluster, tmp_path):
    import ray
    from ray import serve
    from tonnage.ray import application, resource_name

    def free_mib():
        nodes = ray._private.state.available_resources_per_node().values()
        return sorted(node.get(resource_name("CPU"), 0) for node in nodes)

    # No node holds the large one beside another, and then neither has room for a fourth.
    widths = {"large": 2816, "small": 1920, "also_small": 1920}
    paths = {name: small_models.dense(tmp_path / f"{name}.onnx", n) for name, n in widths.items()}
    needs = {name: ov.Core().estimate_memory(path, "CPU", F32) for name, path in paths.items()}
    mib = {name: math.ceil(estimate.device_bytes / 2**20) for name, estimate in needs.items()}
    assert 2 * mib["small"] <= NODE_MIB < min(mib["large"] + mib["small"], 3 * mib["small"])

    handles = {
        name: serve.run(application(path, "CPU", F32), name=name, route_prefix=f"/{name}")
        for name, path in paths.items()
    }
    extra = serve.RunTarget(application(paths["small"], "CPU", F32), "extra", route_prefix=None)
    serve.run_many([extra], wait_for_applications_running=False)

    def extra_status():
        return serve.status().applications["extra"].deployments["Replica"]

    deadline = time.monotonic() + 120
    while resource_name("CPU") not in extra_status().message:
        assert time.monotonic() < deadline, extra_status()
        time.sleep(1)
    assert extra_status().replica_states == {"STARTING": 1}
    assert free_mib() == sorted([NODE_MIB - mib["large"], NODE_MIB - 2 * mib["small"]])

    for name, handle in handles.items():
        x = np.linspace(-1, 1, widths[name], dtype=np.float32)[None]
        np.testing.assert_array_equal(handle.infer.remote({"x": x}).result()["y"], np.maximum(x, 0))
        assert post(f"{cluster}/{name}", {"x": x.tolist()}) == {"y": np.maximum(x, 0).tolist()}
        planned = needs[name].device_bytes
        assert handle.memory.remote().result() == {"device_bytes": planned, "budget": planned}
    for body in ({}, {"x": [1, 2]}):
        with pytest.raises(urllib.error.HTTPError, match="400"):
            post(f"{cluster}/small", body)
