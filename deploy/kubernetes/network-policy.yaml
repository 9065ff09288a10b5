apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: delirium-cds
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    # The namespaces of your ingress controller and of Prometheus.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ingress}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: http}]
  egress:
    # The cluster's DNS.
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # Your EHR's FHIR servers and keys.
    - to: [{ipBlock: {cidr: 192.0.2.0/24}}]
      ports: [{port: 443}]
    # Your database.
    - to: [{ipBlock: {cidr: 198.51.100.0/24}}]
      ports: [{port: 5432}]
