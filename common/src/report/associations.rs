//! The commands for Pod Identity's associations and its agent.

use serde_json::{Value, json};

use super::{Command, Destination, remedies};
use crate::diagnosis::AGENT;
use crate::inventory::{Association, EksName};
use crate::service_account::ServiceAccountName;

/// With all of its settings, for another cluster or name. `None` unless its roles were read.
pub fn copy(destination: &Destination, eks: &EksName, name: &ServiceAccountName, of: &Association) -> Option<Command> {
    let (mut roles, settings) = (of.roles.seen(), &of.settings);
    let create = remedies::create_association(destination, eks, name, roles.next()?)
        .options("--target-role-arn", roles.next())
        .flag_if(!of.has_session_tags, "--disable-session-tags");
    let policy = settings.policy.as_deref().filter(|it| !it.is_empty());
    let tags: Value = settings
        .tags
        .iter()
        .flatten()
        .filter(|(key, _)| !key.starts_with("aws:"))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let documents = [
        ("--policy", policy.map(remedies::document)),
        ("--workload-identity-config", settings.workload_identity_config.clone()),
        ("--tags", Some(tags).filter(|it| *it != json!({}))),
    ];
    let present = documents.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
    Some(present.fold(create, |command, (flag, value)| command.option_json(flag, &value)))
}

pub fn delete(destination: &Destination, eks: &EksName, id: &str) -> Command {
    let delete = destination.aws("eks delete-pod-identity-association");
    delete
        .option("--cluster-name", &eks.name)
        .option("--association-id", id)
}

/// The second command waits until it runs.
pub fn install_agent(destination: &Destination, eks: &EksName) -> [Command; 2] {
    ["eks create-addon", "eks wait addon-active"].map(|verbs| {
        destination
            .aws(verbs)
            .option("--cluster-name", &eks.name)
            .option("--addon-name", AGENT)
    })
}

/// An association takes some seconds to count, and a pod that is admitted earlier never gets it.
pub fn pause() -> Command {
    Command::new("sleep 10")
}
