//! Associations whose namespace is gone. They are listed, and never deleted.

use common::arn::RoleArn;
use common::report::{Note, Remedy, Table, associations, code, count};
use common::service_account::ServiceAccountName;
use serde::Serialize;

use super::Wording;
use crate::decide::pod_identity::StaleAssociation;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StaleRow<'a> {
    cluster: &'a str,
    #[serde(flatten)]
    service_account: &'a ServiceAccountName,
    role_arn: Option<&'a RoleArn>,
    remedy: Remedy,
}

impl Wording<'_> {
    pub(super) fn stale_row<'a>(&self, stale: &'a StaleAssociation) -> StaleRow<'a> {
        StaleRow {
            cluster: &stale.eks.name,
            service_account: &stale.service_account,
            role_arn: stale.role.as_ref(),
            remedy: self.for_stale(std::slice::from_ref(stale)),
        }
    }

    pub(super) fn about_stale(&self, stale: &[StaleAssociation]) -> Option<Note> {
        let message = format!(
            "{} for a namespace that is gone. Whoever creates it gets the role.",
            count(stale.len(), "association")
        );
        (!stale.is_empty()).then(|| Note::new(message).remedy(self.for_stale(stale)))
    }

    fn for_stale(&self, stale: &[StaleAssociation]) -> Remedy {
        let delete = |it: &StaleAssociation| {
            associations::delete(&self.fleet.destination.in_region(&it.eks.region), &it.eks, &it.id)
        };
        stale.iter().map(delete).fold(
            Remedy::saying("If the app is gone for good, delete its association. Its role may then be an orphan:"),
            Remedy::offer,
        )
    }
}

pub(super) fn table(stale: &[StaleAssociation]) -> Table {
    let mut table = Table::new(&["STALE-ASSOCIATION", "CLUSTER", "ROLE"]);
    for it in stale {
        table.add(vec![
            it.service_account.to_string(),
            it.eks.name.clone(),
            code(&it.role.as_ref().map(RoleArn::name)),
        ]);
    }
    table
}
