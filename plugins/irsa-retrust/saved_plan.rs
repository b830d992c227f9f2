//! The file of `--save-plan` and `--plan`, which `docs/plans.md` describes.

use common::connect::Connection;
use common::error::{Error, Result};
use common::issuer::Issuer;
use common::trust::diff;
use common::write::{self, PlanScope, PlannedRole, RecordedCluster};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decide::{Item, Observation, Plan, Request, Review, Status};

pub type SavedPlan = write::SavedPlan<Scope>;
pub type ReviewedRole = PlannedRole<Decision>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scope {
    pub region: String,
    pub cluster: RecordedCluster,
    pub from: Option<Issuer>,
    pub drop: Option<Issuer>,
    pub all_roles: bool,
    pub vouched: Vouched,
}

/// What the user said, and no read can show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Vouched {
    pub names: Vec<String>,
    pub issuers_gone: Vec<Issuer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub status: Status,
    /// These two are for the reviewer. The new policy is worked out again.
    pub evidence: Vec<String>,
    pub after: Value,
}

impl PlanScope for Scope {
    const KIND: &'static str = "retrust-plan";
    const VERSION: u64 = 1;
    const NAME: &'static str = "a plan of kubectl irsa retrust";
    type Decision = Decision;
}

/// The request that the plan was made with, narrowed to its roles.
pub fn request(plan: &SavedPlan) -> Request {
    let scope = &plan.scope;
    Request {
        from: scope.from.clone(),
        drop: scope.drop.clone(),
        all_roles: scope.all_roles,
        named: scope.vouched.names.clone(),
        issuers_gone: scope.vouched.issuers_gone.clone(),
        review: Some(Review {
            cluster: scope.cluster.clone(),
            roles: plan.items.clone(),
        }),
        ..Request::default()
    }
}

/// A role whose policies could not be read cannot be reviewed, and is left out.
pub fn of(request: &Request, connection: &Connection, observation: &Observation, plan: &Plan) -> Result<SavedPlan> {
    let inventory = &observation.inventory;
    let planned = |item: &Item| {
        let change = item.change()?;
        let lines = diff(&item.before, &change.after);
        let evidence = lines
            .iter()
            .map(|line| format!("{} {}", if line.is_added { "adds" } else { "removes" }, line.gist))
            .collect();
        let decision = Decision {
            status: change.status,
            evidence,
            after: change.after.clone(),
        };
        let definition = observation.definitions.get(&item.arn.key())?.present()?;
        Some(PlannedRole::new(
            inventory.role(&item.arn).present()?,
            definition,
            decision,
        ))
    };
    let cluster = inventory
        .clusters
        .first()
        .and_then(|cluster| RecordedCluster::of(&cluster.identity));
    let scope = Scope {
        region: connection.aws.region().to_owned(),
        cluster: cluster.ok_or_else(|| Error::new("the cluster's issuer is not known, so no plan can be saved"))?,
        from: request.from.clone(),
        drop: request.drop.clone(),
        all_roles: request.all_roles,
        vouched: Vouched {
            names: request.named.clone(),
            issuers_gone: request.issuers_gone.clone(),
        },
    };
    Ok(SavedPlan::new(
        &inventory.home.id,
        scope,
        plan.items.iter().filter_map(planned).collect(),
    ))
}
