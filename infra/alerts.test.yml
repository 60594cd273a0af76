# For `promtool test rules`. Each case lists every alert that fires, so it also shows that the others do not.
rule_files: [chart/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy deployment, with a short burst, a short pause and a few bad events
    interval: 1m
    input_series:
      - &worker { series: 'up{job="mimawari-worker",instance="a"}', values: 1x200 }
      - &watch { series: 'up{job="mimawari-watch"}', values: 1x200 }
      - &server { series: 'up{job="mimawari-server"}', values: 1x200 }
      - &triton { series: 'up{job="mimawari-triton"}', values: 1x200 }
      - { series: 'mimawari_probe_last_success_timestamp_seconds{job="mimawari-watch"}', values: 0+60x30 }
      - { series: 'mimawari_group_lag{job="mimawari-watch"}', values: 0x5 9000x3 0x20 }
      - { series: 'mimawari_oldest_event_seconds{job="mimawari-watch"}', values: 0x5 90x3 0x20 }
      - { series: 'mimawari_outbox_oldest_seconds{job="mimawari-watch"}', values: 0x5 90x3 0x20 }
      - { series: 'mimawari_paused{job="mimawari-worker",step="score"}', values: 0x5 1 1 0x22 }
      - { series: 'mimawari_lost_events_total{job="mimawari-worker"}', values: 0x30 }
      - { series: 'mimawari_events_total{job="mimawari-worker"}', values: 0+1000x30 }
      - { series: 'mimawari_dead_letters_total{job="mimawari-worker",cause="malformed"}', values: 0+5x30 }
      - { series: 'mimawari_oldest_severe_item_seconds{job="mimawari-watch",site="news"}', values: 0+60x30 }
      - { series: 'mimawari_brake{job="mimawari-watch",site="news"}', values: 0x30 }
      - { series: 'mimawari_drift_alert{job="mimawari-watch",site="news",measure="scores"}', values: 0x30 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }

  - name: Triton stops for ten minutes
    interval: 1m
    input_series:
      - *worker
      - *watch
      - *server
      - { series: 'up{job="mimawari-triton"}', values: 1 0x9 1x10 }
      - { series: 'mimawari_paused{job="mimawari-worker",step="score"}', values: 0 3x9 0x10 }
      - { series: 'mimawari_oldest_event_seconds{job="mimawari-watch"}', values: 0+60x10 0x10 }
      - { series: 'mimawari_probe_last_success_timestamp_seconds{job="mimawari-watch"}', values: 0x10 660+60x10 }
    promql_expr_test:
      - expr: &firing sum without (alertstate, severity, audience) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="MimawariRoleDown",job="mimawari-triton"}', value: 1 }
          - { labels: '{alertname="MimawariPaused",job="mimawari-worker",step="score"}', value: 1 }
          - { labels: '{alertname="MimawariLagging"}', value: 1 }
          - { labels: '{alertname="MimawariProbeFailing"}', value: 1 }
      - { expr: *firing, eval_time: 12m, exp_samples: [] }
    alert_rule_test:
      - alertname: MimawariLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: The oldest event in Kafka has waited 10m 0s for a worker.
              runbook: docs/runbook.md#mimawarilagging

  - name: watch has no replica to scrape, and one worker of two does not answer
    interval: 1m
    input_series: [*worker, *server, *triton, { series: 'up{job="mimawari-worker",instance="b"}', values: 0x20 }]
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="MimawariRoleDown",job="mimawari-watch"}', value: 1 }
          - { labels: '{alertname="MimawariReplicaDown",job="mimawari-worker",instance="b"}', value: 1 }

  - name: events are lost before a worker's first scrape, and again two hours later
    interval: 1m
    input_series:
      - *worker
      - *watch
      - *server
      - *triton
      - { series: 'mimawari_lost_events_total{job="mimawari-worker"}', values: 40x119 50x80 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: &lost [{ labels: '{alertname="MimawariLostEvents"}', value: 1 }] }
      - { expr: *firing, eval_time: 70m, exp_samples: [] }
      - { expr: *firing, eval_time: 121m, exp_samples: *lost }
      - { expr: *firing, eval_time: 190m, exp_samples: [] }

  - name: 2% of a busy site's events are bad, and half of a quiet site's few
    interval: 1m
    input_series:
      - *worker
      - *watch
      - *server
      - *triton
      - { series: 'mimawari_events_total{job="mimawari-worker",namespace="busy"}', values: 0+1000x20 }
      - { series: 'mimawari_dead_letters_total{job="mimawari-worker",namespace="busy",cause="malformed"}', values: 0+20x20 }
      - { series: 'mimawari_events_total{job="mimawari-worker",namespace="quiet"}', values: 0+1x20 }
      - { series: 'mimawari_dead_letters_total{job="mimawari-worker",namespace="quiet",cause="malformed"}', values: 0+0.5x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m, exp_samples: [{ labels: '{alertname="MimawariDeadLetters",namespace="busy"}', value: 1 }] }

  - name: nothing leaves the outbox
    interval: 1m
    input_series:
      - *worker
      - *watch
      - *server
      - *triton
      - { series: 'mimawari_outbox_oldest_seconds{job="mimawari-watch"}', values: 0+60x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 8m, exp_samples: [{ labels: '{alertname="MimawariOutboxStuck"}', value: 1 }] }

  - name: watch may not read the workers' offsets
    interval: 5m
    input_series:
      - *worker
      - *watch
      - *server
      - *triton
      - { series: 'mimawari_group_lag{job="mimawari-watch"}', values: 0 NaN NaN NaN NaN NaN }
    promql_expr_test:
      - { expr: *firing, eval_time: 21m, exp_samples: [{ labels: '{alertname="MimawariUnmeasured"}', value: 1 }] }

  - name: one site needs its patrol, and two watches say so once
    interval: 1m
    input_series:
      - *worker
      - *watch
      - *server
      - *triton
      - { series: 'mimawari_oldest_severe_item_seconds{job="mimawari-watch",site="news"}', values: 3600+60x10 }
      - { series: 'mimawari_oldest_severe_item_seconds{job="mimawari-watch",site="sport"}', values: 0+60x10 }
      - { series: 'mimawari_brake{job="mimawari-watch",site="news",instance="a"}', values: 1x10 }
      - { series: 'mimawari_brake{job="mimawari-watch",site="news",instance="b"}', values: 1x10 }
      - { series: 'mimawari_drift_alert{job="mimawari-watch",site="news",measure="scores"}', values: 1x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="MimawariSevereItemWaiting",site="news"}', value: 1 }
          - { labels: '{alertname="MimawariBrake",site="news"}', value: 1 }
          - { labels: '{alertname="MimawariDrift",site="news",measure="scores"}', value: 1 }
