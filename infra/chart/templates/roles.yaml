{{- range $role, $command := dict "worker" "worker" "watch" "watch" "server" "serve" }}
---
{{ include "mimawari.deployment" (list $ $role) }}
      terminationGracePeriodSeconds: {{ add $.Values.settings.drain_timeout 20 }}
      containers:
        - name: {{ $role }}
          args: [{{ $command }}, --port, "8080"]
          ports: [{ name: http, containerPort: 8080 }]
          resources: {{ toJson (get $.Values $role).resources }}
          {{- if eq $role "server" }}
          # Requests still come until every proxy has heard that the pod is going.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          {{- end }}
          {{- include "mimawari.probes" (list "/healthz" "/readyz") | nindent 10 }}
          {{- include "mimawari.container" $ | nindent 10 }}
      volumes: {{- include "mimawari.volumes" $ | nindent 8 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "mimawari.metadata" (list . "server") | nindent 2 }}
spec:
  selector: {{- include "mimawari.labels" (list . "server") | nindent 4 }}
  ports: [{ name: http, port: 80, targetPort: http }]
