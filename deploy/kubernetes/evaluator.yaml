apiVersion: apps/v1
kind: Deployment
metadata:
  name: strategy-evaluator-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: evaluator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: evaluator, role: evaluator}
    spec:
      containers:
        - name: picket
          image: picket
          args: [evaluator]
          env:
            - {name: REDIS_URL, value: ""}
            - {name: PICKET_TOKEN, value: ""}
          resources:
            requests: {cpu: "1", memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: strategy-evaluator-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: evaluator}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: strategy-evaluator-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: strategy-evaluator-worker}
  minReplicas: 2
  # One for each partition of the batch topic.
  maxReplicas: 32
  metrics:
    # Served by a metrics adapter: docs/deployment.md has the rule.
    - type: External
      external:
        metric:
          name: picket_backlog_age_seconds
          selector:
            matchLabels: {fleet: main}
        target: {type: Value, value: "5"}
    # A fleet that keeps up has no backlog however busy it is, so the backlog alone would shrink it too far.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    # Each change of size moves shards, so it waits for the last one to take effect.
    scaleUp:
      stabilizationWindowSeconds: 30
      policies: [{type: Percent, value: 100, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
