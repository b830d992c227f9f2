# Lets explain, restore and migration try a pod as a server-side dry run, before they offer or make a restart. It is optional.
# RBAC cannot tell a dry run from a real one, and whoever may create pods can act as any ServiceAccount of the namespace.
# So this is a Role: apply it with -n, and bind it only where that is acceptable.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-irsa-restore-trial
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  # After --restart, they say why a controller's new pods are refused.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
