# The map keeps one name, so an apply changes the file in the running pods, which reload it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: rerank-worker
    behavior: merge
    options: {disableNameSuffixHash: true}
