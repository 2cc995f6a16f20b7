# `serve` behind a Service. Its objects are named rerank-worker-http, so it can stand beside `base`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, service.yaml]
components: [../reload]
nameSuffix: -http
labels:
  - pairs: {app.kubernetes.io/name: rerank-worker-http}
    includeSelectors: true
configMapGenerator:
  - name: rerank-worker
    behavior: replace
    files: [rerank.toml]
patches:
  - path: deployment.yaml
