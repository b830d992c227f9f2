//! What the rules are given: the request, and everything that was read.

use std::collections::BTreeMap;

use common::arn::{RoleArn, RoleKey};
use common::diagnosis::FurtherReadings;
use common::filter::{Exclusions, Filter};
use common::inventory::{Association, Incidental, Inventory, Listing, RoleDefinition, Stack, Workload};
use common::issuer::Issuer;
use common::observed::Observed;
use common::standing::Proofs;
use common::with_gaps;
use common::write::RecordedCluster;

use crate::saved_plan::ReviewedRole;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub from: Option<Issuer>,
    pub drop: Option<Issuer>,
    pub all_roles: bool,
    pub named: Vec<String>,
    /// Those of `named` that were given as ARNs.
    pub named_arns: Vec<RoleArn>,
    pub included: Filter,
    pub excluded: Exclusions,
    pub issuers_gone: Vec<Issuer>,
    /// The issuers of the contexts that have answered in this run, each with its context's name.
    pub answering: Vec<(Issuer, String)>,
    /// From `--plan`.
    pub review: Option<Review>,
}

#[derive(Clone, Debug)]
pub struct Review {
    pub cluster: RecordedCluster,
    pub roles: Vec<ReviewedRole>,
}

impl Request {
    pub(super) fn names(&self, role: &RoleArn) -> bool {
        self.named.iter().any(|name| name.eq_ignore_ascii_case(role.name()))
    }
}

with_gaps! {
    #[derive(Clone, Debug)]
    pub struct Observation {
        /// It has one cluster.
        pub inventory: Inventory,
        pub proofs: Proofs,
        pub further: FurtherReadings,
/// A few controllers of each kind for each role that their templates name.
pub templates: Incidental<Vec<Listing<Vec<Workload>>>>,
/// Those of the old cluster's region, where that is another.
pub more_stacks: Incidental<Listing<Vec<Stack>>>,
/// Those of the old cluster that this one lacks, with their roles.
        pub old_associations: Incidental<Listing<Vec<Association>>>,
        /// Only for `--save-plan`.
pub definitions: BTreeMap<RoleKey, Observed<RoleDefinition>>,
/// Only for `--plan`.
pub reviewed_definitions: Incidental<BTreeMap<RoleKey, Observed<RoleDefinition>>>,
    }
}

impl Observation {
    pub fn new(inventory: Inventory) -> Self {
        Self {
            inventory,
            proofs: Proofs::new(),
            further: FurtherReadings::default(),
            templates: Incidental::default(),
            more_stacks: Incidental::default(),
            old_associations: Incidental::default(),
            definitions: BTreeMap::new(),
            reviewed_definitions: Incidental::default(),
        }
    }
}
