# A template: packaging/package fills in the @…@ parts, and keeps the platforms that it has archives for.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: irsa
spec:
  version: "@VERSION@"
  homepage: "@HOMEPAGE@"
  shortDescription: Explain and repair IAM roles for ServiceAccounts
  description: |
    `kubectl irsa explain` goes from a pod without AWS credentials to the cause
    and its cure. `kubectl irsa restore` puts deleted or overwritten
    ServiceAccounts back from their CloudFormation stacks. `kubectl irsa orphans`
    finds IAM roles that no ServiceAccount needs, and deletes them with a backup.
    `kubectl irsa retrust` makes roles trust a rebuilt cluster. `kubectl irsa
    migration` shows each step from IRSA to Pod Identity, and `kubectl irsa access`
    who can get each role. Nothing changes without --approve.
  caveats: |
    It uses your AWS credentials as well as your kubeconfig.
  platforms:
  - uri: "@BASE_URL@/irsa-@VERSION@-linux-amd64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-irsa
    selector:
      matchLabels: {os: linux, arch: amd64}
  - uri: "@BASE_URL@/irsa-@VERSION@-linux-arm64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-irsa
    selector:
      matchLabels: {os: linux, arch: arm64}
  - uri: "@BASE_URL@/irsa-@VERSION@-darwin-amd64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-irsa
    selector:
      matchLabels: {os: darwin, arch: amd64}
  - uri: "@BASE_URL@/irsa-@VERSION@-darwin-arm64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-irsa
    selector:
      matchLabels: {os: darwin, arch: arm64}
  - uri: "@BASE_URL@/irsa-@VERSION@-windows-amd64.tar.gz"
    sha256: "@SHA256@"
    bin: kubectl-irsa.exe
    selector:
      matchLabels: {os: windows, arch: amd64}
