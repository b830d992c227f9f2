//! A denied action: who forbids it, and what would allow it. A grant is always commented out.

use common::arn::RoleArn;
use common::report::{Remedy, remedies, some_names};
use serde_json::json;

use super::remedies::Cure;
use crate::decide::{DeniedAction, DeniedBy, SecondRole};

/// For `--action`.
pub(super) fn simulated(denied: &DeniedAction) -> String {
    let action = denied.action.as_deref().unwrap_or_default();
    let call = format!(
        "{action} on {}",
        denied.resource.as_deref().unwrap_or("* (name one with --resource)")
    );
    let whom = if denied.is_of_node {
        format!("the node's role {} ", denied.role.name())
    } else {
        String::new()
    };
    let missing = match denied.missing_context.as_slice() {
        [] => String::new(),
        keys => format!(" It had no value for {}.", some_names(keys)),
    };
    let limit = match denied.by {
        DeniedBy::SessionPolicy | DeniedBy::SecondRole(_) => {
            return format!("{call} would be denied: {}.", why(denied));
        }
        DeniedBy::ServiceControl => "That is not certain, since it lacks most of a real call's condition keys.",
        _ => "It cannot see bucket, key or endpoint policies, or resource control policies.",
    };
    format!(
        "IAM's simulator refuses {whom}{call}: {}.{missing} {limit}",
        why(denied)
    )
}

pub(super) fn logged(denied: &DeniedAction) -> String {
    let action = denied.action.as_deref().unwrap_or("a call");
    format!("the app has its role, and AWS denied it {action}: {}.", why(denied))
}

fn why(denied: &DeniedAction) -> String {
    let policy = match &denied.by {
        DeniedBy::IdentityPolicy if denied.is_explicit => return "a Deny statement of the role forbids it".to_owned(),
        DeniedBy::IdentityPolicy => return "no policy of the role allows it".to_owned(),
        DeniedBy::SecondRole(second) => return of_second_role(second),
        DeniedBy::Untold => return "the error does not say which policy decided".to_owned(),
        DeniedBy::Boundary => "the role's permissions boundary",
        DeniedBy::ServiceControl => "a service control policy of the organization",
        DeniedBy::ResourceControl => "a resource control policy of the organization",
        DeniedBy::ResourcePolicy => "the resource's own policy",
        DeniedBy::EndpointPolicy => "the policy of a VPC endpoint",
        DeniedBy::SessionPolicy => "the session policy",
    };
    format!(
        "{policy} {}",
        if denied.is_explicit {
            "forbids it"
        } else {
            "does not allow it"
        }
    )
}

fn of_second_role(second: &SecondRole) -> String {
    let name = second.role.as_ref().map_or("the second role", RoleArn::name);
    let lacks = |actions: &[&str]| Some(actions.join(" and ")).filter(|text| !text.is_empty());
    let sides = [
        second.is_missing.then(|| format!("IAM has no role {name}")),
        lacks(&second.lacking_in_trust)
            .map(|actions| format!("the trust policy of {name} does not allow the pod's role {actions}")),
        lacks(&second.lacking_in_policy)
            .map(|actions| format!("no policy of the pod's role allows {actions} on {name}")),
    ];
    let sides: Vec<_> = sides.into_iter().flatten().collect();
    if sides.is_empty() {
        format!("both the pod's role and the trust policy of {name} must allow it")
    } else {
        sides.join(", and ")
    }
}

impl Cure<'_> {
    pub(super) fn for_denial(&self, denied: &DeniedAction) -> Remedy {
        let from_stack = denied
            .stack
            .as_ref()
            .map(|stack| self.restore_policies(stack))
            .unwrap_or_default();
        let prose = match (&denied.by, &denied.action, &denied.resource) {
            _ if denied.is_of_node => {
                "Give the ServiceAccount a role with this right. Do not give it to the node: every pod would have it."
            }
            (DeniedBy::SecondRole(second), ..) => return self.for_second_role(&denied.role, second),
            (DeniedBy::ServiceControl | DeniedBy::ResourceControl, ..) => {
                "Ask whoever manages the organization. No change to the role helps."
            }
            (DeniedBy::Boundary, ..) => "The boundary must allow it too. Ask whoever set it.",
            (DeniedBy::ResourcePolicy, ..) => &format!(
                "The policy of the bucket, key or queue must allow {}. Ask its owner.",
                denied.role
            ),
            (DeniedBy::EndpointPolicy, ..) => {
                "The policy of the VPC endpoint for that service must allow it. No change to the role helps."
            }
            (DeniedBy::SessionPolicy, ..) => {
                "The policy of the association, or one that the app passes to STS, must allow it too."
            }
            (DeniedBy::Untold, ..) => {
                "Across accounts, the policy of the resource must allow the role too. CloudTrail may have the reason."
            }
            (DeniedBy::IdentityPolicy, ..) if denied.is_explicit => {
                "Find the Deny among the policies of the role. No Allow outranks it."
            }
            (DeniedBy::IdentityPolicy, Some(action), Some(resource)) => {
                return from_stack.and(self.offer_right(&denied.role, &[action], resource));
            }
            (DeniedBy::IdentityPolicy, Some(action), None) => &format!(
                "A policy may allow it on some resources only. To ask about one, run this with --action {action} --resource ARN."
            ),
            (DeniedBy::IdentityPolicy, None, _) => {
                "Give the role the right that the error names, if it should have it."
            }
        };
        from_stack.comment(prose)
    }

    fn for_second_role(&self, first: &RoleArn, second: &SecondRole) -> Remedy {
        let Some(role) = second.role.as_ref().filter(|_| !second.is_missing) else {
            return Remedy::saying("Check the ARN of the role that the app assumes.");
        };
        let mut remedy = Remedy::new();
        if !second.lacking_in_trust.is_empty() || second.lacking_in_policy.is_empty() {
            let is_tagged = self.finding.route.as_ref().is_some_and(|it| it.is_pod_identity());
            let actions = if is_tagged || second.lacking_in_trust.len() > 1 {
                "sts:AssumeRole and sts:TagSession".to_owned()
            } else {
                second.lacking_in_trust.first().unwrap_or(&"sts:AssumeRole").to_string()
            };
            remedy = remedy.comment(format!(
                "If the app should have {}, its trust policy must allow {first} {actions}.",
                role.name()
            ));
            remedy = match self.wording.destinations.reaches(role) {
                true => remedy
                    .comment("To see that policy:")
                    .offer(remedies::show_trust(self.destination_of(role), role)),
                false => remedy.comment("To check it in its own account, add --role-profile."),
            };
        }
        if second.lacking_in_policy.is_empty() {
            remedy
        } else {
            remedy.and(self.offer_right(first, &second.lacking_in_policy, &role.to_string()))
        }
    }

    fn offer_right(&self, role: &RoleArn, actions: &[&str], resource: &str) -> Remedy {
        let action = if let [only] = actions {
            json!(only)
        } else {
            json!(actions)
        };
        let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": action, "Resource": resource}]});
        // A policy of the same name would be replaced, so the name is made from what it grants.
        let words = format!(
            "{}-{}",
            actions.join("-"),
            resource.rsplit(':').next().unwrap_or_default()
        );
        let name: String = words
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .take(120)
            .collect();
        if !self.wording.destinations.reaches(role) {
            return Remedy::saying(format!(
                "If {role} should have this right, grant it in the account of that role."
            ));
        }
        let put = self
            .destination_of(role)
            .aws("iam put-role-policy")
            .option("--role-name", role.name());
        Remedy::saying("If the role should have this right:").offer(
            put.option("--policy-name", name)
                .option_json("--policy-document", &policy),
        )
    }
}
