"""What `tonnage run` reads and writes. The model is y = x, so the output shows what was read."""

import numpy as np
import pytest
import small_models
from PIL import Image, ImageOps

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (6, 10, 4), np.uint8)
RGB = PIXELS[..., :3]


@pytest.fixture
def feed(cli, tmp_path):
    def run(file, shape, *flags, dtype=np.float32, status=0):
        model = small_models.identity(tmp_path, shape, dtype)
        common = ["-d", cli.device, "--precision", "f32", "-o", tmp_path / "out"]
        done = cli("run", model, "-i", f"x={file}", *common, *flags, status=status)
        return np.load(tmp_path / "out" / "output_0.npy") if status == 0 else done.stderr

    return run


@pytest.fixture
def npy(tmp_path):
    def write(array, version=None):
        path = tmp_path / "entrée = 1.NPY"
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, version)
        return path

    return write


@pytest.fixture
def image(tmp_path):
    def write(pixels, suffix="png", **options):
        Image.fromarray(pixels).save(tmp_path / f"picture.{suffix}", **options)
        return tmp_path / f"picture.{suffix}"

    return write


@pytest.mark.parametrize(
    ("dtype", "order", "version"),
    [("<f4", "C", (1, 0)), (">f4", "F", (2, 0)), (">f8", "C", (3, 0)), ("<f2", "F", (1, 0))],
)
def test_npy_in_any_order_and_float_type(feed, npy, dtype, order, version):
    array = RANDOM.normal(size=(2, 3, 4)).astype(dtype, order=order)
    output = feed(npy(array, version), [2, 3, 4])
    np.testing.assert_array_equal(output, array.astype(np.float32), strict=True)


def test_floats_round_to_f16_as_in_numpy(feed, npy):
    edges = [0, -0.0, 65504, 65519.9, 65520, -1e9, np.inf, np.nan, 2**-24, 2**-25, 1 + 2**-11]
    array = np.array([*edges, *RANDOM.normal(size=200) * 10.0 ** RANDOM.integers(-9, 5, 200)])
    with np.errstate(over="ignore"):
        expected = array.astype(np.float16)
    np.testing.assert_array_equal(feed(npy(array), ["n"], dtype=np.float16), expected, strict=True)


@pytest.mark.parametrize(
    "array", [np.array(2**62 + 1), np.zeros((0, 3), np.float32), np.array([True, False])]
)
def test_scalars_empty_tensors_and_other_types_come_back_unchanged(feed, npy, array):
    output = feed(npy(array), [f"n{i}" for i in range(array.ndim)], dtype=array.dtype)
    np.testing.assert_array_equal(output, array, strict=True)


def test_integers_convert_only_if_they_fit(feed, npy):
    assert feed(npy(np.array([-7, 9])), [2], dtype=np.int32).tolist() == [-7, 9]
    assert "4294967296" in feed(npy(np.array([2**32, 0])), [2], dtype=np.int32, status=2)
    assert "takes i32" in feed(npy(np.array([1.5, 0])), [2], dtype=np.int32, status=2)


def test_a_wrong_shape_names_both_shapes(feed, npy):
    message = feed(npy(np.zeros((2, 5), np.float32)), [2, 3], status=2)
    assert "[2,5]" in message and "[2,3]" in message and "--shape" in message


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: b"", "empty"),
        (lambda whole: whole[:-1], "truncated"),
        (lambda whole: whole[:40], "header"),
        (lambda whole: whole.replace(b"(2, 3)", b"(2, x)"), "header"),
        (lambda whole: whole.replace(b"<f4", b"<c8"), "<c8"),
        (lambda whole: b"PK\x03\x04" + whole, ".npz"),
        (lambda whole: b"P5 20000 20000 255 ", "400000000 pixels"),
        (lambda whole: b"<html>Not found</html>", "neither a .npy file nor"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(feed, npy, damage, cause):
    path = npy(np.zeros((2, 3), np.float32))
    path.write_bytes(damage(path.read_bytes()))
    message = feed(path, [2, 3], status=2)
    assert cause in message and path.name in message


@pytest.mark.parametrize(
    ("pixels", "suffix", "expected"),
    [
        (RGB, "png", RGB.transpose(2, 0, 1)[None]),
        (RGB, "BMP", RGB[None]),
        (PIXELS, "png", RGB.transpose(2, 0, 1)),
        (RGB[..., 0], "png", np.broadcast_to(RGB[..., 0], (2, 3, 6, 10))),
        (RGB[..., 0], "pgm", RGB[..., 0]),
    ],
    ids=["nchw", "nhwc", "rgba", "grey to a colour batch", "grey"],
)
def test_an_image_takes_the_layout_of_the_input(feed, image, pixels, suffix, expected):
    np.testing.assert_array_equal(feed(image(pixels, suffix), list(expected.shape)), expected)


def test_a_16_bit_image_keeps_its_precision_or_is_refused(feed, image):
    deep = RANDOM.integers(0, 2**16, (6, 10), np.uint16)
    np.testing.assert_allclose(feed(image(deep), [6, 10]), deep / 257, rtol=1e-6)
    assert "16-bit" in feed(image(deep, "pgm"), [6, 10], status=2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(feed, image, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif.update({0x010F: "a camera", 0x0112: orientation})
    path = image(RGB[..., 0], "jpg", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path))
    np.testing.assert_allclose(feed(path, ["h", "w"]), upright, atol=1)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "gif", "ppm"])
def test_a_truncated_image_is_refused(feed, image, suffix):
    path = image(RGB, suffix)
    assert feed(path, [6, 10, 3]).shape == RGB.shape
    path.write_bytes(path.read_bytes()[:-30])
    assert "Copy it again" in feed(path, [6, 10, 3], status=2)


def test_an_image_gives_a_dynamic_input_its_size_and_can_be_normalised(feed, image):
    output = feed(image(RGB), ["n", "h", "w", 3], "--bgr", "--mean", "1,2,3", "--scale", "4")
    np.testing.assert_allclose(output, ((RGB - np.array([1, 2, 3])) / 4)[None, ..., ::-1])


@pytest.mark.parametrize("size", [(4, 5), (13, 17)])
def test_an_image_is_resized_as_pillow_does_it(feed, image, size):
    grey = Image.fromarray(RGB[..., 0].astype(np.float32))
    expected = grey.resize(size[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(feed(image(RGB[..., 0]), [1, 1, *size])[0, 0], expected, atol=1e-3)


def test_inputs_go_by_name_and_outputs_keep_the_models_order(cli, tmp_path):
    model = small_models.sum_and_difference(tmp_path, ["n"])
    total, difference = cli.run(model, {"b": np.float32([1, 2]), "a": np.float32([10, 20])})
    assert (total.tolist(), difference.tolist()) == ([11, 22], [9, 18])


def test_missing_unknown_and_repeated_inputs_are_named(cli, tmp_path, npy):
    model, file = small_models.sum_and_difference(tmp_path, [2]), npy(np.zeros(2))
    assert "b f32 [2]" in cli("run", model, "-i", f"a={file}", status=2).stderr
    assert "no input 'c'" in cli("run", model, "-i", f"c={file}", status=2).stderr
    assert "twice" in cli("run", model, "-i", f"a={file}", "-i", f"a={file}", status=2).stderr
    assert "gone.npy" in cli("run", model, "-i", "a=gone.npy", "--random", status=2).stderr


def test_an_output_folder_that_cannot_be_made_is_an_error(cli, tmp_path):
    model = small_models.identity(tmp_path, [2])
    assert "cannot create" in cli("run", model, "--random", "-o", model, status=2).stderr
