apiVersion: batch/v1
kind: Job
metadata:
  {{- include "mimawari.metadata" (list . "migration") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "mimawari.labels" (list . "migration") | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "mimawari.pod" (list . "worker") | nindent 6 }}
      # Topics first: if Kafka refuses, the schema is still the one that the running release knows.
      initContainers:
        - name: topics
          args: [topics]
          resources: {{ toJson .Values.worker.resources }}
          {{- include "mimawari.container" . | nindent 10 }}
      containers:
        - name: migrate
          args: [migrate]
          resources: {{ toJson .Values.worker.resources }}
          {{- include "mimawari.container" . | nindent 10 }}
      volumes: {{- include "mimawari.volumes" . | nindent 8 }}
