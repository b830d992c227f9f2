//! Arguments, checked once and resolved against the kubeconfig.

use common::connect::Choice;
use common::error::{Error, Result};
use common::flags::{FailOn, Flags};
use common::inventory::{
    CRON_JOBS, Collection, DAEMON_SETS, DEPLOYMENTS, JOBS, PODS, REPLICA_SETS, SERVICE_ACCOUNTS, STATEFUL_SETS,
};
use common::nearest::nearest;
use common::report::Format;
use common::service_account::{ServiceAccountName, is_namespace};

use crate::args::Args;
use crate::decide::{Request, Target};

/// With kubectl's short names.
const KINDS: [(Collection, &str); 8] = [
    (PODS, "po"),
    (DEPLOYMENTS, "deploy"),
    (STATEFUL_SETS, "sts"),
    (DAEMON_SETS, "ds"),
    (REPLICA_SETS, "rs"),
    (JOBS, "job"),
    (CRON_JOBS, "cj"),
    (SERVICE_ACCOUNTS, "sa"),
];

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
        let targets = targets(&args.targets)?;
        check_combination(&args)?;
        let cluster = Choice::read(&args.flags, &args.kube, None)?.in_any_account();
        let usual_namespace = cluster.context()?.namespace();
        let namespace = args.namespace.filter(|name| !name.is_empty());
        let namespace = namespace.or_else(|| (!targets.is_empty()).then(|| usual_namespace.to_owned()));
        if let Some(namespace) = namespace.as_deref().filter(|name| !is_namespace(name)) {
            return Err(
                Error::new(format!("{namespace:?} is not a namespace's name")).hint("for patterns, use --include")
            );
        }

        let request = Request {
            targets,
            namespace,
            selector: args.selector,
            role: args
                .role
                .map(|role| role.rsplit('/').next().unwrap_or_default().to_owned()),
            filter: args.flags.filter()?,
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

fn check_combination(args: &Args) -> Result<()> {
    let narrows = args.selector.is_some()
        || args.role.is_some()
        || !args.flags.include.is_empty()
        || !args.flags.exclude.is_empty();
    if narrows && !args.targets.is_empty() {
        return Err(
            Error::new("-l, --role, --include and --exclude are for a run without targets")
                .hint("drop them, or the targets"),
        );
    }
    if args.verify && args.targets.is_empty() {
        return Err(
            Error::new("--verify needs a target, since it mints a token for each ServiceAccount")
                .hint("name one, as in deploy/checkout -n shop"),
        );
    }
    let is_action = |text: &&String| {
        text.split_once(':').is_some_and(|(service, name)| {
            !service.is_empty()
                && !name.is_empty()
                && [service, name]
                    .concat()
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '-')
        })
    };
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

/// `pod/a deploy/b`, `deploy a b`, or bare names.
fn targets(words: &[String]) -> Result<Vec<Target>> {
    if let [first, names @ ..] = words
        && let Some(kind) = kind(first)
        && !names.is_empty()
    {
        return names.iter().map(|name| target(Some(kind), name)).collect();
    }
    let parse = |word: &String| match word.split_once('/') {
        Some((typed, name)) => target(Some(kind(typed).ok_or_else(|| unknown_kind(typed, name))?), name),
        None => target(None, word),
    };
    words.iter().map(parse).collect()
}

fn target(kind: Option<Collection>, name: &str) -> Result<Target> {
    if ServiceAccountName::new("default", name).is_none() {
        return Err(Error::new(format!("{name:?} is not an object's name"))
            .hint("a target is spelled pod/NAME, deploy/NAME or sa/NAME"));
    }
    Ok(Target {
        kind,
        name: name.to_owned(),
    })
}

fn spellings((kind, short): (Collection, &str)) -> [String; 3] {
    [kind.kind.to_ascii_lowercase(), kind.plural.to_owned(), short.to_owned()]
}

fn kind(typed: &str) -> Option<Collection> {
    let typed = typed.to_ascii_lowercase();
    let bare = typed
        .trim_end_matches(".apps")
        .trim_end_matches(".batch")
        .trim_end_matches(".v1");
    KINDS
        .into_iter()
        .find(|entry| spellings(*entry).iter().any(|it| it == bare))
        .map(|(kind, _)| kind)
}

fn unknown_kind(typed: &str, name: &str) -> Error {
    let known: Vec<_> = KINDS.into_iter().flat_map(spellings).collect();
    let error = Error::new(format!("{typed:?} is not a kind that can be explained"));
    let error = match nearest(typed, known.iter().map(String::as_str)) {
        Some(kind) => error.hint(format!("did you mean {kind}/{name}?")),
        None => error.hint(format!("if it is a namespace, write {name} -n {typed}")),
    };
    error.hint("the kinds are pod, deploy, sts, ds, rs, job, cronjob and sa; for any other, name one of its pods")
}
