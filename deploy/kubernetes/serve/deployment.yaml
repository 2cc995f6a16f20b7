apiVersion: apps/v1
kind: Deployment
metadata:
  name: rerank-worker
spec:
  template:
    spec:
      containers:
        - name: worker
          args: [serve, --config, /etc/rerank-worker/rerank.toml]
          lifecycle:
            preStop: # the Service goes on sending requests for a moment after a pod is told to stop
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: tokens, mountPath: /etc/rerank-tokens, readOnly: true}
      volumes:
        - name: tokens
          secret: {secretName: rerank-worker-tokens}
