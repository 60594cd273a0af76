{{- $kafka := .Values.kafka }}
{{- $signsIn := or $kafka.caSecret $kafka.certificateSecret $kafka.userSecret }}
{{- if .Values.worker.autoscaling.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "mimawari.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ .Release.Name }}-worker }
  # Never none: workers also send the outbox, and settle comments that waited for their article.
  minReplicaCount: 1
  maxReplicaCount: {{ int .Values.settings.partitions }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance.
        scaleDown: { stabilizationWindowSeconds: 600, policies: [{ type: Pods, value: 1, periodSeconds: 60 }] }
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ nospace $kafka.brokers | quote }}
        consumerGroup: "{{ .Values.settings.topic_prefix }}workers"
        topic: "{{ .Values.settings.topic_prefix }}comments"
        lagThreshold: "{{ int .Values.worker.autoscaling.lag }}"
        offsetResetPolicy: earliest
        # Kafka 4 has dropped older requests, and KEDA's default is 1.0.0.
        version: 2.1.0
        tls: {{ ternary "enable" "disable" $kafka.tls }}
        {{- if $kafka.userSecret }}
        {{- $modes := dict "SCRAM-SHA-512" "scram_sha512" "SCRAM-SHA-256" "scram_sha256" "PLAIN" "plaintext" }}
        sasl: {{ get $modes $kafka.sasl | required "kafka.sasl must be SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN." }}
        {{- end }}
      {{- if $signsIn }}
      authenticationRef: { name: {{ .Release.Name }}-kafka }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "mimawari.metadata" (list . "kafka") | nindent 2 }}
spec:
  secretTargetRef:
    {{- with $kafka.caSecret }}
    - { parameter: ca, name: {{ . | quote }}, key: ca.crt }
    {{- end }}
    {{- with $kafka.certificateSecret }}
    - { parameter: cert, name: {{ . | quote }}, key: tls.crt }
    - { parameter: key, name: {{ . | quote }}, key: tls.key }
    {{- end }}
    {{- with $kafka.userSecret }}
    - { parameter: username, name: {{ . | quote }}, key: username }
    - { parameter: password, name: {{ . | quote }}, key: password }
    {{- end }}
      {{- end }}
{{- end }}
{{- with .Values.triton.autoscaling }}
{{- if .enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "mimawari.metadata" (list $ "triton") | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ $.Release.Name }}-triton }
  minReplicaCount: {{ int $.Values.triton.replicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A replica takes minutes to come, and the queue says nothing of it until then.
        scaleUp: { policies: [{ type: Pods, value: 2, periodSeconds: 180 }] }
        scaleDown: { stabilizationWindowSeconds: 600, policies: [{ type: Pods, value: 1, periodSeconds: 180 }] }
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "Set triton.autoscaling.prometheus to Prometheus's URL." .prometheus | quote }}
        # Queue time in each second adds up over replicas, as a mean for each request would not, and is 0 when idle.
        query: sum(rate(nv_inference_queue_duration_us{namespace="{{ $.Release.Namespace }}",job="mimawari-triton"}[2m])) / 1e6
        threshold: {{ .queueTime | quote }}
{{- end }}
{{- end }}
