apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: delirium-cds
spec:
  tls:
    - hosts: [cds.example.org]
      secretName: delirium-cds-tls
  rules:
    - host: cds.example.org
      http:
        # Never "/": /healthz, /readyz and /metrics ask for no token.
        paths:
          - path: /cds-services
            pathType: Prefix
            backend: &cds
              service: {name: delirium-cds, port: {name: http}}
          - {path: /app, pathType: Prefix, backend: *cds}
          - {path: /models, pathType: Prefix, backend: *cds}
