apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api, role: api}
    spec:
      containers:
        - name: picket
          image: picket
          args: [api]
          env:
            - {name: REDIS_URL, valueFrom: {secretKeyRef: {name: picket, key: REDIS_URL}}}
            - {name: PICKET_TOKEN, valueFrom: {secretKeyRef: {name: picket, key: PICKET_TOKEN}}}
          ports:
            - {name: http, containerPort: 8080}
          # Nodes and load balancers learn only a little later that a pod is leaving, and send it requests until then.
          lifecycle:
            preStop: {sleep: {seconds: 10}}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: api}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8080, targetPort: http}
