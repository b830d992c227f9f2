//! The verdict on one role.
//!
//! Deletion takes a [`Deletable`], whose fields are private, and the only way to get one is
//! [`Plan::recheck`](super::Plan::recheck): a role must be an orphan without a hold in two readings running.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::chain::Source;
use common::inventory::Manager;
use common::inventory::{Role, RoleDetails, Stack};
use common::issuer::Issuer;
use common::service_account::ServiceAccountName;
use jiff::Timestamp;
use serde::Serialize;

use super::case::Case;
use super::facts::is_kept;
use super::hold::Orphan;
use super::scope::Scope;
use super::{Evidence, Hold, Lapse, Reason, Verdict};

const MOST_USES: usize = 5;

#[derive(Clone, Debug)]
pub struct Item {
    pub arn: RoleArn,
    pub reason: Reason,
    /// What argues for the verdict, weightiest first.
    pub evidence: Vec<Evidence>,
    /// Those beyond the few in `evidence`. A role behind a thousand pods needs no thousand lines.
    pub more_uses: usize,
    /// The same, for the ServiceAccounts that name it and cannot assume it.
    pub more_refusals: usize,
    pub owner: Option<Owner>,
    /// Known only where its tags were read.
    pub manager: Option<Manager>,
    /// eksctl's, or under the `foreign-stack` hold, the other one.
    pub stack: Option<String>,
    /// The ServiceAccount that eksctl's stack is for.
    pub stacked_service_account: Option<ServiceAccountName>,
    pub service_accounts: BTreeSet<ServiceAccountName>,
    pub dead_issuers: BTreeSet<Issuer>,
    /// The context in which `retrust` would make it work.
    pub retrust: Option<(String, Source)>,
    pub hold: Option<Hold>,
    pub details: Option<RoleDetails>,
    /// It is annotated on ServiceAccounts, but nothing runs as them.
    pub is_idle: bool,
    /// It was to be deleted, but the second reading said otherwise.
    pub was_spared: bool,
    /// It is in the saved plan, but may not be deleted today.
    pub lapse: Option<Lapse>,
    pub(super) deletable: Option<Deletable>,
}

impl Item {
    /// With nothing known about the role.
    pub(super) fn bare(arn: RoleArn, reason: Reason) -> Self {
        Self {
            arn,
            reason,
            evidence: Vec::new(),
            more_uses: 0,
            more_refusals: 0,
            owner: None,
            manager: None,
            stack: None,
            stacked_service_account: None,
            service_accounts: BTreeSet::new(),
            dead_issuers: BTreeSet::new(),
            retrust: None,
            hold: None,
            details: None,
            is_idle: false,
            was_spared: false,
            lapse: None,
            deletable: None,
        }
    }
    pub fn is_deletable(&self) -> bool {
        self.deletable.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Eksctl,
    Kops,
}

/// Permission to delete one role, exactly as it was when it was judged.
#[derive(Clone, Debug)]
pub struct Deletable {
    details: RoleDetails,
    stack: Option<Stack>,
}

impl Deletable {
    pub fn role(&self) -> &Role {
        &self.details.role
    }

    pub fn stack(&self) -> Option<&Stack> {
        self.stack.as_ref()
    }

    /// What has changed since the judgement, if that voids it.
    pub fn voided_by(&self, now: &RoleDetails) -> Option<Change> {
        if now.role.id != self.details.role.id {
            Some(Change::Id)
        } else if now.role.trust != self.details.role.trust {
            Some(Change::Trust)
        } else if now.last_used != self.details.last_used {
            Some(Change::LastUse)
        } else {
            is_kept(now).then_some(Change::KeepTag)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Id,
    Trust,
    LastUse,
    KeepTag,
}

pub(super) fn judge_all(scope: &Scope<'_>, now: Timestamp) -> Vec<Item> {
    judge(scope, scope.selected(), now)
}

/// In order of name.
pub(super) fn judge<'a>(scope: &'a Scope<'a>, roles: impl Iterator<Item = &'a Role>, now: Timestamp) -> Vec<Item> {
    let mentions = scope.index.mentions();
    let mut items = Vec::new();
    for case in roles.filter_map(|role| Case::new(scope, role)) {
        let evidence = case.evidence();
        let reason = evidence
            .iter()
            .map(Evidence::reason)
            .min()
            .unwrap_or(Reason::UnsupportedTrust);
        let mut item = describe(&case, reason);
        item.service_accounts = scope.service_accounts_of(case.role);
        item.retrust = case.waits_for_retrust(&evidence);
        if let Some(details) = case.details.present().filter(|_| reason.verdict() == Verdict::Orphaned) {
            let orphan = Orphan {
                details,
                evidence: &evidence,
                mentions: mentions.get(&item.arn.key()),
            };
            item.hold = case.hold(&orphan, now);
            if item.hold.is_none() {
                item.deletable = Some(Deletable {
                    details: details.clone(),
                    stack: case.owning_stack().cloned(),
                });
            }
        }
        let (mut uses, mut refusals) = (BTreeSet::new(), 0);
        let is_kept = |it: &Evidence| match it.reason() {
            other if other.verdict() != reason.verdict() => false,
            // The advice is about these.
            Reason::Used if matches!(it, Evidence::Annotated { misspelt: Some(_), .. }) => true,
            Reason::Used => uses.insert(it.without_context()) && uses.len() <= MOST_USES,
            Reason::TrustBroken => {
                refusals += 1;
                refusals <= MOST_USES
            }
            _ => true,
        };
        item.evidence = evidence.into_iter().filter(is_kept).collect::<Box<[_]>>().into();
        item.more_uses = uses.len().saturating_sub(MOST_USES);
        item.more_refusals = refusals.saturating_sub(MOST_USES);
        items.push(item);
    }
    if let Some(review) = &scope.request.review {
        review.narrow(scope, &mut items);
    }
    items.sort_by(|a, b| a.arn.name().cmp(b.arn.name()));
    items
}

fn describe(case: &Case<'_>, reason: Reason) -> Item {
    // A stack's age matters only where it would be deleted.
    let stack = if reason.verdict() == Verdict::Orphaned {
        case.owning_stack()
    } else {
        case.stack
    };
    Item {
        owner: stack.map(|_| Owner::Eksctl).or(case.kops_owner().map(|_| Owner::Kops)),
        stack: stack.map(|stack| stack.name.clone()).or(case.foreign_stack()),
        stacked_service_account: case.stack.and_then(Stack::service_account),
        details: case.details.present().cloned(),
        manager: case.details.present().and_then(|it| Manager::by_tags(&it.tags)),
        dead_issuers: case.dead_issuers(),
        is_idle: case.index.is_idle(&case.role.arn),
        ..Item::bare(case.role.arn.clone(), reason)
    }
}
