apiVersion: 1
providers:
  - { name: mimawari, type: file, options: { path: /etc/grafana/dashboards } }
