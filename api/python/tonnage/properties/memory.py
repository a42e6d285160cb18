"""Tonnage's own keys."""

from tonnage._property import Property

breakdown = Property("GPU_MEMORY_BREAKDOWN")
by_network = Property("GPU_MEMORY_BY_NETWORK")
device_usage = Property("GPU_DEVICE_MEMORY_USAGE")
peak = Property("GPU_PEAK_MEMORY")
peak_statistics = Property("GPU_PEAK_MEMORY_STATISTICS")
statistics = Property("GPU_MEMORY_STATISTICS")

budget = Property("MEMORY_BUDGET")
device_budget = Property("DEVICE_MEMORY_BUDGET")
device_profile = Property("DEVICE_PROFILE")
over_budget = Property("OVER_BUDGET")
share_weights = Property("SHARE_WEIGHTS")
