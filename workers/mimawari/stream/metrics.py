"""Every metric that a role exports. No label comes from an event, so none can leak or grow without bound."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

EVENTS = Counter("mimawari_events", "Events stored, repeats included.")
DECISIONS = Counter("mimawari_decisions", "Decisions made.", ["action", "source"])
DEAD_LETTERS = Counter("mimawari_dead_letters", "Events that became dead letters.", ["cause"])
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
