# What kubectl irsa access needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-irsa-access-read
rules:
  - apiGroups: [""]
    resources: [namespaces, pods, replicationcontrollers, serviceaccounts]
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
  # Off EKS, they tell whose pod-identity-webhook ConfigMap counts.
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  # The issuer tells which cluster this is.
  - nonResourceURLs: [/.well-known/openid-configuration]
    verbs: [get]
