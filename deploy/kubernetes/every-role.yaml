# A patch for every Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every
spec:
  template:
    metadata:
      # Prometheus's usual pod discovery copies a pod's labels, and the alerts expect `job` and `role`.
      labels: {job: picket}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      # A role exits within 10 s of SIGTERM, which reaches the API after its preStop.
      terminationGracePeriodSeconds: 25
      containers:
        - name: picket
          ports:
            - {name: operations, containerPort: 9100}
          # Liveness ignores PostgreSQL and Kafka: a role waits for them and resumes by itself.
          livenessProbe:
            httpGet: {path: /healthz, port: operations}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: operations}
            periodSeconds: 5
            timeoutSeconds: 3
