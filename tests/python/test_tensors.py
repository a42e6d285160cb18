"""Regions, new shapes, batches of tensors, and other libraries' arrays."""

import time

import numpy as np
import pytest
import small_models

F32 = {"INFERENCE_PRECISION_HINT": "f32"}
FRAME = np.arange(48, dtype=np.float32).reshape(6, 8)


class Foreign:
    """Offers an array through DLPack alone."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture(scope="module")
def negation(ov, device, tmp_path_factory):
    nodes = [small_models.helper.make_node("Neg", ["x"], ["y"])]
    ends = [small_models.port("x", ["h", "w"])], [small_models.port("y", ["h", "w"])]
    path = small_models.save(tmp_path_factory.mktemp("tensors") / "negation.onnx", nodes, *ends)
    return ov.compile_model(path, device, F32)


def test_a_region_is_read_anew_by_each_inference(ov, negation):
    frame = ov.Tensor(FRAME)
    region = ov.Tensor(frame, ov.Coordinate([1, 2]), ov.Coordinate([4, 7]))
    assert (region.shape, region.strides, region.is_continuous()) == ([3, 5], [32, 4], False)
    request = negation.create_infer_request()
    request.set_input_tensor(region)
    np.testing.assert_array_equal(request.infer()[0], -FRAME[1:4, 2:7])
    frame.data[:] *= 2
    request.start_async()
    request.wait()
    np.testing.assert_array_equal(request.results[0], -2 * FRAME[1:4, 2:7])
    with pytest.raises(ov.InvalidArgument, match="no gaps"):
        request.set_output_tensor(region)
    with pytest.raises(ov.InvalidArgument, match=r"no region of \[6, 8\]"):
        ov.Tensor(frame, [0, 0], [7, 8])


def test_whole_rows_can_take_an_output(ov, negation):
    target = ov.Tensor(ov.Type.f32, [6, 8])
    request = negation.create_infer_request()
    request.set_output_tensor(ov.Tensor(target, [2, 0], [4, 8]))
    request.infer(FRAME[:2])
    np.testing.assert_array_equal(target.data, np.pad(-FRAME[:2], [(2, 2), (0, 0)]))


def test_a_requests_tensor_takes_new_shapes(negation):
    request = negation.create_infer_request()
    tensor = request.get_input_tensor()
    assert tensor.shape == [0, 0]
    for rows in 2, 6, 3:
        tensor.shape = [rows, 8]
        tensor.data[:] = FRAME[:rows]
        np.testing.assert_array_equal(request.infer()[0], -FRAME[:rows])
    np.testing.assert_array_equal(request.infer(FRAME[:1])[0], -FRAME[:1])
    np.testing.assert_array_equal(request.infer()[0], -FRAME[:1])


@pytest.mark.parametrize(
    "given",
    [FRAME, FRAME.T, FRAME[::2, 1:], FRAME[:0], FRAME.astype(">f4"), FRAME.astype(int).tolist()],
    ids=["dense", "transposed", "strided", "empty", "big_endian", "lists"],
)
def test_a_small_input_of_a_dynamic_shape_is_read_in_any_form(negation, given):
    np.testing.assert_array_equal(negation(given)[0], -np.asarray(given, np.float32), strict=True)


def test_shared_outputs_follow_the_shape_of_each_inference(negation):
    request = negation.create_infer_request()
    for given in FRAME, FRAME + 1, FRAME.T, FRAME[:2], FRAME:
        np.testing.assert_array_equal(request.infer(given, share_outputs=True)[0], -given)


def test_the_latency_of_an_asynchronous_inference_ends_with_it(negation):
    request = negation.create_infer_request()
    assert request.latency == 0
    before = time.monotonic()
    request.start_async(FRAME)
    request.wait()
    waited = 1000 * (time.monotonic() - before)
    time.sleep(0.01)
    assert 0 < request.latency <= waited


def test_a_list_of_tensors_is_a_batch(ov, negation):
    rows = [ov.Tensor(row[None]) for row in FRAME]
    request = negation.create_infer_request()
    request.set_input_tensors(rows)
    rows[0].data[:] = FRAME[5]
    np.testing.assert_array_equal(request.infer()[0], -FRAME[[5, 1, 2, 3, 4, 5]])
    with pytest.raises(ov.InvalidArgument, match="one type and one shape"):
        request.set_tensors("x", [rows[0], ov.Tensor(FRAME)])


def test_an_array_is_seen_in_another_shape_or_type(ov):
    array = FRAME.copy()
    tensor = ov.Tensor(array, ov.Shape([2, 24]))
    assert tensor.shape == [2, 24] and np.shares_memory(tensor.data, array)
    assert ov.Tensor(array, [192], ov.Type.u8).data.tobytes() == array.tobytes()
    with pytest.raises(ov.InvalidArgument, match="needs 196 bytes"):
        ov.Tensor(array, [49])


def test_dlpack_copies_nothing_either_way(ov, negation):
    source, target = FRAME.copy(), np.zeros_like(FRAME)
    request = negation.create_infer_request()
    request.set_input_tensor(ov.from_dlpack(Foreign(source)))
    request.set_output_tensor(ov.Tensor(Foreign(target), shared_memory=True))
    source += 1
    request.infer()
    np.testing.assert_array_equal(target, -1 - FRAME)
    assert np.shares_memory(np.from_dlpack(request.get_output_tensor()), target)
    np.testing.assert_array_equal(negation(Foreign(FRAME.T))[0], -FRAME.T)
    assert not np.shares_memory(ov.Tensor(Foreign(source)).data, source)


def test_a_read_only_array_takes_no_output(ov, negation):
    array = FRAME.copy()
    array.flags.writeable = False
    with pytest.raises(ov.InvalidArgument, match="writable"):
        negation.create_infer_request().set_output_tensor(ov.from_dlpack(array))


def test_bf16_passes_through_dlpack(ov, negation):
    bits = (FRAME.view(np.uint32) >> 16).astype(np.uint16)
    lent = Foreign(ov.Tensor(bits, bits.shape, ov.Type.bf16))
    tensor = ov.from_dlpack(lent)
    assert tensor.element_type == ov.Type.bf16 and np.shares_memory(tensor.data, bits)
    np.testing.assert_array_equal(negation(lent)[0], -FRAME)
