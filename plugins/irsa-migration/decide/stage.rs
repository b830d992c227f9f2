//! One ServiceAccount's stage.

use common::arn::RoleArn;
use common::diagnosis::{Diagnoser, Diagnosis, LinkState, Route};
use common::inventory::{Listing, Manager, Owner, Role, Workload};
use common::service_account::ServiceAccountName;

use super::{AddonSetup, Item, Owners, Rules, Stage, Want};

pub(super) struct Case<'a> {
    pub rules: &'a Rules<'a>,
    pub diagnoser: &'a Diagnoser<'a>,
    pub diagnosis: &'a Diagnosis<'a>,
    pub name: &'a ServiceAccountName,
    /// What its annotation gives, or would without the association.
    pub irsa: Option<Route>,
    pub association: Option<&'a Route>,
}

impl<'a> Case<'a> {
    pub fn new(rules: &'a Rules<'a>, diagnosis: &'a Diagnosis<'a>) -> Self {
        Self {
            rules,
            diagnoser: &rules.diagnoser,
            diagnosis,
            name: diagnosis.name,
            irsa: rules
                .diagnoser
                .binding_by_irsa(diagnosis.name, diagnosis.live)
                .route()
                .cloned(),
            association: diagnosis.binding.route().filter(|it| it.is_pod_identity()),
        }
    }

    pub fn judge(self) -> Item {
        let stage = self.stage();
        if self.rules.request.cloudtrail && stage != Stage::Done {
            self.want(Want::SignIns(self.name.clone()));
        }
        let sign_ins = self.rules.observation.sign_ins.get(self.name).and_then(Listing::whole);
        let blockers = self.blockers(stage, sign_ins);
        let (step, doubt) = if blockers.is_empty() {
            self.next_step(stage)
        } else {
            (None, None)
        };
        Item {
            name: self.name.clone(),
            role: self.role().map(|arn| self.found(arn).map_or(arn, |it| &it.arn).clone()),
            stage,
            blockers,
            sign_ins: sign_ins.cloned(),
            step,
            doubt,
            rollback: self.rollback(stage),
            owners: if stage == Stage::Done {
                Owners::default()
            } else {
                self.owners()
            },
        }
    }

    fn stage(&self) -> Stage {
        if self.association.is_none() {
            let trusts_it = |role| {
                self.diagnoser
                    .role_links(self.name, &Route::by_association("", Some(role), None))
                    .trust
                    == LinkState::Holds
            };
            return if self.role().is_some_and(trusts_it) {
                Stage::Trusted
            } else {
                Stage::Irsa
            };
        }
        let has_own_irsa = self
            .diagnosis
            .routes
            .iter()
            .any(|it| !it.route.is_pod_identity() && self.diagnosis.users_of(it).next().is_some());
        if has_own_irsa || self.pods().any(Workload::uses_irsa) {
            Stage::Associated
        } else if self.irsa.is_some() || self.role_that_lists_it().is_some() {
            Stage::Switched
        } else {
            Stage::Done
        }
    }

    /// The one that new pods get.
    pub fn role(&self) -> Option<&RoleArn> {
        let of_template = self.diagnosis.routes.first().map(|it| &it.route);
        self.association.or(self.irsa.as_ref()).or(of_template)?.role.as_ref()
    }

    pub fn irsa_role(&self) -> Option<&RoleArn> {
        self.irsa.as_ref()?.role.as_ref()
    }

    pub fn found(&self, role: &RoleArn) -> Option<&'a Role> {
        self.diagnoser.look_up(role)
    }

    /// Its own role, if that spells out its subject for IRSA. Any other role that does is none of its business.
    pub fn role_that_lists_it(&self) -> Option<&'a Role> {
        let of_association = self
            .association
            .into_iter()
            .flat_map(|it| it.role.iter().chain(it.target_role()));
        let mut own = self
            .irsa_role()
            .into_iter()
            .chain(of_association)
            .filter_map(|arn| self.found(arn));
        own.find(|role| self.diagnoser.reach_of(role).is_some_and(|it| it.lists(self.name)))
    }

    pub fn pods(&self) -> impl Iterator<Item = &'a Workload> + use<'a> {
        self.diagnosis.workloads.iter().flat_map(|it| &it.pods).map(|it| it.pod)
    }

    pub fn want(&self, want: Want) {
        self.rules.wants.borrow_mut().insert(want);
    }

    pub fn is_target(&self) -> bool {
        !self.rules.request.selection.is_sweep()
    }

    /// A sweep reads no stack and no tag for it.
    fn owners(&self) -> Owners {
        let role = self.irsa_role().or(self.role());
        let of_target = role.filter(|_| self.is_target());
        let details = of_target.and_then(|role| {
            self.diagnoser
                .inventory
                .account_of(role)?
                .details(&role.key())
                .present()
        });
        let addon = role.and_then(|role| self.diagnoser.addon_of(self.name, role));
        Owners {
            of_service_account: self.diagnosis.live.present().and_then(Owner::of),
            of_role: details.and_then(|it| Manager::by_tags(&it.tags)),
            stack: of_target
                .and_then(|role| self.diagnoser.stack_of(self.name, role))
                .map(|it| it.name.clone()),
            addon: addon.map(|addon| AddonSetup {
                name: addon.name.clone(),
                irsa_role: addon.role.clone(),
                other_associations: self.diagnoser.associations_of_addon(addon).map(|all| {
                    let others = all.into_iter().filter(|it| it.service_account != *self.name);
                    others
                        .filter_map(|it| Some((it.service_account.name.clone(), it.roles.seen().next()?.clone())))
                        .collect()
                }),
            }),
        }
    }
}
