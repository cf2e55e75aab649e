# It is empty, because a token in a repository would be no secret. Until it has the key `token`, each node makes a
# token of its own. docs/kubernetes.md has the command that sets it; applying this file again leaves it in place.
apiVersion: v1
kind: Secret
metadata:
  name: profilerd-token
type: Opaque
