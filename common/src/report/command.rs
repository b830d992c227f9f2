//! Suggested commands. They are built from arguments, so that outside text stays one word.

use std::fmt::{self, Display};

use crate::aws::SESSION_NAME;
use crate::flags::Flags;
use crate::inventory::EksName;
use crate::kubernetes::kubeconfig::Context;
use crate::output::text::quote;
use crate::read::AccountReader;

const AS_ROLE: &str = "as_cluster_role";

/// One command for a POSIX shell. Only literals go in unquoted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Command {
    words: Vec<String>,
    /// Where it acts. It comes last, so that the reader sees first what it does.
    destination: Vec<String>,
    /// Arguments that would pass for flags.
    after_dashes: Vec<String>,
    input: Option<String>,
    output_file: Option<String>,
    /// The definition of the shell function that it runs under.
    pub(super) prelude: Option<String>,
}

impl Command {
    /// For a program that acts on no cluster or account. [`Destination`] makes the others.
    pub fn new(program: &'static str) -> Self {
        Self {
            words: vec![program.to_owned()],
            destination: Vec::new(),
            after_dashes: Vec::new(),
            input: None,
            output_file: None,
            prelude: None,
        }
    }

    /// For a loop over other commands, whose words are quoted already.
    pub(super) fn compound(text: String) -> Self {
        Self {
            words: vec![text],
            ..Self::new("")
        }
    }

    pub fn flag(mut self, flag: &'static str) -> Self {
        self.words.push(flag.to_owned());
        self
    }

    pub fn flag_if(self, is_wanted: bool, flag: &'static str) -> Self {
        if is_wanted { self.flag(flag) } else { self }
    }

    pub fn option(mut self, flag: &'static str, value: impl Display) -> Self {
        self.words.push(option(flag, value));
        self
    }

    /// The flag once for each value, so not at all for `None`.
    pub fn options(self, flag: &'static str, values: impl IntoIterator<Item = impl Display>) -> Self {
        values
            .into_iter()
            .fold(self, |command, value| command.option(flag, value))
    }

    pub fn option_json(self, flag: &'static str, value: &serde_json::Value) -> Self {
        self.option(flag, plain_json(value))
    }

    pub fn input_json(self, value: &serde_json::Value) -> Self {
        Self {
            input: Some(quote(plain_json(value))),
            ..self
        }
    }

    /// With the value of a shell variable that [`Remedy::capture`](super::Remedy::capture) has set.
    pub fn option_from(mut self, flag: &'static str, variable: &'static str) -> Self {
        self.words.push(format!("{flag} \"${variable}\""));
        self
    }

    pub fn arg(mut self, value: impl Display) -> Self {
        let list = if looks_like_a_flag(&value) {
            &mut self.after_dashes
        } else {
            &mut self.words
        };
        list.push(quote(value));
        self
    }

    /// As [`Command::option_from`], for an argument.
    pub fn arg_from(mut self, variable: &'static str) -> Self {
        self.words.push(format!("\"${variable}\""));
        self
    }

    pub fn args(self, values: impl IntoIterator<Item = impl Display>) -> Self {
        values.into_iter().fold(self, Self::arg)
    }

    pub fn output_to(self, file: impl Display) -> Self {
        Self {
            output_file: Some(quote(file)),
            ..self
        }
    }
}

/// The value stays exactly what it is, since all that could act on a terminal is written as an escape.
fn plain_json(value: &serde_json::Value) -> String {
    let mut text = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => text.push(byte.into()),
            _ => text += &format!("\\u{unit:04x}"),
        }
    }
    text
}

fn looks_like_a_flag(value: &impl Display) -> bool {
    crate::output::text::clean(&value.to_string()).starts_with('-')
}

fn option(flag: &str, value: impl Display) -> String {
    let separator = if looks_like_a_flag(&value) { '=' } else { ' ' };
    format!("{flag}{separator}{}", quote(value))
}

impl Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(input) = &self.input {
            write!(f, "printf %s {input} | ")?;
        }
        f.write_str(&[&self.words[..], &self.destination].concat().join(" "))?;
        if !self.after_dashes.is_empty() {
            write!(f, " -- {}", self.after_dashes.join(" "))?;
        }
        self.output_file.iter().try_for_each(|file| write!(f, " > {file}"))
    }
}

/// The cluster and account that a suggested command must act on, whatever is current when it is pasted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Destination {
    region: Option<String>,
    profile: Option<String>,
    kubeconfig: Option<String>,
    context: Option<String>,
    /// Assumed with that profile's credentials.
    role: Option<String>,
    impersonation: Vec<String>,
    /// The entries that `--user` and `--cluster` chose in the kubeconfig.
    entries: Vec<String>,
    /// These two are for the plugins, which take from the context whatever it tells.
    cluster_if_untold: Option<String>,
    region_of_context: Option<String>,
}

impl Destination {
    /// The run's account and region, in no context yet.
    pub fn new(flags: &Flags, aws: &AccountReader) -> Self {
        Self {
            profile: aws.0.profile_in_use(),
            role: aws.0.assumed_role().map(ToString::to_string),
            ..Self::offline(flags, Some(aws.region()))
        }
    }

    /// For a run that has not connected, and knows only what it was told.
    pub fn offline(flags: &Flags, region: Option<&str>) -> Self {
        let user = flags.as_user.iter().map(|user| option("--as", user));
        let groups = flags.as_group.iter().map(|group| option("--as-group", group));
        Self {
            region: region.map(str::to_owned),
            profile: flags.profile.clone(),
            kubeconfig: flags.kubeconfig.as_ref().map(|path| path.display().to_string()),
            impersonation: user.chain(groups).collect(),
            ..Self::default()
        }
    }

    /// `eks` is the cluster that the context leads to, if that is one of this account.
    #[must_use]
    pub fn in_context(&self, context: &Context, eks: Option<&EksName>) -> Self {
        let (clues, overrides) = (&context.clues, context.overrides());
        let entries = [("--user", &overrides.user), ("--cluster", &overrides.cluster)];
        Self {
            entries: entries
                .into_iter()
                .filter_map(|(flag, name)| Some(option(flag, name.as_ref()?)))
                .collect(),
            context: context.is_in_kubeconfig().then(|| context.name.clone()),
            region: eks.map(|eks| eks.region.clone()).or(self.region.clone()),
            cluster_if_untold: eks
                .map(|eks| eks.name.clone())
                .filter(|name| clues.cluster.as_ref() != Some(name)),
            region_of_context: clues.region.clone(),
            ..self.clone()
        }
    }

    /// For a context that may lead elsewhere. The plugins are then told the cluster by its name.
    #[must_use]
    pub fn without_context(&self, eks: &EksName) -> Self {
        // Only through the context does a plugin take its role. It names this cluster, or its role would not be in use.
        if self.role.is_some() {
            return self.clone();
        }
        Self {
            context: None,
            entries: Vec::new(),
            cluster_if_untold: Some(eks.name.clone()),
            region_of_context: None,
            ..self.clone()
        }
    }

    #[must_use]
    pub fn in_region(&self, region: &str) -> Self {
        Self {
            region: Some(region.to_owned()),
            ..self.clone()
        }
    }

    /// The plugins that write to AWS do not take a context's role, so the user must give them a profile.
    pub fn is_by_role_of_context(&self) -> bool {
        self.role.is_some()
    }

    /// Without one, no `aws` command can be given.
    pub fn has_region(&self) -> bool {
        self.region.is_some()
    }

    pub fn aws(&self, verbs: &'static str) -> Command {
        self.in_account("aws", verbs, self.region.as_ref())
    }

    pub fn eksctl(&self, verbs: &'static str) -> Command {
        self.in_account("eksctl", verbs, self.region.as_ref())
    }

    /// eksctl refuses a region beside a config file, which has its own.
    pub fn eksctl_with_file(&self, verbs: &'static str, file: &str) -> Command {
        self.in_account("eksctl", verbs, None).option("-f", file)
    }

    pub fn kubectl(&self, verbs: &'static str) -> Command {
        command("kubectl", verbs, self.context_flags())
    }

    /// One of these plugins, such as `irsa restore`.
    pub fn plugin(&self, verbs: &'static str) -> Command {
        let mut flags = self.context_flags();
        flags.extend(self.cluster_if_untold.iter().map(|name| option("--cluster", name)));
        // With `--profile`, the plugin would not take the context's role.
        let account = Self {
            profile: self.profile.clone().filter(|_| self.role.is_none()),
            ..self.clone()
        };
        flags.extend(account.account_flags(self.region.as_ref().filter(|_| self.region != self.region_of_context)));
        command("kubectl", verbs, flags)
    }

    /// No flag makes these programs assume a role, so a shell function does. Without its definition the command fails,
    /// and so never acts on the wrong account.
    fn in_account(&self, program: &'static str, verbs: &'static str, region: Option<&String>) -> Command {
        let Some(role) = &self.role else {
            return command(program, verbs, self.account_flags(region));
        };
        let assume = command("aws", "sts assume-role", self.account_flags(self.region.as_ref()))
            .option("--role-arn", role)
            .option("--role-session-name", SESSION_NAME)
            .option("--query", "Credentials.[AccessKeyId,SecretAccessKey,SessionToken]")
            .flag("--output text");
        let export =
            r#"export $(printf 'AWS_ACCESS_KEY_ID=%s AWS_SECRET_ACCESS_KEY=%s AWS_SESSION_TOKEN=%s' $(echo "$keys"))"#;
        let prelude = format!(r#"{AS_ROLE}() (keys=$({assume}) && {export} && unset AWS_PROFILE && "$@")"#);
        let destination = region.map(|region| option("--region", region)).into_iter().collect();
        Command {
            prelude: Some(prelude),
            ..command(AS_ROLE, program, destination).flag(verbs)
        }
    }

    fn account_flags(&self, region: Option<&String>) -> Vec<String> {
        let region = region.map(|region| option("--region", region));
        region
            .into_iter()
            .chain(self.profile.iter().map(|name| option("--profile", name)))
            .collect()
    }

    fn context_flags(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.iter().map(|path| option("--kubeconfig", path));
        let context = self.context.iter().map(|name| option("--context", name));
        kubeconfig
            .chain(context)
            .chain(self.entries.clone())
            .chain(self.impersonation.clone())
            .collect()
    }
}

fn command(program: &'static str, verbs: &'static str, destination: Vec<String>) -> Command {
    Command {
        destination,
        ..Command::new(program).flag(verbs)
    }
}
