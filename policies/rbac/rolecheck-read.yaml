# What kubectl nodegroup rolecheck needs, unless the authentication mode is API.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-nodegroup-rolecheck-read
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get]
  # The issuer tells which cluster this is.
  - nonResourceURLs: [/.well-known/openid-configuration]
    verbs: [get]
