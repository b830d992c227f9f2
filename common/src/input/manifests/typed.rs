//! A YAML node as serde's input. A scalar becomes the type that is asked for, and an error keeps its line.

use std::collections::HashSet;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};

use crate::input::yaml::{self, Node, Value};

#[derive(Clone, Copy)]
pub(super) struct Typed<'a>(pub &'a Node);

/// It has no words of its own, since serde's would quote the value, which may be a secret.
#[derive(Debug)]
pub(super) struct Misshapen {
    pub line: Option<usize>,
}

impl std::fmt::Display for Misshapen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Kubernetes takes another type of value here")
    }
}

impl std::error::Error for Misshapen {}

impl serde::de::Error for Misshapen {
    fn custom<T>(_message: T) -> Self {
        Self { line: None }
    }
}

impl<'de> IntoDeserializer<'de, Misshapen> for Typed<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Typed<'de> {
    type Error = Misshapen;

    /// As in kubectl, a null is no value, and the last of a key counts.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misshapen> {
        let value = match &*self.0.value {
            Value::Scalar { text, .. } => visitor.visit_borrowed_str(text),
            Value::List(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().filter(|it| !it.is_null()).map(Typed)))
            }
            Value::Map(entries) => {
                let mut seen = HashSet::new();
                let last_of_each = entries
                    .iter()
                    .rev()
                    .filter(|(key, value)| seen.insert(key.text()) && !value.is_null());
                visitor.visit_map(MapDeserializer::new(
                    last_of_each.map(|(key, value)| (Typed(key), Typed(value))),
                ))
            }
        };
        value.map_err(|error| Misshapen {
            line: error.line.or(Some(self.0.line)),
        })
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misshapen> {
        match self.0.text().and_then(yaml::boolean) {
            Some(value) => visitor.visit_bool(value),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misshapen> {
        match self.0.text().and_then(|text| text.parse().ok()) {
            Some(value) => visitor.visit_i64(value),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misshapen> {
        visitor.visit_some(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misshapen> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct seq
        tuple tuple_struct map struct enum identifier
    }
}
