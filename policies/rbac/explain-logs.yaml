# Lets kubectl irsa explain read the logs and events of pods. Logs often hold secrets and customers' data.
# So this is a Role: apply it with -n, and bind it only where that is acceptable.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-irsa-explain-logs
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
