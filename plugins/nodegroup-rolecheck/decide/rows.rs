//! The rows of `aws-auth` that no group's role has: what they give today, and what is left of that in `API` mode.

use std::collections::BTreeMap;

use common::finding::Severity;
use common::inventory::{AccessEntry, AccessPolicy, Listing, Lookup};
use common::observed::Observed;
use common::trust::{Answer, ServiceCall};
use common::with_gaps;

use super::rules::Role;
use super::{Fault, Finding, Item, Observation};
use crate::aws_auth::Row;
use crate::nodes::{Kind, Mode, STANDARD_ENTRY, Sort, is_node_group};

pub const ADMINISTRATORS: &str = "system:masters";
/// Whoever signs in is in this group, whatever their mapping says.
const EVERYONE: &str = "system:authenticated";
const RESERVED_USERNAMES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];

with_gaps! {
    /// What was read only to judge such rows.
    #[derive(Clone, Debug, Default)]
    pub struct RowReadings {
        /// `aws-auth`, where the mode is `API` already.
        pub unused: Listing<crate::aws_auth::AwsAuth>,
        /// By the ARN in the user's row.
        pub user_entries: BTreeMap<String, Observed<AccessEntry>>,
        pub users_in_iam: BTreeMap<String, Observed<String>>,
        /// By the ARN in a user's row, or in a role's entry.
        pub policies: BTreeMap<String, Listing<Vec<AccessPolicy>>>,
    }
}

/// The access entry that would give what a row does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewEntry {
    pub principal: String,
    /// `None` for a person or a tool.
    pub sort: Option<Sort>,
    pub username: Option<String>,
    pub groups: Vec<String>,
    pub policy: Option<AccessPolicy>,
    pub obstacle: Option<Obstacle>,
}

/// Why an entry cannot simply be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The row's username and groups that no entry can have.
    Loses(Vec<String>),
    /// The row lacks something that a node's entry gives.
    GivesMore,
    /// A service-linked role, or a federated user.
    NoEntryCanNameIt,
    NotReadInIam,
}

/// A role or a user, with the row that decides for it.
struct Principal<'a> {
    observation: &'a Observation,
    row: Row<String>,
    sort: Option<Sort>,
    /// Its ARN there.
    in_iam: Lookup<'a, String>,
    entry: Lookup<'a, AccessEntry>,
    policies: Option<&'a Vec<AccessPolicy>>,
}

impl Observation {
    /// Whether the mode uses them or not.
    pub fn written_rows(&self) -> impl DoubleEndedIterator<Item = &Row> {
        let both = [&self.aws_auth, &self.of_rows.0.unused];
        both.into_iter().filter_map(Listing::whole).flat_map(|it| &it.rows)
    }

    /// The last row of each.
    pub fn user_rows(&self) -> Vec<&Row<String>> {
        let both = [&self.aws_auth, &self.of_rows.0.unused];
        let rows = both.into_iter().filter_map(Listing::whole).flat_map(|it| &it.users);
        let by_arn: BTreeMap<_, _> = rows.map(|row| (row.arn.to_ascii_lowercase(), row)).collect();
        by_arn.into_values().collect()
    }

    fn policies_for_row(&self, principal: &str) -> Option<&Vec<AccessPolicy>> {
        self.of_rows.0.policies.get(principal)?.whole()
    }
}

/// Without `--mode`, only those with a finding.
pub(super) fn users(observation: &Observation) -> Vec<Item> {
    let readings = &observation.of_rows.0;
    let item = |row: &Row<String>| {
        let in_iam = match readings.users_in_iam.get(&row.arn).into() {
            // A row matches a user only with the right path.
            Lookup::Present(arn) if !row.arn.eq_ignore_ascii_case(arn) => Lookup::Absent,
            other => other,
        };
        let principal = Principal {
            observation,
            row: row.clone(),
            sort: None,
            in_iam,
            entry: readings.user_entries.get(&row.arn).into(),
            policies: observation.policies_for_row(&row.arn),
        };
        let name = row.arn.rsplit([':', '/']).next().unwrap_or_default();
        Item {
            user: Some(row.arn.clone()),
            ..Item::new(Kind::AwsAuth, name, Vec::from_iter(principal.check()))
        }
    };
    let items = observation.user_rows().into_iter().map(item);
    items
        .filter(|item| observation.is_mode_chosen || !item.findings.is_empty())
        .collect()
}

impl Role<'_> {
    pub(super) fn check_row_without_group(&self) -> Option<Finding> {
        let observation = self.observation;
        let row = observation
            .written_rows()
            .rfind(|row| row.arn.same_role(self.arn) && !row.arn.has_path())?;
        let in_iam = observation
            .roles
            .get(&self.arn.key())
            .cloned()
            .map(|it| it.map(|role| role.arn.to_string()));
        let principal = Principal {
            observation,
            row: Row {
                arn: row.arn.to_string(),
                username: row.username.clone(),
                groups: row.groups.clone(),
            },
            sort: row.sort().map(|sort| self.sort_by_trust(sort)),
            in_iam: in_iam.as_ref().into(),
            entry: match self.entry {
                Some(entry) => entry.details.look_up(Some),
                None if observation.entries.is_whole() => Lookup::Absent,
                None => Lookup::NotRead,
            },
            policies: self
                .entry
                .and_then(|it| observation.policies_for_row(&it.arn.to_string())),
        };
        principal.check()
    }

    /// Hybrid nodes and EC2 nodes that are named by instance ID have the same row.
    fn sort_by_trust(&self, of_row: Sort) -> Sort {
        let ec2 = ServiceCall::new(Sort::Linux.services(&self.arn.account().partition), None);
        let is_on_ec2 = self
            .in_iam()
            .is_some_and(|role| role.trust.admits_service(&ec2) == Answer::Allow);
        if of_row == Sort::Hybrid && is_on_ec2 {
            Sort::NamedById
        } else {
            of_row
        }
    }
}

impl Principal<'_> {
    fn check(&self) -> Option<Finding> {
        let Observation {
            mode,
            live_mode,
            is_mode_chosen,
            ..
        } = *self.observation;
        let is_about_the_switch = is_mode_chosen && mode == Mode::Api;
        let severity = if is_about_the_switch {
            Severity::Warning
        } else {
            Severity::Note
        };
        let arn = self.row.arn.clone();
        match self.entry {
            Lookup::Present(entry) => self.hidden_by(entry).map(|fault| fault.is(severity)),
            Lookup::Unreadable(_) | Lookup::NotRead => None,
            Lookup::Absent if mode == Mode::Api && live_mode == Mode::Api => {
                Some(Fault::RowIgnored { arn }.is(Severity::Note))
            }
            // A node's row has `role-missing`.
            Lookup::Absent if self.in_iam.is_absent() => {
                self.sort.is_none().then(|| Fault::RowRoleMissing { arn }.is(severity))
            }
            Lookup::Absent => is_about_the_switch.then(|| Fault::NeedsEntry(self.new_entry()).is(Severity::Error)),
        }
    }

    fn administrators_policy(&self) -> AccessPolicy {
        AccessPolicy::for_administrators(self.row.arn.split(':').nth(1).unwrap_or_default())
    }

    fn hidden_by(&self, entry: &AccessEntry) -> Option<Fault> {
        let is_for_nodes = entry.kind != STANDARD_ENTRY;
        // A person's entry over a row for nodes is `access-entry-type`.
        if !is_for_nodes && self.sort.is_some() && self.observation.live_mode != Mode::Api {
            return None;
        }
        let is_given = |group: &String| {
            group == EVERYONE || entry.groups.contains(group) || (is_for_nodes && is_node_group(group))
        };
        let lacking: Vec<_> = self
            .row
            .groups
            .iter()
            .filter(|group| !is_given(group))
            .cloned()
            .collect();
        let may_give_all = !is_for_nodes
            && self
                .policies
                .is_none_or(|all| all.contains(&self.administrators_policy()));
        (!lacking.is_empty() && !may_give_all).then(|| Fault::EntryHidesRow {
            arn: self.row.arn.clone(),
            lacking,
        })
    }

    fn new_entry(&self) -> NewEntry {
        let principal = self.in_iam.present().unwrap_or(&self.row.arn).clone();
        let mut entry = NewEntry {
            principal,
            sort: self.sort,
            username: None,
            groups: Vec::new(),
            policy: None,
            obstacle: None,
        };
        entry.obstacle = match self.sort {
            Some(sort) => self.obstacle_for_nodes(sort),
            None => self.carry_rights(&mut entry),
        };
        if [":role/aws-service-role/", ":federated-user/"]
            .iter()
            .any(|it| entry.principal.contains(it))
        {
            entry.obstacle = Some(Obstacle::NoEntryCanNameIt);
        } else if self.in_iam.failure().is_some() {
            entry.obstacle = Some(Obstacle::NotReadInIam);
        }
        entry
    }

    fn obstacle_for_nodes(&self, sort: Sort) -> Option<Obstacle> {
        let groups = &self.row.groups;
        let lost: Vec<_> = groups
            .iter()
            .filter(|it| *it != EVERYONE && !is_node_group(it))
            .cloned()
            .collect();
        let is_whole = self.row.username.as_deref() == Some(sort.username())
            && sort.groups().all(|it| groups.iter().any(|group| group == it));
        match (lost.is_empty(), is_whole) {
            (false, _) => Some(Obstacle::Loses(lost)),
            (true, false) => Some(Obstacle::GivesMore),
            (true, true) => None,
        }
    }

    fn carry_rights(&self, entry: &mut NewEntry) -> Option<Obstacle> {
        let groups = self.row.groups.iter().filter(|it| *it != EVERYONE).cloned();
        let (mut lost, kept): (Vec<_>, Vec<_>) = groups.partition(|it| it.starts_with("system:"));
        entry.groups = kept;
        entry.username = self.row.username.clone().filter(|name| can_be_an_entrys_username(name));
        // An administrator needs nothing else that the row gave.
        if lost.iter().any(|it| it == ADMINISTRATORS) {
            entry.policy = Some(self.administrators_policy());
            return None;
        }
        lost.extend(
            self.row
                .username
                .clone()
                .filter(|name| !name.is_empty() && entry.username.is_none()),
        );
        (!lost.is_empty()).then_some(Obstacle::Loses(lost))
    }
}

/// An entry has only the session's name for a placeholder, and a colon must come before that.
fn can_be_an_entrys_username(name: &str) -> bool {
    let plain = name.replace("{{SessionName}}", "").replace("{{SessionNameRaw}}", "");
    let has_colon_first = name.split_once("{{").is_none_or(|(start, _)| start.contains(':'));
    !name.is_empty()
        && !plain.contains("{{")
        && has_colon_first
        && !RESERVED_USERNAMES.iter().any(|it| name.starts_with(it))
}
