//! Typed access to a config file, where every error has the file and the line.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::Source;
use super::yaml::{self, Node, Value};
use crate::arn::RoleArn;
use crate::error::{Error, Result};

pub(super) const RENDER: &str = "render the template first (envsubst, helm template) and pipe the result to -f -";

/// A value in a file. Only values that are asked for are checked, so unknown keys pass.
#[derive(Clone, Debug)]
pub struct Field {
    file: Rc<str>,
    key: Rc<str>,
    node: Node,
}

impl Field {
    pub fn documents(source: &Source) -> Result<Vec<Self>> {
        let nodes = yaml::parse(&source.text).map_err(|error| not_yaml(source, &error))?;
        let file: Rc<str> = source.name.as_str().into();
        Ok(nodes
            .into_iter()
            .map(|node| Self {
                file: file.clone(),
                key: "the document".into(),
                node,
            })
            .collect())
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn line(&self) -> usize {
        self.node.line
    }

    pub(crate) fn node(&self) -> &Node {
        &self.node
    }

    /// Another node of the same file, for an error that points to it.
    pub(super) fn at_node(&self, node: &Node) -> Self {
        self.child(&self.key, node)
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(format!("{}:{}: {message}", self.file, self.node.line))
    }

    /// Whether this is a document of that API group and kind.
    pub fn is_kind(&self, group: &str, kind: &str) -> bool {
        let text = |key| self.node.get_ignoring_case(key).and_then(Node::text).map(str::trim);
        text("kind") == Some(kind) && text("apiVersion").is_none_or(|version| version.starts_with(group))
    }

    /// The value under `key`, unless it is absent or null. A misspelt `key` is an error, since
    /// passing over `roleonly` would create a ServiceAccount that the user ruled out.
    pub fn get(&self, key: &str) -> Result<Option<Self>> {
        let mut found = None;
        for (name, field) in self.entries()? {
            if name.text() == Some(key) {
                found = Some(field);
            } else if name.text().is_some_and(|name| is_near_miss(name, key)) {
                let error = self
                    .child(&field.key, name)
                    .error(format_args!("unknown key {:?}", field.key));
                return Err(error.hint(format!("did you mean {key}?")));
            }
        }
        Ok(found.filter(|field| !field.node.is_null()))
    }

    /// [`Field::get`] through several maps.
    pub fn at(&self, keys: &[&str]) -> Result<Option<Self>> {
        keys.iter().try_fold(Some(self.clone()), |field, key| {
            field.map_or(Ok(None), |field| field.get(key))
        })
    }

    /// The trimmed text at `keys`, unless it is absent or empty.
    pub fn text_at(&self, keys: &[&str]) -> Result<Option<String>> {
        let text = self
            .at(keys)?
            .map(|field| field.text().map(|text| text.trim().to_owned()))
            .transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn required_text(&self, keys: &[&str]) -> Result<String> {
        let missing = || {
            self.error(format_args!("{} is missing", keys.join(".")))
                .hint("add it, and check its indentation")
        };
        self.text_at(keys)?.ok_or_else(missing)
    }

    /// The role ARN at `keys`, and where it stands.
    pub fn role_at(&self, keys: &[&str]) -> Result<Option<(RoleArn, Self)>> {
        let (Some(text), Some(field)) = (self.text_at(keys)?, self.at(keys)?) else {
            return Ok(None);
        };
        let invalid = || {
            field
                .error(format_args!("{} is not a role ARN: {text:?}", field.key))
                .hint("write it as arn:aws:iam::ACCOUNT:role/NAME")
        };
        Ok(Some((RoleArn::parse(&text).ok_or_else(invalid)?, field)))
    }

    /// The items of the list at `keys`; none if it is absent.
    pub fn list_at(&self, keys: &[&str]) -> Result<Vec<Self>> {
        let Some(field) = self.at(keys)? else {
            return Ok(Vec::new());
        };
        let items = field.node.list().ok_or_else(|| field.not_a("list"))?;
        Ok(items
            .iter()
            .map(|item| field.child(&format!("an item of {}", field.key), item))
            .collect())
    }

    /// Labels or annotations. Numbers and booleans are kept as typed.
    pub fn strings_at(&self, keys: &[&str]) -> Result<BTreeMap<String, String>> {
        let Some(field) = self.at(keys)? else {
            return Ok(BTreeMap::new());
        };
        let entry = |(name, value): (&Node, Self)| {
            let text = if value.node.is_null() { "" } else { value.text()? };
            Ok((field.child("a key", name).text()?.to_owned(), text.to_owned()))
        };
        field.entries()?.into_iter().map(entry).collect()
    }

    /// YAML 1.1, as eksctl reads it: `yes` is true.
    pub fn boolean(&self) -> Result<bool> {
        let plain = matches!(*self.node.value, Value::Scalar { plain: true, .. });
        let text = self.text()?;
        yaml::boolean(text).filter(|_| plain).ok_or_else(|| {
            self.error(format_args!("{} is not a boolean: {text:?}", self.key))
                .hint("write true or false, without quotes")
        })
    }

    fn text(&self) -> Result<&str> {
        self.node
            .text()
            .filter(|text| !is_unrendered(text))
            .ok_or_else(|| self.not_a("string"))
    }

    fn entries(&self) -> Result<Vec<(&Node, Self)>> {
        let entries = self
            .node
            .map()
            .filter(|_| !self.is_template())
            .ok_or_else(|| self.not_a("map"))?;
        let mut seen = HashSet::new();
        let fields = entries.iter().map(|(name, value)| {
            let key = name.text().unwrap_or_default();
            match seen.insert(key) {
                true => Ok((name, self.child(key, value))),
                false => Err(self
                    .child(key, name)
                    .error(format_args!("{key} is given twice"))
                    .hint("keep one of them")),
            }
        });
        fields.collect()
    }

    fn child(&self, key: &str, node: &Node) -> Self {
        Self {
            file: self.file.clone(),
            key: key.into(),
            node: node.clone(),
        }
    }

    /// To YAML, an unquoted `{{ x }}` is a map whose key is a map.
    fn is_template(&self) -> bool {
        let braces = self
            .node
            .map()
            .is_some_and(|entries| entries.iter().any(|(key, _)| key.map().is_some()));
        braces || self.node.text().is_some_and(is_unrendered)
    }

    fn not_a(&self, shape: &str) -> Error {
        match self.is_template() {
            true => self
                .error(format_args!("{} holds an unrendered template", self.key))
                .hint(RENDER),
            false => self
                .error(format_args!("{} must be a {shape}", self.key))
                .hint("check its indentation and dashes"),
        }
    }
}

pub(super) fn not_yaml(source: &Source, error: &yaml::SyntaxError) -> Error {
    let line = source
        .text
        .lines()
        .nth(error.line.saturating_sub(1))
        .unwrap_or_default();
    let hint = if error.message.contains("limit") {
        "check that it is the right file"
    } else if line.trim_start_matches(' ').starts_with('\t') {
        "indent with spaces, not tabs"
    } else if source.text.lines().take(error.line).any(|line| line.contains('\u{a0}')) {
        "there is a no-break space at or above that line; type a plain space there"
    } else if is_unrendered(line) || source.text.lines().any(|line| line.trim_start().starts_with("{{")) {
        RENDER
    } else {
        "fix the YAML at that line or just above it"
    };
    Error::new(format!("{}:{}: {}", source.name, error.line, error.message)).hint(hint)
}

pub(super) fn is_unrendered(text: &str) -> bool {
    [("{{", "}}"), ("${", "}")]
        .iter()
        .any(|(open, close)| text.split_once(open).is_some_and(|(_, rest)| rest.contains(close)))
}

fn is_near_miss(typed: &str, key: &str) -> bool {
    if typed.len() > 2 * key.len() {
        return false;
    }
    let fold = |text: &str| {
        text.chars()
            .filter(char::is_ascii_alphanumeric)
            .collect::<String>()
            .to_ascii_lowercase()
    };
    // Short keys are too close to real ones: a node group has both `iam` and `ami`.
    let typos = match key.len() {
        0..=4 => 0,
        5..=11 => 1,
        _ => 2,
    };
    strsim::osa_distance(&fold(typed), &fold(key)) <= typos
}
