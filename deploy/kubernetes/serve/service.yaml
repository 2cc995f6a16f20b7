apiVersion: v1
kind: Service
metadata:
  name: rerank-worker
spec:
  ports:
    - {name: http, port: 8000, targetPort: http}
