"""ONNX models written as text, in which each node is named after its output."""

import numpy as np
import onnx
from onnx_builders import make_model


def text_model(nodes, inputs, weights=None, outputs=("y",)):
    """Python floats among the weights become f32."""
    graph = onnx.parser.parse_graph(f"g () => () {{ {nodes} }}")
    for node in graph.node:
        node.name = node.output[0]
    arrays = {name: np.asarray(value) for name, value in (weights or {}).items()}
    arrays = {name: a.astype(np.float32) if a.dtype == float else a for name, a in arrays.items()}
    return make_model(graph.node, inputs, outputs, arrays)
