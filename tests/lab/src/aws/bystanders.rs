//! Roles that only fill a large account. They exist in listings alone, as moto needs a minute to make thousands.

use super::{Parameters, xml};
use crate::{ACCOUNT, Fleet, PROD, policy, trusts, trusts_ec2};

const MARKER: &str = "bystander-";

/// A page of `ListRoles`: moto's roles come first, and `count` more follow from its last page on.
pub(super) fn page(
    parameters: &Parameters,
    count: usize,
    trust_prod: bool,
    ask_moto: impl FnOnce() -> String,
) -> String {
    let resumed = parameters.get("Marker").and_then(|marker| marker.strip_prefix(MARKER));
    let (real, start) = resumed.map_or_else(|| (ask_moto(), 0), |index| (String::new(), index.parse().unwrap()));
    if xml(&real, "IsTruncated") == ["true"] {
        return real;
    }
    let size = parameters.get("MaxItems").map_or(100, |most| most.parse().unwrap());
    let end = count.min(start + size - xml(&real, "RoleName").len());
    let member = |index| {
        let trust = policy(&[if trust_prod {
            trusts(&Fleet::account(index), PROD)
        } else {
            trusts_ec2()
        }]);
        format!(
            "<member><Path>/</Path><RoleName>other-{index}</RoleName><RoleId>AROA{index:017}</RoleId>\
             <Arn>arn:aws:iam::{ACCOUNT}:role/other-{index}</Arn><CreateDate>2024-01-01T00:00:00Z</CreateDate>\
             <AssumeRolePolicyDocument>{trust}</AssumeRolePolicyDocument><Description>by hand</Description>\
             <MaxSessionDuration>7200</MaxSessionDuration></member>"
        )
    };
    let real = xml(&real, "Roles").concat();
    let added: String = (start..end).map(member).collect();
    let more = end < count;
    let marker = if more {
        format!("<Marker>{MARKER}{end}</Marker>")
    } else {
        String::new()
    };
    format!(
        "<ListRolesResponse><ListRolesResult><Roles>{real}{added}</Roles><IsTruncated>{more}</IsTruncated>{marker}\
         </ListRolesResult></ListRolesResponse>"
    )
}
