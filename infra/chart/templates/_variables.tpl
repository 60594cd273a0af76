{{/* In the pods themselves, so that a change rolls them, and the migration needs nothing else of the release. */}}
{{- define "mimawari.variables" -}}
{{- $kafka := .Values.kafka }}
{{- $plain := dict
  "kafka" (required "Set kafka.brokers." $kafka.brokers)
  "kafka_tls" $kafka.tls
  "triton" (printf "%s-triton.%s.svc:8001" .Release.Name .Release.Namespace) }}
{{- $secret := dict "database_url" (list (required "Set database.secret to a Secret with the key `url`." .Values.database.secret) "url") }}
{{- if and (not $kafka.tls) (or $kafka.caSecret $kafka.certificateSecret) }}
{{- fail "kafka.caSecret and kafka.certificateSecret need kafka.tls. Turn it on, or leave them empty." }}
{{- end }}
{{- if $kafka.caSecret }}
{{- $_ := set $plain "kafka_ca" "/etc/mimawari/kafka/ca.crt" }}
{{- end }}
{{- if $kafka.certificateSecret }}
{{- $_ := set $plain "kafka_certificate" "/etc/mimawari/kafka/tls.crt" }}
{{- $_ := set $plain "kafka_key" "/etc/mimawari/kafka/tls.key" }}
{{- end }}
{{- with $kafka.userSecret }}
{{- $_ := set $plain "kafka_sasl" $kafka.sasl }}
{{- $_ := set $secret "kafka_user" (list . "username") }}
{{- $_ := set $secret "kafka_password" (list . "password") }}
{{- end }}
{{- if .Values.triton.tlsSecret }}
{{- $_ := set $plain "triton_tls" true }}
{{- $_ := set $plain "triton_ca" "/etc/mimawari/triton/ca.crt" }}
{{- end }}
{{- $_ := required "settings.topic_prefix cannot be empty." .Values.settings.topic_prefix }}
{{- range $name, $value := .Values.settings }}
{{- if or (hasKey $plain $name) (hasKey $secret $name) }}
{{- fail (printf "The chart sets `%s` itself. Remove it from settings." $name) }}
{{- end }}
{{- if has $name (list "kafka_password" "oidc_client_secret" "llm_key") }}
{{- fail (printf "In settings, `%s` would show in every pod's spec. Put MIMAWARI_%s in settingsSecret." $name (upper $name)) }}
{{- end }}
{{- $_ := set $plain $name $value }}
{{- end }}
{{- range $name, $value := $plain }}
- name: MIMAWARI_{{ upper $name }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- range $name, $from := $secret }}
- name: MIMAWARI_{{ upper $name }}
  valueFrom: { secretKeyRef: { name: {{ first $from | quote }}, key: {{ last $from }} } }
{{- end }}
{{- end }}
