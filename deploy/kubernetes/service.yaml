apiVersion: v1
kind: Service
metadata:
  name: delirium-cds
spec:
  ports:
    - {name: http, port: 8000, targetPort: http}
