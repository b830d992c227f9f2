//! The few CloudFormation functions that eksctl writes. Any other makes a value unknown, and is never guessed at.

use serde_json::Value;

use crate::arn::RoleArn;

/// The stack that a template is in, and the role that it makes.
#[derive(Clone, Copy, Debug)]
pub struct Placement<'a> {
    pub stack_name: &'a str,
    pub region: &'a str,
    pub role: &'a RoleArn,
}

/// What could not be worked out, such as `Fn::ImportValue`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unresolved(pub String);

type Result<T> = std::result::Result<T, Unresolved>;

pub(super) struct Resolver<'a> {
    pub placement: Placement<'a>,
    /// The role's logical ID.
    pub role: &'a str,
}

impl Resolver<'_> {
    pub(super) fn value(&self, value: &Value) -> Result<Value> {
        match value {
            Value::String(text) if text.contains("{{resolve:") => Err(Unresolved("a dynamic reference".to_owned())),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => match fields.iter().find(|(key, _)| *key == "Ref" || key.starts_with("Fn::")) {
                Some((function, argument)) => self.call(function, argument).map(Value::String),
                None => fields
                    .iter()
                    .map(|(key, field)| Ok((key.clone(), self.value(field)?)))
                    .collect(),
            },
            plain => Ok(plain.clone()),
        }
    }

    /// CloudFormation takes a number or a boolean where it wants text.
    pub(super) fn text(&self, value: &Value) -> Result<String> {
        match self.value(value)? {
            Value::String(text) => Ok(text),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(scalar.to_string()),
            other => Err(Unresolved(format!("{other} in place of text"))),
        }
    }

    fn call(&self, function: &str, argument: &Value) -> Result<String> {
        match (function, argument, argument.as_array().map(Vec::as_slice)) {
            ("Ref", Value::String(name), _) => self.variable(name),
            ("Fn::Sub", Value::String(_), _) => self.substitute(&self.text(argument)?),
            ("Fn::Join", _, Some([Value::String(separator), Value::Array(parts)])) => {
                let parts: Vec<_> = parts.iter().map(|part| self.text(part)).collect::<Result<_>>()?;
                Ok(parts.join(separator))
            }
            _ => Err(Unresolved(function.to_owned())),
        }
    }

    fn substitute(&self, text: &str) -> Result<String> {
        let mut pieces = text.split("${");
        let mut result = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match (piece.strip_prefix('!'), piece.split_once('}')) {
                // `${!x}` is how a template writes IAM's own `${x}`.
                (Some(literal), _) => result.extend(["${", literal]),
                (None, Some((name, rest))) => result.extend([&self.variable(name)?, rest]),
                (None, None) => return Err(Unresolved("Fn::Sub".to_owned())),
            }
        }
        Ok(result)
    }

    fn variable(&self, name: &str) -> Result<String> {
        let Placement {
            stack_name,
            region,
            role,
        } = self.placement;
        let account = role.account();
        let value = match name {
            "AWS::StackName" => stack_name,
            "AWS::Region" => region,
            "AWS::Partition" => &account.partition,
            "AWS::AccountId" => &account.id,
            _ if name == self.role => role.name(),
            _ => return Err(Unresolved(format!("a reference to {name}"))),
        };
        Ok(value.to_owned())
    }
}
