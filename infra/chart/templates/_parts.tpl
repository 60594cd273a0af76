{{/* Those that name a component take a list: the root, and the component. */}}

{{- define "mimawari.release" -}}
app.kubernetes.io/name: mimawari
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mimawari.labels" -}}
{{ include "mimawari.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "mimawari.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "mimawari.labels" . | nindent 2 }}
{{- end }}

{{/* A Deployment, down to its pod's spec. */}}
{{- define "mimawari.deployment" -}}
{{- $own := get (first .).Values (last .) -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "mimawari.metadata" . | nindent 2 }}
spec:
  {{- if not ($own.autoscaling).enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "mimawari.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "mimawari.labels" . | nindent 8 }}
    spec:
      {{- include "mimawari.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "mimawari.labels" . | nindent 14 }}
{{- end }}

{{- define "mimawari.pod" -}}
{{- $values := (first .).Values -}}
# Links would name a Service `mimawari-server` in variables that start with MIMAWARI_, as settings do.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: { type: RuntimeDefault }
{{- with $values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with (get $values (last .)).pod }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "mimawari.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Takes the paths for liveness and for readiness. */}}
{{- define "mimawari.probes" -}}
startupProbe:
  httpGet: { path: {{ first . }}, port: http }
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 300
livenessProbe:
  httpGet: { path: {{ first . }}, port: http }
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: {{ last . }}, port: http }
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* What every container that runs `mimawari` has. It ends in its mounts, so that more can follow. */}}
{{- define "mimawari.container" -}}
image: {{ required "Set images.roles to your build of infra/Dockerfile." .Values.images.roles | quote }}
{{ include "mimawari.confined" . }}
{{- with .Values.settingsSecret }}
envFrom: [{ secretRef: { name: {{ . | quote }} } }]
{{- end }}
env: {{- include "mimawari.variables" . | trim | nindent 2 }}
volumeMounts:
  - { name: home, mountPath: /var/lib/mimawari }
  - { name: tmp, mountPath: /tmp }
  - { name: certificates, mountPath: /etc/mimawari, readOnly: true }
  {{- range .Values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "mimawari.volumes" -}}
- { name: home, emptyDir: {} }
- { name: tmp, emptyDir: {} }
- name: certificates
  projected:
    defaultMode: 0440
    sources:
      {{- range $folder, $secret := dict "database" .Values.database.caSecret "kafka" .Values.kafka.caSecret "triton" .Values.triton.tlsSecret }}
      {{- if $secret }}
      - secret: { name: {{ $secret | quote }}, items: [{ key: ca.crt, path: {{ $folder }}/ca.crt }] }
      {{- end }}
      {{- end }}
      {{- with .Values.kafka.certificateSecret }}
      - secret:
          name: {{ . | quote }}
          items: [{ key: tls.crt, path: kafka/tls.crt }, { key: tls.key, path: kafka/tls.key }]
      {{- end }}
{{- range .Values.volumes }}
- {{ toJson . }}
{{- end }}
{{- end }}
