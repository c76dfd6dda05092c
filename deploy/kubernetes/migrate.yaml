apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  # A Job cannot be changed, so it removes itself before the next version is applied.
  ttlSecondsAfterFinished: 60
  backoffLimit: 10
  template:
    metadata:
      labels: {app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: OnFailure
      containers:
        - name: picket
          image: picket
          args: [migrate]
          env:
            - {name: REDIS_URL, value: ""}
            - {name: PICKET_TOKEN, value: ""}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
