import sys

import numpy as np
import openvino as ov
import openvino.properties.hint as hints

folder, device, result_file = sys.argv[1:]
images = np.load(f"{folder}/held_out.npz")["images"][:20]

core = ov.Core()
model = core.read_model(f"{folder}/digits_cnn.xml")
config = {
    hints.performance_mode: hints.PerformanceMode.LATENCY,
    hints.inference_precision(): ov.Type.f32,
}
compiled = core.compile_model(model=model, device_name=device, config=config)
source, sink = compiled.input(0), compiled.output()
_, channels, height, width = source.shape
print(source.any_name, channels, height, width, source.element_type.get_type_name(), sink.shape)
print(model.is_dynamic(), compiled.get_property("NUM_STREAMS"))

results = []
request = compiled.create_infer_request()
for image in images:
    batch = image[None].astype(np.float32)
    results.append(compiled([batch])[sink])
    results.append(next(iter(request.infer({0: image[None]}).values())))
    results.append(compiled.infer_new_request({"image": batch})["probabilities"])

    request.set_input_tensor(ov.Tensor(array=batch, shared_memory=True))
    request.start_async()
    request.wait()
    results.append(request.get_output_tensor().data.copy())
    print(results[-1].argmax())

np.save(result_file, np.concatenate(results))
