//! Who else manages a ServiceAccount, and so may undo a repair.

use common::inventory::ServiceAccount;

use super::MANAGED_BY;

#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// The outermost tool wins: Flux and Argo CD leave Helm's marks too, and so do some add-ons.
    pub(super) fn of(account: &ServiceAccount) -> Option<Self> {
        let label = |key: &str| account.labels.get(key).cloned();
        let managed_by = |tool: &str| label(MANAGED_BY).is_some_and(|value| value.eq_ignore_ascii_case(tool));
        let written_by = |manager: &str| account.field_managers.iter().any(|it| it == manager);
        let tracked = account
            .annotations
            .get("argocd.argoproj.io/tracking-id")
            .and_then(|id| Some(id.split(':').next()?.to_owned()));
        let argo = tracked
            .or_else(|| label("argocd.argoproj.io/instance"))
            .or_else(|| label("app.kubernetes.io/instance").filter(|_| written_by("argocd-controller")));
        let release = account.annotations.get("meta.helm.sh/release-name").cloned();
        let addon = managed_by("eks") || written_by("eks") || label("eks.amazonaws.com/component").is_some();
        label("helm.toolkit.fluxcd.io/name")
            .map(Self::FluxHelmRelease)
            .or_else(|| label("kustomize.toolkit.fluxcd.io/name").map(Self::FluxKustomization))
            .or(argo.map(Self::ArgoCd))
            .or(addon.then_some(Self::EksAddon))
            .or((release.is_some() || managed_by("helm")).then_some(Self::Helm(release)))
            .or_else(|| account.owner.clone().map(Self::Operator))
    }
}
