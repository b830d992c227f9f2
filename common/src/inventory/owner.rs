//! Who else manages an object, and so may undo a change to it.

use std::collections::BTreeMap;

use super::ServiceAccount;

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const INSTANCE: &str = "app.kubernetes.io/instance";
const ARGO_INSTANCE: &str = "argocd.argoproj.io/instance";
const ARGO_TRACKING: &str = "argocd.argoproj.io/tracking-id";
const EKS_COMPONENT: &str = "eks.amazonaws.com/component";
const FLUX_HELM: &str = "helm.toolkit.fluxcd.io/name";
const FLUX_KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io/name";
const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// The labels and annotations that tell a workload's owner.
pub(crate) const OWNER_KEYS: [&str; 7] = [
    MANAGED_BY,
    ARGO_INSTANCE,
    ARGO_TRACKING,
    EKS_COMPONENT,
    FLUX_HELM,
    FLUX_KUSTOMIZE,
    HELM_RELEASE,
];

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Owner {
    FluxHelmRelease(String),
    FluxKustomization(String),
    ArgoCd(String),
    EksAddon,
    Helm(Option<String>),
    /// `Kind/name`.
    Operator(String),
}

impl Owner {
    pub fn of(account: &ServiceAccount) -> Option<Self> {
        Self::by_marks(&account.labels, &account.annotations, &account.field_managers)
            .or_else(|| account.owner.clone().map(Self::Operator))
    }

    /// The outermost tool wins: Flux and Argo CD leave Helm's marks too, and so do some add-ons.
    pub(crate) fn by_marks(
        labels: &BTreeMap<String, String>,
        annotations: &BTreeMap<String, String>,
        field_managers: &[String],
    ) -> Option<Self> {
        let label = |key: &str| labels.get(key).cloned();
        let managed_by = |tool: &str| label(MANAGED_BY).is_some_and(|value| value.eq_ignore_ascii_case(tool));
        let written_by = |manager: &str| field_managers.iter().any(|it| it == manager);

        let tracked = annotations
            .get(ARGO_TRACKING)
            .and_then(|id| Some(id.split(':').next()?.to_owned()));
        let argo = tracked
            .or_else(|| label(ARGO_INSTANCE))
            .or_else(|| label(INSTANCE).filter(|_| written_by("argocd-controller")));
        let release = annotations.get(HELM_RELEASE).cloned();
        let addon = managed_by("eks") || written_by("eks") || label(EKS_COMPONENT).is_some();

        label(FLUX_HELM)
            .map(Self::FluxHelmRelease)
            .or_else(|| label(FLUX_KUSTOMIZE).map(Self::FluxKustomization))
            .or(argo.map(Self::ArgoCd))
            .or(addon.then_some(Self::EksAddon))
            .or((release.is_some() || managed_by("helm")).then_some(Self::Helm(release)))
    }
}

/// The subject of "… manages it".
impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::FluxHelmRelease(name) => write!(f, "the Flux HelmRelease {name}"),
            Self::FluxKustomization(name) => write!(f, "the Flux Kustomization {name}"),
            Self::ArgoCd(name) => write!(f, "the Argo CD application {name}"),
            Self::Helm(Some(name)) => write!(f, "the Helm release {name}"),
            Self::Helm(None) => write!(f, "Helm"),
            Self::EksAddon => write!(f, "an EKS add-on"),
            Self::Operator(object) => write!(f, "an operator, through {object},"),
        }
    }
}
