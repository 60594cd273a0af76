# Compose mounts this file. The chart embeds it, and confines it to its namespace by adding to each selector,
# so every selector must open with the job. Tests: infra/alerts.test.yml.
groups:
  - name: mimawari
    rules:
      - alert: MimawariProbeFailing
        expr: time() - max by (namespace) (mimawari_probe_last_success_timestamp_seconds{job="mimawari-watch"}) > 300
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No probe comment has come back as a decision for 5 minutes.
          runbook: docs/runbook.md#mimawariprobefailing

      - alert: MimawariLagging
        expr: max by (namespace) (mimawari_oldest_event_seconds{job="mimawari-watch"}) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The oldest event in Kafka has waited {{ $value | humanizeDuration }} for a worker.
          runbook: docs/runbook.md#mimawarilagging

      - alert: MimawariPaused
        expr: max by (namespace, job, step) (mimawari_paused{job=~"mimawari-.+"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The step {{ $labels.step }} of {{ $labels.job }} is waiting for a service.
          runbook: docs/runbook.md#mimawaripaused

      - alert: MimawariRoleDown
        expr: |
          max by (namespace, job) (up{job=~"mimawari-.+"}) == 0
          or absent(up{job="mimawari-worker"})
          or absent(up{job="mimawari-watch"})
          or absent(up{job="mimawari-server"})
          or absent(up{job="mimawari-triton"})
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No replica of {{ $labels.job }} answers.
          runbook: docs/runbook.md#mimawariroledown

      - alert: MimawariReplicaDown
        expr: |
          up{job=~"mimawari-.+"} == 0
          and on (namespace, job) up{job=~"mimawari-.+"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One replica of {{ $labels.job }}, {{ $labels.instance }}, does not answer.
          runbook: docs/runbook.md#mimawarireplicadown

      # A worker finds a loss as it joins, often before its first scrape, where `increase` alone would see nothing.
      - alert: MimawariLostEvents
        expr: |
          sum by (namespace) (
            (mimawari_lost_events_total{job="mimawari-worker"} unless mimawari_lost_events_total{job="mimawari-worker"} offset 1h)
            or increase(mimawari_lost_events_total{job="mimawari-worker"}[1h])
          ) > 0
        labels: { severity: critical }
        annotations:
          summary: Kafka dropped events before a worker read them.
          runbook: docs/runbook.md#mimawarilostevents

      - alert: MimawariDeadLetters
        expr: |
          sum by (namespace) (rate(mimawari_dead_letters_total{job="mimawari-worker"}[15m]))
            / sum by (namespace) (rate(mimawari_events_total{job="mimawari-worker"}[15m])) > 0.01
          and sum by (namespace) (increase(mimawari_dead_letters_total{job="mimawari-worker"}[15m])) >= 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Dead letters are {{ $value | humanizePercentage }} of events.
          runbook: docs/runbook.md#mimawarideadletters

      - alert: MimawariOutboxStuck
        expr: max by (namespace) (mimawari_outbox_oldest_seconds{job="mimawari-watch"}) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A stored message has waited {{ $value | humanizeDuration }} to be published.
          runbook: docs/runbook.md#mimawarioutboxstuck

      # What `watch` cannot measure is NaN, the one value that differs from itself. No threshold fires on it.
      - alert: MimawariUnmeasured
        expr: |
          count by (namespace) (
            mimawari_group_lag{job="mimawari-watch"} != mimawari_group_lag{job="mimawari-watch"}
            or mimawari_outbox_rows{job="mimawari-watch"} != mimawari_outbox_rows{job="mimawari-watch"}
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The lag or the outbox cannot be measured, so their alerts cannot fire.
          runbook: docs/runbook.md#mimawariunmeasured

      - alert: MimawariSevereItemWaiting
        expr: max by (namespace, site) (mimawari_oldest_severe_item_seconds{job="mimawari-watch"}) > 3600
        for: 5m
        labels: { severity: warning, audience: patrol }
        annotations:
          summary: A severe item on {{ $labels.site }} has waited {{ $value | humanizeDuration }} for a reviewer.
          runbook: docs/runbook.md#mimawarisevereitemwaiting

      - alert: MimawariBrake
        expr: max by (namespace, site) (mimawari_brake{job="mimawari-watch"}) > 0
        labels: { severity: critical, audience: patrol }
        annotations:
          summary: Automatic hides on {{ $labels.site }} jumped, and are being turned into reviews.
          runbook: docs/runbook.md#mimawaribrake

      - alert: MimawariDrift
        expr: max by (namespace, site, measure) (mimawari_drift_alert{job="mimawari-watch"}) > 0
        labels: { severity: warning, audience: patrol }
        annotations:
          summary: The measure {{ $labels.measure }} has drifted on {{ $labels.site }}.
          runbook: docs/runbook.md#mimawaridrift
