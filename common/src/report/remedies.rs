//! Remedies that more than one plugin gives.

use serde_json::{Value, json};

use super::{Command, Destination, Remedy};
use crate::arn::{Account, RoleArn};
use crate::chain::{Source, TrustCure};
use crate::inventory::{EksName, Owner, Pair, PolicyId, RoleDefinition, StackState};
use crate::issuer::Issuer;
use crate::output::text::quote;
use crate::pods::Replacement;
use crate::service_account::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION, ServiceAccountName};
use crate::trust::is_over_usual_quota;

pub fn create_provider(destination: &Destination, eks: Option<&EksName>, issuer: &Issuer) -> Remedy {
    if eks.is_none() && issuer.eks_region().is_none() {
        return Remedy::saying(format!(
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
    let add = destination.aws("iam add-client-id-to-open-id-connect-provider");
    let add = add
        .option("--open-id-connect-provider-arn", issuer.provider_arn(account))
        .option("--client-id", audience);
    let remove = Remedy::saying(format!("Remove the annotation {AUDIENCE_ANNOTATION}."));
    match audience {
        "sts.amazonaws.com" => Remedy::saying("Add the audience:").run(add),
        "" => remove,
        _ => remove
            .comment("Or, if every role of this cluster should take tokens for that audience:")
            .offer(add),
    }
}

pub fn show_trust(destination: &Destination, role: &RoleArn) -> Command {
    let show = destination.aws("iam get-role").option("--role-name", role.name());
    show.option("--query", "Role.AssumeRolePolicyDocument")
}

/// `lead` comes before a command that is safe to run, and `doubt` before one that the user must choose.
pub fn mend_trust(destination: &Destination, role: &RoleArn, cure: &TrustCure, lead: Remedy, doubt: &str) -> Remedy {
    match cure {
        TrustCure::Retrust { source, .. } => retrust(destination, source),
        TrustCure::Write { fixed, is_vouched_for } => {
            let write = set_trust_policy(destination, role, fixed);
            let remedy = if *is_vouched_for {
                lead.run(write)
            } else {
                Remedy::saying(doubt).offer(write)
            };
            quota_warning(fixed).and(what_it_adds(fixed)).and(remedy)
        }
        TrustCure::Later { .. } => Remedy::saying(
            "The remedy of another ServiceAccount writes the same trust policy. Apply that, and run this again.",
        ),
        TrustCure::DeletedPrincipal(id) => Remedy::saying(format!(
            "The policy names {id}, which was deleted, so IAM would refuse it. Correct it by hand. To see it:"
        ))
        .offer(show_trust(destination, role)),
        TrustCure::ByHand => {
            Remedy::saying("No statement can be added safely. Correct the trust policy by hand. To see it:")
                .offer(show_trust(destination, role))
        }
    }
}

/// For whoever must make the same change in Terraform. The new statement is the last.
fn what_it_adds(fixed: &Value) -> Remedy {
    let Some((added, others)) = fixed["Statement"].as_array().and_then(|all| all.split_last()) else {
        return Remedy::new();
    };
    let conditions = added["Condition"]["StringEquals"].as_object().into_iter().flatten();
    let conditions: Vec<_> = conditions
        .filter_map(|(key, value)| Some((key.rsplit([':', '/']).next()?, value.as_str()?)))
        .collect();
    let words: Vec<_> = conditions
        .iter()
        .map(|(key, value)| format!("{key} is {value}"))
        .collect();
    let whom = added["Principal"]["Service"]
        .as_str()
        .unwrap_or("the OIDC provider of this cluster");
    let remedy = Remedy::saying(format!(
        "The change is one more Allow for {whom}, where {}.",
        words.join(" and ")
    ));

    let Some((_, subject)) = conditions.iter().find(|(key, _)| *key == "sub") else {
        return remedy;
    };
    let text = Value::from(others).to_string();
    let is_near = |word: &&str| (1..=2).contains(&strsim::osa_distance(word, subject));
    match text
        .split('"')
        .filter(is_near)
        .find_map(ServiceAccountName::from_subject)
    {
        Some(near_miss) => remedy.comment(format!(
            "{near_miss} stays trusted. If that is a slip, remove it: whoever creates it gets the role."
        )),
        None => remedy,
    }
}

fn quota_warning(policy: &Value) -> Remedy {
    match is_over_usual_quota(policy) {
        true => Remedy::saying(
            "The new policy is over the usual quota of 2048 characters. Unless the account has more, raise Role trust policy length in Service Quotas first.",
        ),
        false => Remedy::new(),
    }
}

/// Empty unless the trust policy is over it.
#[cfg(feature = "unstable")]
pub fn about_the_quota(policy: &Value) -> Remedy {
    quota_warning(policy)
}

#[cfg(feature = "unstable")]
pub fn spare_the_agent() -> Remedy {
    let [first, second] = crate::diagnosis::AGENT_HOSTS;
    Remedy::saying(format!(
        "Add {first} and {second} to NO_PROXY and no_proxy in the template."
    ))
}

/// It never has `--approve`, since the same names may belong to other people here.
pub fn retrust(destination: &Destination, source: &Source) -> Remedy {
    let command = destination
        .plugin("irsa retrust")
        .option("--from", format!("https://{}", source.issuer));
    let command = command
        .flag_if(source.role_to_name.is_some(), "--all-roles")
        .args(&source.role_to_name);
    if destination.is_by_role_of_context() {
        return Remedy::saying("This plans to carry its grants over. It never takes the role of a context, so add --profile with a profile for the account of this cluster:").offer(command);
    }
    let warning = source.live_cluster.as_ref().map(|name| {
        Remedy::saying(format!("That is the cluster {name}, which is alive. Make sure that its namespaces belong to the same people as here."))
    });
    warning
        .unwrap_or_default()
        .comment("This plans to carry its grants over. Read the plan, and then approve it:")
        .run(command)
}

/// Where to set the annotation so that its owner keeps it. `role` is `None` for several.
pub fn lasting_annotation(owner: &Owner, role: Option<&RoleArn>) -> String {
    let value = role.map(|role| format!(": {role}")).unwrap_or_default();
    let in_values =
        |of: &str| format!("set {ROLE_ANNOTATION}{value} under serviceAccount.annotations in the values of {of}");
    match owner {
        Owner::FluxHelmRelease(name) => in_values(&format!("HelmRelease {name}")),
        Owner::Helm(Some(name)) => in_values(&format!("release {name}")),
        Owner::Helm(None) => in_values("its release"),
        Owner::FluxKustomization(_) => format!("set {ROLE_ANNOTATION}{value} in its manifest in Git"),
        Owner::ArgoCd(name) => in_values(&format!("application {name}")) + ", or in its manifest in Git",
        Owner::EksAddon => "give the add-on the role, with aws eks update-addon --service-account-role-arn".to_owned(),
        Owner::Operator(object) => format!("set the annotation in {object}"),
    }
}

/// The annotations that give a role, with its audience where that is not the usual one.
pub fn role_annotations(role: &RoleArn, audience: Option<&str>) -> Vec<(&'static str, String)> {
    let audience = audience.map(|audience| (AUDIENCE_ANNOTATION, audience.to_owned()));
    std::iter::once((ROLE_ANNOTATION, role.to_string()))
        .chain(audience)
        .collect()
}

pub fn annotate(destination: &Destination, name: &ServiceAccountName, annotations: &[(&str, String)]) -> Command {
    let annotate = destination
        .kubectl("annotate serviceaccount --overwrite")
        .arg(&name.name);
    annotate
        .args(annotations.iter().map(|(key, value)| format!("{key}={value}")))
        .option("-n", &name.namespace)
}

/// In one step, or a controller could make pods before the annotation is there.
pub fn create_service_account(
    destination: &Destination,
    name: &ServiceAccountName,
    annotations: &[(&str, String)],
    pull_secrets: &[String],
) -> Command {
    let mut object = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name.name}});
    for (key, value) in annotations {
        object["metadata"]["annotations"][key] = json!(value);
    }
    if !pull_secrets.is_empty() {
        object["imagePullSecrets"] = pull_secrets.iter().map(|name| json!({"name": name})).collect();
    }
    destination
        .kubectl("create -f -")
        .input_json(&object)
        .option("-n", &name.namespace)
}

/// The same, and then a patch after which a chart that has the ServiceAccount can apply its own values.
#[cfg(feature = "unstable")]
pub fn create_unowned_service_account(
    destination: &Destination,
    name: &ServiceAccountName,
    annotations: &[(&str, String)],
    pull_secrets: &[String],
) -> Vec<Command> {
    let patch = json!({"metadata": {"managedFields": [crate::write::owning_nothing("kubectl-create")]}});
    let disown = destination
        .kubectl("patch serviceaccount")
        .arg(&name.name)
        .option("-n", &name.namespace);
    vec![
        create_service_account(destination, name, annotations, pull_secrets),
        disown.flag("--type merge").option_json("--patch", &patch),
    ]
}

pub fn create_association(
    destination: &Destination,
    eks: &EksName,
    name: &ServiceAccountName,
    role: &RoleArn,
) -> Command {
    destination
        .aws("eks create-pod-identity-association")
        .option("--cluster-name", &eks.name)
        .option("--namespace", &name.namespace)
        .option("--service-account", &name.name)
        .option("--role-arn", role)
}

/// Deletes one pod at a time, and waits until it is back.
pub fn replace_pods(destination: &Destination, namespace: &str, replacement: &Replacement) -> Vec<Command> {
    const MOST_SPELLED_OUT: usize = 3;
    const MOST_NAMED: usize = 20;
    let kubectl = |verbs| destination.kubectl(verbs).option("-n", namespace);
    let labels: Vec<_> = replacement
        .selector
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let by_labels = |command: Command| command.options("-l", (!labels.is_empty()).then(|| labels.join(",")));
    let wait = || kubectl("wait --for=condition=Ready --timeout=5m pod");
    // A StatefulSet's pod comes back under its name. If that is quick, `kubectl delete` misses it and waits for ever.
    let replace_by_name = |of_pod: &dyn Fn(Command) -> Command| {
        vec![
            of_pod(kubectl("delete pod")).flag("--wait=false"),
            until_ended(of_pod(kubectl("get pod"))),
            pause(),
            of_pod(wait()),
        ]
    };
    if replacement.pods.len() <= MOST_SPELLED_OUT {
        let replace = |(pod, node): &(String, Option<String>)| {
            if replacement.keeps_names {
                return replace_by_name(&|command| command.arg(pod));
            }
            // A DaemonSet's pod comes back on its node.
            let on_node = node.as_ref().map(|node| format!("spec.nodeName={node}"));
            let wait = by_labels(wait()).options("--field-selector", on_node);
            vec![kubectl("delete pod").arg(pod), pause(), wait]
        };
        return replacement.pods.iter().flat_map(replace).collect();
    }
    let body = if replacement.keeps_names {
        let steps = replace_by_name(&|command| command.arg_from("pod"));
        steps.iter().map(Command::to_string).collect::<Vec<_>>().join(" && ")
    } else {
        let (delete, pause) = (kubectl("delete pod").arg_from("pod"), pause());
        let node = kubectl("get pod")
            .arg_from("pod")
            .option("-o", "jsonpath=spec.nodeName={.spec.nodeName}");
        format!(
            "on_node=$({node}) && {delete} && {pause} && {}",
            by_labels(wait()).option_from("--field-selector", "on_node")
        )
    };
    let start = if replacement.keeps_names || replacement.pods.len() <= MOST_NAMED {
        let names: Vec<_> = replacement.pods.iter().map(|(pod, _)| quote(pod)).collect();
        format!("for pod in {}", names.join(" "))
    } else {
        // Its labels may be on other pods too.
        let own = format!(
            "jsonpath={{.items[?(@.metadata.ownerReferences[0].name==\"{}\")].metadata.name}}",
            replacement.owner
        );
        format!(
            "pods=$({}) && for pod in $(echo \"$pods\")",
            by_labels(kubectl("get pods")).option("-o", own)
        )
    };
    vec![Command::compound(format!("({start}; do {body} || exit 1; done)"))]
}

/// Waits until a deleted pod is gone or replaced. Until then it may still count as ready.
fn until_ended(get_pod: Command) -> Command {
    let deleted_at = get_pod
        .flag("--ignore-not-found")
        .option("-o", "jsonpath={.metadata.deletionTimestamp}");
    Command::compound(format!(
        "until ending=$({deleted_at}) && [ -z \"$ending\" ]; do sleep 1; done"
    ))
}

/// For the webhook's cache after a repair, and for a controller to create a pod that can be waited for.
pub fn pause() -> Command {
    Command::new("sleep 3")
}

/// The chain of one ServiceAccount.
pub fn explain(destination: &Destination, name: &ServiceAccountName) -> Command {
    destination
        .plugin("irsa explain")
        .arg(format!("sa/{}", name.name))
        .option("-n", &name.namespace)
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
    delete_stack_by_id(destination, &stack.id, stack.is_protected)
}

pub fn delete_stack_by_id(destination: &Destination, id: &str, may_be_protected: bool) -> Vec<Command> {
    let on_stack = |verbs| destination.aws(verbs).option("--stack-name", id);
    let unprotect = on_stack("cloudformation update-termination-protection").flag("--no-enable-termination-protection");
    let steps = [
        on_stack("cloudformation delete-stack"),
        on_stack("cloudformation wait stack-delete-complete"),
    ];
    may_be_protected.then_some(unprotect).into_iter().chain(steps).collect()
}

/// As the AWS CLI takes them. `None` if there are none that can be set.
pub fn tags(tags: &[Pair]) -> Option<Value> {
    let settable = tags.iter().filter(|tag| tag.is_settable_tag());
    let tags: Vec<_> = settable
        .map(|tag| json!({"Key": tag.key, "Value": tag.value}))
        .collect();
    (!tags.is_empty()).then(|| tags.into())
}

pub(super) fn document(text: &str) -> Value {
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
