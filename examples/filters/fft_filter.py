"""Usage: python fft_filter.py [DEVICE]

A Gaussian low-pass filter in the frequency domain, as a network, checked against NumPy and SciPy.
"""

import numpy as np
import onnx
from partitions import HEIGHT, WIDTH, noisy_stack, run_in_partitions
from scipy import ndimage

SIGMA = 3.0  # in pixels

# ONNX keeps a complex number's two parts on a last axis.
model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["" : 17]>
    fft_filter (float[frames, {HEIGHT}, {WIDTH}] stack) => (float[frames, ?, ?] filtered)
    <int64[1] last_axis = {{3}}, int64 real_part = {{0}}>
    {{
        real = Unsqueeze(stack, last_axis)
        row_spectra = DFT<axis = 2>(real)
        spectra = DFT<axis = 1>(row_spectra)
        damped = Mul(spectra, gain)
        damped_rows = DFT<axis = 1, inverse = 1>(damped)
        restored = DFT<axis = 2, inverse = 1>(damped_rows)
        filtered = Gather<axis = 3>(restored, real_part)
    }}""")
frequency = np.hypot(np.fft.fftfreq(HEIGHT)[:, None], np.fft.fftfreq(WIDTH))
gain = np.exp(-2 * (np.pi * SIGMA * frequency) ** 2).astype(np.float32)
model.graph.initializer.append(onnx.numpy_helper.from_array(gain[..., None], "gain"))

stack = noisy_stack()
filtered = run_in_partitions(model, stack)

expected = np.fft.ifft2(ndimage.fourier_gaussian(np.fft.fft2(stack), (0, SIGMA, SIGMA))).real
np.testing.assert_allclose(filtered, expected, atol=1e-5)
print(f"It matches NumPy and SciPy, to within {np.abs(filtered - expected).max():.0e}.")
