# What kubectl irsa migration needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-irsa-migration-read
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
  # These make an operator sign in as some ServiceAccount, which then needs its annotation.
  - apiGroups: ["external-secrets.io"]
    resources: [clustersecretstores, secretstores]
    verbs: [list]
  - apiGroups: ["generators.external-secrets.io"]
    resources: [clustergenerators, ecrauthorizationtokens, stssessiontokens]
    verbs: [list]
  - apiGroups: ["keda.sh"]
    resources: [clustertriggerauthentications, triggerauthentications]
    verbs: [list]
  # The issuer tells which cluster this is, and /apis whether it has those kinds.
  - nonResourceURLs: [/.well-known/openid-configuration, /apis]
    verbs: [get]
