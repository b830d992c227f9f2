# Lets --restart try a pod as a server-side dry run, before it replaces any. It is optional.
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
