//! The tool that a role's tags say has made it. It would make the role again.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Terraform,
    Crossplane,
    Ack,
    Pulumi,
}

/// How a tool's own keys begin, which is also how people name it under a key such as `ManagedBy`. Crossplane and ACK
/// set theirs by themselves, so they come first.
const MARKS: [(&str, Manager); 7] = [
    ("crossplane", Manager::Crossplane),
    ("services.k8s.aws/", Manager::Ack),
    ("pulumi", Manager::Pulumi),
    ("terraform", Manager::Terraform),
    ("terragrunt", Manager::Terraform),
    ("opentofu", Manager::Terraform),
    ("tofu", Manager::Terraform),
];

impl Manager {
    pub fn by_tags(tags: &BTreeMap<String, String>) -> Option<Self> {
        let has = |mark: &str| {
            tags.iter().any(|(key, value)| {
                let (key, value) = (key.to_ascii_lowercase(), value.to_ascii_lowercase());
                let names_a_tool = ["by", "tool", "iac", "provisioner"]
                    .iter()
                    .any(|end| key.ends_with(end));
                (key.starts_with(mark) && value != "false") || (names_a_tool && value.starts_with(mark))
            })
        };
        MARKS
            .into_iter()
            .find(|(mark, _)| has(mark))
            .map(|(_, manager)| manager)
    }
}

impl std::fmt::Display for Manager {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Terraform => "Terraform",
            Self::Crossplane => "Crossplane",
            Self::Ack => "ACK",
            Self::Pulumi => "Pulumi",
        })
    }
}

#[test]
fn a_tag_names_the_tool() {
    for (key, value, expected) in [
        ("Terraform", "true", Some(Manager::Terraform)),
        ("terraform-aws-modules", "eks", Some(Manager::Terraform)),
        ("managed-by", "OpenTofu", Some(Manager::Terraform)),
        ("crossplane-kind", "role.iam.aws.upbound.io", Some(Manager::Crossplane)),
        ("services.k8s.aws/controller-version", "iam-1", Some(Manager::Ack)),
        ("pulumi:project", "shop", Some(Manager::Pulumi)),
        ("Terraform", "false", None),
        ("app", "terraform-runner", None),
    ] {
        assert_eq!(
            Manager::by_tags(&[(key.to_owned(), value.to_owned())].into()),
            expected,
            "{key}"
        );
    }
}
