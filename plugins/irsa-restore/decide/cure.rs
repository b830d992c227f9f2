//! What would end a fault in AWS. The stack's template says what the role should be.

use std::collections::BTreeSet;

use common::arn::{RoleArn, RoleKey};
use common::chain::{self, Fault, Refusal};
use common::inventory::{Phase, RoleDefinition, Stack, StackState};
use common::template::{Template, Unresolved};
use serde_json::Value;

use super::facts::placement;
use super::judge::Case;
use super::{Judgement, Reason, Rules, Status, Wanted};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cure {
    CreateRole(Box<RoleDefinition>),
    /// The template does not tell what the role should be.
    Unresolved(Unresolved),
    TrustPolicy {
        fixed: Value,
        /// A stack, or the policy itself, ties the role to this ServiceAccount.
        is_vouched_for: bool,
    },
    /// Each command writes the whole policy, so a second for the same role would undo the first.
    TrustPolicyLater,
    /// IAM would refuse the policy, for this deleted principal in it.
    DeletedPrincipal(String),
    CreateStackAgain(Box<StackState>),
}

impl Rules<'_> {
    /// `rewritten_roles` are those whose trust policy an earlier item's cure writes.
    pub(super) fn cure(
        &self,
        wanted: &Wanted,
        judgement: &Judgement,
        rewritten_roles: &mut BTreeSet<RoleKey>,
    ) -> Option<Cure> {
        if judgement.is_association_untrusted && judgement.status != Status::Blocked {
            return self.trust_cure(wanted, judgement, &Refusal::NotForPodIdentity, rewritten_roles);
        }
        match judgement.reason.as_ref()? {
            Reason::Role(Fault::RoleMissing) => {
                let stack = judgement.stack.as_ref()?;
                let role = role_in_template(self.observation.template_text(stack)?, stack, judgement.role.as_ref()?);
                Some(role.map_or_else(Cure::Unresolved, |role| Cure::CreateRole(role.into())))
            }
            Reason::Role(Fault::Untrusted(refusal)) => self.trust_cure(wanted, judgement, refusal, rewritten_roles),
            Reason::StackUnusable(_) => self.stack_cure(judgement),
            _ => None,
        }
    }

    fn trust_cure(
        &self,
        wanted: &Wanted,
        judgement: &Judgement,
        refusal: &Refusal,
        rewritten_roles: &mut BTreeSet<RoleKey>,
    ) -> Option<Cure> {
        let (inventory, arn) = (&self.observation.inventory, judgement.role.as_ref()?);
        let trust = &inventory.role(arn).present()?.trust;
        if let Some(principal) = trust.deleted_principal() {
            return Some(Cure::DeletedPrincipal(principal.to_owned()));
        }
        let question = Case::new(self, wanted, self.live(&wanted.name)).question();
        let question = if *refusal == Refusal::NotForPodIdentity {
            question.with_pod_identity(arn)
        } else {
            question.with_role(arn)
        };
        let fixed = chain::fixed_policy(inventory, &self.observation.cluster, question)?;
        let is_vouched_for = judgement.stack.is_some() || trust.names_part_of(&wanted.name);
        let is_taken = rewritten_roles.contains(&arn.key());
        if is_vouched_for {
            rewritten_roles.insert(arn.key());
        }
        Some(if is_taken {
            Cure::TrustPolicyLater
        } else {
            Cure::TrustPolicy { fixed, is_vouched_for }
        })
    }

    fn stack_cure(&self, judgement: &Judgement) -> Option<Cure> {
        let state = self
            .observation
            .failed_stacks
            .0
            .get(&judgement.stack.as_ref()?.name)?
            .state
            .present()?;
        let status = &state.status;
        // A creation that was not rolled back may have left a role, and the ServiceAccount may be living on it.
        let may_be_in_use = !status.is_rolled_back() && judgement.current_role.is_some();
        (status.phase() == Phase::NeverCreated && !status.is_in_progress() && !may_be_in_use)
            .then(|| Cure::CreateStackAgain(state.clone().into()))
    }

    /// CloudFormation's reasons: those of the resources, or else the stack's own.
    pub(super) fn stack_failure(&self, judgement: &Judgement) -> Vec<String> {
        let failed = judgement
            .stack
            .as_ref()
            .and_then(|stack| self.observation.failed_stacks.0.get(&stack.name));
        let Some(failed) = failed else { return Vec::new() };
        let mut reasons: Vec<_> = failed.reasons.seen().cloned().collect();
        if reasons.is_empty() {
            reasons.extend(failed.state.present().and_then(|state| state.status_reason.clone()));
        }
        reasons
    }
}

pub(super) fn parse_template(text: &str) -> Result<Template, Unresolved> {
    Template::parse(text).ok_or_else(|| Unresolved("no role in JSON, as eksctl writes it".to_owned()))
}

fn role_in_template(text: &str, stack: &Stack, arn: &RoleArn) -> Result<RoleDefinition, Unresolved> {
    let mut role = parse_template(text)?.role(placement(stack, arn))?;
    // CloudFormation passes a stack's tags on to its role.
    for tag in &stack.tags {
        if role.tags.iter().all(|own| !own.key.eq_ignore_ascii_case(&tag.key)) {
            role.tags.push(tag.clone());
        }
    }
    Ok(role)
}
