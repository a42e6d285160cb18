import enum

from tonnage._property import Property


class PerformanceMode(enum.Enum):
    LATENCY = "LATENCY"
    THROUGHPUT = "THROUGHPUT"


inference_precision = Property("INFERENCE_PRECISION_HINT")
model = Property("MODEL_PTR")
num_requests = Property("NUM_REQUESTS")
performance_mode = Property("PERFORMANCE_HINT")
