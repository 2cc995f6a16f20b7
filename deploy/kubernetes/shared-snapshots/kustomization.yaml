# The pods of a node share one working copy of a catalog's snapshot, and so share its memory.
# This needs a hostPath, which the baseline and restricted Pod Security Standards forbid.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: rerank-worker}
      spec:
        template:
          spec:
            containers:
              - name: worker
                volumeMounts:
                  # The kubelet makes this folder with the mode of /var/tmp, so any user can write.
                  - {name: temporary, mountPath: /tmp, subPath: rerank-worker}
            volumes:
              - name: temporary
                emptyDir: null
                hostPath: {path: /var/tmp, type: Directory}
