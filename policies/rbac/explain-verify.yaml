# Lets kubectl irsa explain --verify mint a token. Whoever may do that can act as any ServiceAccount of the namespace,
# and assume its role. So this is a Role: apply it with -n, and bind it only where that is acceptable.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-irsa-explain-verify
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
