apiVersion: apps/v1
kind: Deployment
metadata:
  name: dispatcher
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: dispatcher}
  template:
    metadata:
      labels: {app.kubernetes.io/component: dispatcher, role: dispatcher}
    spec:
      containers:
        - name: picket
          image: picket
          args: [dispatcher]
          env:
            - {name: REDIS_URL, value: ""}
            - {name: PICKET_TOKEN, value: ""}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dispatcher
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: dispatcher}
