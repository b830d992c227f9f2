#!/usr/bin/env bash
# What people do without the plugin: print the ServiceAccounts whose annotation is not their stack's role.
# It checks no role, trust policy or pod.
set -euo pipefail

comm -23 \
  <(aws cloudformation describe-stacks --region us-west-2 --output json | jq -r '.Stacks[]
    | (.Tags | from_entries)["alpha.eksctl.io/iamserviceaccount-name"] + " " + .Outputs[0].OutputValue' | sort) \
  <(kubectl get serviceaccounts --all-namespaces --output json | jq -r '.items[].metadata
    | .namespace + "/" + .name + " " + .annotations["eks.amazonaws.com/role-arn"]' | sort)
