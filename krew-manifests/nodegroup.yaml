# A template: packaging/package fills in the @…@ parts, and keeps the platforms that it has archives for.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nodegroup
spec:
  version: "@VERSION@"
  homepage: "@HOMEPAGE@"
  shortDescription: Check that EKS node role ARNs keep their path
  description: |
    `kubectl nodegroup rolecheck` follows each node role from IAM to the node
    group, its access entry and aws-auth, and shows where its path was lost.
    It only reads.
  caveats: |
    It uses your AWS credentials as well as your kubeconfig.
  platforms:
  - uri: "@BASE_URL@/nodegroup-@VERSION@-linux-amd64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-nodegroup
    selector:
      matchLabels: {os: linux, arch: amd64}
  - uri: "@BASE_URL@/nodegroup-@VERSION@-linux-arm64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-nodegroup
    selector:
      matchLabels: {os: linux, arch: arm64}
  - uri: "@BASE_URL@/nodegroup-@VERSION@-darwin-amd64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-nodegroup
    selector:
      matchLabels: {os: darwin, arch: amd64}
  - uri: "@BASE_URL@/nodegroup-@VERSION@-darwin-arm64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-nodegroup
    selector:
      matchLabels: {os: darwin, arch: arm64}
  - uri: "@BASE_URL@/nodegroup-@VERSION@-windows-amd64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-nodegroup.exe
    selector:
      matchLabels: {os: windows, arch: amd64}
