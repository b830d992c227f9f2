//! Remedies that more than one plugin gives.

use serde_json::{Value, json};

use super::{Command, Destination, Remedy};
use crate::arn::{Account, RoleArn};
use crate::inventory::{EksName, Pair, PolicyId, RoleDefinition, StackState};
use crate::issuer::Issuer;
use crate::service_account::{AUDIENCE_ANNOTATION, ServiceAccountName};

pub fn create_provider(destination: &Destination, eks: Option<&EksName>, issuer: &Issuer) -> Remedy {
    if eks.is_none() && issuer.eks_region().is_none() {
        return Remedy::new().comment(format!(
            "Create an IAM OIDC provider for https://{issuer}, with the audience of the pods."
        ));
    }
    let create = destination.aws("iam create-open-id-connect-provider");
    let create = create
        .option("--url", format!("https://{issuer}"))
        .option("--client-id-list", "sts.amazonaws.com");
    // eksctl tags it so, and `orphans` goes by the tag once the cluster is gone.
    let tag = eks.map(|eks| format!("Key=alpha.eksctl.io/cluster-name,Value={}", eks.name));
    Remedy::new()
        .comment("Create the provider:")
        .run(create.options("--tags", tag))
}

/// Any tenant can write an audience into an annotation, so only STS's own is added without a second thought.
pub fn add_audience(destination: &Destination, account: &Account, issuer: &Issuer, audience: &str) -> Remedy {
    let provider = format!("arn:{}:iam::{}:oidc-provider/{issuer}", account.partition, account.id);
    let add = destination.aws("iam add-client-id-to-open-id-connect-provider");
    let add = add
        .option("--open-id-connect-provider-arn", provider)
        .option("--client-id", audience);
    let remove = Remedy::new().comment(format!("Remove the annotation {AUDIENCE_ANNOTATION}."));
    match audience {
        "sts.amazonaws.com" => Remedy::new().comment("Add the audience:").run(add),
        "" => remove,
        _ => remove
            .comment("Or, if every role of this cluster should take tokens for that audience:")
            .offer(add),
    }
}

pub fn set_trust_policy(destination: &Destination, role: &RoleArn, policy: &Value) -> Command {
    let update = destination.aws("iam update-assume-role-policy");
    update
        .option("--role-name", role.name())
        .option_json("--policy-document", policy)
}

/// The commands that make the role with all its policies, under the ARN that it had.
pub fn create_role(destination: &Destination, role: &RoleDefinition) -> Vec<Command> {
    let mut create = destination
        .aws("iam create-role")
        .option("--role-name", role.arn.name())
        .options("--path", role.arn.has_path().then(|| role.arn.path()))
        .option_json("--assume-role-policy-document", &document(&role.trust_policy))
        .options("--permissions-boundary", &role.permissions_boundary)
        // The CLI would read the file that such a text names.
        .options(
            "--description",
            role.description
                .iter()
                .filter(|it| !it.starts_with("file://") && !it.starts_with("fileb://")),
        )
        .options("--max-session-duration", role.max_session_duration);
    if let Some(tags) = tags(&role.tags) {
        create = create.option_json("--tags", &tags);
    }
    let policies = role
        .policies()
        .into_iter()
        .map(|policy| add_policy(destination, role, &policy));
    std::iter::once(create).chain(policies).collect()
}

/// Gives the role one of the policies that its definition has.
pub fn add_policy(destination: &Destination, role: &RoleDefinition, policy: &PolicyId) -> Command {
    let on_role = |verbs| destination.aws(verbs).option("--role-name", role.arn.name());
    match policy {
        PolicyId::Attached(arn) => on_role("iam attach-role-policy").option("--policy-arn", arn),
        PolicyId::Inline(name) => {
            let text = role.inline_policies.get(name).map_or("", String::as_str);
            on_role("iam put-role-policy")
                .option("--policy-name", name)
                .option_json("--policy-document", &document(text))
        }
    }
}

/// The steps that delete a stack, and wait until it is gone.
pub fn delete_stack(destination: &Destination, stack: &StackState) -> Vec<Command> {
    let on_stack = |verbs| destination.aws(verbs).option("--stack-name", &stack.id);
    let unprotect = on_stack("cloudformation update-termination-protection").flag("--no-enable-termination-protection");
    let steps = [
        on_stack("cloudformation delete-stack"),
        on_stack("cloudformation wait stack-delete-complete"),
    ];
    stack
        .is_protected
        .then_some(unprotect)
        .into_iter()
        .chain(steps)
        .collect()
}

/// As the AWS CLI takes them. `None` if there are none that can be set.
pub fn tags(tags: &[Pair]) -> Option<Value> {
    let settable = tags.iter().filter(|tag| tag.is_settable_tag());
    let tags: Vec<_> = settable
        .map(|tag| json!({"Key": tag.key, "Value": tag.value}))
        .collect();
    (!tags.is_empty()).then(|| tags.into())
}

fn document(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// Narrows a `kubectl irsa restore` to these ServiceAccounts.
pub fn only(restore: Command, service_accounts: &[&ServiceAccountName]) -> Command {
    match service_accounts {
        [one] => restore.arg(one),
        several => {
            let names: Vec<_> = several.iter().map(ToString::to_string).collect();
            restore.option("--include", names.join(","))
        }
    }
}
