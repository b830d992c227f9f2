# What --approve needs besides.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-irsa-restore-write
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, get, patch]
  # For -f and --create-namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
  # For --restart.
  - apiGroups: ["apps"]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [patch]
