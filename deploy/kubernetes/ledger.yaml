apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: ledger}
  template:
    metadata:
      labels: {app.kubernetes.io/component: ledger, role: ledger}
    spec:
      containers:
        - name: picket
          image: picket
          args: [ledger]
          env:
            - {name: REDIS_URL, valueFrom: {secretKeyRef: {name: picket, key: REDIS_URL}}}
            - {name: PICKET_TOKEN, value: ""}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ledger
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: ledger}
