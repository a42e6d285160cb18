"""OpenVINO's home for these keys. Here they apply to every device."""

from tonnage._property import Property

device_max_alloc_mem_size = Property("GPU_DEVICE_MAX_ALLOC_MEM_SIZE")
device_total_mem_size = Property("GPU_DEVICE_TOTAL_MEM_SIZE")
memory_statistics = Property("GPU_MEMORY_STATISTICS")
