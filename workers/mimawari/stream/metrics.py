"""Every metric that a role exports. No label holds text, and only `site` comes from an event."""

from typing import get_args

from prometheus_client import Counter, Gauge, Histogram

from mimawari.events.outbound import Cause

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

EVENTS = Counter("mimawari_events", "Events stored, repeats included.")
DECISIONS = Counter("mimawari_decisions", "Decisions made.", ["action", "source"])
DEAD_LETTERS = Counter("mimawari_dead_letters", "Events that became dead letters.", ["cause"])
LOST_EVENTS = Counter("mimawari_lost_events", "Events that Kafka dropped before a worker read them.")
PUBLISHED = Counter("mimawari_published", "Messages that the brokers acknowledged.", ["topic"])
OUTAGES = Counter("mimawari_outages", "Attempts that failed and will be made again.", ["step"])
PAUSED = Gauge("mimawari_paused", "Tasks that are waiting for a service to come back.", ["step"])
IN_FLIGHT = Gauge("mimawari_batches_in_flight", "Batches fetched and not yet stored.")
LAG = Gauge("mimawari_lag", "Events on this worker's partitions that it has not fetched.")
BATCH_SIZE = Histogram("mimawari_batch_events", "Events in a batch.", buckets=(1, 4, 16, 64, 256, 1024))
STEP_SECONDS = Histogram("mimawari_step_seconds", "Time for a step that succeeded.", ["step"], buckets=_SECONDS)
DELAY_SECONDS = Histogram(
    "mimawari_delay_seconds", "From the timestamp of a batch's oldest event to its storing.", buckets=_SECONDS
)
REQUEST_SECONDS = Histogram(
    "mimawari_request_seconds", "Time until an HTTP answer starts.", ["route", "status"], buckets=_SECONDS
)
SIGNALS = Counter("mimawari_signals", "Comments that flame watch has read, repeats included.")
LATE_SIGNALS = Counter("mimawari_late_signals", "Comments that came too late to count in their thread.")
ALERTS = Counter("mimawari_flame_alerts", "Flame alerts that new comments raised or cleared.", ["state"])

# Prometheus sees no rise in a series' first sample, so without a 0 before it, a first burst would raise no alert.
for _cause in get_args(Cause):
    DEAD_LETTERS.labels(_cause)

# The monitor registers these, so that no other role exports a 0 that it has not measured.
GROUP_LAG = Gauge("mimawari_group_lag", "Events that the workers have yet to store.", registry=None)
OLDEST_EVENT = Gauge("mimawari_oldest_event_seconds", "The age of the oldest of those events.", registry=None)
OUTBOX_ROWS = Gauge("mimawari_outbox_rows", "Batches of messages that are stored and not published.", registry=None)
OUTBOX_OLDEST = Gauge("mimawari_outbox_oldest_seconds", "How long the first of those has been seen.", registry=None)
OLDEST_SEVERE_ITEM = Gauge(
    "mimawari_oldest_severe_item_seconds", "How long a severe item has waited for review.", ["site"], registry=None
)
PROBE_SECONDS = Gauge("mimawari_probe_seconds", "From the last good probe's comment to its decision.", registry=None)
PROBE_SUCCESS = Gauge("mimawari_probe_last_success_timestamp_seconds", "When that probe came back.", registry=None)
