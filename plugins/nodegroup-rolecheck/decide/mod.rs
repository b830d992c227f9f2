//! The rules. Everything needs a role's full ARN except `aws-auth`, which needs it without the path.

mod facts;
pub mod replacement;
mod rules;
pub mod stacks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use common::arn::RoleArn;
use common::filter::Filter;
use common::inventory::{Gaps, HealthIssue};
use common::observed::Failure;
use common::run::Outcome;
use serde::Serialize;

use self::facts::STANDARD_ENTRY;
pub use self::facts::{AwsAuth, Entry, LiveGroup, Observation, Request, may_be_for_nodes};
use self::rules::Role;
use crate::aws_auth::Row;
use crate::declared::{DeclaredGroup, Location};
use crate::nodes::Kind;

#[derive(Clone, Debug)]
pub struct Check {
    pub items: Vec<Item>,
    /// The groups' roles that IAM was not asked about.
    pub unasked: BTreeSet<RoleArn>,
    pub gaps: Vec<Failure>,
}

impl Check {
    pub fn outcome(&self, fail_on: Severity) -> Outcome {
        let work_left = self.items.iter().any(|item| item.fails(fail_on));
        Outcome {
            write_failed: false,
            has_gaps: !self.gaps.is_empty(),
            work_left,
        }
    }
}

/// A name or an `--include` that selects nothing is a mistake, unless a failed listing may hide it.
#[derive(Debug)]
pub enum BadSelection {
    NoSuchGroup(String),
    NothingIncluded(Box<Filter>),
}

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

impl Item {
    pub fn fails(&self, fail_on: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity >= fail_on)
    }

    /// As the live group has it, or else the file.
    fn group_role(&self) -> Option<&RoleArn> {
        self.seen.node_group.as_ref().or(self.seen.file.as_ref())
    }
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
        Finding {
            fault: self,
            severity,
            location: None,
        }
    }
}

pub fn decide(request: &Request, observation: &Observation) -> Result<Check, BadSelection> {
    let mut items = groups(request, observation);
    let mut covered: HashSet<_> = items.iter().filter_map(Item::group_role).map(RoleArn::key).collect();
    let entries = observation
        .entries
        .seen()
        .filter(|it| it.is_for_nodes())
        .map(|it| (Kind::AccessEntry, &it.arn));
    let rows = observation.rows_seen().iter().map(|row| (Kind::AwsAuth, &row.arn));
    for (kind, arn) in entries.chain(rows) {
        if covered.insert(arn.key()) {
            items.push(mapping(observation, kind, arn));
        }
    }
    if !observation.may_hide_items() {
        check_selection(request, &items)?;
    }
    items.retain(|item| request.selects(&item.name));
    if let Some(AwsAuth::Invalid(why)) = observation.aws_auth.whole() {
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
    let unasked = items
        .iter()
        .filter_map(Item::group_role)
        .filter(|arn| !observation.roles.contains_key(&arn.key()));
    Ok(Check {
        unasked: unasked.cloned().collect(),
        items,
        gaps: observation.narrowed(request).gaps(),
    })
}

/// The live groups, then those that are only in the file.
fn groups(request: &Request, observation: &Observation) -> Vec<Item> {
    // eksctl keeps one stack for a name, whether the file has the group as managed or self-managed.
    let family = |kind: Kind| if kind == Kind::Managed { Kind::SelfManaged } else { kind };
    let are_one = |live: &LiveGroup, it: &DeclaredGroup| it.name == live.name && family(it.kind) == family(live.kind);
    let mut items = Vec::new();
    for live in observation.groups_seen() {
        let declared = request.declared.iter().find(|declared| are_one(live, declared));
        items.push(group(observation, live.kind, &live.name, Some(live), declared));
    }
    for declared in &request.declared {
        if !observation.groups_seen().any(|live| are_one(live, declared)) {
            items.push(group(observation, declared.kind, &declared.name, None, Some(declared)));
        }
    }
    items
}

fn group(
    observation: &Observation,
    kind: Kind,
    name: &str,
    live: Option<&LiveGroup>,
    declared: Option<&DeclaredGroup>,
) -> Item {
    let details = live.and_then(|live| live.details.whole());
    let live_arn = details.map(|details| &details.role);
    let filed = declared.and_then(|declared| declared.role.as_ref());
    let role = live_arn
        .or(filed.map(|(arn, _)| arn))
        .map(|arn| Role::find(observation, arn));
    let entry_types = rules::entry_types(kind, details.is_some_and(|details| details.is_windows));
    let mut findings = Vec::new();
    if let (Some(role), Some(details)) = (&role, details) {
        findings.extend(role.check_live(kind, details, filed));
    }
    if let Some((written, location)) = filed {
        findings.extend(Role::find(observation, written).check_file(kind, live, location, &findings));
    }
    findings.extend(role.iter().flat_map(|role| role.check_mappings(Some(entry_types))));
    for issue in details.iter().flat_map(|details| &details.issues) {
        findings.push(Fault::Health(issue.clone()).is(Severity::Warning));
    }

    let others = observation
        .groups_seen()
        .filter(|other| (other.kind, other.name.as_str()) != (kind, name));
    let sharing = others.filter(|other| other.role().zip(role.as_ref()).is_some_and(|(a, b)| a.same_role(b.arn)));
    let template = observation.templates.get(name).filter(|_| kind == Kind::Managed);
    Item {
        kind,
        name: name.to_owned(),
        seen: Seen {
            file: filed.map(|(arn, _)| arn.clone()),
            template: template.and_then(|template| template.present()?.role.clone()),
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
        entry_type: role
            .entry_type()
            .filter(|it| *it != STANDARD_ENTRY)
            .unwrap_or("EC2_LINUX")
            .to_owned(),
    }
}

fn check_selection(request: &Request, items: &[Item]) -> Result<(), BadSelection> {
    if let Some(name) = request
        .named
        .iter()
        .find(|name| items.iter().all(|item| item.name != **name))
    {
        return Err(BadSelection::NoSuchGroup(name.clone()));
    }
    if !request.filter.includes_any(items.iter().map(|item| &item.name)) {
        return Err(BadSelection::NothingIncluded(request.filter.clone().into()));
    }
    Ok(())
}
