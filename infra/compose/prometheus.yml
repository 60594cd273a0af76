global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
# By DNS, which gives every replica of a service. The rules rely on these job names.
scrape_configs:
  - job_name: mimawari-worker
    dns_sd_configs: [{ names: [worker], type: A, port: 9410 }]
  - job_name: mimawari-watch
    dns_sd_configs: [{ names: [watch], type: A, port: 9411 }]
  - job_name: mimawari-server
    dns_sd_configs: [{ names: [server], type: A, port: 8080 }]
  - job_name: mimawari-triton
    dns_sd_configs: [{ names: [triton], type: A, port: 8002 }]
