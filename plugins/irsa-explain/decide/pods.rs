//! The last link in the cluster: whether the pods have what their ServiceAccount gives, and nothing that outranks it.

use common::arn::RoleArn;
use common::inventory::{Container, Listing, Oddity, PODS, RoleVariable, Workload};
use common::pods::{Pod, changeable};
use common::report::by_cause;

use super::case::Case;
use super::routes::{Given, Used};
use super::runner::{Runner, usable_role};
use super::{Doubt, Fact, Held, Link, Problem, Renewal, Route, VariableCure};

/// What is wrong with one pod.
#[derive(PartialEq)]
enum Flaw {
    NotInjected,
    Stale(Held),
}

impl Case<'_, '_> {
    pub(super) fn check_pods(&mut self, given: &Given, used: &[Used<'_>], runners: &[Runner<'_>]) {
        let cluster = &self.observation.cluster;
        if !cluster.workloads.values().all(Listing::is_whole) {
            self.doubt(Link::Pod, Doubt::Unreadable);
        }
        for runner in runners {
            self.check_variables(given, runner);
            self.check_token(given, runner);
            self.check_keys(given, runner);
            match given {
                // Where the text is no ARN, the binding itself is the finding.
                Given::Route(route) if route.role.is_some() || route.is_pod_identity() => {
                    self.check_injection(route, runner)
                }
                Given::Nothing => self.check_lost_association(runner),
                _ => {}
            }
        }

        let is_known = cluster.workloads.get(&PODS).is_some_and(Listing::is_whole);
        if is_known && !used.is_empty() && !self.has_problem(&[Link::Binding]) {
            let opts_out =
                |it: &&Runner<'_>| !it.takes_a_role() && it.self_made().next().is_none() && !it.has_own_endpoint();
            self.holds(
                Link::Pod,
                Fact::Pods {
                    opted_out: runners.iter().filter(opts_out).map(|it| it.pods.len()).sum(),
                },
            );
        }
    }

    fn check_variables(&mut self, given: &Given, runner: &Runner<'_>) {
        let route = if let Given::Route(route) = given {
            Some(route)
        } else {
            None
        };
        let by_irsa = route.filter(|it| !it.is_pod_identity());
        let own_roles = self.own_roles(given, runner);
        for (name, oddity) in &runner.spec.wiring.oddities {
            let role = runner
                .spec
                .containers
                .iter()
                .find(|it| it.name == *name)
                .map(|it| &it.role);
            let is_own = matches!(role, Some(RoleVariable::Value(text)) if own_roles.contains(&text.as_str()));
            let is_broken = match oddity {
                Oddity::RoleWithoutToken => by_irsa.is_some() || is_own,
                Oddity::TokenWithoutRole => by_irsa.is_some(),
                Oddity::TokenNotMounted {
                    is_where_the_webhook_mounts,
                } => {
                    let may_be_mounted = by_irsa.is_some() || matches!(given, Given::Unknown);
                    !(*is_where_the_webhook_mounts && may_be_mounted && runner.template.is_some())
                }
                Oddity::StaticKeys { .. } => false,
            };
            if is_broken {
                let has_other_role = |route: &Route| match role {
                    Some(RoleVariable::Value(text)) => !text.is_empty() && *text != route.text,
                    other => other == Some(&RoleVariable::Indirect),
                };
                let cure = by_irsa.map(|it| {
                    if has_other_role(it) {
                        VariableCure::AddTokenFile
                    } else {
                        VariableCure::LeaveToWebhook
                    }
                });
                self.report(
                    Problem::HalfSet {
                        container: name.clone(),
                        oddity: *oddity,
                        cure,
                    },
                    route,
                    [runner.as_it_is()],
                );
            }
        }
    }

    /// For a template that sets both variables itself.
    fn check_token<'r>(&mut self, given: &Given, runner: &Runner<'r>) {
        let wiring = &runner.spec.wiring;
        if wiring.token_audience.is_some() || runner.self_made().all(|it| usable_role(runner.spec, it).is_none()) {
            return;
        }
        match given {
            Given::Route(route)
                if wiring.reads_webhook_token && !route.is_pod_identity() && runner.template.is_some() =>
            {
                let unmounted: Vec<&'r Pod<'r>> = runner
                    .pods
                    .iter()
                    .copied()
                    .filter(|it| it.pod.wiring.token_audience.is_none())
                    .collect();
                if !unmounted.is_empty() {
                    self.report(
                        Problem::NotInjected,
                        Some(route),
                        [runner.affected(unmounted, self.rules.now)],
                    );
                }
            }
            _ => self.doubt(Link::Pod, Doubt::OwnTokenFile),
        }
    }

    fn check_keys(&mut self, given: &Given, runner: &Runner<'_>) {
        for spec in runner.specs() {
            let gets_a_role = if spec.kind == PODS.kind {
                spec.has_pod_identity
            } else {
                matches!(given, Given::Route(_))
            };
            let has_role = |it: &Container| usable_role(spec, it).is_some() || (gets_a_role && !it.skipped);
            for (name, oddity) in &spec.wiring.oddities {
                if let Oddity::StaticKeys { is_optional } = oddity
                    && spec.containers.iter().any(|it| it.name == *name && has_role(it))
                {
                    self.report(
                        Problem::StaticKeys {
                            container: name.clone(),
                            is_optional: *is_optional,
                        },
                        None,
                        [runner.as_it_is()],
                    );
                }
            }
        }
    }

    fn check_injection<'r>(&mut self, route: &Route, runner: &Runner<'r>) {
        if !self.depends_on(route, runner) {
            return;
        }
        let flaws = runner
            .pods
            .iter()
            .filter_map(|pod| Some((self.flaw(route, runner, pod.pod)?, *pod)));
        for (flaw, pods) in by_cause(flaws.collect::<Vec<(Flaw, &'r Pod<'r>)>>()) {
            let affected = runner.affected(pods, self.rules.now);
            let problem = match flaw {
                Flaw::NotInjected => Problem::NotInjected,
                // Its template may set that role, for all that is known.
                Flaw::Stale(_)
                    if runner.template.is_none()
                        && runner.group.kind.is_some()
                        && self.rules.workloads.is_partly_unread =>
                {
                    continue;
                }
                Flaw::Stale(held) => {
                    let is_harmless =
                        affected.renewal == Renewal::UnderWay || (route.is_pod_identity() && self.still_works(&held));
                    Problem::StaleRole { held, is_harmless }
                }
            };
            self.report(problem, Some(route), [affected]);
        }
    }

    /// One container is enough: a sidecar that was added after the webhook ran never gets the role.
    fn flaw(&self, route: &Route, runner: &Runner<'_>, pod: &Workload) -> Option<Flaw> {
        let mut containers = changeable(pod, runner.template);
        containers.retain(|it| runner.self_made().all(|own| own.name != it.name));
        let roles: Vec<_> = containers.iter().filter_map(|it| usable_role(pod, it)).collect();
        let Some(first) = roles.first() else {
            let has_any = pod
                .containers
                .iter()
                .any(|it| usable_role(pod, it).is_some() || it.role == RoleVariable::Indirect);
            let opts_out = runner.spec.containers.iter().all(|it| it.skipped);
            return match pod.has_pod_identity {
                true => (!route.is_pod_identity()).then_some(Flaw::Stale(Held::PodIdentity)),
                false => (!has_any && !opts_out).then_some(Flaw::NotInjected),
            };
        };

        let is_the_role = |text: &&str| {
            *text == route.text || RoleArn::parse(text).is_some_and(|role| Some(&role) == route.role.as_ref())
        };
        if route.is_pod_identity() || !roles.iter().any(is_the_role) {
            return Some(Flaw::Stale(Held::Role((*first).to_owned())));
        }
        let injected = pod
            .audience
            .as_ref()
            .filter(|_| runner.template.is_none_or(|it| it.audience.is_none()))?;
        (self.audience(route)? != *injected).then(|| Flaw::Stale(Held::Audience(injected.clone())))
    }

    /// Whether it is the annotation's role, and that is not known to fail.
    fn still_works(&mut self, held: &Held) -> bool {
        let Held::Role(text) = held else { return false };
        let is_annotated = self.live.present().and_then(|live| live.role()) == Some(text);
        let Some(role) = RoleArn::parse(text).filter(|_| is_annotated) else {
            return false;
        };
        let chain = self.follow_by_irsa(&role);
        if !chain.role_works() && chain.role_fault().is_none() {
            self.doubt(Link::Pod, self.why_unread(&role));
        }
        chain.role_fault().is_none()
    }

    /// The agent turns away a pod whose association is gone.
    fn check_lost_association(&mut self, runner: &Runner<'_>) {
        let is_stranded = |it: &&Pod<'_>| {
            it.pod.has_pod_identity && it.pod.containers.iter().all(|it| it.role == RoleVariable::Unset)
        };
        let stranded: Vec<_> = runner.pods.iter().copied().filter(is_stranded).collect();
        if !stranded.is_empty() && !runner.has_own_endpoint() && self.observation.cluster.identity.eks.is_some() {
            let affected = runner.affected(stranded, self.rules.now);
            let problem = Problem::StaleRole {
                held: Held::PodIdentity,
                is_harmless: affected.renewal == Renewal::UnderWay,
            };
            self.report(problem, None, [affected]);
        }
    }
}
