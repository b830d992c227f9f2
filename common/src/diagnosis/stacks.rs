//! Which ServiceAccount an eksctl stack is for, and whether it speaks for a role.

use super::{Diagnoser, FromEks, FurtherReadings, Want};
use crate::arn::RoleArn;
use crate::inventory::{Cluster, Inventory, Lookup, Stack};
use crate::observed::Observed;
use crate::service_account::ServiceAccountName;
use crate::template::Template;

/// The ServiceAccount that a stack is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackSubject {
    pub name: ServiceAccountName,
    /// False where only objects that a tenant can make suggest it.
    pub is_confirmed: bool,
}

impl<'a> Diagnoser<'a> {
    /// This cluster's stack whose output is the role. `name` tells which one to ask for first.
    pub fn stack_of(&self, name: &ServiceAccountName, role: &RoleArn) -> Option<&'a Stack> {
        let eks = self
            .cluster
            .identity
            .eks
            .as_ref()
            .filter(|_| self.inventory.home.id.owns(role))?;
        let for_pod_identity = self
            .associations
            .contains_key(name)
            .then(|| Stack::eksctl_pod_identity_name(&eks.name, name));
        self.want_stacks(
            [Stack::eksctl_name(&eks.name, name)]
                .into_iter()
                .chain(for_pod_identity),
        );
        self.known_stack_of(role)
    }

    /// The same, where nothing tells the stack's name.
    pub fn any_stack_of(&self, role: &RoleArn) -> Option<&'a Stack> {
        self.cluster.identity.eks.as_ref()?;
        self.want_stacks([]);
        self.known_stack_of(role)
    }

    fn known_stack_of(&self, role: &RoleArn) -> Option<&'a Stack> {
        // Of two stacks that name one role, the later one has made it.
        let by_role = self.stacks_by_role.get_or_init(|| {
            let stacks = self.stacks.iter().enumerate();
            stacks
                .filter_map(|(index, stack)| Some((stack.role()?.key(), index)))
                .collect()
        });
        by_role.get(&role.key()).map(|index| self.stacks[*index])
    }

    /// Those of these names, or else all.
    pub(super) fn want_stacks(&self, names: impl IntoIterator<Item = String>) {
        let are_listed = self
            .cluster
            .identity
            .eks
            .as_ref()
            .is_some_and(|eks| self.inventory.home.stacks.contains_key(&eks.region));
        if self.asks_for_stacks_by_name {
            names
                .into_iter()
                .filter(|it| Stack::is_valid_name(it))
                .for_each(|it| self.want(Want::Eks(FromEks::Stack(it))));
        } else if !are_listed {
            self.want(Want::Eks(FromEks::Stacks));
        }
    }

    /// Whether the ServiceAccount's own stack made this very role, which earns it a grant.
    pub fn is_tied_by_stack(&self, name: &ServiceAccountName, role: &RoleArn) -> bool {
        let is_its_own = |stack: &&Stack| {
            self.subject_of(stack)
                .is_some_and(|it| it.is_confirmed && it.name == *name)
        };
        self.stack_of(name, role)
            .filter(is_its_own)
            .is_some_and(|stack| self.speaks_for(stack, role))
    }

    /// False for a later role that only has the name of the stack's.
    pub fn speaks_for(&self, stack: &Stack, role: &RoleArn) -> bool {
        let Some(found) = self.look_up(role) else { return false };
        let details = self.inventory.home.details(&role.key());
        if details == Lookup::NotRead && !stack.fits_age_of(found) {
            self.want(Want::Role(role.clone()));
        }
        stack.may_have_made(found, details.present().map(|it| &it.tags))
    }

    /// By IRSA or by Pod Identity.
    pub fn subject_of(&self, stack: &Stack) -> Option<StackSubject> {
        let confirmed = |name| {
            Some(StackSubject {
                name,
                is_confirmed: true,
            })
        };
        if let Some(name) = stack.service_account() {
            return confirmed(name);
        }
        let tagged = stack.pod_identity_account()?;
        // eksctl's migration takes the tag from the stack's name, which it cuts at the first hyphen.
        let readings = readings_of(&tagged);
        if readings.len() == 1 || stack.name != Stack::eksctl_name(&stack.cluster, &tagged) {
            return confirmed(tagged);
        }
        let only_one = |is_it: &dyn Fn(&ServiceAccountName) -> bool| {
            let mut matching = readings.iter().filter(|it| is_it(it));
            matching.next().filter(|_| matching.next().is_none()).cloned()
        };
        let by_template = || {
            let text = self.template_text(stack)?;
            only_one(&|it| text.contains(&format!("\\\"{it}\\\"")) || text.contains(&format!("\"{}\"", it.subject())))
        };
        if let Some(name) = only_one(&|it| self.associations.contains_key(it)).or_else(by_template) {
            return confirmed(name);
        }
        let exists = |it: &ServiceAccountName| self.live(it).present().is_some() || self.workloads.run_as(it);
        Some(StackSubject {
            name: only_one(&exists).unwrap_or(tagged),
            is_confirmed: false,
        })
    }

    pub fn template_text(&self, stack: &Stack) -> Option<&'a str> {
        self.want(Want::Eks(FromEks::Template(stack.id.clone())));
        Some(self.further.templates.0.get(&stack.id)?.present()?)
    }

    pub(super) fn template(&self, stack: &Stack) -> Option<Template> {
        Template::parse(self.template_text(stack)?)
    }
}

pub(super) fn of_cluster<'a>(
    inventory: &'a Inventory,
    cluster: &Cluster,
    further: &'a FurtherReadings,
) -> Vec<&'a Stack> {
    let named = further.named_stacks.0.values().filter_map(Observed::present);
    let all = named
        .chain(further.all_stacks.0.seen())
        .chain(inventory.home.stacks_seen());
    let mut own: Vec<_> = all.filter(|stack| cluster.identity.has_stack(stack)).collect();
    own.sort_by_key(|stack| stack.changed);
    own
}

/// All the ServiceAccounts whose stack would have the same name.
fn readings_of(tagged: &ServiceAccountName) -> Vec<ServiceAccountName> {
    let joined = format!("{}-{}", tagged.namespace, tagged.name);
    let cuts = joined
        .match_indices('-')
        .map(|(at, _)| (&joined[..at], &joined[at + 1..]));
    cuts.filter_map(|(namespace, name)| ServiceAccountName::new(namespace, name))
        .collect()
}
