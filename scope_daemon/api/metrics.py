"""Prometheus metrics. They hold counts and times, and nothing of any patient."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scope_daemon.clinical.states import State
from scope_daemon.laboratory import overview
from scope_daemon.laboratory.context import Laboratory


class LaboratoryCollector(Collector):
    def __init__(self, lab: Laboratory) -> None:
        self._lab = lab

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = overview.counts(self._lab)
        scans = GaugeMetricFamily("scope_scans", "Scans in each state.", labels=["state"])
        for state in State:
            scans.add_metric([state], counts.by_state.get(state, 0))
        waiting = GaugeMetricFamily(
            "scope_outbox_waiting", "Results not yet delivered.", labels=["destination"]
        )
        for name, count in counts.undelivered.items():
            waiting.add_metric([name], count)
        yield from (scans, waiting)
        yield GaugeMetricFamily(
            "scope_urgent_scans", "Possibly severe results with no signed count.", counts.urgent
        )
        yield GaugeMetricFamily(
            "scope_disk_free_bytes", "Room in the data folder.", self._lab.store.free_bytes()
        )
