//! Arguments, checked once and resolved against the kubeconfig.

use std::path::Path;

use common::connect::Choice;
use common::error::{Error, Result};
use common::flags::{FailOn, Flags};
use common::input::Source;
use common::report::Format;
use common::select::Selection;

use crate::args::Args;
use crate::decide::{Logs, Request};
use crate::symptoms::{Caller, Cause, LoggedError, errors_in_text, is_action, roles_in};

pub struct Settings {
    pub cluster: Choice,
    pub flags: Flags,
    pub role_profiles: Vec<String>,
    pub request: Request,
    pub fail_on: FailOn,
    pub format: Format,
}

impl Settings {
    pub fn resolve(args: Args) -> Result<Self> {
        check_combination(&args)?;
        let cluster = Choice::read(&args.flags, &args.kube, None)?.in_any_account();
        let mut selection = args.selection.resolve(&args.flags, cluster.context()?.namespace())?;
        let pasted = args.error.map(|text| take_error(text, &mut selection)).transpose()?;
        if args.verify && selection.is_sweep() {
            let error = Error::new("--verify needs a target, since it mints a token for each ServiceAccount");
            return Err(error.hint("name one, as in deploy/checkout -n shop"));
        }
        let request = Request {
            selection,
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

fn check_combination(args: &Args) -> Result<()> {
    if let Some(text) = args.action.iter().find(|text| !is_action(text)) {
        return Err(Error::new(format!("--action {text:?} is not one IAM action"))
            .hint("write it as s3:GetObject, without a *"));
    }
    if let Some(text) = args
        .resource
        .iter()
        .find(|text| !text.starts_with("arn:") && *text != "*")
    {
        return Err(
            Error::new(format!("--resource {text:?} is not an ARN")).hint("write it as arn:aws:s3:::invoices/1")
        );
    }
    Ok(())
}
