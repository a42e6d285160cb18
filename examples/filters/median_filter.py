"""Usage: python median_filter.py [DEVICE]

A 3x3 median filter, as a network, checked against SciPy.
"""

import numpy as np
import onnx
from partitions import large_frame, noisy_stack, run_in_partitions, run_in_tiles
from scipy import ndimage

# Sort each column of three pixels. The median of a 3x3 window is then the median of its largest
# low, its median middle and its smallest high.
model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    median_filter (float[frames, height, width] stack) => (float[frames, height, width] filtered)
    <int64[6] border = {0, 1, 1, 0, 1, 1}, int64[1] down = {1}, int64[1] across = {2}>
    {
        padded = Pad<mode = "edge">(stack, border)
        above, level, below = local.Neighbours(padded, down)
        low = Min(above, level, below)
        middle = local.Median(above, level, below)
        high = Max(above, level, below)

        low_0, low_1, low_2 = local.Neighbours(low, across)
        middle_0, middle_1, middle_2 = local.Neighbours(middle, across)
        high_0, high_1, high_2 = local.Neighbours(high, across)
        largest_low = Max(low_0, low_1, low_2)
        median_middle = local.Median(middle_0, middle_1, middle_2)
        smallest_high = Min(high_0, high_1, high_2)
        filtered = local.Median(largest_low, median_middle, smallest_high)
    }

    <domain: "local", opset_import: ["" : 17]>
    Neighbours (x, axis) => (before, at, after)
    {
        zero = Constant<value_ints = [0]>()
        one = Constant<value_ints = [1]>()
        two = Constant<value_ints = [2]>()
        minus_one = Neg(one)
        minus_two = Neg(two)
        end = Constant<value_ints = [2147483647]>()
        before = Slice(x, zero, minus_two, axis)
        at = Slice(x, one, minus_one, axis)
        after = Slice(x, two, end, axis)
    }

    <domain: "local", opset_import: ["" : 17]>
    Median (a, b, c) => (median)
    {
        least = Min(a, b)
        most = Max(a, b)
        capped = Min(most, c)
        median = Max(least, capped)
    }""")

for run, stack in ((run_in_partitions, noisy_stack()), (run_in_tiles, large_frame())):
    expected = ndimage.median_filter(stack, (1, 3, 3), mode="nearest")
    np.testing.assert_array_equal(run(model, stack), expected)
print("It matches SciPy exactly.")
