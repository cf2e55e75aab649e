apiVersion: v1
kind: ServiceAccount
metadata:
  name: profilerd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: profilerd
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: profilerd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: profilerd
subjects:
  - kind: ServiceAccount
    name: profilerd
