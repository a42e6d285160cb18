"""IR written as text, for what OpenVINO's own writer would never produce."""

import numpy as np


def layer(number, kind, data="", inputs=(), outputs=(0,), names="", opset=1, name=None, body=""):
    """`inputs` and `outputs` are the ids of its ports."""
    ins = "".join(f'<port id="{port}"/>' for port in inputs)
    outs = "".join(f'<port id="{port}" precision="FP32" names="{names}"/>' for port in outputs)
    return (
        f'<layer id="{number}" name="{name or f"layer{number}"}" type="{kind}" '
        f'version="opset{opset}">\n<data {data}/>\n<input>{ins}</input>\n'
        f"<output>{outs}</output>{body}\n</layer>\n"
    )


def parameter(number, shape, element_type="f32", **options):
    return layer(number, "Parameter", f'shape="{shape}" element_type="{element_type}"', **options)


def const(number, shape, size, offset=0, element_type="f32"):
    data = f'element_type="{element_type}" shape="{shape}" offset="{offset}" size="{size}"'
    return layer(number, "Const", data)


def result(number):
    return layer(number, "Result", inputs=[0], outputs=[])


def graph(layers, edges):
    """An edge is (from layer, from port, to layer, to port)."""
    lines = "".join(
        f'<edge from-layer="{a}" from-port="{p}" to-layer="{b}" to-port="{q}"/>\n'
        for a, p, b, q in edges
    )
    return f"<layers>\n{''.join(layers)}</layers>\n<edges>\n{lines}</edges>\n"


def net(layers, edges, version=11):
    head = f'<?xml version="1.0"?>\n<net name="net" version="{version}">\n'
    return f"{head}{graph(layers, edges)}</net>\n"


def write(path, text, weights=None):
    path.write_text(text, encoding="utf-8")
    if weights is not None:
        path.with_suffix(".bin").write_bytes(np.asarray(weights).tobytes())
    return path


def with_weight(weight, shape="2,3", kind="Subtract", data=""):
    """x - weight, or another op on the two. `weight` is the Const layer, with id 1."""
    layers = [parameter(0, shape, name="x"), weight, layer(2, kind, data, [0, 1], [2]), result(3)]
    return net(layers, [(0, 0, 2, 0), (1, 0, 2, 1), (2, 2, 3, 0)])


def chain(shape, *steps, version=11):
    """A Parameter and then layers of one input, each given as (type, data) or with an opset too."""
    layers = [parameter(0, shape, name="x", outputs=[1])]
    for number, (kind, data, *opset) in enumerate(steps, 1):
        layers.append(layer(number, kind, data, [0], [1], opset=opset[0] if opset else 1))
    edges = [(number, 1, number + 1, 0) for number in range(len(layers))]
    return net([*layers, result(len(layers))], edges, version)
