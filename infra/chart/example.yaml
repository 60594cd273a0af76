# Values for a production cluster, with every option on.
images:
  roles: registry.example.com/mimawari:0.1.0
  triton: registry.example.com/mimawari-triton-gpu:0.1.0
  pullSecrets: [registry]
database: { secret: database, caSecret: database-ca }
kafka:
  brokers: kafka-0.example.com:9093,kafka-1.example.com:9093
  caSecret: kafka-ca
  certificateSecret: kafka-client
  userSecret: kafka-user
settings:
  partitions: 24
  public_url: https://patrol.example.com
  trusted_proxies: 10.42.0.0/16
  policy: /etc/policy/policy.toml
settingsSecret: settings
volumes: [{ name: policy, configMap: { name: policy } }]
volumeMounts: [{ name: policy, mountPath: /etc/policy, readOnly: true }]
worker:
  autoscaling: { enabled: true }
triton:
  tlsSecret: triton-tls
  resources: { limits: { nvidia.com/gpu: 1, memory: 12Gi } }
  pod:
    tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
  autoscaling: { enabled: true, prometheus: "http://prometheus-operated.monitoring.svc:9090" }
monitoring:
  enabled: true
  labels: { release: kube-prometheus-stack }
