# An eksctl config with one fault. To see it:
#   kubectl nodegroup rolecheck -f examples/cluster.yaml --offline
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: prod
  region: us-west-2
accessConfig:
  authenticationMode: API
iam:
  withOIDC: true
  serviceAccounts:
    - metadata:
        name: checkout
        namespace: shop
        labels:
          team: payments
      attachPolicyARNs:
        - arn:aws:iam::aws:policy/AmazonSQSFullAccess
managedNodeGroups:
  - name: batch
    iam:
      instanceRoleARN: arn:aws:iam::123456789012:role/batch-node
  - name: web
    iam:
      instanceRoleARN: arn:aws:iam::123456789012:role/eks/node
