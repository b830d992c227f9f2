//! The associations that this cluster lacks, and the script that makes them. `retrust` itself makes none.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::report::{Note, Remedy, Table, associations, count, remedies, some_names};
use common::service_account::ServiceAccountName;
use serde::Serialize;

use super::Wording;
use crate::decide::associations::{Associations, Lacking, Obstacle};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AssociationRow<'a> {
    #[serde(flatten)]
    service_account: &'a ServiceAccountName,
    role_arn: &'a RoleArn,
    remedy: Remedy,
}

impl Wording<'_> {
    pub(super) fn association_rows<'a>(&self, all: &'a Associations) -> Vec<AssociationRow<'a>> {
        let row = |it: &'a Lacking| AssociationRow {
            service_account: &it.association.service_account,
            role_arn: &it.role,
            remedy: self.script(all, &[it]),
        };
        all.lacking.iter().map(row).collect()
    }

    pub(super) fn about_associations(&self, all: &Associations) -> Option<Note> {
        let lacking: Vec<_> = all.lacking.iter().collect();
        let message = format!(
            "The old cluster has {} that this one lacks.",
            count(lacking.len(), "Pod Identity association")
        );
        (!lacking.is_empty()).then(|| Note::new(message).remedy(self.script(all, &lacking)))
    }

    fn script(&self, all: &Associations, lacking: &[&Lacking]) -> Remedy {
        let Some(eks) = &all.eks else {
            return Remedy::saying("This is no EKS cluster, so it has no Pod Identity. Give them their roles by IRSA.");
        };
        let create =
            |it: &Lacking| associations::copy(self.destination, eks, &it.association.service_account, &it.association);
        let (ready, held): (Vec<&Lacking>, Vec<_>) = lacking.iter().partition(|it| it.obstacle.is_none());
        let mut mended = BTreeSet::new();
        let mut steps = Vec::new();
        for it in &ready {
            let trust = it.trust.as_ref().filter(|_| mended.insert(&it.role));
            steps.extend(trust.map(|policy| remedies::set_trust_policy(self.destination, &it.role, policy)));
            steps.extend(create(it));
        }
        let mut remedy = lead(&ready).run_all(steps);
        for (it, obstacle) in held.iter().filter_map(|it| Some((*it, it.obstacle.as_ref()?))) {
            remedy = remedy.comment(format!(
                "{}: {}",
                it.association.service_account,
                why_held(obstacle, &it.role)
            ));
            remedy = create(it)
                .filter(|_| *obstacle != Obstacle::OfAddon)
                .into_iter()
                .fold(remedy, Remedy::offer);
        }
        remedy
    }
}

fn lead(ready: &[&Lacking]) -> Remedy {
    let those = |is_so: fn(&Lacking) -> bool, name: fn(&Lacking) -> &str| {
        let names: BTreeSet<_> = ready.iter().filter(|it| is_so(it)).map(|it| name(it)).collect();
        (!names.is_empty()).then(|| some_names(names))
    };
    let comments = [
        those(|it| it.is_namespace_missing, |it| &it.association.service_account.namespace)
            .map(|names| format!("This cluster has no namespace {names} yet. Whoever creates one gets its roles.")),
        those(|it| it.trust.is_some(), |it| it.role.name())
            .map(|names| format!("The trust policy of {names} is tied to the old cluster, so it first gains a statement for this one.")),
        (!ready.is_empty()).then(|| "Pods need the Pod Identity agent, and a restart if they run already. Afterwards, kubectl irsa explain checks both.".to_owned()),
    ];
    comments.into_iter().flatten().fold(Remedy::new(), Remedy::comment)
}

fn why_held(obstacle: &Obstacle, role: &RoleArn) -> String {
    match obstacle {
        Obstacle::OfAddon => {
            format!("an add-on has made it. Install the add-on here with {role} in --pod-identity-associations.")
        }
        Obstacle::HasRoleByIrsa => {
            "it has a role here by IRSA, and an association would win. If that is what you want:".to_owned()
        }
        Obstacle::ChangeComesFirst => format!(
            "{} is tied to the old cluster. Approve its change above first, and that run has the commands. The last will be:",
            role.name()
        ),
        Obstacle::Role(fault) => format!("{fault}. Mend {} by hand. Then:", role.name()),
        Obstacle::TargetRole(target) => format!(
            "its target role {} would refuse this cluster. Mend that by hand. Then:",
            target.name()
        ),
    }
}

pub(super) fn table(all: &Associations) -> Table {
    let mut table = Table::new(&["ASSOCIATION", "ROLE", "TRUST"]);
    for it in &all.lacking {
        let trust = match (&it.obstacle, &it.trust) {
            (None, None) => "fits",
            (None, Some(_)) | (Some(Obstacle::ChangeComesFirst), _) => "to-mend",
            (Some(Obstacle::Role(_) | Obstacle::TargetRole(_)), _) => "by-hand",
            (Some(Obstacle::OfAddon | Obstacle::HasRoleByIrsa), _) => "",
        };
        table.add(vec![
            it.association.service_account.to_string(),
            it.role.name().to_owned(),
            trust.to_owned(),
        ]);
    }
    table
}

pub(super) fn sentence(all: &Associations) -> Option<String> {
    match all.lacking.len() {
        0 => all.are_lost.then(|| "If the old cluster had Pod Identity associations, they are lost with it; kubectl irsa explain finds who lacks one.".to_owned()),
        lacking => Some(format!("Still to create: {}.", count(lacking, "Pod Identity association"))),
    }
}
