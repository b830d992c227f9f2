//! The rules. Everything needs a role's full ARN except `aws-auth`, which needs it without the path.

mod facts;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use common::arn::RoleArn;
use common::error::{Error, Result};
use serde::Serialize;

pub use self::facts::{
    AUTO_MODE, Entry, EntryDetails, HealthIssue, Kind, LiveGroup, Mode, Observation, Request, Rows, StackTemplate,
};
use self::rules::Role;
use crate::aws_auth::Row;
use crate::declared::{DeclaredGroup, Location};

#[derive(Clone, Debug)]
pub struct Item {
    pub kind: Kind,
    pub name: String,
    pub seen: Seen,
    pub findings: Vec<Finding>,
    /// The other groups that have its role.
    pub shared_with: Vec<String>,
    /// The type of access entry that its nodes need.
    pub entry_type: String,
}

/// The ARN at each layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Seen {
    pub iam: Option<RoleArn>,
    pub file: Option<RoleArn>,
    pub template: Option<RoleArn>,
    pub node_group: Option<RoleArn>,
    pub access_entry: Option<RoleArn>,
    pub aws_auth: Option<RoleArn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub fault: Fault,
    pub severity: Severity,
    /// Where the file is the cause.
    pub location: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    PathStripped { iam: RoleArn },
    WillBeStripped { written: RoleArn },
    PathMismatch { written: RoleArn, iam: RoleArn },
    RoleMissing { role: RoleArn },
    NotMapped { role: RoleArn },
    AwsAuthHasPath(Row),
    AwsAuthWouldHavePath { written: RoleArn },
    AwsAuthInvalid(String),
    EntryStale { entry: RoleArn, iam: RoleArn },
    EntryType { entry: RoleArn, found: String },
    EntryOrphaned { entry: RoleArn },
    Health(HealthIssue),
}

impl Fault {
    pub fn code(&self) -> &'static str {
        match self {
            Self::PathStripped { .. } => "path-stripped",
            Self::WillBeStripped { .. } => "will-be-stripped",
            Self::PathMismatch { .. } => "path-mismatch",
            Self::RoleMissing { .. } => "role-missing",
            Self::NotMapped { .. } => "not-mapped",
            Self::AwsAuthHasPath(_) | Self::AwsAuthWouldHavePath { .. } => "aws-auth-has-path",
            Self::AwsAuthInvalid(_) => "aws-auth-invalid",
            Self::EntryStale { .. } => "access-entry-stale",
            Self::EntryType { .. } => "access-entry-type",
            Self::EntryOrphaned { .. } => "access-entry-orphaned",
            Self::Health(_) => "health-issue",
        }
    }

    fn is(self, severity: Severity) -> Finding {
        Finding { fault: self, severity, location: None }
    }
}

pub fn decide(request: &Request, observation: &Observation) -> Result<Vec<Item>> {
    // eksctl keeps one stack for a name, whichever list the file has it in.
    let family = |kind: Kind| kind.max(Kind::SelfManaged);
    let declared_as = |live: &LiveGroup| {
        request.declared.iter().find(|it| it.name == live.name && family(it.kind) == family(live.kind))
    };
    let mut items: Vec<_> = observation
        .groups
        .iter()
        .map(|live| group(observation, live.kind, &live.name, Some(live), declared_as(live)))
        .collect();
    let is_new = |declared: &&DeclaredGroup| !observation.groups.iter().any(|live| declared_as(live) == Some(declared));
    items
        .extend(request.declared.iter().filter(is_new).map(|it| group(observation, it.kind, &it.name, None, Some(it))));

    let mut covered: HashSet<_> = items
        .iter()
        .filter_map(|item| item.seen.node_group.as_ref().or(item.seen.file.as_ref()))
        .map(RoleArn::key)
        .collect();
    let entries = observation
        .entries
        .iter()
        .flatten()
        .filter(|entry| entry.is_for_nodes())
        .map(|entry| (Kind::AccessEntry, &entry.arn));
    let rows = observation.rows.parsed().iter().map(|row| (Kind::AwsAuth, &row.arn));
    items.extend(
        entries
            .chain(rows)
            .filter(|(_, arn)| covered.insert(arn.key()))
            .map(|(kind, arn)| mapping(observation, kind, arn)),
    );

    require_selection(request, observation, &items)?;
    items.retain(|item| request.selects(&item.name));
    if let Rows::Invalid(why) = &observation.rows {
        let findings = vec![Fault::AwsAuthInvalid(why.clone()).is(Severity::Error)];
        items.push(Item {
            kind: Kind::AwsAuth,
            name: "aws-auth".to_owned(),
            seen: Seen::default(),
            findings,
            shared_with: Vec::new(),
            entry_type: String::new(),
        });
    }
    items.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    Ok(items)
}

fn group(
    observation: &Observation,
    kind: Kind,
    name: &str,
    live: Option<&LiveGroup>,
    declared: Option<&DeclaredGroup>,
) -> Item {
    let live_arn = live.and_then(|live| live.role.as_ref().ok());
    let filed = declared.and_then(|declared| declared.role.as_ref());
    let role = live_arn.or(filed.map(|(arn, _)| arn)).map(|arn| Role::find(observation, arn));
    let entry_types = rules::entry_types(kind, live.is_some_and(|live| live.windows));
    let mut findings = Vec::new();
    if let (Some(role), Some(live)) = (role.as_ref().filter(|_| live_arn.is_some()), live) {
        findings.extend(role.check_live(live, filed));
    }
    if let Some((written, location)) = filed {
        findings.extend(Role::find(observation, written).check_file(kind, live, location, &findings));
    }
    findings.extend(role.iter().flat_map(|role| role.check_mappings(Some(entry_types))));
    findings.extend(
        live.iter().flat_map(|live| &live.issues).map(|issue| Fault::Health(issue.clone()).is(Severity::Warning)),
    );

    let sharing = observation.groups.iter().filter(|other| (other.kind, other.name.as_str()) != (kind, name));
    let sharing = sharing.filter(|other| {
        other.role.as_ref().is_ok_and(|theirs| role.as_ref().is_some_and(|role| role.arn.same_role(theirs)))
    });
    let template = observation.templates.get(name).filter(|_| kind == Kind::Managed);
    Item {
        kind,
        name: name.to_owned(),
        seen: Seen {
            file: filed.map(|(arn, _)| arn.clone()),
            template: template.and_then(|template| template.as_ref().ok()?.role.clone()),
            node_group: live_arn.cloned(),
            ..role.as_ref().map(Role::seen).unwrap_or_default()
        },
        findings,
        shared_with: sharing.map(|other| other.name.clone()).collect(),
        entry_type: role
            .and_then(|role| role.entry_type())
            .filter(|it| entry_types.contains(it))
            .unwrap_or(entry_types[0])
            .to_owned(),
    }
}

/// An access entry or a row whose role no group has: Karpenter's, or a person's.
fn mapping(observation: &Observation, kind: Kind, arn: &RoleArn) -> Item {
    let role = Role::find(observation, arn);
    Item {
        kind,
        name: arn.name().to_owned(),
        seen: role.seen(),
        findings: role.check_mappings(None),
        shared_with: Vec::new(),
        entry_type: role.entry_type().filter(|it| *it != "STANDARD").unwrap_or("EC2_LINUX").to_owned(),
    }
}

/// A name or an `--include` that selects nothing is a slip, unless a failed listing may hide it.
fn require_selection(request: &Request, observation: &Observation, items: &[Item]) -> Result<()> {
    if !observation.is_listed_whole() && !observation.gaps(request).is_empty() {
        return Ok(());
    }
    if let Some(name) = request.named.iter().find(|name| items.iter().all(|item| item.name != **name)) {
        return Err(Error::new(format!("there is no node group {name}")).hint("run without names to see the groups"));
    }
    request.filter.require_match("group name", items.iter().map(|item| &item.name))
}
