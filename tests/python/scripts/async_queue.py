import sys

import numpy as np
import openvino as ov

folder, device, result_file = sys.argv[1:]
held_out = np.load(f"{folder}/held_out.npz")
images, labels = held_out["images"], held_out["labels"]

config = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
compiled = ov.Core().compile_model(f"{folder}/digits_mlp.onnx", device, config)
results = np.zeros((len(images), 10), np.float32)


def store(request, index):
    results[index] = request.get_output_tensor(0).data[0]


queue = ov.AsyncInferQueue(compiled, jobs=4)
queue.set_callback(store)
for index, image in enumerate(images):
    queue.start_async({0: image[None].astype(np.float32)}, userdata=index)
queue.wait_all()

print(len(queue), "requests;", (results.argmax(1) == labels).sum(), "right")
np.save(result_file, results)
