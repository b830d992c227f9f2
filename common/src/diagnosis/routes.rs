//! The ways in which a ServiceAccount's pods get a role, and the templates that spoil them.

use super::container::{Credentials, Defect, Token};
use super::{Binding, Diagnoser, Diagnosis, RoleLinks, Route, TemplateFault, Via, WorkloadPods};
use crate::inventory::SERVICE_ACCOUNTS;
use crate::inventory::setup::{ContainerSetup, IRSA_TOKEN};

/// A route, with what IAM makes of it.
#[derive(Clone, Debug)]
pub struct CheckedRoute {
    pub route: Route,
    pub links: RoleLinks,
    /// The indices of the workloads that depend on it.
    pub(super) users: Vec<usize>,
}

impl Diagnoser<'_> {
    /// What the ServiceAccount gives comes first, unless all that runs as it brings a role of its own.
    pub(super) fn find_routes(&self, diagnosis: &Diagnosis<'_>) -> Vec<CheckedRoute> {
        let workloads = || diagnosis.workloads.iter().enumerate();
        let bound = workloads().flat_map(|(index, it)| {
            self.bound_routes(diagnosis, it)
                .into_iter()
                .map(move |route| (route, Some(index)))
        });
        let own = workloads().flat_map(|(index, it)| {
            self.own_routes(diagnosis, it)
                .into_iter()
                .map(move |route| (route, Some(index)))
        });
        let mut uses: Vec<_> = bound.chain(own).collect();
        // A role that nothing takes today is still the ServiceAccount's, unless one workload was asked about.
        let is_about_it = diagnosis.focus.iter().all(|it| it.kind == SERVICE_ACCOUNTS);
        let unused = diagnosis.binding.route().filter(|route| {
            uses.is_empty()
                || (is_about_it && route.role.is_some() && uses.iter().all(|(used, _)| used.text != route.text))
        });
        uses.extend(unused.map(|route| (route.clone(), None)));

        let mut routes: Vec<CheckedRoute> = Vec::new();
        for (route, user) in uses {
            match routes.iter_mut().find(|it| it.route.is_like(&route)) {
                Some(known) => known.users.extend(user.filter(|user| !known.users.contains(user))),
                None => routes.push(CheckedRoute {
                    links: self.role_links(diagnosis.name, &route),
                    route,
                    users: Vec::from_iter(user),
                }),
            }
        }
        routes
    }

    fn bound_routes(&self, diagnosis: &Diagnosis<'_>, workload: &WorkloadPods<'_>) -> Vec<Route> {
        let Some(bound) = diagnosis.binding.route() else {
            return Vec::new();
        };
        let route_of = |(container, credentials): (&ContainerSetup, Credentials<'_>)| match credentials {
            // The webhook keeps a token volume that the template brings, and so its audience.
            Credentials::Role { token, .. } if !container.role.is_defined() => Some(Route {
                audience: audience_of(token).map(str::to_owned),
                ..bound.clone()
            }),
            Credentials::Agent if bound.is_pod_identity() => Some(bound.clone()),
            Credentials::Broken(_) if !container.opts_out && !container.role.has_value() => Some(bound.clone()),
            _ => None,
        };
        workload.forecast.containers().filter_map(route_of).collect()
    }

    /// Those of its template, and those that its pods still have where the webhook now gives none.
    fn own_routes(&self, diagnosis: &Diagnosis<'_>, workload: &WorkloadPods<'_>) -> Vec<Route> {
        let mut routes = Vec::new();
        for (container, credentials) in workload.forecast.containers() {
            if let Some(role) = self.own_role(diagnosis, container, credentials) {
                let audience = if let Credentials::Role { token, .. } = credentials {
                    audience_of(token)
                } else {
                    None
                };
                let usual = diagnosis.binding.route().and_then(|it| it.audience.as_deref());
                routes.push(self.route(Via::Template, role, audience.or(usual)));
            }
            if diagnosis.binding.route().is_some() || container.opts_out || container.role.is_defined() {
                continue;
            }
            for setup in workload.pods.iter().map(|it| &it.pod.setup) {
                if let Some(Credentials::Role { role, token }) =
                    setup.container(&container.name).map(|it| setup.credentials_of(it))
                {
                    routes.push(self.route(Via::Pods, role, audience_of(token)));
                }
            }
        }
        routes.dedup();
        routes
    }

    /// Without the token's variable, SDKs pass over `AWS_ROLE_ARN`, and some apps read it for purposes of their own.
    /// So it then counts only where IRSA was plainly meant.
    fn own_role<'c>(
        &self,
        diagnosis: &Diagnosis<'_>,
        container: &'c ContainerSetup,
        credentials: Credentials<'_>,
    ) -> Option<&'c str> {
        let text = container.role.text().filter(|text| !text.is_empty())?;
        let is_named_by_role = || {
            let role = self.route(Via::Template, text, None).role;
            let found = role.and_then(|role| self.inventory.role(&role).present());
            found.is_some_and(|role| self.names_exactly(role, diagnosis.name))
        };
        let is_meant = match (&diagnosis.binding, credentials) {
            (_, Credentials::Agent | Credentials::OwnEndpoint) => false,
            _ if container.token_file.has_value() => true,
            (Binding::Route(route), _) if !container.opts_out => !route.is_pod_identity(),
            _ => !diagnosis.focus.is_empty() || self.further.knows_only_files || is_named_by_role(),
        };
        is_meant.then_some(text)
    }

    pub(super) fn template_faults(&self, diagnosis: &Diagnosis<'_>, workload: &WorkloadPods<'_>) -> Vec<TemplateFault> {
        let forecast = &workload.forecast;
        let mut faults = Vec::from_iter(forecast.invalid.clone().map(TemplateFault::PodsAreInvalid));
        for (container, credentials) in forecast.containers() {
            let Credentials::Broken(defect) = credentials else {
                continue;
            };
            let injection = diagnosis.injection.as_ref().filter(|_| !container.opts_out);
            let may_be_mounted = diagnosis.binding == Binding::Unknown
                && (container.token_file.text() == Some(IRSA_TOKEN.file) || defect == Defect::AgentTokenNotMounted);
            let is_a_fault = match defect {
                Defect::TokenNotMounted | Defect::AgentTokenNotMounted if may_be_mounted => false,
                Defect::TokenNotMounted => true,
                Defect::RoleWithoutToken => {
                    injection.is_some() || self.own_role(diagnosis, container, credentials).is_some()
                }
                // Otherwise it would have no role anyway.
                Defect::TokenWithoutRole
                | Defect::AgentWithoutToken
                | Defect::AgentTokenWithoutAddress
                | Defect::AgentTokenNotMounted => {
                    injection.is_some() || (self.further.knows_only_files && !container.opts_out)
                }
            };
            if is_a_fault {
                faults.push(TemplateFault::Container {
                    name: container.name.to_string(),
                    defect,
                    cure: injection.and_then(|it| forecast.cure_for(container, it)),
                });
            }
        }
        faults
    }
}

pub(super) fn audience_of(token: Token<'_>) -> Option<&str> {
    match token {
        Token::Projected { audience, .. } => audience,
        Token::Unknown => None,
    }
}
