"""Tonnage's own keys."""

from tonnage._property import Property

breakdown = Property("GPU_MEMORY_BREAKDOWN")
by_network = Property("GPU_MEMORY_BY_NETWORK")
device_usage = Property("GPU_DEVICE_MEMORY_USAGE")
peak = Property("GPU_PEAK_MEMORY")
peak_statistics = Property("GPU_PEAK_MEMORY_STATISTICS")
residency_counts = Property("GPU_RESIDENCY")
statistics = Property("GPU_MEMORY_STATISTICS")

all_processes_budget = Property("ALL_PROCESSES_MEMORY_BUDGET")
budget = Property("MEMORY_BUDGET")
device_budget = Property("DEVICE_MEMORY_BUDGET")
device_profile = Property("DEVICE_PROFILE")
host_budget = Property("HOST_MEMORY_BUDGET")
idle_timeout = Property("IDLE_TIMEOUT")
logits = Property("LOGITS")
max_context = Property("MAX_CONTEXT")
over_budget = Property("OVER_BUDGET")
prefill_chunk = Property("PREFILL_CHUNK")
residency = Property("RESIDENCY")
share_weights = Property("SHARE_WEIGHTS")
