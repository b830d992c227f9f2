//! A key at the wrong depth is an error, and a valid file is not.

use kubectl_eks_common::input::Source;
use kubectl_eks_common::input::fields::Field;
use kubectl_eks_common::input::placement::Layout;

const EKSCTL: &str = "kind: ClusterConfig\nmetadata: {name: prod}\n";
const KOPS: &str = "kind: Cluster\nmetadata: {name: k8s.example.com}\n";

/// The complaint, or nothing. The body starts on line 3.
fn check(layout: Layout, head: &str, body: &str) -> String {
    let documents = Field::documents(&Source {
        name: "c".to_owned(),
        text: format!("{head}{body}"),
    })
    .unwrap();
    layout
        .check(&documents)
        .err()
        .map(|error| error.message)
        .unwrap_or_default()
}

#[test]
fn a_misplaced_key_of_eksctl_is_named_with_its_line() {
    let listed = |rest: &str| format!("iam:\n  serviceAccounts:\n  - metadata:\n      name: a\n{rest}");
    for (body, says) in [
        (
            "iam: {}\nserviceAccounts:\n- metadata: {name: a}".to_owned(),
            "c:4: serviceAccounts is at the top level",
        ),
        (
            "iam: {}\nvpc:\n  serviceAccounts:\n  - metadata: {name: a}".to_owned(),
            "c:5: serviceAccounts is under vpc",
        ),
        (
            "vpc:\n  iam:\n    serviceAccounts: [metadata: {name: a}]".to_owned(),
            "c:5: serviceAccounts is under vpc.iam",
        ),
        (
            listed("    namespace: b"),
            "c:7: namespace is under iam.serviceAccounts[],",
        ),
        (listed("  namespace: b"), "c:7: namespace is under iam,"),
        (listed("namespace: b"), "c:7: namespace is at the top level"),
        (
            listed("      labels:\n        namespace: b"),
            "c:8: namespace is under iam.serviceAccounts[].metadata.labels",
        ),
        (
            listed("      attachRoleARN: x"),
            "c:7: attachRoleARN is under iam.serviceAccounts[].metadata",
        ),
        (
            listed("    attachPolicyARNs:\n    - metadata: {name: b}"),
            "c:8: a ServiceAccount is listed under",
        ),
        (
            listed("nodeGroups:\n  - name: web\n  - metadata: {name: b}"),
            "c:9: a ServiceAccount is listed under nodeGroups",
        ),
        (listed("  addons: [name: ebs]"), "c:7: addons is under iam"),
        (listed("  karpenter: {version: 1.2.0}"), "c:7: karpenter is under iam"),
        (
            listed("---\n  - metadata: {name: b}"),
            "c:8: name is in a document without a kind",
        ),
        (
            listed("---\n      namespace: b"),
            "c:8: namespace is in a document without a kind",
        ),
        (
            format!("---\n{}", listed("")),
            "c:5: serviceAccounts is in a document without a kind",
        ),
    ] {
        let complaint = check(Layout::EKSCTL, EKSCTL, &body);
        assert!(complaint.starts_with(says), "{body}\ngave {complaint:?}");
    }
}

#[test]
fn a_misplaced_key_of_kops_is_named_with_its_line() {
    const LIST: &str = "serviceAccountExternalPermissions";
    for (body, line) in [
        (format!("spec:\n  iam: {{}}\n  {LIST}: [{{name: a, namespace: b}}]"), 5),
        (format!("spec: {{}}\niam:\n  {LIST}: [{{name: a, namespace: b}}]"), 5),
        (
            format!("spec:\n  iam:\n---\n    {LIST}: [{{name: a, namespace: b}}]"),
            6,
        ),
        (
            format!(
                "spec:\n  iam:\n    {LIST}:\n    - {{name: a, namespace: b, aws: {{policyARNs: [\n        {{name: c, namespace: d}}]}}}}"
            ),
            7,
        ),
    ] {
        let complaint = check(Layout::KOPS, KOPS, &body);
        assert!(
            complaint.starts_with(&format!("c:{line}: ")),
            "{body}\ngave {complaint:?}"
        );
    }
}

#[test]
fn valid_files_pass_whatever_else_they_hold() {
    for body in [
        "iam:\n  serviceAccounts:\n  - metadata: {name: a, namespace: b, labels: {namespace: c, karpenter: 'yes'}}",
        "iam:\n  serviceAccounts:\n  - {metadata: {name: a}, tags: {namespace: c, addons: x}, future: 1}",
        "iam:\n  podIdentityAssociations: [{namespace: a, serviceAccountName: b, roleName: c, roleARN: d}]",
        "addons: [{name: a, namespaceConfig: {namespace: b}, podIdentityAssociations: [{serviceAccountName: c}]}]",
        "fargateProfiles: [{name: a, selectors: [namespace: b]}]\nnodeGroups: [{name: a, iam: {instanceRoleName: b}}]",
        "future: {serviceAccounts: [a], namespace: b, things: [metadata: {name: c}]}",
        "namespace: &n b\nx: {serviceAccounts: &s [metadata: {name: a, namespace: *n}]}\niam: {serviceAccounts: *s}",
        "---\nkind: Namespace\nmetadata: {name: a}\n---\n# the end\n---\nreplicas: 2",
    ] {
        assert_eq!(check(Layout::EKSCTL, EKSCTL, body), "", "{body}");
    }
    let labelled = "iam: {serviceAccounts: [metadata: {name: a, labels: {namespace: b}}]}";
    assert_eq!(check(Layout::EKSCTL_WITH_ANY_LABELS, EKSCTL, labelled), "");
    let manifest = "spec: {subnets: [name: a], iam: {serviceAccountExternalPermissions: [{name: a, namespace: b}]}}";
    assert_eq!(check(Layout::KOPS, KOPS, manifest), "");
}
