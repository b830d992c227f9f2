//! YAML as a tree that keeps line numbers and the spelling of scalars, within stated limits.
//!
//! The tree is built here because no serde reader gives lines, `1.10` as typed, and limits on aliases together.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};

const MAX_DEPTH: usize = 64;
/// Both are counted with every alias expanded, which is what stops an alias bomb.
const MAX_VALUES: usize = 250_000;
const MAX_TEXT: usize = 32 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub value: Rc<Value>,
}

#[derive(Debug)]
pub enum Value {
    /// `plain` scalars had no quotes, and so may be a null or a boolean.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    /// Keys and values, with `<<` already merged in.
    Map(Vec<(Node, Node)>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

impl Node {
    /// A scalar as typed; `None` for a null, a list or a map.
    pub fn text(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.value, Value::Scalar { text, plain: true } if ["", "~", "null", "Null", "NULL"].contains(&text.as_str()))
    }

    pub fn list(&self) -> Option<&[Node]> {
        match &*self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn map(&self) -> Option<&[(Node, Node)]> {
        match &*self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The value of a key in any letter case, the last one winning, as Go's decoders have it.
    pub fn get_ignoring_case(&self, key: &str) -> Option<&Node> {
        let named = |(name, _): &&(Node, Node)| name.text().is_some_and(|name| name.eq_ignore_ascii_case(key));
        self.map()?.iter().rfind(named).map(|(_, value)| value)
    }
}

/// YAML 1.1, as eksctl and kubectl read it: `yes` is true.
pub(crate) fn boolean(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    text: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    line: usize,
    anchor: usize,
    size_before: Size,
    children: Vec<Node>,
}

/// Every document of the text.
pub fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    let (mut documents, mut open) = (Vec::new(), Vec::<Open>::new());
    let mut anchors = HashMap::<usize, (Node, Size)>::new();
    let mut size = Size::default();
    for event in Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }) {
        let (event, span) = event.map_err(|error| SyntaxError {
            line: error.marker().line(),
            message: error.info().to_string(),
        })?;
        let line = span.start.line();
        let error = |message: String| SyntaxError { line, message };
        let size_before = size;
        let (node, anchor, size_before) = match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                if open.len() == MAX_DEPTH {
                    return Err(error(format!("nesting is deeper than the limit of {MAX_DEPTH} levels")));
                }
                size.values += 1;
                open.push(Open {
                    line,
                    anchor,
                    size_before,
                    children: Vec::new(),
                });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open {
                    line,
                    anchor,
                    size_before,
                    children,
                }) = open.pop()
                else {
                    continue;
                };
                let value = if matches!(event, Event::MappingEnd) {
                    merged(&children)?
                } else {
                    Value::List(children)
                };
                (
                    Node {
                        line,
                        value: Rc::new(value),
                    },
                    anchor,
                    size_before,
                )
            }
            Event::Scalar(text, style, anchor, tag) => {
                size = Size {
                    values: size.values + 1,
                    text: size.text + text.len(),
                };
                let plain = style == ScalarStyle::Plain && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                (
                    Node {
                        line,
                        value: Rc::new(Value::Scalar {
                            text: text.into_owned(),
                            plain,
                        }),
                    },
                    anchor,
                    size_before,
                )
            }
            Event::Alias(anchor) => {
                let (node, its) = anchors
                    .get(&anchor)
                    .ok_or_else(|| error("an alias refers to itself".to_owned()))?;
                size = Size {
                    values: size.values + its.values,
                    text: size.text + its.text,
                };
                (node.clone(), 0, size_before)
            }
            _ => continue,
        };
        if size.values > MAX_VALUES || size.text > MAX_TEXT {
            return Err(error(format!(
                "with its aliases expanded, it is past the limit of {MAX_VALUES} values or 32 MiB"
            )));
        }
        if anchor != 0 {
            let its = Size {
                values: size.values - size_before.values,
                text: size.text - size_before.text,
            };
            anchors.insert(anchor, (node.clone(), its));
        }
        open.last_mut()
            .map_or(&mut documents, |parent| &mut parent.children)
            .push(node);
    }
    Ok(documents)
}

/// A map's own keys win over merged ones, and earlier merged maps over later ones.
fn merged(children: &[Node]) -> Result<Value, SyntaxError> {
    let is_merge = |[key, _]: &&[Node; 2]| matches!(&*key.value, Value::Scalar { text, plain: true } if text == "<<");
    let (merges, own): (Vec<_>, Vec<_>) = children.as_chunks().0.iter().partition(is_merge);
    let mut entries: Vec<_> = own.iter().map(|[key, value]| (key.clone(), value.clone())).collect();
    let mut seen: HashSet<_> = own.iter().map(|[key, _]| key.text()).collect();
    for [key, value] in merges {
        for source in value.list().unwrap_or(std::slice::from_ref(value)) {
            let invalid = || SyntaxError {
                line: key.line,
                message: "<< takes a map or a list of maps".to_owned(),
            };
            entries.extend(
                source
                    .map()
                    .ok_or_else(invalid)?
                    .iter()
                    .filter(|(key, _)| seen.insert(key.text()))
                    .cloned(),
            );
        }
    }
    Ok(Value::Map(entries))
}
