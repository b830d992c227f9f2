//! What the rules are given: the request, and everything that was read.

use std::collections::BTreeMap;

use common::arn::{RoleArn, RoleKey};
use common::filter::{Exclusions, Filter};
use common::inventory::{Inventory, RoleDefinition};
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
        /// Only for `--save-plan`.
        pub definitions: BTreeMap<RoleKey, Observed<RoleDefinition>>,
    }
}

impl Observation {
    pub fn new(inventory: Inventory) -> Self {
        Self {
            inventory,
            proofs: Proofs::new(),
            definitions: BTreeMap::new(),
        }
    }
}
