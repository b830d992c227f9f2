//! Which roles are taken.

use std::collections::HashMap;

use common::arn::RoleKey;
use common::chain::{self, Question};
use common::diagnosis::Diagnoser;
use common::inventory::{AwsAccount, Cluster, Listing, Lookup, Role, RoleVariable, Stack, State};
use common::issuer::Issuer;
use common::service_account::ServiceAccountName;

use super::{BadSelection, Item, Observation, OtherStack, Reason, Request, Verdict};

pub(super) struct Scope<'a> {
    pub request: &'a Request,
    pub observation: &'a Observation,
    pub home: &'a AwsAccount,
    pub cluster: &'a Cluster,
    /// This cluster's issuer.
    pub here: &'a Issuer,
    pub diagnoser: Diagnoser<'a>,
    /// Of each role, the stack that made it. Some are those of other clusters.
    stacks: HashMap<RoleKey, &'a Stack>,
    /// The ServiceAccounts here that name each role, or whose templates do.
    users: HashMap<RoleKey, Vec<&'a ServiceAccountName>>,
}

impl<'a> Scope<'a> {
    /// `None` unless the cluster is known.
    pub fn new(request: &'a Request, observation: &'a Observation) -> Option<Self> {
        let (home, cluster) = (&observation.inventory.home, observation.inventory.clusters.first()?);
        let diagnoser = Diagnoser::new(
            &observation.inventory,
            cluster,
            &observation.further,
            jiff::Timestamp::now(),
        );
        let mut users = HashMap::<_, Vec<_>>::new();
        let mut add_user = |text: &str, name| {
            if let Some(role) = home.id.role_meant_by(text) {
                users.entry(role.key()).or_default().push(name);
            }
        };
        for (name, live) in cluster.service_accounts.whole()? {
            if let Some(route) = diagnoser.binding_by_irsa(name, Lookup::Present(live)).route() {
                add_user(&route.text, name);
            }
        }
        for template in observation
            .templates
            .0
            .iter()
            .flat_map(Listing::seen)
            .filter(|it| it.state != State::History)
        {
            for container in &template.containers {
                if let RoleVariable::Value(text) = &container.role {
                    add_user(text, &template.service_account);
                }
            }
        }
        let here = cluster.identity.issuer.as_ref()?;
        Some(Self {
            request,
            observation,
            home,
            cluster,
            here,
            stacks: stacks_by_role(observation, cluster),
            diagnoser,
            users,
        })
    }

    /// This cluster's.
    pub fn stack_of(&self, role: &Role) -> Option<&'a Stack> {
        self.stacks
            .get(&role.arn.key())
            .copied()
            .filter(|stack| self.cluster.identity.has_stack(stack))
    }

    pub fn other_stack_of(&self, role: &Role) -> Option<OtherStack> {
        let stack = self
            .stacks
            .get(&role.arn.key())
            .filter(|stack| !self.cluster.identity.has_stack(stack))?;
        Some(OtherStack {
            name: stack.name.clone(),
            cluster: stack.cluster.clone(),
        })
    }

    /// Those that name it, and the one that its stack is for.
    pub fn service_accounts_of(&self, role: &Role) -> Vec<ServiceAccountName> {
        let naming = self.users.get(&role.arn.key()).into_iter().flatten().copied().cloned();
        naming
            .chain(self.stack_of(role).and_then(Stack::service_account))
            .collect()
    }

    pub fn admits(&self, role: &Role, issuer: &Issuer, name: &ServiceAccountName) -> bool {
        chain::may_admit(&role.trust, &self.home.id, self.cluster, issuer, Question::about(name))
    }

    /// An annotation proves no right to a role, so it counts only where the old cluster admitted that name.
    fn is_wanted_from(&self, role: &Role, old: &Issuer) -> bool {
        self.request.all_roles
            || self.stack_of(role).is_some()
            || self
                .service_accounts_of(role)
                .iter()
                .any(|name| self.admits(role, old, name))
    }

    fn roles(&self) -> impl Iterator<Item = &'a Role> {
        self.home.roles.seen().map(|(_, role)| role)
    }

    /// Before any narrowing by name.
    fn taken(&self) -> Vec<&'a Role> {
        let is_taken = |role: &&Role| match (&self.request.from, &self.request.drop) {
            (Some(old), _) => role.trust.is_about(old) && self.is_wanted_from(role, old),
            (None, Some(dead)) => role.trust.is_about(dead),
            (None, None) => false,
        };
        self.roles().filter(is_taken).collect()
    }

    /// Without `--from` and `--drop`, or with a `--from` that no role trusts, the run only looks.
    fn is_survey(&self) -> bool {
        self.request.drop.is_none()
            && self
                .request
                .from
                .as_ref()
                .is_none_or(|old| !self.roles().any(|role| role.trust.is_about(old)))
    }

    fn wanted_here(&self) -> impl Iterator<Item = &'a Role> {
        self.roles()
            .filter(|role| self.stack_of(role).is_some() || self.users.contains_key(&role.arn.key()))
    }

    fn names_of(&self, role: &Role) -> Vec<String> {
        let service_accounts = self
            .service_accounts_of(role)
            .into_iter()
            .chain(role.trust.grants().into_iter().flat_map(|grant| grant.named));
        [role.arn.name().to_owned(), role.arn.to_string()]
            .into_iter()
            .chain(service_accounts.map(|name| name.to_string()))
            .collect()
    }

    fn is_selected(&self, role: &Role) -> bool {
        let request = self.request;
        let is_excluded = !request.excluded.is_empty() && request.excluded.spare(&self.names_of(role));
        (request.named.is_empty() || request.names(&role.arn))
            && request.included.admits(role.arn.name())
            && !is_excluded
    }

    pub fn items(&self) -> Vec<Item> {
        if self.is_survey() {
            return self
                .wanted_here()
                .filter(|role| self.is_selected(role))
                .filter_map(|role| self.survey(role))
                .collect();
        }
        self.taken()
            .into_iter()
            .filter(|role| self.is_selected(role))
            .map(|role| self.judge(role))
            .collect()
    }

    pub fn not_taken(&self) -> usize {
        let Some(old) = &self.request.from else { return 0 };
        self.roles()
            .filter(|role| role.trust.is_about(old) && !self.is_wanted_from(role, old) && self.is_selected(role))
            .count()
    }

    pub fn is_refused_here(&self, role: &Role, name: &ServiceAccountName) -> bool {
        let diagnoser = &self.diagnoser;
        let links = diagnoser.role_links(
            name,
            &diagnoser.route_if_annotated(name, diagnoser.live(name).present(), &role.arn),
        );
        links.trust.fault().is_some() && links.intended_refusal.is_none() && !diagnoser.associations.contains_key(name)
    }

    /// Roles that are wanted here, and that need the grants of a cluster other than `--from`.
    pub fn needing_other_sources(&self) -> usize {
        let Some(old) = self.request.from.as_ref().filter(|_| !self.is_survey()) else {
            return 0;
        };
        let others = self
            .wanted_here()
            .filter(|role| self.is_selected(role) && !role.trust.is_about(old));
        others
            .filter_map(|role| self.survey(role))
            .filter(|item| matches!(item.verdict, Verdict::Blocked(Reason::SourceNeeded(_))))
            .count()
    }

    pub fn other_faults(&self) -> usize {
        let is_faulty = |role: &&Role| {
            let has_no_source = |name: &ServiceAccountName| {
                chain::admitting_issuers(role, self.cluster, Question::about(name)).is_empty()
            };
            !role.trust.trusts_pod_identity()
                && self
                    .service_accounts_of(role)
                    .iter()
                    .any(|name| self.is_refused_here(role, name) && has_no_source(name))
        };
        self.wanted_here()
            .filter(|role| self.is_selected(role))
            .filter(is_faulty)
            .count()
    }

    pub fn idle_exclusions(&self) -> Vec<String> {
        if self.request.excluded.is_empty() {
            return Vec::new();
        }
        self.request.excluded.unused(
            self.taken()
                .into_iter()
                .chain(self.wanted_here())
                .flat_map(|role| self.names_of(role)),
        )
    }

    pub fn check_selection(&self) -> Result<(), BadSelection> {
        let request = self.request;
        if let Some(role) = request.named_arns.iter().find(|arn| !self.home.id.owns(arn)) {
            return Err(BadSelection::OtherAccount(role.clone().into()));
        }
        let in_scope: Vec<_> = if self.is_survey() {
            self.wanted_here().collect()
        } else {
            self.taken()
        };
        for name in &request.named {
            let role = self
                .roles()
                .find(|role| role.arn.name().eq_ignore_ascii_case(name))
                .ok_or_else(|| BadSelection::NoSuchRole(name.clone()))?;
            let is_about_old = request.from.as_ref().is_some_and(|old| role.trust.is_about(old));
            // A second run of a drop finds its work done.
            if in_scope.iter().any(|it| it.arn == role.arn) || (request.drop.is_some() && !is_about_old) {
                continue;
            }
            return Err(if is_about_old || request.from.is_none() {
                BadSelection::NotWanted(name.clone())
            } else {
                BadSelection::NotAboutIssuer(name.clone())
            });
        }
        let candidates: Vec<_> = if request.drop.is_some() {
            self.roles().collect()
        } else {
            in_scope
        };
        if !request
            .included
            .includes_any(candidates.iter().map(|role| role.arn.name()))
        {
            return Err(BadSelection::NothingIncluded(request.included.clone().into()));
        }
        Ok(())
    }
}

/// A stack does not speak for a later role of the same name. Where two do, this cluster's counts.
fn stacks_by_role<'a>(observation: &'a Observation, cluster: &Cluster) -> HashMap<RoleKey, &'a Stack> {
    let home = &observation.inventory.home;
    let mut stacks: Vec<_> = home.stacks_seen().chain(observation.more_stacks.0.seen()).collect();
    stacks.sort_by_key(|stack| cluster.identity.has_stack(stack));
    let with_its_role = |stack: &'a Stack| {
        let key = stack.role()?.key();
        let tags = home.details(&key).present().map(|it| &it.tags);
        stack
            .may_have_made(home.role(&key).present()?, tags)
            .then_some((key, stack))
    };
    stacks.into_iter().filter_map(with_its_role).collect()
}

/// Only their tags can show that these were made again for their stacks.
pub fn roles_younger_than_their_stacks(home: &AwsAccount) -> Vec<&Role> {
    let young = |stack: &Stack| {
        home.role(&stack.role()?.key())
            .present()
            .filter(|role| !stack.fits_age_of(role))
    };
    home.stacks_seen().filter_map(young).collect()
}
