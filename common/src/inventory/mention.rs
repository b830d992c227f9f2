//! Role ARNs that stand anywhere in an object: in arguments, in a config file, in a custom field.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Listing;
use crate::arn::{Account, RoleArn};
use crate::with_gaps;

const MARK: &str = ":role/";
/// The longest path and name that IAM allows.
const MAX_LENGTH: usize = 512 + 64;

/// Text that starts like a role's ARN. Where it ends is open, since names may hold commas and full stops.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    /// `None` where a variable stands for it, as in `arn:aws:iam::${ACCOUNT}:role/web`.
    account: Option<Box<str>>,
    rest: Box<str>,
}

/// An object in which a search found mentions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mentioner {
    /// `configmap/aws-config`.
    pub reference: String,
    pub namespace: Option<String>,
    pub mentions: Box<[Mention]>,
}

with_gaps! {
    #[derive(Clone, Debug)]
    #[non_exhaustive]
    pub struct SearchedKind {
        /// As kubectl takes it: `configmaps`, `secretstores.external-secrets.io`.
        pub resource: String,
        pub found: Listing<Vec<Mentioner>>,
    }
}

impl SearchedKind {
    pub fn new(resource: &str, found: Listing<Vec<Mentioner>>) -> Self {
        Self {
            resource: resource.to_owned(),
            found,
        }
    }
}

impl Mention {
    /// Those in an object's JSON. Its record of past writes does not count.
    pub fn in_object(json: &str) -> serde_json::Result<Box<[Self]>> {
        if !json.contains(MARK) {
            return Ok(Box::default());
        }
        let metadata = serde_json::from_str::<Object<'_>>(json)?.metadata;
        let history = [
            metadata.managed_fields,
            metadata.annotations.and_then(|it| it.last_applied),
        ];
        // These borrow from `json`, so their addresses say where in it they stand.
        let history: Vec<_> = history
            .iter()
            .flatten()
            .map(|part| part.get().as_bytes().as_ptr_range())
            .collect();
        let mut mentions = BTreeSet::new();
        for (offset, mark) in json.match_indices(MARK) {
            if !history.iter().any(|range| range.contains(&mark.as_ptr())) {
                mentions.extend(Self::around(&json[..offset], &json[offset + MARK.len()..]));
            }
        }
        Ok(mentions.into_iter().collect())
    }

    /// Two readings: one for the usual characters of a path, and one for any that IAM allows there.
    fn around(before: &str, after: &str) -> Vec<Self> {
        let account = before
            .rsplit(':')
            .next()
            .filter(|id| !id.is_empty() && id.bytes().all(|c| c.is_ascii_digit()));
        let after = &after[..after.floor_char_boundary(MAX_LENGTH)];
        let after = after.split("arn:").next().unwrap_or_default();
        let usual = |c: char| c.is_ascii_alphanumeric() || "/_+=,.@-".contains(c);
        let allowed = |c: char| c.is_ascii_graphic() && c != '"' && c != '\\';
        let readings = [after.split(|c| !usual(c)).next(), after.split(|c| !allowed(c)).next()];
        readings
            .into_iter()
            .flatten()
            .map(|rest| Self {
                account: account.map(Into::into),
                rest: rest.into(),
            })
            .collect()
    }

    /// Whether it is this ARN, and can be read as no other.
    pub(crate) fn is_just(&self, arn: &str) -> bool {
        self.account
            .as_ref()
            .is_some_and(|id| arn.ends_with(&format!(":{id}{MARK}{}", self.rest)))
    }

    /// The role of this account that it means: the longest reading that `exists`.
    pub fn role(&self, account: &Account, exists: impl Fn(&RoleArn) -> bool) -> Option<RoleArn> {
        if self.account.as_ref().is_some_and(|id| **id != *account.id) {
            return None;
        }
        let may_end_a_name = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
        let shorter = self.rest.rmatch_indices(may_end_a_name).map(|(end, _)| end);
        let mut readings = std::iter::once(self.rest.len()).chain(shorter).filter_map(|end| {
            RoleArn::parse(&format!(
                "arn:{}:iam::{}:role/{}",
                account.partition,
                account.id,
                &self.rest[..end]
            ))
        });
        readings.find(exists)
    }
}

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(borrow, rename = "managedFields")]
    managed_fields: Option<&'a RawValue>,
    annotations: Option<Annotations<'a>>,
}

#[derive(Deserialize)]
struct Annotations<'a> {
    #[serde(borrow, rename = "kubectl.kubernetes.io/last-applied-configuration")]
    last_applied: Option<&'a RawValue>,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The names of the roles that an object mentions.
    fn found(object: &Value) -> String {
        let account = Account {
            partition: "aws".to_owned(),
            id: "1".to_owned(),
        };
        let exists = |arn: &RoleArn| ["web", "web.v2", "api"].contains(&arn.name().to_ascii_lowercase().as_str());
        let mentions = Mention::in_object(&object.to_string()).unwrap();
        let roles = mentions.iter().filter_map(|mention| mention.role(&account, exists));
        Vec::from_iter(roles.map(|arn| arn.name().to_owned()).collect::<BTreeSet<_>>()).join(" ")
    }

    #[test]
    fn an_arn_is_found_whatever_stands_around_it() {
        for (text, roles) in [
            ("--assume=arn:aws:iam::1:role/web", "web"),
            ("role_arn = arn:aws:iam::1:role/team/WEB\nregion = x", "WEB"),
            ("{\"role\": \"arn:aws:iam::1:role/web\"}", "web"),
            ("It is arn:aws:iam::1:role/web.", "web"),
            ("arn:aws:iam::1:role/web,arn:aws:iam::1:role/api", "api web"),
            ("s3://b?role=arn:aws:iam::1:role/web&to=/x", "web"),
            ("arn:aws:iam::1:role/a'$(b)/api", "api"),
            ("arn:aws:iam::${ACCOUNT}:role/web", "web"),
            ("arn:aws:iam::1:role/web.v2", "web.v2"),
            (
                "arn:aws:iam::1:role/web-2 arn:aws:iam::2:role/web arn:aws:iam::1:policy/web :role/é",
                "",
            ),
        ] {
            assert_eq!(found(&json!({"metadata": {}, "data": text})), roles, "{text}");
        }
    }

    #[test]
    fn the_record_of_past_writes_does_not_count() {
        let [web, api] = ["web", "api"].map(|name| format!("arn:aws:iam::1:role/{name}"));
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": web, "other": api});
        assert_eq!(
            found(&json!({"metadata": {"annotations": annotations, "managedFields": [web]}})),
            "api"
        );
    }
}
