apiVersion: apps/v1
kind: Deployment
metadata:
  name: delirium-cds
spec:
  # Read "Replicas" in docs/deploy.md before you raise this.
  replicas: 1
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/component: service}
  template:
    metadata:
      labels: {app.kubernetes.io/component: service}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before the stop, then up to 30 seconds to drain.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cds
          image: delirium-cds
          args: [serve, --config=config.toml, --host=0.0.0.0, --port=8000, --workers=2]
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: delirium-cds-db, key: password}
            - {name: PGSSLROOTCERT, value: /etc/database/ca.crt}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          # Patient probes: a busy pod that is taken out leaves no pod at all.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # The ingress goes on sending calls for a moment after a pod is told to stop.
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/delirium-cds, readOnly: true}
            - {name: database-ca, mountPath: /etc/database, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: delirium-cds}
        - name: database-ca
          secret:
            secretName: delirium-cds-db
            items: [{key: ca.crt, path: ca.crt}]
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
