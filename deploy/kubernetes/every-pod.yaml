# A patch for every Deployment and Job.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every
spec:
  template:
    spec:
      # A Service named kafka would add KAFKA_PORT and the like, which the roles would pass to librdkafka.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: picket
          envFrom:
            - configMapRef: {name: settings}
            # Any setting may be a secret. A pod that does not need REDIS_URL or PICKET_TOKEN blanks it.
            - secretRef: {name: picket}
          # Named, so that no pod starts without it.
          env:
            - {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: picket, key: DATABASE_URL}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /etc/picket, readOnly: true}
      volumes:
        # Certificates and keys, for the settings that name a file.
        - {name: files, secret: {secretName: picket-files, optional: true}}
