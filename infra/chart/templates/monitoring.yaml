{{- if .Values.monitoring.enabled }}
{{- $labels := .Values.monitoring.labels }}
{{- range $role, $port := dict "worker" "http" "watch" "http" "server" "http" "triton" "metrics" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "mimawari.metadata" (list $ $role) | nindent 2 }}
    {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "mimawari.labels" (list $ $role) | nindent 6 }}
  podMetricsEndpoints:
    - port: {{ $port }}
      interval: 15s
      relabelings: [{ action: replace, targetLabel: job, replacement: mimawari-{{ $role }} }]
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "mimawari.metadata" (list . "alerts") | nindent 2 }}
    {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "monitoring/alerts.yml" | replace "{job=" (printf "{namespace=%q,job=" .Release.Namespace) | fromYaml | toYaml | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "mimawari.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  mimawari.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
