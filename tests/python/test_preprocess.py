"""The same calls on OpenVINO's PrePostProcessor and on ours give the same ports and results."""

import numpy as np
import pytest
import small_models

F32 = {"INFERENCE_PRECISION_HINT": "f32"}
SHAPE = [2, 3, 6, 8]
MEAN, SCALE = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]


def camera_frame(api, ppp):
    tensor = ppp.input().tensor().set_element_type(api.Type.u8).set_layout(api.Layout("NHWC"))
    tensor.set_color_format(api.preprocess.ColorFormat.BGR)
    ppp.input().model().set_layout(api.Layout("NCHW"))
    steps = ppp.input().preprocess().convert_element_type(api.Type.f32)
    steps.convert_color(api.preprocess.ColorFormat.RGB).mean(MEAN).scale(SCALE)


def four_channels(api, ppp):
    ppp.input().tensor().set_color_format(api.preprocess.ColorFormat.BGRX)
    ppp.input().model().set_layout(api.Layout("NCHW"))
    ppp.input().preprocess().convert_color(api.preprocess.ColorFormat.RGB)


def only_the_tensor_has_a_layout(api, ppp):
    ppp.input("x").tensor().set_layout(api.Layout("NHWC"))
    ppp.input(0).preprocess().convert_layout(api.Layout("NCHW")).reverse_channels().scale(255.0)


def only_the_model_has_a_layout(api, ppp):
    ppp.input().model().set_layout(api.Layout("?C??"))
    ppp.input().preprocess().mean(MEAN).convert_layout([0, 3, 1, 2])


def no_layout(_, ppp):
    ppp.input().preprocess().convert_layout([0, 3, 1, 2]).convert_layout([1, 0, 2, 3]).mean(2.0)


def open_layouts(api, ppp):
    ppp.input().tensor().set_layout(api.Layout("N...C"))
    ppp.input().model().set_layout(api.Layout("NC..."))
    ppp.input().preprocess().scale(SCALE)


def cropped(_, ppp):
    ppp.input().tensor().set_shape([2, 3, 10, 11])
    ppp.input().preprocess().crop([0, 0, 2, -9], [2, 99, 8, -1])


def outputs(api, ppp):
    ppp.output().model().set_layout(api.Layout("NCHW"))
    ppp.output("y").postprocess().convert_element_type(api.Type.f16)
    ppp.output(0).tensor().set_layout(api.Layout("NHWC")).set_element_type(api.Type.u8)


def resized(algorithm):
    def describe(api, ppp):
        ppp.input().tensor().set_layout(api.Layout("NHWC")).set_spatial_static_shape(15, 5)
        ppp.input().model().set_layout(api.Layout("NCHW"))
        ppp.input().preprocess().resize(getattr(api.preprocess.ResizeAlgorithm, algorithm))

    return pytest.param(describe, id=algorithm)


def any_size(api, ppp):
    tensor = ppp.input().tensor().set_element_type(api.Type.u8).set_layout(api.Layout("NHWC"))
    tensor.set_spatial_dynamic_shape()
    ppp.input().model().set_layout(api.Layout("NCHW"))
    ppp.input().preprocess().convert_element_type()
    ppp.input().preprocess().resize(api.preprocess.ResizeAlgorithm.RESIZE_LINEAR)


def built(api, path, describe):
    ppp = api.preprocess.PrePostProcessor(api.Core().read_model(path))
    describe(api, ppp)
    return ppp.build()


def ports(model):
    return [
        (port.any_name, port.element_type.get_type_name(), str(port.partial_shape))
        for port in model.inputs + model.outputs
    ]


def pixels(model, free_extent=13):
    shape = [n.get_length() if n.is_static else free_extent for n in model.input().partial_shape]
    values = np.random.default_rng(0).integers(0, 256, shape)
    return values.astype(model.input().element_type.to_dtype())


@pytest.fixture
def openvino():
    return pytest.importorskip("openvino")


@pytest.fixture
def magnitude(tmp_path):
    nodes = [small_models.helper.make_node("Abs", ["x"], ["y"])]
    ends = [small_models.port("x", SHAPE)], [small_models.port("y", SHAPE)]
    return small_models.save(tmp_path / "magnitude.onnx", nodes, *ends)


@pytest.mark.parametrize(
    "describe",
    [
        camera_frame,
        four_channels,
        only_the_tensor_has_a_layout,
        only_the_model_has_a_layout,
        no_layout,
        open_layouts,
        cropped,
        outputs,
        resized("RESIZE_LINEAR"),
        resized("RESIZE_CUBIC"),
        resized("RESIZE_NEAREST"),
        resized("RESIZE_BILINEAR_PILLOW"),
        resized("RESIZE_BICUBIC_PILLOW"),
    ],
)
def test_as_openvino(describe, ov, openvino, magnitude, device):
    ours, theirs = built(ov, magnitude, describe), built(openvino, magnitude, describe)
    assert ports(ours) == ports(theirs)
    expected = openvino.compile_model(theirs, "CPU", F32)(pixels(theirs))[0]
    actual = ov.compile_model(ours, device, F32)(pixels(ours))[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-3, strict=True)


def test_images_of_any_size(ov, openvino, magnitude, device):
    model = built(ov, magnitude, any_size)
    assert str(model.input().partial_shape) == "[2,?,?,3]"
    ours = ov.compile_model(model, device, F32)
    theirs = openvino.compile_model(built(openvino, magnitude, any_size), "CPU", F32)
    for extent in 13, 4:
        image = pixels(model, extent)
        np.testing.assert_allclose(ours(image)[0], theirs(image)[0], atol=1e-3, strict=True)


def test_the_layout_in_an_ir_file_is_the_models(ov, openvino, magnitude, tmp_path):
    model = openvino.Core().read_model(magnitude)
    model.get_parameters()[0].set_layout(openvino.Layout("NCHW"))
    openvino.save_model(model, tmp_path / "named.xml")

    def describe(api, ppp):
        ppp.input().tensor().set_layout(api.Layout("NHWC"))

    assert built(ov, tmp_path / "named.xml", describe).input().shape == [2, 6, 8, 3]


def test_a_postprocessed_output_is_not_added_again(ov, magnitude):
    assert built(ov, magnitude, outputs).add_outputs("y") == []


def test_steps_are_estimated_partitioned_and_exported(ov, magnitude, device):
    core = ov.Core()
    model = built(ov, magnitude, camera_frame)
    ov.set_batch(model, 64)
    frames = pixels(model)
    expected = np.abs((frames[..., ::-1] - np.float32(MEAN)) / np.float32(SCALE))

    budget = core.estimate_memory(model, device, F32).device_bytes // 3
    config = F32 | {"OVER_BUDGET": "ADAPT", "MEMORY_BUDGET": budget}
    compiled = core.compile_model(model, device, config)
    for network in compiled, core.import_model(compiled.export_model(), device, config):
        np.testing.assert_allclose(network(frames)[0], expected.transpose(0, 3, 1, 2), atol=1e-5)
        assert network.get_memory_plan().partitions > 1
        assert (
            network.get_memory().peak_bytes
            == core.estimate_memory(model, device, config).peak_bytes
        )


@pytest.mark.parametrize(
    ("describe", "cause"),
    [
        (lambda x: x.tensor().set_shape([2, 3, 9, 9]), r"gives f32 \[2,3,9,9\].*\[2,3,6,8\]"),
        (lambda x: x.preprocess().mean(MEAN), "no axis C"),
        (lambda x: (x.model().set_layout("NHWC"), x.preprocess().mean(MEAN)), "3 values for axis"),
        (lambda x: (x.tensor().set_element_type("u8"), x.preprocess().mean(1)), "it is u8"),
        (lambda x: x.preprocess().scale(0), "zero"),
        (lambda x: x.preprocess().mean(np.nan), "finite"),
        (lambda x: x.preprocess().convert_layout([0, 1, 1, 2]), "not an order"),
        (lambda x: x.preprocess().convert_layout([1, 0]), "not an order of 4"),
        (lambda x: x.preprocess().convert_layout(), "both layouts"),
        (lambda x: x.preprocess().crop([0, 2], [2, 1]), "nothing of axis 1"),
        (lambda x: x.tensor().set_layout("NCDHW").set_spatial_dynamic_shape(), "rank 4"),
        (lambda x: (x.tensor().set_layout("NTWC"), x.model().set_layout("NCHW")), "names differ"),
        (lambda x: x.tensor().set_layout("NCHH"), "each axis once"),
        (lambda x: x.tensor().set_element_type("u4"), "4 bits"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(describe, cause, ov, magnitude):
    model = ov.Core().read_model(magnitude)
    ppp = ov.preprocess.PrePostProcessor(model)
    ppp.output().tensor().set_element_type("f16")
    with pytest.raises(ov.InvalidArgument, match=cause):
        describe(ppp.input())
        ppp.build()
    assert ports(model) == [("x", "f32", "[2,3,6,8]"), ("y", "f32", "[2,3,6,8]")]
