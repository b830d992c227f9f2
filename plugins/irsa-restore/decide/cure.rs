//! What would end a fault in AWS. The stack's template says what the role should be.

use common::arn::RoleArn;
use common::chain::{Refusal, TrustCure, TrustCures};
use common::diagnosis::RoleFault;
use common::inventory::{Phase, RoleDefinition, Stack, StackState};
use common::template::{Template, Unresolved};

use super::facts::placement;
use super::judge::Case;
use super::{Judgement, Reason, Rules, Want, Wanted};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cure {
    CreateRole(Box<RoleDefinition>),
    /// The template does not tell what the role should be.
    Unresolved(Unresolved),
    Trust(TrustCure),
    /// False where the stack is not sure to be this ServiceAccount's, or to have made this very role.
    Association {
        is_vouched_for: bool,
    },
    CreateStackAgain(Box<StackState>),
}

impl Rules<'_> {
    pub(super) fn cure(&self, wanted: &Wanted, judgement: &Judgement, trust_cures: &mut TrustCures) -> Option<Cure> {
        let mut trust_cure = |is_by_association: bool| {
            let case = Case::new(self, wanted, self.live(&wanted.name));
            let route = if is_by_association {
                case.by_pod_identity()?
            } else {
                case.by_irsa?.0
            };
            Some(Cure::Trust(self.diagnoser.trust_cure(
                &wanted.name,
                &route,
                trust_cures,
            )))
        };
        if judgement.is_association_untrusted {
            return trust_cure(true);
        }
        match judgement.reason.as_ref()? {
            Reason::Role(RoleFault::Missing) => {
                let stack = judgement.stack.as_ref()?;
                let role = role_in_template(self.diagnoser.template_text(stack)?, stack, judgement.role.as_ref()?);
                Some(role.map_or_else(Cure::Unresolved, |role| Cure::CreateRole(role.into())))
            }
            Reason::Role(RoleFault::Untrusted(refusal)) => trust_cure(matches!(refusal, Refusal::NotForPodIdentity(_))),
            Reason::AssociationMissing => {
                let is_vouched_for = self.diagnoser.is_tied_by_stack(&wanted.name, judgement.role.as_ref()?);
                Some(Cure::Association { is_vouched_for })
            }
            Reason::StackUnusable(status) if !status.is_in_progress() => self.stack_cure(judgement),
            Reason::RoleOnly
            | Reason::PodIdentity
            | Reason::ExistingOnly
            | Reason::NoStack(..)
            | Reason::StackUnusable(..)
            | Reason::BadTag
            | Reason::Role(RoleFault::ProviderMissing(_) | RoleFault::ProviderAudience { .. })
            | Reason::Elsewhere(..)
            | Reason::Ambiguous(..)
            | Reason::NamespaceMissing
            | Reason::NamespaceTerminating
            | Reason::Unconfirmed
            | Reason::RoleOfAnother(..)
            | Reason::AssociationWaits
            | Reason::MappingUnread => None,
        }
    }

    fn stack_cure(&self, judgement: &Judgement) -> Option<Cure> {
        let id = &judgement.stack.as_ref()?.id;
        self.want(Want::FailedStack(id.clone()));
        let state = self.observation.failed_stacks.0.get(id)?.state.present()?;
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
            .and_then(|stack| self.observation.failed_stacks.0.get(&stack.id));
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
