# What kubectl irsa retrust needs. It writes nothing to the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-irsa-retrust-read
rules:
  - apiGroups: [""]
    resources: [namespaces, serviceaccounts]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [pod-identity-webhook]
    verbs: [list]
  # The issuer tells which cluster this is.
  - nonResourceURLs: [/.well-known/openid-configuration]
    verbs: [get]
