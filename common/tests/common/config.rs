//! Config files as people save them, and as they get them wrong.

use kubectl_eks_common::error::Result;
use kubectl_eks_common::input::Source;
use kubectl_eks_common::input::cluster_config::{ClusterConfig, DeclaredAccount};

const HEAD: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: prod, region: us-west-2}\n";
const BODY: &str = "iam:
  serviceAccounts:
  - metadata:
      name: web
      labels: {version: '1.10', canary: 'no'}
    roleOnly: true
";

fn read(bytes: impl Into<Vec<u8>>) -> Result<Vec<DeclaredAccount>> {
    ClusterConfig::parse(&Source::decode("c.yaml".to_owned(), bytes.into())?, None)?.service_accounts()
}

fn complaint(bytes: impl Into<Vec<u8>>) -> String {
    let error = read(bytes).unwrap_err();
    format!("{} | {}", error.message, error.hints.join(" | "))
}

#[test]
fn every_way_to_save_a_file_reads_the_same() {
    let clean = format!("{HEAD}{BODY}");
    let expected = read(clean.clone()).unwrap();
    assert_eq!(
        (
            expected[0].name.to_string(),
            expected[0].role_only,
            &*expected[0].labels["version"]
        ),
        ("default/web".to_owned(), true, "1.10")
    );
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let marked = format!("\u{feff}{clean}");
    let texts = [
        marked.clone(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \t\n\n"),
        clean.replace('\n', " # why\n"),
        clean.trim_end().to_owned(),
        clean.replace('\'', ""),
        clean.replace("name: web", "name: ' web '"),
        clean.replace("true", "yes"),
        clean.replace("true", "On"),
        format!("---\nkind: Namespace\n---\n{marked}...\n---\n"),
        format!("{clean}vpc: {{id: '${{UNUSED}}'}}\nfuture: 1\n"),
        format!("{HEAD}x: &x {{roleOnly: false, metadata: {{name: web, labels: {{version: 1.10, canary: no}}}}}}\niam:\n  serviceAccounts:\n  - roleOnly: y\n    <<: [*x]\n"),
        r#"{"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "metadata": {"name": "prod"}, "iam": {"serviceAccounts": [
	{"metadata": {"name": "web", "labels": {"version": "1.10", "canary": "no"}}, "roleOnly": true}]}}"#.to_owned(),
    ];
    let encoded = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&clean, u16::to_le_bytes),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        assert_eq!(
            read(bytes.clone()).as_ref(),
            Ok(&expected),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (from, to, says) in [
        (
            "roleOnly",
            "roleonly",
            "c.yaml:9: unknown key \"roleonly\" | did you mean roleOnly?",
        ),
        (
            "serviceAccounts",
            "serviceAcounts",
            "c.yaml:5: unknown key \"serviceAcounts\" | did you mean serviceAccounts?",
        ),
        ("roleOnly: true", "attach_role_arn: x", "did you mean attachRoleARN?"),
        ("true", "'true'", "c.yaml:9: roleOnly is not a boolean"),
        ("true", "yEs", "c.yaml:9: roleOnly is not a boolean"),
        ("web", "${NAME}", "c.yaml:7: name holds an unrendered template | render"),
        (
            "web",
            "{{ .Values.name }}",
            "c.yaml:7: name holds an unrendered template | render",
        ),
        ("'no'", "${X}", "render the template"),
        ("iam:", "{{- if .Values.irsa }}\niam:", "render the template"),
        ("    roleOnly", "\troleOnly", "indent with spaces"),
        ("name: web", "name:\u{a0}web", "no-break space"),
        ("web", "Web", "default/Web is not a valid ServiceAccount name"),
        ("      name: web\n", "", "c.yaml:6: metadata.name is missing"),
        ("  - metadata", "    metadata", "serviceAccounts must be a list"),
        (
            "roleOnly: true",
            "attachRoleARN: web",
            "c.yaml:9: attachRoleARN is not a role ARN",
        ),
        (
            "true\n",
            "true\n    roleOnly: false\n",
            "c.yaml:10: roleOnly is given twice",
        ),
        (
            "true\n",
            "true\n  - metadata: {name: web}\n",
            "c.yaml:10: default/web is listed twice",
        ),
        (
            "true\n",
            "true\n---\nkind: ClusterConfig\nmetadata: {name: other}\n",
            "c.yaml:11: a second ClusterConfig (other)",
        ),
        (
            "kind: ClusterConfig",
            "kind: Cluster",
            "c.yaml holds no eksctl ClusterConfig",
        ),
    ] {
        let complaint = complaint(format!("{HEAD}{BODY}").replace(from, to));
        assert!(complaint.contains(says), "{to:?} gave {complaint}");
    }
    assert!(complaint(b"a: 1\n# caf\xe9\n").contains("line 2 is not UTF-8"));
    assert!(complaint(b"\xff\xfea\0b").contains("damaged UTF-16"));
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let bomb = (0..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
        text + &format!("a{0}: &a{0} [*a{n}, *a{n}, *a{n}]\n", n + 1)
    });
    let long_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(400));
    for (text, says) in [
        (" ".repeat((16 << 20) + 1), "limit of 16 MiB"),
        ("[".repeat(100_000), "limit"),
        ("- ".repeat(100), "limit of 64 levels"),
        (bomb, "limit of 250000 values"),
        (long_aliases, "or 32 MiB"),
        ("a: &a [*a]".to_owned(), "an alias refers to itself"),
    ] {
        let complaint = complaint(text);
        assert!(complaint.contains(says), "{complaint}");
    }
}
