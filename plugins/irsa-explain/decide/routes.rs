//! The ways in which a ServiceAccount's pods get a role.

use common::arn::RoleArn;
use common::chain::{self, NamedRole};
use common::inventory::{Listing, RoleVariable, ServiceAccount};
use common::pods::changeable;

use super::case::Case;
use super::runner::{Runner, usable_role};
use super::{FromEks, Route, Via, Want};

/// What the webhook gives a new pod.
#[expect(clippy::large_enum_variant, reason = "there is only one at a time")]
pub(super) enum Given {
    Route(Route),
    Nothing,
    /// A read that it rests on has failed, or is still to come.
    Unknown,
}

/// A route, with what depends on it.
pub(super) struct Used<'a> {
    pub route: Route,
    pub runners: Vec<&'a Runner<'a>>,
}

impl Case<'_, '_> {
    /// In the webhook's order: an association, the annotation, its own ConfigMap.
    pub(super) fn given(&mut self, runners: &[Runner<'_>]) -> Given {
        let cluster = &self.observation.cluster;
        if let Some(association) = self.rules.associations.get(self.name) {
            if association.roles == Listing::NotRead {
                self.want(Want::Eks(FromEks::Association(association.id.clone())));
            }
            let mut roles = association.roles.seen().cloned();
            return Given::Route(by_association(&association.id, roles.next(), roles.next()));
        }
        let shows_association =
            |runner: &Runner<'_>| !runner.has_own_endpoint() && runner.pods.iter().any(|it| it.pod.has_pod_identity);
        if self.may_have_association() && runners.iter().any(shows_association) {
            return Given::Route(by_association("", None, None));
        }

        let Some(named) = NamedRole::of(cluster, self.name) else {
            self.want(Want::Webhook);
            let is_known = cluster.webhook.is_whole() && self.live.failure().is_none() && !self.may_have_association();
            return if is_known { Given::Nothing } else { Given::Unknown };
        };
        let via = if matches!(named, NamedRole::Annotation(_)) {
            Via::Annotation
        } else {
            Via::WebhookMap
        };
        // Only EKS's own webhook has a known default. Elsewhere the newest pod shows it.
        let is_default_known = via == Via::Annotation
            && cluster
                .identity
                .issuer
                .as_ref()
                .is_some_and(|it| it.eks_region().is_some());
        let injected = runners
            .iter()
            .filter(|it| it.template.is_none_or(|template| template.audience.is_none()))
            .flat_map(|it| &it.pods);
        let shown = injected
            .filter(|it| !is_default_known && it.pod.audience.is_some())
            .max_by_key(|it| it.pod.created);
        let annotated = self
            .live
            .present()
            .and_then(ServiceAccount::audience)
            .map(str::to_owned);
        Given::Route(self.by_irsa(via, named.text(), annotated.or_else(|| shown?.pod.audience.clone())))
    }

    /// True where an EKS cluster's associations are not known.
    pub(super) fn may_have_association(&self) -> bool {
        let cluster = &self.observation.cluster;
        let is_eks = cluster.identity.eks.is_some()
            || cluster
                .identity
                .issuer
                .as_ref()
                .is_some_and(|it| it.eks_region().is_some());
        is_eks && !cluster.associations.is_whole()
    }

    /// What the ServiceAccount gives comes first, unless all that runs as it brings a role of its own.
    pub(super) fn routes<'r>(&self, given: &Given, runners: &'r [Runner<'r>]) -> Vec<Used<'r>> {
        let mut used: Vec<Used<'r>> = Vec::new();
        let mut add =
            |route: Route, runner: &'r Runner<'r>| match used.iter_mut().find(|it| self.is_same(&it.route, &route)) {
                Some(known) if known.runners.last().is_some_and(|last| std::ptr::eq(*last, runner)) => {}
                Some(known) => known.runners.push(runner),
                None => used.push(Used {
                    route,
                    runners: vec![runner],
                }),
            };

        for runner in runners {
            if let Given::Route(route) = given
                && self.depends_on(route, runner)
            {
                // The webhook keeps a token volume that the template brings.
                let own_audience = runner
                    .template
                    .and_then(|it| it.audience.clone())
                    .filter(|_| !route.is_pod_identity());
                add(
                    Route {
                        audience: own_audience.or(route.audience.clone()),
                        ..route.clone()
                    },
                    runner,
                );
            }
        }
        for runner in runners {
            for role in self.own_roles(given, runner) {
                add(
                    self.by_irsa(Via::Template, role, runner.spec.wiring.token_audience.clone()),
                    runner,
                );
            }
            for pod in runner
                .pods
                .iter()
                .map(|it| it.pod)
                .filter(|_| runner.takes_a_role() && !matches!(given, Given::Route(_)))
            {
                for role in changeable(pod, runner.template)
                    .into_iter()
                    .filter_map(|it| usable_role(pod, it))
                {
                    add(self.by_irsa(Via::Pods, role, pod.wiring.token_audience.clone()), runner);
                }
            }
        }
        if let (Given::Route(route), true) = (given, used.is_empty()) {
            used.push(Used {
                route: route.clone(),
                runners: Vec::new(),
            });
        }
        used
    }

    /// An association serves even a container that has half of IRSA's variables.
    pub(super) fn depends_on(&self, given: &Route, runner: &Runner<'_>) -> bool {
        runner.takes_a_role()
            || (given.is_pod_identity() && runner.self_made().all(|it| usable_role(runner.spec, it).is_none()))
    }

    /// Without the token's variable, SDKs pass over `AWS_ROLE_ARN`, and some apps read it for purposes of their own.
    /// So it counts only where IRSA was plainly meant.
    pub(super) fn own_roles<'r>(&self, given: &Given, runner: &Runner<'r>) -> Vec<&'r str> {
        let is_irsa_meant = |text: &str| match given {
            Given::Route(route) => !route.is_pod_identity(),
            _ => {
                self.is_target()
                    || self
                        .rules
                        .trusted_by
                        .get(self.name)
                        .into_iter()
                        .flatten()
                        .any(|it| it.arn.to_string() == text)
            }
        };
        let roles = runner.self_made().filter_map(|container| match &container.role {
            RoleVariable::Value(text) if !text.is_empty() && is_irsa_meant(text) => Some(text.as_str()),
            _ => usable_role(runner.spec, container),
        });
        roles.collect()
    }

    fn by_irsa(&self, via: Via, text: &str, audience: Option<String>) -> Route {
        let role = chain::role_in(
            text,
            &self.observation.inventory.home.id,
            &self.observation.cluster.identity,
        );
        Route {
            via,
            text: text.to_owned(),
            role,
            audience,
        }
    }

    fn is_same(&self, first: &Route, second: &Route) -> bool {
        first.is_pod_identity() == second.is_pod_identity()
            && first.text == second.text
            && self.audience(first) == self.audience(second)
    }

    /// Of the route's token, where that is known.
    pub(super) fn audience(&self, route: &Route) -> Option<String> {
        let question = chain::Question::about(self.name).with_audience(route.audience.as_deref());
        route
            .audience
            .as_deref()
            .or(chain::audience(&self.observation.cluster, question))
            .map(str::to_owned)
    }
}

fn by_association(id: &str, role: Option<RoleArn>, target_role: Option<RoleArn>) -> Route {
    let text = role.as_ref().map(ToString::to_string).unwrap_or_default();
    Route {
        via: Via::Association {
            id: id.to_owned(),
            target_role,
        },
        text,
        role,
        audience: None,
    }
}
