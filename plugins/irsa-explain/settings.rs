//! Arguments, checked once and resolved against the kubeconfig.

use common::connect::Choice;
use common::error::{Error, Result};
use common::flags::{FailOn, Flags};
use common::report::Format;

use crate::args::Args;
use crate::decide::Request;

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
        let request = Request {
            selection: args.selection.resolve(&args.flags, cluster.context()?.namespace())?,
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
    if args.verify && args.selection.targets.is_empty() {
        let error = Error::new("--verify needs a target, since it mints a token for each ServiceAccount");
        return Err(error.hint("name one, as in deploy/checkout -n shop"));
    }
    let is_action = |text: &&String| {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        text.split_once(':')
            .is_some_and(|(service, name)| is_word(service) && is_word(name))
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
