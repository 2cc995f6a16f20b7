apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: rerank-worker
spec:
  scaleTargetRef: {name: rerank-worker}
  minReplicaCount: 2
  maxReplicaCount: 6 # workers past the input's partition count would stand idle
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 600} # each change is a rebalance
  triggers:
    - type: kafka
      metadata:
        # KEDA's operator looks this up from its own namespace, so it must name Kafka's.
        bootstrapServers: kafka.default.svc:9092
        consumerGroup: rerank-worker
        topic: candidate-lists
        lagThreshold: "2000" # for each worker
        offsetResetPolicy: earliest
