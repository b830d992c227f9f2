# What kubectl irsa orphans needs. It never writes to a cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-irsa-orphans-read
rules:
  - apiGroups: [""]
    resources: [namespaces, serviceaccounts]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods, replicationcontrollers]
    verbs: [list]
  - apiGroups: ["apps"]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: ["batch"]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [pod-identity-webhook]
    verbs: [list]
  # The issuer tells which cluster this is.
  - nonResourceURLs: [/.well-known/openid-configuration]
    verbs: [get]
