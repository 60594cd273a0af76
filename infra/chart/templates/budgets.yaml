{{- range list "worker" "watch" "server" "triton" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "mimawari.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  # An outage elsewhere leaves every pod unready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "mimawari.labels" (list $ .) | nindent 6 }}
{{- end }}
