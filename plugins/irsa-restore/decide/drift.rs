//! `--check-policies`: a role against its stack's template.

use common::inventory::{PolicyId, RoleDefinition};
use common::template::Unresolved;
use common::trust::is_same_policy;

use super::cure::parse_template;
use super::facts::placement;
use super::{Judgement, Rules};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drift {
    pub lacks: Vec<Lack>,
    /// These two are noted and kept.
    pub added: Vec<PolicyId>,
    pub edited: Vec<Lack>,
    /// The role as the template has it. `None` if it was not checked.
    pub as_declared: Option<Result<Box<RoleDefinition>, Unresolved>>,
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
            let check = self.observation.policy_checks.get(&stack.name)?;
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
        Drift {
            as_declared: Some(role.map(Box::new)),
            ..drift
        }
    }
}
