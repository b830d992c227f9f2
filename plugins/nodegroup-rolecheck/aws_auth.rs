//! `mapRoles` in the `aws-auth` ConfigMap: a YAML list inside a string, with keys in any case.

use common::arn::RoleArn;
use common::input::yaml::{self, Node};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub arn: RoleArn,
    pub username: Option<String>,
    pub groups: Vec<String>,
}

impl Row {
    pub fn is_for_nodes(&self) -> bool {
        self.groups.iter().any(|group| group == "system:nodes")
    }
}

/// The rows that name a role. An error says where the text is invalid, and never passes for no rows.
pub fn parse(map_roles: &str) -> Result<Vec<Row>, String> {
    let documents = yaml::parse(map_roles.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("line {}: {}", error.line, error.message))?;
    let mut documents = documents.iter().filter(|document| !document.is_null());
    let Some(root) = documents.next() else {
        return Ok(Vec::new());
    };
    if let Some(second) = documents.next() {
        return Err(format!("line {}: a second YAML document follows the list", second.line));
    }
    let items = root.list().ok_or_else(|| not_a(root, "it", "list"))?;
    items
        .iter()
        .filter(|item| !item.is_null())
        .filter_map(|item| row(item).transpose())
        .collect()
}

fn row(item: &Node) -> Result<Option<Row>, String> {
    item.map().ok_or_else(|| not_a(item, "a row", "map"))?;
    let field = |key| item.get_ignoring_case(key).filter(|node| !node.is_null());
    let text = |node: &Node, what: &str| {
        node.text()
            .map(|text| text.trim().to_owned())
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
    let arn = field("rolearn").map(|node| text(node, "rolearn")).transpose()?;
    Ok(arn
        .and_then(|arn| RoleArn::parse(&arn))
        .map(|arn| Row { arn, username, groups }))
}

fn not_a(node: &Node, what: &str, shape: &str) -> String {
    format!("line {}: {what} is not a {shape}", node.line)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "- rolearn: arn:aws:iam::1:role/node\n  username: n\n  groups:\n  - system:nodes\n";

    #[test]
    fn other_spellings_give_the_same_rows() {
        let expected = parse(CLEAN).unwrap();
        assert!(expected[0].is_for_nodes());
        for text in [
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace('\n', "  # why\n"),
            CLEAN.replace("rolearn", "roleARN"),
            format!("\u{feff}---\n{CLEAN}---\n"),
            format!("{CLEAN}- sso: {{permissionSetName: Admin}}\n"),
            r#"[{"rolearn": " arn:aws:iam::1:role/node ", "username": "n", "groups": ["system:nodes"]}]"#.to_owned(),
        ] {
            assert_eq!(parse(&text).as_ref(), Ok(&expected), "{text:?}");
        }
    }

    #[test]
    fn only_emptiness_is_empty() {
        for text in ["", "\n", "[]", "# none\n"] {
            assert_eq!(parse(text), Ok(Vec::new()), "{text:?}");
        }
        for (text, error) in [
            ("rolearn: x", "line 1: it is not a list"),
            ("- x", "line 1: a row is not a map"),
            ("- rolearn: x\n  groups: system:nodes", "line 2: groups is not a list"),
            (
                "- rolearn: x\n  username: {{SessionName}}",
                "line 2: username is not a string",
            ),
            (
                "[]\n---\n- rolearn: x",
                "line 3: a second YAML document follows the list",
            ),
        ] {
            assert_eq!(parse(text), Err(error.to_owned()));
        }
    }
}
