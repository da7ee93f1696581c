# Workers and the server, beside a Kafka, a Redis and a PostgreSQL that you already run.
# docs/guides/deploying.md makes the Secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: runfold
data:
  RUNFOLD_KAFKA_BOOTSTRAP_SERVERS: kafka:9092
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runfold-worker
spec:
  replicas: 3
  selector:
    matchLabels: {app: runfold-worker}
  template:
    metadata:
      labels: {app: runfold-worker}
    spec:
      # Else a Service named runfold-kafka would set RUNFOLD_KAFKA_* variables, which are read as Kafka properties.
      enableServiceLinks: false
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: registry.example.com/runfold:0.1.0
          args: [worker, --host, 0.0.0.0, --port, "9464"]
          ports: [{name: http, containerPort: 9464}]
          envFrom: [{configMapRef: {name: runfold}}, {secretRef: {name: runfold}}]
          env:  # Named again, so that a Secret which lacks one stops the pod.
            - {name: RUNFOLD_REDIS_URL, valueFrom: {secretKeyRef: {name: runfold, key: RUNFOLD_REDIS_URL}}}
            - {name: RUNFOLD_ARCHIVE_URL, valueFrom: {secretKeyRef: {name: runfold, key: RUNFOLD_ARCHIVE_URL}}}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 30}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runfold-server
spec:
  replicas: 2
  selector:
    matchLabels: {app: runfold-server}
  template:
    metadata:
      labels: {app: runfold-server}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      containers:
        - name: server
          image: registry.example.com/runfold:0.1.0
          args: [serve, --host, 0.0.0.0, --port, "8080"]
          ports: [{name: http, containerPort: 8080}]
          envFrom: [{configMapRef: {name: runfold}}, {secretRef: {name: runfold}}]
          env:  # Named again, so that a Secret which lacks one stops the pod.
            - {name: RUNFOLD_REDIS_URL, valueFrom: {secretKeyRef: {name: runfold, key: RUNFOLD_REDIS_URL}}}
            - {name: RUNFOLD_ARCHIVE_URL, valueFrom: {secretKeyRef: {name: runfold, key: RUNFOLD_ARCHIVE_URL}}}
          # An hour, since a server that starts while Redis is away waits for it.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 1800}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          # Not /readyz, which fails while Redis or Kafka is away: the server still accepts events then.
          readinessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: runfold
spec:
  selector: {app: runfold-server}
  ports: [{name: http, port: 8080, targetPort: http}]
