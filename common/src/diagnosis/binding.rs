//! Which role the webhook gives a ServiceAccount: by an association, by its annotation, or by its own ConfigMap.

use super::webhook::Injection;
use super::{Diagnoser, FromEks, Want};
use crate::arn::RoleArn;
use crate::chain::{self, Question};
use crate::inventory::setup::IRSA_TOKEN;
use crate::inventory::{ClusterIdentity, Listing, Lookup, Role, ServiceAccount};
use crate::kubernetes::workloads::keys::TOKEN_EXPIRATION;
use crate::service_account::ServiceAccountName;

/// What the webhook gives a new pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "there is only one at a time")]
pub enum Binding {
    Route(Route),
    Nothing,
    /// A read that it rests on has failed, or is still to come.
    Unknown,
}

/// One way in which pods get a role. A ServiceAccount has several where templates set their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub via: Via,
    /// As it was written.
    pub text: String,
    /// `None` if the text is no ARN, or could not be read.
    pub role: Option<RoleArn>,
    /// STS would refuse the text, whatever IAM has.
    pub is_malformed: bool,
    /// Of its token. `None` where that is a default of the webhook that cannot be read.
    pub audience: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    Association {
        id: String,
        target_role: Option<RoleArn>,
    },
    Annotation,
    WebhookMap,
    Template,
    /// Pods have it from an annotation that is gone, or that cannot be read.
    Pods,
}

impl Binding {
    pub fn route(&self) -> Option<&Route> {
        match self {
            Self::Route(route) => Some(route),
            Self::Nothing | Self::Unknown => None,
        }
    }

    pub fn is_pod_identity(&self) -> bool {
        self.route().is_some_and(Route::is_pod_identity)
    }

    pub(super) fn injection(&self, live: Option<&ServiceAccount>) -> Option<Injection> {
        self.route().map(|route| Injection {
            role: (!route.is_pod_identity()).then(|| route.text.clone()),
            audience: route.audience.clone(),
            token_seconds: live.and_then(|it| it.annotations.get(TOKEN_EXPIRATION)?.parse().ok()),
        })
    }
}

impl Route {
    /// A role by IRSA, as if it were annotated.
    pub fn by_irsa(role: &RoleArn, audience: Option<&str>) -> Self {
        Self {
            via: Via::Annotation,
            text: role.to_string(),
            role: Some(role.clone()),
            is_malformed: false,
            audience: audience.map(str::to_owned),
        }
    }

    pub fn by_association(id: &str, role: Option<&RoleArn>, target_role: Option<&RoleArn>) -> Self {
        Self {
            via: Via::Association {
                id: id.to_owned(),
                target_role: target_role.cloned(),
            },
            text: role.map(ToString::to_string).unwrap_or_default(),
            role: role.cloned(),
            is_malformed: false,
            audience: None,
        }
    }

    /// With another role, and otherwise the same.
    #[must_use]
    pub fn with_role(&self, role: &RoleArn) -> Self {
        Self {
            text: role.to_string(),
            role: Some(role.clone()),
            is_malformed: false,
            ..self.clone()
        }
    }

    pub fn is_pod_identity(&self) -> bool {
        matches!(self.via, Via::Association { .. })
    }

    pub fn target_role(&self) -> Option<&RoleArn> {
        match &self.via {
            Via::Association { target_role, .. } => target_role.as_ref(),
            Via::Annotation | Via::WebhookMap | Via::Template | Via::Pods => None,
        }
    }

    /// The one whose rights the pods end up with.
    pub fn final_role(&self) -> Option<&RoleArn> {
        self.target_role().or(self.role.as_ref())
    }

    /// A webhook may complete a bare name, so the texts can differ.
    pub(super) fn has_role(&self, text: &str) -> bool {
        self.text == text || (self.role.is_some() && RoleArn::parse(text) == self.role)
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.is_pod_identity() == other.is_pod_identity() && self.text == other.text && self.audience == other.audience
    }

    /// `None` without a role.
    pub fn question<'q>(&'q self, name: &'q ServiceAccountName) -> Option<Question<'q>> {
        let (question, role) = (Question::about(name), self.role.as_ref()?);
        Some(match self.is_pod_identity() {
            true => question.with_pod_identity(role),
            false => question.with_role(role).with_audience(self.audience.as_deref()),
        })
    }
}

/// Whether the text is meant to name the role, even if STS would refuse its path, case or spaces.
pub fn is_meant_to_name(text: &str, role: &RoleArn) -> bool {
    role.account()
        .role_meant_by(text)
        .is_some_and(|meant| meant.same_role(role))
}

fn without_quotes(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'`,".contains(c))
}

/// EKS runs the webhook itself, without a ConfigMap, and with STS's audience.
pub fn is_eks(cluster: &ClusterIdentity) -> bool {
    cluster.eks.is_some() || cluster.issuer.as_ref().is_some_and(|it| it.eks_region().is_some())
}

impl Diagnoser<'_> {
    /// In the webhook's order.
    pub fn binding(&self, name: &ServiceAccountName, live: Lookup<'_, ServiceAccount>) -> Binding {
        if let Some(association) = self.associations.get(name) {
            if association.roles == Listing::NotRead {
                self.want(Want::Eks(FromEks::Association(association.id.clone())));
            }
            let mut roles = association.roles.seen();
            return Binding::Route(Route::by_association(&association.id, roles.next(), roles.next()));
        }
        if self.may_have_associations() && self.pods_show_an_association(name) {
            return Binding::Route(Route::by_association("", None, None));
        }
        match self.binding_by_irsa(name, live) {
            Binding::Nothing if self.may_have_associations() => Binding::Unknown,
            other => other,
        }
    }

    /// As if it had no association.
    pub fn binding_by_irsa(&self, name: &ServiceAccountName, live: Lookup<'_, ServiceAccount>) -> Binding {
        let route = |via, text, audience: Option<&str>| {
            let audience = audience.or_else(|| self.default_audience(name));
            Binding::Route(self.route(via, text, audience))
        };
        // The webhook copies the text as it stands, so even a space counts.
        let annotated = live.present().and_then(ServiceAccount::role_annotation);
        if let Some(text) = annotated.filter(|text| !text.is_empty()) {
            return route(Via::Annotation, text, live.present().and_then(ServiceAccount::audience));
        }
        if !is_eks(&self.cluster.identity) {
            let Some(map) = self.cluster.webhook.whole() else {
                self.want(Want::WebhookMap);
                return Binding::Unknown;
            };
            if let Some(text) = map.role_of(name) {
                return route(Via::WebhookMap, text, self.further.webhook_audiences.role_of(name));
            }
        }
        if live.failure().is_some() || (self.further.knows_only_files && live.present().is_none()) {
            Binding::Unknown
        } else {
            Binding::Nothing
        }
    }

    /// True where an EKS cluster's associations are not known.
    pub fn may_have_associations(&self) -> bool {
        is_eks(&self.cluster.identity) && !self.cluster.associations.is_whole()
    }

    /// Whether the webhook gives it a role, by any means.
    pub fn has_role(&self, name: &ServiceAccountName) -> bool {
        self.binding(name, self.live(name)).route().is_some()
    }

    /// The role in a text that has quotes, spaces or a colon too many.
    pub fn role_despite_slips(&self, text: &str) -> Option<RoleArn> {
        let tidy = without_quotes(text);
        let read = |text: &str| self.route(Via::Annotation, text, None).role;
        read(tidy).or_else(|| read(&tidy.replacen(":::", "::", 1)))
    }

    /// The role of the run's account that has the text's last word for its name.
    pub fn role_named_like(&self, text: &str) -> Option<&Role> {
        let home = &self.inventory.home;
        let last_word = without_quotes(text).rsplit(['/', ':']).next()?;
        home.roles.get(&home.id.role_meant_by(last_word)?.key()).present()
    }

    /// A route by IRSA.
    pub fn route(&self, via: Via, text: &str, audience: Option<&str>) -> Route {
        let role = chain::role_in(text, &self.inventory.home.id, &self.cluster.identity);
        let needs_account = self.further.lacks_aws && !text.contains(':');
        Route {
            via,
            text: text.to_owned(),
            is_malformed: role.is_none(),
            role: role.filter(|_| !needs_account),
            audience: audience.map(str::to_owned),
        }
    }

    /// What the annotations would give it, if they named this role.
    pub fn route_if_annotated(
        &self,
        name: &ServiceAccountName,
        live: Option<&ServiceAccount>,
        role: &RoleArn,
    ) -> Route {
        let annotated = live.and_then(ServiceAccount::audience);
        Route::by_irsa(role, annotated.or_else(|| self.default_audience(name)))
    }

    /// Only EKS's own webhook has a known default. Elsewhere the newest pod shows it.
    fn default_audience(&self, name: &ServiceAccountName) -> Option<&str> {
        if self
            .cluster
            .identity
            .issuer
            .as_ref()
            .is_some_and(|it| it.eks_region().is_some())
        {
            return Some(crate::service_account::STS_AUDIENCE);
        }
        let groups = self.workloads.of(name);
        let injected = groups.flat_map(|group| {
            let brings_volume = |pod| {
                group
                    .template_for(pod)
                    .is_some_and(|it| it.setup.volume(IRSA_TOKEN.volume).is_some())
            };
            group.pods.iter().filter(move |pod| !brings_volume(pod))
        });
        let shown = injected.filter(|it| it.pod.service_account == *name && it.pod.audience.is_some());
        shown.max_by_key(|it| it.pod.created)?.pod.audience.as_deref()
    }

    fn pods_show_an_association(&self, name: &ServiceAccountName) -> bool {
        self.workloads.of(name).any(|group| {
            let is_injected = |pod| !group.template_for(pod).is_some_and(|it| it.has_pod_identity);
            group
                .pods
                .iter()
                .any(|it| it.pod.service_account == *name && it.pod.has_pod_identity && is_injected(it))
        })
    }
}
