//! The one check that a reply from AWS is whole.
//!
//! The SDK takes a body that ends early, with status 200, for a reply with fewer members. A lost
//! tag or an empty list would then pass for a fact.

use std::sync::{Arc, Mutex, PoisonError};

use aws_sdk_iam::config::ConfigBag;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use serde_json::Value;

use super::Action;

/// Sits in every client, so that no call can go round it.
#[derive(Debug)]
pub(super) struct WholeReplies {
    pub service: &'static str,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Protocol {
    Xml,
    Json,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum PartialReply {
    CutShort,
    OtherKind,
    Lacks(&'static str),
}

impl std::fmt::Display for PartialReply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::CutShort => f.write_str("the reply is cut short or damaged"),
            Self::OtherKind => f.write_str("the reply is not the kind that was asked for"),
            Self::Lacks(part) => write!(f, "the reply is incomplete: it lacks {part}"),
        }
    }
}

impl std::error::Error for PartialReply {}

impl Intercept for WholeReplies {
    fn name(&self) -> &'static str {
        "WholeReplies"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _components: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        if !response.status().is_success() {
            return Ok(());
        }
        let operation = config.load::<Metadata>().map(Metadata::name).unwrap_or_default();
        let action = Action::parse(&format!("{}:{operation}", self.service));
        let parts = action.map(Action::required_parts).unwrap_or_default();
        let body = response.body().bytes().unwrap_or_default();
        match self.protocol {
            Protocol::Xml => Ok(check_xml(body, operation, parts)?),
            Protocol::Json => Ok(check_json(body, parts)?),
        }
    }
}

/// Goes with one request, and keeps its reply as it came. The SDK drops the fields that are newer than it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct RawReply(Arc<Mutex<Vec<u8>>>);

impl RawReply {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).unwrap_or_default()
    }
}

impl Intercept for RawReply {
    fn name(&self) -> &'static str {
        "RawReply"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _components: &RuntimeComponents,
        _config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            context.response().body().bytes().unwrap_or_default().to_vec();
        Ok(())
    }
}

fn check_xml(body: &[u8], operation: &str, parts: &[&'static str]) -> Result<(), PartialReply> {
    let text = std::str::from_utf8(body).map_err(|_| PartialReply::CutShort)?;
    let document = roxmltree::Document::parse(text.trim_start()).map_err(|_| PartialReply::CutShort)?;
    let root = document.root_element();
    if root.tag_name().name() != format!("{operation}Response") {
        return Err(PartialReply::OtherKind);
    }
    let result = format!("{operation}Result");
    require(parts, |path| xml_has(root, &[&[result.as_str()], path].concat()))
}

fn check_json(body: &[u8], parts: &[&'static str]) -> Result<(), PartialReply> {
    let document: Value = serde_json::from_slice(body).map_err(|_| PartialReply::CutShort)?;
    require(parts, |path| json_has(&document, path))
}

fn require(parts: &[&'static str], has: impl Fn(&[&str]) -> bool) -> Result<(), PartialReply> {
    for part in parts {
        let path: Vec<_> = part.split('/').collect();
        if !has(&path) {
            return Err(PartialReply::Lacks(part));
        }
    }
    Ok(())
}

fn xml_has(node: roxmltree::Node<'_, '_>, path: &[&str]) -> bool {
    let mut children = node.children().filter(roxmltree::Node::is_element);
    match path {
        [] => true,
        ["*", rest @ ..] => children.all(|item| xml_has(item, rest)),
        [name, rest @ ..] => children.any(|child| child.tag_name().name() == *name && xml_has(child, rest)),
    }
}

fn json_has(value: &Value, path: &[&str]) -> bool {
    match path {
        [] => !value.is_null(),
        ["*", rest @ ..] => value
            .as_array()
            .is_some_and(|items| items.iter().all(|item| json_has(item, rest))),
        [name, rest @ ..] => json_has(&value[name], rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICIES: &str = "<ListAttachedRolePoliciesResponse><ListAttachedRolePoliciesResult>\
        <AttachedPolicies><member><PolicyArn>a</PolicyArn></member></AttachedPolicies><IsTruncated>false</IsTruncated>\
        </ListAttachedRolePoliciesResult></ListAttachedRolePoliciesResponse>";

    fn check_policies(body: &str) -> Result<(), PartialReply> {
        let action = Action::ListAttachedRolePolicies;
        check_xml(body.as_bytes(), action.operation(), action.required_parts())
    }

    fn check_clusters(body: &str) -> Result<(), PartialReply> {
        check_json(body.as_bytes(), Action::ListClusters.required_parts())
    }

    #[test]
    fn a_reply_that_ends_anywhere_but_at_its_end_is_refused() {
        assert_eq!(check_policies(POLICIES), Ok(()));
        for end in 0..POLICIES.len() {
            assert_eq!(check_policies(&POLICIES[..end]), Err(PartialReply::CutShort));
        }
        let clusters = r#"{"clusters": ["prod"], "nextToken": null}"#;
        assert_eq!(check_clusters(clusters), Ok(()));
        for end in 0..clusters.len() {
            assert_eq!(check_clusters(&clusters[..end]), Err(PartialReply::CutShort));
        }
    }

    #[test]
    fn a_well_formed_reply_may_still_be_partial() {
        let without = |part: &str| check_policies(&POLICIES.replace(part, ""));
        assert_eq!(without("<member><PolicyArn>a</PolicyArn></member>"), Ok(()));
        assert_eq!(
            without("<PolicyArn>a</PolicyArn>"),
            Err(PartialReply::Lacks("AttachedPolicies/*/PolicyArn"))
        );
        assert_eq!(
            without("<IsTruncated>false</IsTruncated>"),
            Err(PartialReply::Lacks("IsTruncated"))
        );
        assert_eq!(without("Attached"), Err(PartialReply::OtherKind));
        for body in ["{}", "[]", r#"{"clusters": null}"#, r#"{"addons": []}"#] {
            assert_eq!(check_clusters(body), Err(PartialReply::Lacks("clusters/*")));
        }
    }
}
