//! YAML as a tree that keeps line numbers and the spelling of scalars, within stated limits.
//!
//! The tree is built here because no serde reader gives lines, `1.10` as typed, and limits on aliases together.
//! The parser is a port of libyaml, as that of kubectl and eksctl is, so it takes what they take.

use std::collections::{HashMap, HashSet};
use std::io::{BufReader, Read};
use std::rc::Rc;

use libyaml_safer::{EventData as Event, Parser, STR_TAG, ScalarStyle};

const MAX_DEPTH: usize = 64;
/// Both are counted with every alias expanded, which is what stops an alias bomb.
const MAX_VALUES: usize = 250_000;
const MAX_TEXT: usize = 32 << 20;
/// About twice what the largest file of real manifests has.
const MAX_VALUES_OF_ALL_OBJECTS: usize = 3_000_000;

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
    anchor: Option<String>,
    size_before: Size,
    children: Vec<Node>,
}

/// Every document of the text.
pub fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    let mut documents = Vec::new();
    build(text, Limit::OnAll, |document| documents.push(document))?;
    Ok(documents)
}

/// Hands over each document, and each object under a document's `items`, as soon as it is whole. So memory does not
/// grow with their number.
#[cfg(feature = "unstable")]
pub(crate) fn parse_objects(text: &str, take: impl FnMut(Node)) -> Result<(), SyntaxError> {
    build(text, Limit::OnEachObject, take)
}

/// What [`MAX_VALUES`] counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Limit {
    OnAll,
    OnEachObject,
}

fn build(text: &str, limit: Limit, mut take: impl FnMut(Node)) -> Result<(), SyntaxError> {
    refuse_tags_before_commas(text)?;
    let mut open = Vec::<Open>::new();
    let mut anchors = HashMap::<String, (Node, Size)>::new();
    let (mut size, mut values_handed_over) = (Size::default(), 0);
    for event in events(text) {
        let event = event?;
        let (line, is_map_end) = (line_of(event.start_mark), event.data == Event::MappingEnd);
        let error = |message: String| SyntaxError { line, message };
        let size_before = size;
        let (node, anchor, size_before) = match event.data {
            Event::SequenceStart { anchor, .. } | Event::MappingStart { anchor, .. } => {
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
                let value = if is_map_end {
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
            Event::Scalar {
                value: text,
                style,
                anchor,
                tag,
                ..
            } => {
                size = Size {
                    values: size.values + 1,
                    text: size.text + text.len(),
                };
                let plain = style == ScalarStyle::Plain && tag.as_deref() != Some(STR_TAG);
                (
                    Node {
                        line,
                        value: Rc::new(Value::Scalar { text, plain }),
                    },
                    anchor,
                    size_before,
                )
            }
            Event::Alias { anchor } => {
                let (node, its) = anchors
                    .get(&anchor)
                    .ok_or_else(|| error("an alias refers to itself, or to no anchor".to_owned()))?;
                size = Size {
                    values: size.values + its.values,
                    text: size.text + its.text,
                };
                (node.clone(), None, size_before)
            }
            _ => continue,
        };
        if size.values - values_handed_over > MAX_VALUES || size.text > MAX_TEXT {
            return Err(error(format!(
                "with its aliases expanded, it is past the limit of {MAX_VALUES} values or 32 MiB"
            )));
        }
        if size.values > MAX_VALUES_OF_ALL_OBJECTS {
            return Err(error(format!(
                "its objects together are past the limit of {MAX_VALUES_OF_ALL_OBJECTS} values"
            )));
        }
        let its = Size {
            values: size.values - size_before.values,
            text: size.text - size_before.text,
        };
        if let Some(anchor) = anchor {
            anchors.insert(anchor, (node.clone(), its));
        }
        match (&mut open[..], limit) {
            ([], Limit::OnAll) => take(node),
            ([], Limit::OnEachObject) => {
                values_handed_over = size.values;
                anchors.clear();
                take(node);
            }
            ([document, _], Limit::OnEachObject)
                if document.is_at_items() && node.get_ignoring_case("kind").is_some() =>
            {
                values_handed_over += its.values;
                take(node);
            }
            ([.., parent], _) => parent.children.push(node),
        }
    }
    Ok(())
}

impl Open {
    fn is_at_items(&self) -> bool {
        self.children.len() % 2 == 1 && self.children.last().and_then(Node::text) == Some("items")
    }
}

fn events(text: &str) -> impl Iterator<Item = Result<libyaml_safer::Event, SyntaxError>> {
    let mut parser = Parser::new();
    // The parser panics where a block scalar or an escape meets the end of the input, so the last line is always ended.
    let line_end: &[u8] = if text.ends_with('\n') { b"" } else { b"\n" };
    parser.set_input(BufReader::new(text.as_bytes().chain(line_end)));
    parser.map(|event| event.map_err(|error| syntax_error(text, &error)))
}

/// The parser panics on `[!tag, x]`. So a copy is read first, with a `^` after each `!` that could begin such a tag.
/// In a tag that is an ordinary error, and in a string or a comment it is harmless.
fn refuse_tags_before_commas(text: &str) -> Result<(), SyntaxError> {
    let may_have_one = |word: &str| match word.split_once('!') {
        // A tag in brackets may hold commas of its own.
        Some((_, rest)) if rest.starts_with('<') && !rest.contains('!') => rest.contains(">,"),
        Some((_, rest)) => rest.contains(','),
        None => false,
    };
    let words = || text.split_inclusive([' ', '\t', '\n', '\r']);
    if !text.contains('!') || !words().any(may_have_one) {
        return Ok(());
    }
    let mut copy = String::new();
    for word in words() {
        match word.rsplit_once(',').filter(|_| may_have_one(word)) {
            Some((start, end)) => copy.extend([&start.replace('!', "!^"), ",", end]),
            None => copy += word,
        }
    }
    let mut depth = 0_usize;
    for event in events(&copy) {
        match event?.data {
            // The real reading stops there too, and deeper nesting is slow to parse.
            Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => break,
            Event::SequenceStart { .. } | Event::MappingStart { .. } => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

fn line_of(mark: libyaml_safer::Mark) -> usize {
    usize::try_from(mark.line).map_or(usize::MAX, |index| index + 1)
}

fn syntax_error(text: &str, error: &libyaml_safer::Error) -> SyntaxError {
    // Only the error for a control character comes without a place.
    let of_control = || {
        1 + text
            .lines()
            .position(|line| line.contains(|c: char| c.is_control() && c != '\t'))
            .unwrap_or_default()
    };
    let line = error
        .problem_mark()
        .map_or_else(of_control, line_of)
        .min(text.lines().count().max(1));
    let context = error
        .context()
        .map(|context| format!("{context}, "))
        .unwrap_or_default();
    SyntaxError {
        line,
        message: format!("{context}{}", error.problem()),
    }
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
