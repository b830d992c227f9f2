//! A role's ARN at each layer, with the layer at fault marked.

use common::arn::RoleArn;

use crate::decide::{Fault, Item};
use crate::nodes::Kind;

pub(super) fn rows(item: &Item) -> Vec<Vec<String>> {
    let seen = &item.seen;
    let group = match item.kind {
        Kind::Fargate => "profile",
        Kind::SelfManaged => "stack output",
        Kind::AutoMode => "cluster",
        Kind::Karpenter | Kind::NodeClass => "node class",
        _ => "node group",
    };
    let [file_mark, template_mark, group_mark] = path_marks(item, [&seen.file, &seen.template, &seen.node_group]);
    let file_mark = file_mark.or(mark(
        item,
        |it| matches!(it, Fault::WillBeStripped { .. }),
        "eksctl will drop this path",
    ));
    let entry_mark = mark(item, |it| matches!(it, Fault::EntryStale { .. }), "older than the role").or(mark(
        item,
        |it| matches!(it, Fault::EntryType { .. }),
        "wrong type",
    ));
    let has_path = |it: &Fault| matches!(it, Fault::AwsAuthHasPath(_) | Fault::AwsAuthWouldHavePath { .. });
    let layers = [
        (
            "IAM",
            &seen.iam,
            mark(
                item,
                |it| matches!(it, Fault::RoleUntrusted { .. }),
                "wrong trust policy",
            ),
        ),
        ("file", &seen.file, file_mark),
        ("template", &seen.template, template_mark),
        (group, &seen.node_group, group_mark),
        (
            "access entry",
            &seen.access_entry,
            entry_mark.or(mark(
                item,
                |it| matches!(it, Fault::AccessPolicyMissing { .. }),
                "lacks its policy",
            )),
        ),
        (
            "aws-auth",
            &seen.aws_auth,
            mark(item, has_path, "must have no path").or(mark(
                item,
                |it| matches!(it, Fault::AwsAuthGroups { .. }),
                "not for these nodes",
            )),
        ),
    ];
    let mut rows = Vec::new();
    for (layer, arn, mark) in layers {
        if let Some(arn) = arn {
            let mark = mark.map(|mark| format!("<- {mark}"));
            rows.push([layer.to_owned(), arn.to_string()].into_iter().chain(mark).collect());
        }
    }
    rows
}

fn mark(item: &Item, is_it: impl Fn(&Fault) -> bool, text: &'static str) -> Option<&'static str> {
    item.has(is_it).then_some(text)
}

/// For the layers that an ARN passes through, in order. Only the first without the path is marked as losing it.
fn path_marks(item: &Item, layers: [&Option<RoleArn>; 3]) -> [Option<&'static str>; 3] {
    let mut loss = mark(
        item,
        |it| matches!(it, Fault::PathStripped { .. }),
        "the path is lost here",
    );
    layers.map(|arn| {
        let arn = arn.as_ref()?;
        let is_mismatched = |it: &Fault| matches!(it, Fault::PathMismatch { written, .. } if written == arn);
        mark(item, is_mismatched, "not IAM's path").or_else(|| loss.take_if(|_| !arn.has_path()))
    })
}
