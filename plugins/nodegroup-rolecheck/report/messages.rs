//! What each finding means. What AWS does not document is worded as a report, not as a fact.

use common::report::some_names;

use crate::decide::{Fault, Item, Roleless};
use crate::nodes::{Kind, Mode, Sort};

const DEGRADING: &str = "Such groups have been reported to turn DEGRADED about an hour after creation.";

pub(super) fn message(fault: &Fault, item: &Item, mode: Mode) -> String {
    match fault {
        Fault::PathStripped { iam } if item.kind == Kind::Fargate => {
            format!(
                "its role ARN lacks the path {}, as AWS's guide to Fargate asks.",
                iam.path()
            )
        }
        Fault::PathStripped { iam } => format!("its role ARN lacks the path {}. {DEGRADING}", iam.path()),
        Fault::WillBeStripped { written } => {
            format!(
                "eksctl will drop the path {} from instanceRoleARN. {DEGRADING}",
                written.path()
            )
        }
        Fault::PathMismatch { written, iam } => {
            format!(
                "role {} is given with the path {}, but in IAM it has {}.",
                iam.name(),
                written.path(),
                iam.path()
            )
        }
        Fault::RoleMissing { role } => format!("IAM has no role {}.", role.name()),
        Fault::Roleless(Roleless::Profile(name)) => format!("IAM has no instance profile {name}, or it holds no role."),
        Fault::Roleless(Roleless::ProfileArn(text)) => {
            format!("spec.instanceProfile is {text:?}. Karpenter hands that to EC2 as a name, so no node starts.")
        }
        Fault::Roleless(Roleless::Name(name)) => format!("{name:?} is not the name of a role."),
        Fault::RoleShared(others) => {
            let others = some_names(others.iter().map(|(name, sort)| format!("{name} ({})", sort.name())));
            format!("its role also serves {others}. A role has one mapping, and these nodes need different ones.")
        }
        Fault::RoleUntrusted { iam, call, .. } => {
            let scope = if call.source_arn_start.is_some() {
                " for this cluster"
            } else {
                ""
            };
            format!(
                "role {} does not trust {}{scope}, so its nodes get no credentials.",
                iam.name(),
                call.services.join(" or ")
            )
        }
        Fault::AwsAuthGroups {
            row,
            lacking,
            is_username_wrong,
            overrides_another,
        } => {
            let username = is_username_wrong.then(|| format!("the username {}", item.sort.username()));
            let lacking: Vec<_> = lacking
                .iter()
                .map(|group| format!("the group {group}"))
                .chain(username)
                .collect();
            let (which, why) = if *overrides_another {
                (
                    "last aws-auth row",
                    " Of several rows for one role, only the last counts.",
                )
            } else {
                ("aws-auth row", "")
            };
            format!(
                "the {which} of role {} lacks {}, which {} nodes need.{why}",
                row.arn.name(),
                some_names(lacking),
                item.sort.name()
            )
        }
        Fault::AwsAuthBadRow(why) => format!("{why}, so it admits nobody."),
        Fault::AccessPolicyMissing { entry } => {
            format!(
                "the access entry of role {} lacks AmazonEKSAutoNodePolicy for the whole cluster, so its nodes cannot join.",
                entry.name()
            )
        }
        Fault::NeedsEntry(entry) => format!(
            "only its row in aws-auth admits {}, so it would lose access.",
            entry.principal
        ),
        Fault::WholesaleAccess(how) => format!(
            "whoever is admitted only by {} would lose access. An entry names one role or user.",
            some_names(how)
        ),
        Fault::EntryHidesRow { arn, lacking } => format!(
            "{arn} has an access entry, which decides, and lacks what its row gives: {}.",
            some_names(lacking)
        ),
        Fault::RowRoleMissing { arn } => format!("IAM has no {arn}, so whoever creates it gets the rights of its row."),
        Fault::RowIgnored { arn } => format!("{arn} has a row and no access entry. In API mode the row admits nobody."),
        Fault::StackUnusable(stack) => {
            format!(
                "its stack is {}, and eksctl skips a group whose stack exists. CloudFormation says: {}",
                stack.status, stack.reason
            )
        }
        Fault::NotMapped { role } => {
            let source = match mode {
                _ if item.sort == Sort::AutoMode => "access entry",
                Mode::Api => "access entry",
                Mode::ApiAndConfigMap => "access entry or aws-auth row",
                Mode::ConfigMap => "aws-auth row",
            };
            format!("no {source} names role {}, so its nodes cannot join.", role.name())
        }
        Fault::AwsAuthHasPath(row) => {
            format!(
                "aws-auth matches ARNs without their path, so the row with {} admits nobody.",
                row.arn.path()
            )
        }
        Fault::AwsAuthWouldHavePath { written } => {
            format!(
                "eksctl will write the path {} into aws-auth, where such a row admits nobody.",
                written.path()
            )
        }
        Fault::AwsAuthInvalid(why) => format!("mapRoles does not parse ({why}), so no row of it can be relied on."),
        Fault::EntryStale { iam, .. } => format!(
            "the access entry is older than role {}, which suggests that the role was re-created. \
             An entry stays tied to the old one.",
            iam.name()
        ),
        Fault::EntryType { found, .. } => {
            format!(
                "the access entry has the type {found}, and these nodes need {}.",
                item.sort.entry_type()
            )
        }
        Fault::EntryOrphaned { entry } => format!("an access entry is left for role {}, which is gone.", entry.name()),
        Fault::Health(issue) => format!("EKS reports {}: {}", issue.code, issue.message),
    }
}
