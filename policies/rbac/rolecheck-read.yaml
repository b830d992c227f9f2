# What kubectl nodegroup rolecheck needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-nodegroup-rolecheck-read
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get]
  - apiGroups: ["karpenter.k8s.aws"]
    resources: [ec2nodeclasses]
    verbs: [list]
  - apiGroups: ["eks.amazonaws.com"]
    resources: [nodeclasses]
    verbs: [list]
  # They tell the operating system of a group on a custom AMI.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # The issuer tells which cluster this is, and /apis whether it has node classes.
  - nonResourceURLs: [/.well-known/openid-configuration, /apis]
    verbs: [get]
