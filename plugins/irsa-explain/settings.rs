//! Arguments, checked once and resolved against the kubeconfig.

use std::path::Path;

use common::connect::Choice;
use common::error::{Error, Result};
use common::flags::{FailOn, Flags};
use common::input::Source;
use common::input::manifests::Manifests;
use common::report::FindingsFormat;
use common::select::Selection;

use crate::args::Args;
use crate::decide::{Logs, Request};
use crate::symptoms::{Caller, Cause, LoggedError, errors_in_text, roles_in};

pub struct Settings {
    /// `None` with `--offline`.
    pub cluster: Option<Choice>,
    pub flags: Flags,
    pub role_profiles: Vec<String>,
    pub request: Request,
    pub fail_on: FailOn,
    pub format: FindingsFormat,
}

impl Settings {
    pub fn resolve(args: Args) -> Result<Self> {
        common::iam_action::check(&args.action, &args.resource)?;
        let choice = || Choice::read(&args.flags, &args.kube, None).map(Choice::in_any_account);
        let cluster = (!args.offline).then(choice).transpose()?;
        let usual_namespace = match &cluster {
            Some(cluster) => cluster.context()?.namespace(),
            None => "default",
        };
        let mut selection = args.selection.resolve(&args.flags, usual_namespace)?;
        let namespace = selection.namespace.as_deref().unwrap_or(usual_namespace);
        let files = (!args.filename.is_empty())
            .then(|| Manifests::read(&args.filename, namespace))
            .transpose()?;
        if let Some(files) = &files {
            selection.narrow_to_planned(files.service_account_names());
        }
        let pasted = args.error.map(|text| take_error(text, &mut selection)).transpose()?;
        if args.verify && selection.is_sweep() {
            let error = Error::new("--verify needs a target, since it mints a token for each ServiceAccount");
            return Err(error.hint("name one, as in deploy/checkout -n shop"));
        }
        if args.cloudtrail && selection.is_sweep() {
            let error = Error::new("--cloudtrail needs a target, since CloudTrail allows only two lookups a second");
            return Err(
                error.hint("name one, as in deploy/checkout -n shop; kubectl irsa migration --cloudtrail takes all")
            );
        }
        let request = Request {
            selection,
            files,
            is_offline: args.offline,
            cloudtrail: args.cloudtrail,
            logs: match (args.logs, args.no_logs) {
                (true, _) => Logs::AskedFor,
                (_, true) => Logs::Skipped,
                _ => Logs::OfTargets,
            },
            since: args.since,
            pasted: pasted.unwrap_or_default(),
            ignored: args.ignore,
            verify: args.verify,
            actions: args.action,
            resources: args.resource,
        };
        Ok(Self {
            cluster,
            flags: args.flags,
            role_profiles: args.role_profile,
            request,
            fail_on: args.fail_on,
            format: args.output,
        })
    }
}

/// Where nothing else selects, the roles in the text do.
fn take_error(argument: String, selection: &mut Selection) -> Result<Vec<LoggedError>> {
    let text = if argument == "-" {
        Source::read_lossily(Path::new("-"))?.text
    } else {
        argument
    };
    let errors = errors_in_text(&text);
    if errors.is_empty() {
        return Err(
            Error::new("the text of --error has no error about AWS credentials or rights")
                .hint("paste the whole error with its causes, or give - and pipe it in; a file's name is not read"),
        );
    }
    if selection.targets.is_empty() && selection.roles.is_empty() {
        let is_of_node =
            |it: &LoggedError| matches!(&it.cause, Cause::Denied(denial) if matches!(denial.caller, Caller::Node(_)));
        let callers = errors
            .iter()
            .filter(|it| !is_of_node(it))
            .filter_map(|it| it.cause.caller_role());
        selection.roles = callers.cloned().collect();
        let is_a_denial = errors.iter().any(|it| matches!(it.cause, Cause::Denied(_)));
        if !is_a_denial {
            selection.roles = roles_in(&text);
        }
        if selection.roles.is_empty() {
            let why = if errors.iter().any(is_of_node) {
                "names only a node's role"
            } else {
                "names no role"
            };
            return Err(
                Error::new(format!("the error {why}, so it does not tell which pod it is from"))
                    .hint("name the pod or workload too, as in deploy/checkout -n shop; or look for it with --logs"),
            );
        }
    }
    selection.are_roles_targets = selection.targets.is_empty();
    Ok(errors)
}
