import enum

from tonnage._property import Property


class PerformanceMode(enum.Enum):
    LATENCY = "LATENCY"
    THROUGHPUT = "THROUGHPUT"


class Priority(enum.Enum):
    LOW = "LOW"
    MEDIUM = "MEDIUM"
    HIGH = "HIGH"
    DEFAULT = MEDIUM


inference_precision = Property("INFERENCE_PRECISION_HINT")
model = Property("MODEL_PTR")
model_priority = Property("MODEL_PRIORITY")
num_requests = Property("NUM_REQUESTS")
performance_mode = Property("PERFORMANCE_HINT")
