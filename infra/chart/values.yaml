# The chart takes the names of Secrets, never their contents. See docs/deploying.md.

images:
  # Required: your builds of infra/Dockerfile, each with its tag or digest.
  roles: ""
  triton: ""
  pullSecrets: []

database:
  # Required. Key `url`.
  secret: ""
  # Key `ca.crt`, for a URL that ends in ?sslmode=verify-full&sslrootcert=/etc/mimawari/database/ca.crt
  caSecret: ""

kafka:
  # Required. Separated by commas, and in full, since KEDA calls them from its own namespace.
  brokers: ""
  tls: true
  # Key `ca.crt`. Without it, the system's authorities are trusted.
  caSecret: ""
  # Keys `tls.crt` and `tls.key`: a client certificate.
  certificateSecret: ""
  # Keys `username` and `password`.
  userSecret: ""
  # Or SCRAM-SHA-256, or PLAIN.
  sasl: SCRAM-SHA-512

# Any setting in docs/operating.md that is no secret. The chart itself reads these three.
settings:
  topic_prefix: mimawari.
  # Of the comments topic. It is also the most workers that KEDA runs.
  partitions: 12
  drain_timeout: 25

# A Secret whose keys are variables, such as MIMAWARI_OIDC_CLIENT_SECRET.
settingsSecret: ""

# For every container that runs `mimawari`: a policy file, say, or a bundle of your own.
volumes: []
volumeMounts: []

# Each of these four also takes nodeSelector, tolerations, affinity, priorityClassName and runtimeClassName under `pod`.
worker:
  replicas: 2
  resources: { requests: { cpu: 500m, memory: 512Mi }, limits: { memory: 1Gi } }
  pod: {}
  autoscaling:
    enabled: false
    # Waiting events for each worker.
    lag: 2000

watch:
  replicas: 1
  # It retrains in a child process.
  resources: { requests: { cpu: 500m, memory: 2Gi }, limits: { memory: 4Gi } }
  pod: {}

server:
  replicas: 2
  resources: { requests: { cpu: 500m, memory: 512Mi }, limits: { memory: 2Gi } }
  pod: {}

triton:
  replicas: 2
  # For a GPU, use the `triton-gpu` image and add `nvidia.com/gpu: 1` to the limits.
  resources: { requests: { cpu: "2", memory: 3Gi }, limits: { memory: 6Gi } }
  # Of the sidecar that keeps the model repository in step with the database.
  repositoryResources: { requests: { cpu: 50m, memory: 256Mi }, limits: { memory: 2Gi } }
  pod: {}
  # Keys `tls.crt`, `tls.key` and `ca.crt`, for the name <release>-triton.<namespace>.svc
  tlsSecret: ""
  # Lets only this release's pods ask Triton to score.
  networkPolicy: true
  autoscaling:
    enabled: false
    # Required if enabled: the URL of the Prometheus that scrapes Triton.
    prometheus: ""
    # Seconds that requests spend queued, in each second, for each replica.
    queueTime: 1
    maxReplicas: 8

# A PodMonitor and a PrometheusRule for the Prometheus Operator, and the dashboard for Grafana's sidecar.
monitoring:
  enabled: false
  # Those that your Prometheus selects by, such as `release: kube-prometheus-stack`.
  labels: {}
