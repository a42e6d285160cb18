"""The memory ledger for prometheus_client: `REGISTRY.register(MemoryCollector())`."""

from collections.abc import Iterable

from prometheus_client.metrics_core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from tonnage import Core


class MemoryCollector(Collector):
    """Reports every device and network of the process, whichever Core loaded it."""

    def __init__(self, core: Core | None = None) -> None:
        self._core = core or Core()

    def collect(self) -> Iterable[Metric]:
        return text_string_to_metric_families(self._core.get_prometheus_text())
