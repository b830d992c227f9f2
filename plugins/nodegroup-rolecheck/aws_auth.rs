//! The `aws-auth` ConfigMap, read as the authenticator reads it: YAML lists inside strings, with keys in any case.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::input::yaml::{self, Node};

use crate::nodes::Sort;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwsAuth {
    /// Those that name a role. Of several for one ARN, the last decides.
    pub rows: Vec<Row>,
    /// The same for users. Their ARNs match with their path.
    pub users: Vec<Row<String>>,
    /// What admits identities without naming them, in words.
    pub wholesale: Vec<&'static str>,
    /// What is wrong with each row that admits nobody.
    pub bad_rows: Vec<String>,
    /// Why `mapRoles` does not parse. That never passes for no rows.
    pub invalid: Option<String>,
    /// eksctl decodes each list as a whole, so it fails on text that the authenticator passes over.
    pub stops_eksctl: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row<Arn = RoleArn> {
    pub arn: Arn,
    pub username: Option<String>,
    pub groups: Vec<String>,
}

enum AnyRow {
    Role(Row),
    User(Row<String>),
    /// It admits whoever has a permission set of IAM Identity Center.
    PermissionSet,
}

impl<Arn> Row<Arn> {
    /// `None` for a row that is not for nodes.
    pub fn sort(&self) -> Option<Sort> {
        Sort::of_row(self.username.as_deref(), &self.groups)
    }
}

impl AwsAuth {
    pub fn parse(data: &BTreeMap<String, String>) -> Self {
        let mut parsed = Self::default();
        // The authenticator looks for a role under `mapUsers` only if `mapRoles` does not have it.
        if let Err(why) = parsed.add(data, "mapUsers", "userarn") {
            parsed.bad_rows.push(format!("mapUsers {why}"));
            parsed.stops_eksctl = true;
        }
        parsed.invalid = parsed.add(data, "mapRoles", "rolearn").err();
        if data
            .get("mapAccounts")
            .is_some_and(|text| items(text).is_ok_and(|all| !all.is_empty()))
        {
            parsed.wholesale.push("mapAccounts");
        }
        parsed.wholesale.dedup();
        let has_quotes_for_empty = ["mapRoles", "mapUsers"]
            .iter()
            .filter_map(|list| data.get(*list))
            .any(|text| is_quotes_for_empty(text));
        parsed.stops_eksctl |= has_quotes_for_empty || parsed.invalid.is_some();
        parsed
    }

    fn add(&mut self, data: &BTreeMap<String, String>, list: &str, arn_key: &str) -> Result<(), String> {
        for item in items(data.get(list).map_or("", String::as_str))? {
            match row(&item, arn_key) {
                Ok(AnyRow::Role(row)) => self.rows.push(row),
                Ok(AnyRow::User(row)) => self.users.push(row),
                Ok(AnyRow::PermissionSet) => self.wholesale.push("an sso row"),
                Err(BadRow::NoIdentity(why)) => self.bad_rows.push(format!("{list} {why}")),
                Err(BadRow::Misshapen(why)) => {
                    self.bad_rows.push(format!("{list} {why}"));
                    self.stops_eksctl = true;
                }
            }
        }
        Ok(())
    }
}

enum BadRow {
    Misshapen(String),
    /// It is well formed, but its ARN is neither a role's nor a user's.
    NoIdentity(String),
}

impl From<String> for BadRow {
    fn from(why: String) -> Self {
        Self::Misshapen(why)
    }
}

fn is_quotes_for_empty(text: &str) -> bool {
    ["\"\"", "''", "``"].contains(&text.trim())
}

fn items(text: &str) -> Result<Vec<Node>, String> {
    if is_quotes_for_empty(text) {
        return Ok(Vec::new());
    }
    let documents = yaml::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("line {}: {}", error.line, error.message))?;
    let mut documents = documents.iter().filter(|document| !document.is_null());
    let Some(root) = documents.next() else {
        return Ok(Vec::new());
    };
    if let Some(second) = documents.next() {
        return Err(format!("line {}: a second YAML document follows the list", second.line));
    }

    let items = root.list().ok_or_else(|| not_a(root, "it", "list"))?;
    // `{{SessionName}}` without quotes is a map whose key is a map. The whole list then fails to become JSON.
    let mut values = items.iter().filter_map(Node::map).flatten().map(|(_, value)| value);
    if let Some(value) = values.find(|value| {
        value
            .map()
            .is_some_and(|entries| entries.iter().any(|(key, _)| key.text().is_none()))
    }) {
        return Err(format!(
            "line {}: a value that starts with {{{{ needs quotes",
            value.line
        ));
    }
    Ok(items.iter().filter(|item| !item.is_null()).cloned().collect())
}

/// Nothing is trimmed, since the authenticator compares whole strings.
fn row(item: &Node, arn_key: &str) -> Result<AnyRow, BadRow> {
    item.map().ok_or_else(|| not_a(item, "a row", "map"))?;
    let field = |key| item.get_ignoring_case(key).filter(|node| !node.is_null());
    let text = |node: &Node, what: &str| {
        node.text()
            .map(str::to_owned)
            .ok_or_else(|| not_a(node, what, "string"))
    };
    let groups = field("groups").map_or(Ok(&[][..]), |node| {
        node.list().ok_or_else(|| not_a(node, "groups", "list"))
    })?;
    let groups = groups
        .iter()
        .map(|group| text(group, "a group"))
        .collect::<Result<_, _>>()?;
    let username = field("username").map(|node| text(node, "username")).transpose()?;

    let arn = match field(arn_key) {
        Some(node) => text(node, arn_key)?,
        None if field("sso").is_some() => return Ok(AnyRow::PermissionSet),
        None => return Err(format!("line {}: a row has no {arn_key}", item.line).into()),
    };
    match RoleArn::parse(&arn) {
        Some(arn) => Ok(AnyRow::Role(Row { arn, username, groups })),
        None if is_user(&arn) => Ok(AnyRow::User(Row { arn, username, groups })),
        None => Err(BadRow::NoIdentity(format!(
            "line {}: {arn:?} is not the ARN of a role or a user",
            item.line
        ))),
    }
}

fn is_user(arn: &str) -> bool {
    let is_users =
        |resource: &str| resource == "root" || resource.starts_with("user/") || resource.starts_with("federated-user/");
    !arn.contains(char::is_whitespace)
        && matches!(arn.splitn(6, ':').collect::<Vec<_>>()[..], ["arn", _, "iam" | "sts", "", _, resource] if is_users(resource))
}

fn not_a(node: &Node, what: &str, shape: &str) -> String {
    format!("line {}: {what} is not a {shape}", node.line)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "- rolearn: arn:aws:iam::1:role/node\n  username: n\n  groups:\n  - system:nodes\n";

    fn parse(list: &str, text: &str) -> AwsAuth {
        AwsAuth::parse(&[(list.to_owned(), text.to_owned())].into())
    }

    #[test]
    fn other_spellings_give_the_same_rows() {
        let expected = parse("mapRoles", CLEAN);
        assert_eq!(expected.rows[0].sort(), Some(Sort::Linux));
        for text in [
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace('\n', "  # why\n"),
            CLEAN.replace("rolearn", "roleARN"),
            format!("\u{feff}---\n{CLEAN}---\n"),
            r#"[{"rolearn": "arn:aws:iam::1:role/node", "username": "n", "groups": ["system:nodes"]}]"#.to_owned(),
        ] {
            assert_eq!(parse("mapRoles", &text), expected, "{text:?}");
        }
        let users = CLEAN.replace("rolearn", "userarn")
            + "- userarn: arn:aws:iam::1:user/ops/ann\n- userarn: arn:aws:iam::1:root\n";
        let parsed = parse("mapUsers", &(users + "- sso: {permissionSetName: Admin}\n"));
        assert_eq!(
            (parsed.rows, parsed.users.len(), parsed.wholesale),
            (expected.rows, 2, vec!["an sso row"])
        );
    }

    #[test]
    fn only_emptiness_is_empty() {
        for text in ["", "\n", "[]", "# none\n", "\"\"", "''\n", "``"] {
            assert_eq!(
                AwsAuth {
                    stops_eksctl: false,
                    ..parse("mapRoles", text)
                },
                AwsAuth::default(),
                "{text:?}"
            );
        }
        for (text, error) in [
            ("rolearn: x", "line 1: it is not a list"),
            (
                "- rolearn: x\n  username: {{SessionName}}",
                "line 2: a value that starts with {{ needs quotes",
            ),
            (
                "[]\n---\n- rolearn: x",
                "line 3: a second YAML document follows the list",
            ),
        ] {
            assert_eq!(parse("mapRoles", text).invalid.as_deref(), Some(error));
        }
    }

    #[test]
    fn a_bad_row_hides_no_other() {
        for (text, error) in [
            ("- x", "line 1: a row is not a map"),
            ("- rolearn: x\n  groups: system:nodes", "line 2: groups is not a list"),
            ("- role_arn: arn:aws:iam::1:role/a", "line 1: a row has no rolearn"),
            (
                "- rolearn: 'arn:aws:iam::1:role/a '",
                r#"line 1: "arn:aws:iam::1:role/a " is not the ARN of a role or a user"#,
            ),
        ] {
            let expected = AwsAuth {
                bad_rows: vec![format!("mapRoles {error}")],
                stops_eksctl: !text.ends_with('\''),
                ..parse("mapRoles", CLEAN)
            };
            assert_eq!(parse("mapRoles", &format!("{text}\n{CLEAN}")), expected);
        }
    }
}
