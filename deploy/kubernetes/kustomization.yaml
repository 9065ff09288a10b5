apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: delirium-cds
labels:
  - pairs: {app.kubernetes.io/name: delirium-cds}
    includeSelectors: true
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - ingress.yaml
  - network-policy.yaml
  - census.yaml
# Its name ends in a hash of the files, so a change to one rolls the pod.
configMapGenerator:
  - name: delirium-cds
    files: [config.toml]
images:
  - name: delirium-cds
    newName: registry.example.org/delirium-cds
    newTag: 0.1.0
