//! What each finding means. What AWS does not document is worded as a report, not as a fact.

use crate::decide::{Fault, Item};
use crate::nodes::Mode;

const DEGRADING: &str = "Such groups have been reported to turn DEGRADED about an hour after creation.";

pub(super) fn message(fault: &Fault, item: &Item, mode: Mode) -> String {
    match fault {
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
        Fault::NotMapped { role } => {
            let source = match mode {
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
                item.entry_type
            )
        }
        Fault::EntryOrphaned { entry } => format!("an access entry is left for role {}, which is gone.", entry.name()),
        Fault::Health(issue) => format!("EKS reports {}: {}", issue.code, issue.message),
    }
}
