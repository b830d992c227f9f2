//! `--check-policies`: a role against its stack's template.

use common::inventory::{PolicyId, RoleDefinition};
use common::template::Unresolved;
use common::trust::is_same_policy;

use super::cure::parse_template;
use super::facts::placement;
use super::{Judgement, Rules, Want};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drift {
    pub lacks: Vec<Lack>,
    /// These two are noted and kept.
    pub added: Vec<PolicyId>,
    pub edited: Vec<Lack>,
    /// The role as the template has it. `None` if it was not checked.
    pub as_declared: Option<Result<Box<RoleDefinition>, Unresolved>>,
    /// False for a later role that only has the name of the stack's.
    pub is_stacks_own: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    Policy(PolicyId),
    /// With the template's ARN.
    Boundary(String),
}

impl Rules<'_> {
    pub(super) fn drift(&self, judgement: &Judgement) -> Drift {
        let read = judgement.stack.as_ref().and_then(|stack| {
            let role = judgement.role.as_ref().filter(|_| self.request.check_policies)?;
            self.diagnoser.inventory.role(role).present()?;
            self.want(Want::PolicyCheck {
                stack: stack.id.clone(),
                role: role.clone(),
            });
            let check = self.observation.policy_checks.get(&stack.id)?;
            Some((stack, check.template.present()?, check.role.present()?))
        });
        let Some((stack, text, live)) = read else {
            return Drift::default();
        };
        let template = match parse_template(text) {
            Ok(template) => template,
            Err(unresolved) => {
                return Drift {
                    as_declared: Some(Err(unresolved)),
                    ..Drift::default()
                };
            }
        };
        let placement = placement(stack, &live.arn);
        let (declared, present) = (template.policies(placement), live.policies());
        let mut drift = Drift {
            lacks: declared.difference(&present).cloned().map(Lack::Policy).collect(),
            ..Drift::default()
        };
        match (template.boundary(placement), &live.permissions_boundary) {
            // First, so that a policy never comes back without the limit on it.
            (Some(boundary), None) => drift.lacks.insert(0, Lack::Boundary(boundary)),
            (Some(boundary), Some(other)) if boundary != *other => drift.edited.push(Lack::Boundary(boundary)),
            _ => {}
        }
        let role = template.role(placement);
        if let Ok(role) = &role {
            drift.added = present.difference(&declared).cloned().collect();
            for (name, document) in &role.inline_policies {
                if live
                    .inline_policies
                    .get(name)
                    .is_some_and(|now| !is_same_policy(now, document))
                {
                    drift.edited.push(Lack::Policy(PolicyId::Inline(name.clone())));
                }
            }
        }
        let tags = live
            .tags
            .iter()
            .map(|tag| (tag.key.clone(), tag.value.clone()))
            .collect();
        let found = self.diagnoser.inventory.role(&live.arn).present();
        Drift {
            as_declared: Some(role.map(Box::new)),
            is_stacks_own: found.is_some_and(|it| stack.may_have_made(it, Some(&tags))),
            ..drift
        }
    }
}
