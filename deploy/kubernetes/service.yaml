apiVersion: v1
kind: Service
metadata:
  name: delirium-cds
spec:
  # Not the census's pods.
  selector: {app.kubernetes.io/component: service}
  ports:
    - {name: http, port: 8000, targetPort: http}
