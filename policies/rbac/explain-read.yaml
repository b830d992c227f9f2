# What kubectl irsa explain needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-irsa-explain-read
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, replicationcontrollers, serviceaccounts]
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
  # They tell whether a pod without a role gets its node's.
  - apiGroups: ["karpenter.k8s.aws"]
    resources: [ec2nodeclasses]
    verbs: [list]
  - apiGroups: ["eks.amazonaws.com"]
    resources: [nodeclasses]
    verbs: [list]
  # The issuer tells which cluster this is, and /apis whether it has node classes.
  - nonResourceURLs: [/.well-known/openid-configuration, /apis]
    verbs: [get]
