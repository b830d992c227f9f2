//! A role's ARN at each layer, lined up, with the layer at fault marked.

use common::arn::RoleArn;
use common::output::table;

use crate::decide::{Fault, Item, Kind};

pub(super) fn lines(item: &Item) -> Vec<String> {
    let seen = &item.seen;
    let has = |code: &str| item.findings.iter().any(|finding| finding.fault.code() == code);
    let group = match item.kind {
        Kind::Fargate => "profile",
        Kind::SelfManaged => "stack output",
        Kind::AutoMode => "cluster",
        _ => "node group",
    };
    let mismatched = |arn: &RoleArn| {
        item.findings.iter().any(|it| matches!(&it.fault, Fault::PathMismatch { written, .. } if written == arn))
    };
    let mut lost = !has("path-stripped");
    let mut on_the_way = |arn: &RoleArn| match mismatched(arn) {
        true => "not IAM's path",
        false if !arn.has_path() && !std::mem::replace(&mut lost, true) => "the path is lost here",
        false => "",
    };
    let file_mark = match seen.file.as_ref().map(&mut on_the_way) {
        Some("") if has("will-be-stripped") => "eksctl will drop this path",
        mark => mark.unwrap_or_default(),
    };
    let entry_marks = [("access-entry-stale", "older than the role"), ("access-entry-type", "wrong type")];
    let layers = [
        ("IAM", &seen.iam, ""),
        ("file", &seen.file, file_mark),
        ("template", &seen.template, seen.template.as_ref().map_or("", &mut on_the_way)),
        (group, &seen.node_group, seen.node_group.as_ref().map_or("", &mut on_the_way)),
        (
            "access entry",
            &seen.access_entry,
            entry_marks.iter().find(|(code, _)| has(code)).map_or("", |(_, mark)| mark),
        ),
        ("aws-auth", &seen.aws_auth, if has("aws-auth-has-path") { "must have no path" } else { "" }),
    ];
    let rows = layers.into_iter().filter_map(|(layer, arn, mark)| {
        let mark = (!mark.is_empty()).then(|| format!("<- {mark}"));
        Some([layer.to_owned(), arn.as_ref()?.to_string()].into_iter().chain(mark).collect())
    });
    table::lines(None, rows)
}
