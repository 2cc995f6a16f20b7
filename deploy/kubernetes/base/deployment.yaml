apiVersion: apps/v1
kind: Deployment
metadata:
  name: rerank-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      terminationGracePeriodSeconds: 30 # the worker drains for at most 20
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rerank-worker}
      containers:
        - name: worker
          image: rerank-worker
          args: [run, --config, /etc/rerank-worker/rerank.toml]
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            # One event within the default limits can take 1 GB. Add a catalog's size to both.
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1536Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/rerank-worker, readOnly: true}
            - {name: kafka, mountPath: /etc/kafka, readOnly: true}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: rerank-worker}
        - name: kafka
          secret: {secretName: rerank-worker-kafka, optional: true}
        # This holds the working copy of a catalog's snapshot. It is on disk, because with
        # `medium: Memory` the copy would count against the memory limit and could not be evicted.
        - name: temporary
          emptyDir: {}
