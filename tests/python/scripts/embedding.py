import sys

import numpy as np
import openvino as ov

folder, device, result_file = sys.argv[1:]

core = ov.Core()
model = core.read_model(f"{folder}/embedder.onnx")
shape = model.input("input_ids").partial_shape
print(shape, shape.is_dynamic, shape.rank.get_length())
shape[0] = 1
shape[1] = ov.Dimension(1, 64)
model.reshape({"input_ids": shape})
print(model.input().get_partial_shape(), [port.get_any_name() for port in model.outputs])

compiled = core.compile_model(model, device, {"INFERENCE_PRECISION_HINT": "f32"})
random = np.random.default_rng(0)
embeddings = []
for length in (5, 64, 1, 17, 5):
    result = compiled({"input_ids": random.integers(0, 100, (1, length))})
    tokens, embedding = result.to_tuple()
    print(tokens.shape, result[1].shape)
    embeddings += [tokens[0], embedding]

np.save(result_file, np.concatenate(embeddings))
