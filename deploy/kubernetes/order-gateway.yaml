apiVersion: apps/v1
kind: Deployment
metadata:
  name: order-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: order-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/component: order-gateway, role: order-gateway}
    spec:
      containers:
        - name: picket
          image: picket
          args: [order-gateway]
          env:
            - {name: REDIS_URL, value: ""}
            - {name: PICKET_TOKEN, value: ""}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: order-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: order-gateway}
