//! What the rules are given, and what more they can ask for.

use std::collections::BTreeMap;

use common::arn::{RoleArn, RoleKey};
use common::diagnosis::{self, Readings};
use common::inventory::{AddonNeed, Denial, Listing, Optional, StsAnswer};
use common::observed::Observed;
use common::select::{Selected, Selection};
use common::service_account::ServiceAccountName;
use common::with_gaps;

use super::Code;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub selection: Selection,
    pub ignored: Vec<Code>,
    pub verify: bool,
    pub actions: Vec<String>,
    pub resources: Vec<String>,
}

impl Request {
    pub fn is_sweep(&self) -> bool {
        self.selection.is_sweep()
    }
}

/// One more read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    Diagnosis(diagnosis::Want),
    Simulation(RoleArn),
    Sts(StsQuestion),
    Addons,
    AddonNeeds(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StsQuestion {
    pub service_account: ServiceAccountName,
    pub role: RoleArn,
    pub audience: String,
}

with_gaps! {
    /// What is `Optional` only sharpens a finding or its remedy.
    #[derive(Clone, Debug)]
    pub struct Observation {
        pub readings: Readings,
        pub selected: Selected,
        pub denials: BTreeMap<RoleKey, Listing<Vec<Denial>>>,
        pub sts: BTreeMap<StsQuestion, Listing<StsAnswer>>,
        pub addon_needs: Optional<BTreeMap<String, Observed<Vec<AddonNeed>>>>,
    }
}

impl Observation {
    pub fn new(readings: Readings, selected: Selected) -> Self {
        Self {
            readings,
            selected,
            denials: BTreeMap::new(),
            sts: BTreeMap::new(),
            addon_needs: Optional::default(),
        }
    }
}

impl AsMut<Readings> for Observation {
    fn as_mut(&mut self) -> &mut Readings {
        &mut self.readings
    }
}
