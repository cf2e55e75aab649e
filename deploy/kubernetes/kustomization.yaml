apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: profilerd
resources:
  - namespace.yaml
  - rbac.yaml
  - secret.yaml
  - daemonset.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: profilerd
    includeSelectors: true
images:
  # Set this to where you pushed the image that deploy/Containerfile builds.
  - name: profilerd
    newName: localhost/profilerd
    newTag: 0.1.0
configMapGenerator:
  # Its name ends in a hash of the file, so a change of settings rolls the pods.
  - name: profilerd
    files:
      - profilerd.toml
# Uncomment this for nodes whose kernel.perf_event_paranoid is above 2, as Debian's and Ubuntu's is by default.
#patches: [{path: sys-admin.yaml, target: {kind: DaemonSet}}]
