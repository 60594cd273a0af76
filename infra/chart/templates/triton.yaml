{{- $it := list . "triton" }}
{{- $own := .Values.triton }}
{{ include "mimawari.deployment" $it }}
      terminationGracePeriodSeconds: 45
      initContainers:
        - name: repository
          restartPolicy: Always
          args: [model, repository, /repository]
          resources: {{ toJson $own.repositoryResources }}
          startupProbe:
            exec: { command: [test, -d, /repository/models/moderate] }
            periodSeconds: 2
            failureThreshold: 300
          {{- include "mimawari.container" . | nindent 10 }}
            - { name: repository, mountPath: /repository }
      containers:
        - name: triton
          image: {{ required "Set images.triton to your build of infra/Dockerfile." .Values.images.triton | quote }}
          {{- if $own.tlsSecret }}
          args: [--grpc-use-ssl=true, --grpc-server-cert=/etc/triton/tls.crt, --grpc-server-key=/etc/triton/tls.key]
          {{- end }}
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          resources: {{ toJson $own.resources }}
          # Time for the headless Service's name to drop this pod.
          lifecycle: { preStop: { sleep: { seconds: 15 } } }
          {{- include "mimawari.probes" (list "/v2/health/live" "/v2/health/ready") | nindent 10 }}
          {{- include "mimawari.confined" . | nindent 10 }}
          volumeMounts:
            - { name: repository, mountPath: /repository, readOnly: true }
            - { name: triton-tmp, mountPath: /tmp }
            - { name: shm, mountPath: /dev/shm }
            {{- if $own.tlsSecret }}
            - { name: triton-tls, mountPath: /etc/triton, readOnly: true }
            {{- end }}
      volumes:
        {{- include "mimawari.volumes" . | nindent 8 }}
        - { name: repository, emptyDir: {} }
        - { name: triton-tmp, emptyDir: {} }
        # The Python backend passes tensors through it.
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 1Gi } }
        {{- with $own.tlsSecret }}
        - { name: triton-tls, secret: { secretName: {{ . | quote }}, defaultMode: 0440 } }
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "mimawari.metadata" $it | nindent 2 }}
spec:
  # Headless, so that a client sees every replica: behind one address, its connection would stay with one pod.
  clusterIP: None
  selector: {{- include "mimawari.labels" $it | nindent 4 }}
  ports: [{ name: grpc, port: 8001, targetPort: grpc }]
{{- if $own.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "mimawari.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "mimawari.labels" $it | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8002 }]
    - ports: [{ port: 8001 }]
      from:
        - podSelector:
            matchLabels: {{- include "mimawari.release" . | nindent 14 }}
{{- end }}
