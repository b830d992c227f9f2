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
  # For the pod-identity-webhook ConfigMap, and the search for a role's ARN before it is deleted.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
  - apiGroups: ["apps"]
    resources: [controllerrevisions]
    verbs: [list]
  - apiGroups: ["apiextensions.k8s.io"]
    resources: [customresourcedefinitions]
    verbs: [list]
  # Custom resources that often name a role. Add your own groups, but never "*", which covers Secrets.
  - apiGroups:
      - argoproj.io
      - aws.m.upbound.io
      - aws.upbound.io
      - cert-manager.io
      - external-secrets.io
      - generators.external-secrets.io
      - helm.toolkit.fluxcd.io
      - keda.sh
      - kustomize.toolkit.fluxcd.io
      - services.k8s.aws
    resources: ["*"]
    verbs: [list]
  # The issuer tells which cluster this is.
  - nonResourceURLs: [/.well-known/openid-configuration]
    verbs: [get]
