- op: add
  path: /spec/template/spec/containers/0/securityContext/capabilities/add/-
  value: SYS_ADMIN
