apiVersion: v1
kind: Namespace
metadata:
  name: profilerd
  labels:
    # No stricter level allows hostPID.
    pod-security.kubernetes.io/enforce: privileged
