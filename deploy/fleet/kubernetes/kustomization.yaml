# The DaemonSet, pushing to a Pyroscope in the same cluster: `kubectl apply -k deploy/fleet/kubernetes`.
#
# For a login, make a Secret and uncomment the last variable. A changed Secret needs no restart.
#
#   kubectl -n profilerd create secret generic profilerd-push --from-file=login
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../kubernetes
patches:
  - target: {kind: DaemonSet, name: profilerd}
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata:
        name: profilerd
      spec:
        template:
          spec:
            volumes:
              - name: push
                secret: {secretName: profilerd-push, optional: true}
            containers:
              - name: profilerd
                volumeMounts:
                  - {name: push, mountPath: /etc/profilerd-push, readOnly: true}
                env:
                  - {name: PROFILERD_PUSH_PYROSCOPE, value: "http://pyroscope.pyroscope.svc:4040"}
                  - {name: PROFILERD_PUSH_LABEL, value: cluster=production}
                  #- {name: PROFILERD_PUSH_PYROSCOPE_BASIC_AUTH_FILE, value: /etc/profilerd-push/login}
