//! One item for each source of nodes, and for each mapping that none of them accounts for.

use std::collections::HashSet;

use common::arn::RoleArn;

use super::rules::Role;
use super::{Fault, Item, LiveGroup, Observation, Seen, Severity};
use crate::declared::DeclaredGroup;
use crate::nodes::{Kind, Mode, Sort};

/// A group that is live, or in the files, or both.
struct Group<'a> {
    kind: Kind,
    name: &'a str,
    sort: Sort,
    live: Option<&'a LiveGroup>,
    declared: Vec<&'a DeclaredGroup>,
}

pub(super) fn with_roles(observation: &Observation) -> Vec<Item> {
    let groups = groups(observation);
    let mut items: Vec<_> = groups.iter().map(|group| group.check(observation, &groups)).collect();
    add_failed_stacks(observation, &mut items);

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
    let unused = observation.written_rows().filter(|row| covered.insert(row.arn.key()));
    items.extend(
        unused
            .map(|row| mapping(observation, Kind::AwsAuth, &row.arn))
            .filter(|it| !it.findings.is_empty()),
    );
    items.extend(super::rows::users(observation));
    items
}

/// It is shown however the check is narrowed, since the text at fault may be any group's row.
pub(super) fn about_aws_auth(observation: &Observation) -> Vec<Item> {
    let Some(parsed) = observation.aws_auth.whole() else {
        return Vec::new();
    };
    let invalid = parsed
        .invalid
        .iter()
        .map(|why| Fault::AwsAuthInvalid(why.clone()).is(Severity::Error));
    let bad_rows = parsed
        .bad_rows
        .iter()
        .map(|why| Fault::AwsAuthBadRow(why.clone()).is(Severity::Warning));
    let is_lost = observation.mode == Mode::Api && !parsed.wholesale.is_empty();
    let wholesale = is_lost.then(|| Fault::WholesaleAccess(parsed.wholesale.clone()).is(Severity::Warning));
    let item = Item::new(
        Kind::AwsAuth,
        "aws-auth",
        invalid.chain(bad_rows).chain(wholesale).collect(),
    );
    Vec::from_iter((!item.findings.is_empty()).then_some(item))
}

/// The live groups, then those that are only in the files.
fn groups(observation: &Observation) -> Vec<Group<'_>> {
    let live = |live: &'_ LiveGroup| observation.sort_of(live);
    let mut groups: Vec<_> = observation
        .groups_seen()
        .map(|it| Group {
            kind: it.kind,
            name: &it.name,
            sort: live(it),
            live: Some(it),
            declared: Vec::new(),
        })
        .collect();
    for declared in &observation.declared {
        let (kind, name) = (declared.kind, declared.name.as_str());
        match groups
            .iter_mut()
            .find(|group| group.live.is_some() && group.name == name && group.kind.shares_names_with(kind))
        {
            Some(group) => {
                // Its stack does not tell its operating system.
                if group.kind == Kind::SelfManaged && declared.is_windows {
                    group.sort = Sort::Windows;
                }
                group.declared.push(declared);
            }
            None => groups.push(Group {
                kind,
                name,
                sort: Sort::of_group(kind, declared.is_windows),
                live: None,
                declared: vec![declared],
            }),
        }
    }
    groups
}

impl<'a> Group<'a> {
    fn filed(&self) -> impl Iterator<Item = &'a (RoleArn, common::finding::Location)> {
        self.declared.iter().filter_map(|declared| declared.role.as_ref())
    }

    fn role(&self) -> Option<&'a RoleArn> {
        self.live
            .and_then(LiveGroup::role)
            .or(self.filed().next().map(|(arn, _)| arn))
    }

    fn check(&self, observation: &Observation, all: &[Self]) -> Item {
        let (kind, details) = (self.kind, self.live.and_then(|live| live.details.whole()));
        let role = self.role().map(|arn| Role::find(observation, arn));
        let shares = |other: &&Self| {
            (other.kind, other.name) != (kind, self.name)
                && other.role().zip(self.role()).is_some_and(|(a, b)| a.same_role(b))
        };
        let sharers: Vec<_> = all.iter().filter(shares).collect();
        // A group that is only planned breaks none that is live.
        let clashes = |other: &&&Self| {
            !other.sort.serves(self.sort)
                && !self.sort.serves(other.sort)
                && (other.live.is_some() || self.live.is_none())
        };
        let clashing: Vec<_> = sharers
            .iter()
            .filter(clashes)
            .map(|other| (other.name.to_owned(), other.sort))
            .collect();

        let roleless = self.live.and_then(|live| live.roleless.clone());
        let mut findings = Vec::from_iter(roleless.map(|why| Fault::Roleless(why).is(Severity::Error)));
        if let (Some(role), Some(details)) = (&role, details) {
            findings.extend(role.check_live(kind, details, self.filed().next()));
        }
        for (written, location) in self.filed() {
            findings.extend(Role::find(observation, written).check_file(kind, self.live, location, &findings));
        }
        if let Some(role) = &role {
            findings.extend(role.check_trust(self.sort));
            findings.extend(role.check_mappings(Some(self.sort)));
        }
        if !clashing.is_empty() {
            // No mapping can serve them all, and one that suits this group would shut the others out.
            findings.retain(|it| !matches!(it.fault, Fault::EntryType { .. } | Fault::AwsAuthGroups { .. }));
            let mut shared = Fault::RoleShared(clashing).is(Severity::Error);
            shared.location = self
                .filed()
                .next()
                .filter(|_| self.live.is_none())
                .map(|(_, location)| location.clone());
            findings.push(shared);
        }
        findings.extend(
            details
                .iter()
                .flat_map(|details| &details.issues)
                .map(|issue| Fault::Health(issue.clone()).is(Severity::Warning)),
        );

        let of_role = role.as_ref().map(Role::seen).unwrap_or_default();
        let template = observation.templates.get(self.name).filter(|_| kind == Kind::Managed);
        let sorts = sharers
            .iter()
            .map(|other| other.sort)
            .chain(role.as_ref().and_then(|it| {
                it.entry_sort()
                    .or(it.row_sort().filter(|_| observation.mode == Mode::Api))
            }));
        Item {
            seen: Seen {
                file: self.filed().next().map(|(arn, _)| arn.clone()),
                template: template.and_then(|template| template.present()?.role.clone()),
                node_group: details.map(|it| {
                    of_role
                        .iam
                        .clone()
                        .filter(|_| kind.is_class())
                        .unwrap_or(it.role.clone())
                }),
                ..of_role
            },
            shared_with: sharers
                .iter()
                .filter(|other| other.live.is_some())
                .map(|other| other.name.to_owned())
                .collect(),
            sort: sorts.filter(|sort| sort.serves(self.sort)).fold(self.sort, Sort::max),
            row: role.as_ref().and_then(Role::working_row).cloned(),
            has_only_that_row: role
                .as_ref()
                .filter(|_| details.is_some_and(|it| it.is_degraded))
                .is_some_and(Role::has_only_row_without_path),
            may_be_named_by_id: self.sort == Sort::Linux
                && role.as_ref().and_then(Role::is_mapped_by_session_name) == Some(true)
                && !observation.shows_dns_names(self.live),
            ..Item::new(kind, self.name, findings)
        }
    }
}

fn add_failed_stacks(observation: &Observation, items: &mut Vec<Item>) {
    for stack in &observation.failed_stacks {
        let finding = Fault::StackUnusable(stack.clone()).is(Severity::Error);
        let is_its_group = |kind: Kind, name: &str| name == stack.group && kind.shares_names_with(stack.kind);
        // Such a group was made without eksctl, after the stack had failed.
        if stack.status.is_rolled_back() && observation.managed.seen().any(|it| is_its_group(it.kind, &it.name)) {
            continue;
        }
        match items.iter_mut().find(|item| is_its_group(item.kind, &item.name)) {
            Some(item) => item.findings.push(finding),
            None => items.push(Item::new(stack.kind, &stack.group, vec![finding])),
        }
    }
}

/// An access entry or a row whose role no group has: a hybrid node's, or a person's.
fn mapping(observation: &Observation, kind: Kind, arn: &RoleArn) -> Item {
    let role = Role::find(observation, arn);
    let sort = role.entry_sort().or(role.row_sort());
    // A row with a session's name is also how other tools map EC2 nodes, so only an entry proves hybrid ones.
    let untrusted = sort
        .filter(|sort| *sort != Sort::Hybrid || role.entry_sort().is_some())
        .and_then(|sort| role.check_trust(sort));
    let findings = untrusted
        .into_iter()
        .chain(role.check_mappings(None))
        .chain(role.check_row_without_group())
        .collect();
    let mut seen = role.seen();
    seen.aws_auth = seen.aws_auth.or((kind == Kind::AwsAuth).then(|| arn.clone()));
    Item {
        seen,
        sort: sort.unwrap_or(Sort::Linux),
        may_be_named_by_id: sort == Some(Sort::AutoMode) && !observation.shows_dns_names(None),
        ..Item::new(kind, arn.name(), findings)
    }
}
