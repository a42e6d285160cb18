"""Lets Ray Serve pack models onto devices by their real size.

Each node offers a device's memory as a Ray resource. Each replica asks for its estimate, and is
held to it by a budget, so a model that fits nowhere stays unscheduled and harms no other.
"""

from __future__ import annotations

import json
import math
import os
import queue
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray import serve
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse

from tonnage import Core, InferRequest, InvalidArgument, Model, _native
from tonnage._config import Config, to_strings

MIB = 1 << 20
# Each replica is a process with a driver context of its own; NVIDIA's takes about 530 MiB.
GPU_CONTEXT_BYTES = 640 * MIB


def resource_name(device: str) -> str:
    return f"tonnage_{device.removesuffix('.0')}_MiB"


def node_resources(share: str | int = "90%") -> dict[str, int]:
    """This machine's resources for Ray: a share of each device's free memory, or a size."""
    core = Core()
    resources = {}
    for device in core.available_devices:
        usage = core.get_property(device, "GPU_DEVICE_MEMORY_USAGE")
        free = usage.get("free", usage["total"])
        resources[resource_name(device)] = min(_native.parse_bytes(str(share), free), free) // MIB
    return resources


def _read(path: str, shapes: Mapping[str, Any] | None) -> Model:
    model = Core().read_model(path)
    if shapes:
        model.reshape(shapes)
    return model


class Replica:
    """Serves one model, through a handle's `infer` or as JSON over HTTP."""

    def __init__(
        self, path: str, shapes: Mapping[str, Any] | None, device: str, config: Config
    ) -> None:
        self.model = Core().compile_model(_read(path, shapes), device, config)
        self._idle: queue.SimpleQueue[InferRequest] = queue.SimpleQueue()
        for _ in range(self.model.get_memory_plan().requests):
            self._idle.put(self.model.create_infer_request())

    async def infer(self, inputs: Any) -> dict[str, np.ndarray]:
        return await run_in_threadpool(self._infer, inputs)

    async def memory(self) -> dict[str, int | None]:
        figures = self.model.get_memory()
        return {"device_bytes": figures.device_bytes, "budget": figures.budget}

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            outputs = await self.infer(await request.json())
        except ValueError as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        return JSONResponse({name: array.tolist() for name, array in outputs.items()})

    def _infer(self, inputs: Any) -> dict[str, np.ndarray]:
        # An input that was left out would otherwise keep the last client's data.
        if len(self.model.inputs) > 1 or isinstance(inputs, Mapping | None):
            keys = inputs if isinstance(inputs, Mapping) else ()
            missing = set(self.model.inputs) - {self.model.input(key) for key in keys}
            if missing:
                raise InvalidArgument(f"give every input by name; these are missing: {missing}")
        request = self._idle.get()
        try:
            request.reset_state()
            return {port.any_name: array for port, array in request.infer(inputs).items()}
        finally:
            self._idle.put(request)


def application(
    path: str | os.PathLike,
    device: str,
    config: Config | None = None,
    *,
    shapes: Mapping[str, Any] | None = None,
    overhead_bytes: int | None = None,
    **deployment_options: Any,
) -> Any:
    """An application for `serve.run`, whose replicas each ask for the model's estimate.

    `path` must be readable on every node. With DEVICE_PROFILE in `config`, this machine needs no
    such device. `overhead_bytes` is added to the request, for the driver's own memory. Further
    options, such as num_replicas, go to `serve.deployment`.
    """
    if device == "AUTO":
        raise InvalidArgument("name the device, such as GPU or CPU: AUTO differs from node to node")
    path = os.path.abspath(path)
    config = to_strings(config)
    estimate = Core().estimate_memory(_read(path, shapes), device, config)
    if not estimate.exact:
        raise InvalidArgument(
            f"the size of {estimate.unbounded_tensors} has no bound; give shapes={{name: shape}}, "
            "with ranges such as '1,1..512' for dynamic inputs"
        )
    if overhead_bytes is None:
        overhead_bytes = 0 if device == "CPU" else GPU_CONTEXT_BYTES
    config.pop("DEVICE_PROFILE", None)
    config["MEMORY_BUDGET"] = str(estimate.device_bytes)

    actor = {"num_cpus": 0, **deployment_options.pop("ray_actor_options", {})}
    mebibytes = math.ceil((estimate.device_bytes + overhead_bytes) / MIB)
    actor["resources"] = {**actor.get("resources", {}), resource_name(device): mebibytes}
    # Ray would hide NVIDIA's GPUs from an actor that asks for no whole or part of one.
    environment = actor["runtime_env"] = dict(actor.get("runtime_env", {}))
    environment["env_vars"] = {
        "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",
        **environment.get("env_vars", {}),
    }
    deployment = serve.deployment(ray_actor_options=actor, **deployment_options)(Replica)
    return deployment.bind(path, shapes, device, config)


if __name__ == "__main__":
    print(json.dumps(node_resources()))
