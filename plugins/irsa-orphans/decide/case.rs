//! Gathers the evidence about one role.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::aws::iam::Role;
use common::aws::stacks::{Purpose, Stack};
use common::kubernetes::workloads::RoleVariable;
use common::observed::{Failure, Observed};
use common::service_account::ServiceAccountName;
use common::trust::{Answer, Grant, Token};

use super::issuers::{Standing, standing};
use super::uses::{Use, Uses};
use super::{Cluster, Details, Evidence, Observation, Request, Subject};
use crate::declared::Declared;

pub(super) struct Case<'a> {
    pub request: &'a Request,
    pub observation: &'a Observation,
    pub uses: &'a Uses<'a>,
    pub role: &'a Role,
    pub grants: Vec<Grant>,
    pub details: Option<&'a Details>,
    pub stack: Option<&'a Stack>,
}

fn unreadable(failure: Option<&Failure>) -> Evidence {
    Evidence::Unreadable { action: failure.map(|failure| failure.action.clone()) }
}

fn subject(cluster: &Cluster, account: &ServiceAccountName) -> Subject {
    Subject {
        cluster: cluster.identity.name().to_owned(),
        context: cluster.identity.context.clone(),
        account: account.clone(),
    }
}

impl Case<'_> {
    /// Never empty. Every issuer and subject that the role trusts adds to it.
    pub(super) fn evidence(&self) -> BTreeSet<Evidence> {
        let mut evidence: BTreeSet<_> =
            self.uses.of(&self.role.arn).iter().flat_map(|(cluster, by)| self.used(cluster, *by)).collect();
        if !evidence.is_empty() {
            return evidence;
        }
        let trust = &self.role.trust;
        let declaring = self.request.files.iter().filter(|file| self.is_declared_in(file));
        evidence.extend(
            declaring.map(|file| Evidence::Declared { file: file.file.clone(), subject: self.declared_subject(file) }),
        );
        evidence.extend(trust.other_principals().map(|name| Evidence::OtherPrincipal(name.to_owned())));
        evidence.extend(self.grants.iter().flat_map(|grant| self.weigh(grant)));
        if trust.is_malformed() || self.grants.is_empty() || self.grants.iter().any(|grant| !grant.sound) {
            evidence.insert(Evidence::UnsupportedTrust);
        }
        evidence.extend(self.stack.into_iter().flat_map(|stack| self.namesake(stack)));
        let key = self.role.arn.key();
        if self.details.is_none() {
            evidence.insert(unreadable(self.observation.details.get(&key).and_then(Observed::failure)));
        }
        if self.stack.is_none() && self.request.names(self.role.arn.name()) {
            match self.observation.holders.get(&key) {
                Some(Ok(_)) => {}
                other => drop(evidence.insert(unreadable(other.and_then(|read| read.as_ref().err())))),
            }
        }
        evidence
    }

    fn used(&self, cluster: &Cluster, by: Use<'_>) -> Vec<Evidence> {
        let name = cluster.identity.name().to_owned();
        let (account, live) = match by {
            Use::Annotation(account, live) => (account, live),
            Use::Variable(it) => {
                return vec![Evidence::Variable {
                    cluster: name,
                    namespace: it.account.namespace.clone(),
                    workload: it.reference(),
                }];
            }
            Use::WebhookMap(key) => return vec![Evidence::WebhookMap { cluster: name, key: key.to_owned() }],
            Use::PodIdentity(account) => return vec![Evidence::PodIdentity { subject: subject(cluster, account) }],
            Use::Addon(addon) => return vec![Evidence::Addon { cluster: name, addon: addon.to_owned() }],
        };
        let (subject, issuer) = (subject(cluster, account), &cluster.identity.issuer);
        let misspelt =
            live.role().filter(|text| text.contains(':') && *text != self.role.arn.to_string()).map(str::to_owned);
        let mut evidence = vec![Evidence::Annotated { subject: subject.clone(), misspelt }];
        let token = Token::injected(issuer, account, live.audience());
        if self.role.trust.admits(token) == Answer::Deny {
            evidence.push(Evidence::TrustBroken { subject, why: self.role.trust.refusal(token) });
        } else if self
            .observation
            .providers
            .as_ref()
            .is_ok_and(|all| all.iter().all(|provider| provider.issuer != *issuer))
        {
            evidence.push(Evidence::ProviderMissing { subject, issuer: issuer.clone() });
        }
        evidence
    }

    fn weigh(&self, grant: &Grant) -> Vec<Evidence> {
        let issuer = grant.issuer.clone();
        let stacks = self.observation.region_of(&issuer).map(|region| self.observation.stacks.get(region));
        let mut evidence = match stacks {
            None | Some(Some(Ok(_))) => Vec::new(),
            Some(listed) => vec![unreadable(listed.and_then(|read| read.as_ref().err()))],
        };
        match standing(self.request, self.observation, &issuer) {
            Standing::Read(indices) => {
                for index in indices {
                    let cluster = &self.observation.clusters[index];
                    evidence.extend(cluster.failures().map(Some).map(unreadable));
                    evidence.extend(grant.named.iter().filter_map(|account| self.fate_of(index, account)));
                    evidence.extend(grant.open.then(|| self.open_trust(cluster)));
                }
            }
            Standing::Unread(cluster) => {
                evidence.push(Evidence::UnreadCluster { name: cluster.name.clone(), region: cluster.region.clone() })
            }
            Standing::Gone(_) | Standing::Foreign if !grant.kubernetes => {
                evidence.push(Evidence::OtherPrincipal(issuer.to_string()))
            }
            Standing::Gone(proof) => evidence.push(Evidence::ClusterGone { issuer, proof }),
            Standing::Foreign => {
                evidence.extend(self.observation.unidentified.iter().map(Some).map(unreadable));
                evidence.push(Evidence::ForeignIssuer(issuer));
            }
            Standing::Unproven => evidence.push(unreadable(None)),
            Standing::Unreadable(failure) => evidence.push(unreadable(failure)),
        }
        evidence
    }

    /// What became of a ServiceAccount that does not name this role. `None` if that is unreadable.
    pub(super) fn fate_of(&self, index: usize, account: &ServiceAccountName) -> Option<Evidence> {
        let cluster = &self.observation.clusters[index];
        let (subject, running) = (subject(cluster, account), self.uses.running_as(index, account));
        let Some(live) = cluster.accounts.as_ref().ok()?.get(account) else {
            let namespace_exists = cluster.namespaces.as_ref().map_or(true, |all| all.contains(&account.namespace));
            let wanted =
                running.first().map(|it| Evidence::Wanted { subject: subject.clone(), workload: it.reference() });
            return wanted.or(Some(Evidence::AccountGone { subject, namespace_exists }));
        };
        // An annotation that is no ARN gives it no role.
        let named = live.role().or_else(|| cluster.webhook.as_ref().ok()?.role_of(account));
        let named: Option<RoleArn> = named.and_then(|text| self.observation.account.role_meant_by(text));
        if let Some(by) = named.or_else(|| self.uses.associated_role(index, account).cloned()) {
            let hidden = running
                .iter()
                .find(|it| it.containers.iter().any(|container| container.role == RoleVariable::Indirect));
            let hidden =
                hidden.map(|it| Evidence::IndirectVariable { subject: subject.clone(), workload: it.reference() });
            let exists = !self.observation.account.owns(&by) || self.uses.exists(&by);
            return hidden.or(Some(Evidence::Superseded { subject, by, exists }));
        }
        let tagged = self
            .details
            .and_then(Details::kops)
            .filter(|(_, tagged)| tagged == account && account.namespace != "kube-system");
        let manifest =
            tagged.and_then(|(name, _)| self.request.files.iter().find(|file| file.kops && file.cluster == name));
        let idle = running.is_empty() && cluster.workloads.iter().all(Result::is_ok);
        Some(match manifest.filter(|_| idle) {
            Some(manifest) => Evidence::NotDeclared { subject, file: manifest.file.clone() },
            None => Evidence::Unannotated { subject },
        })
    }

    fn open_trust(&self, cluster: &Cluster) -> Evidence {
        let name = cluster.identity.name().to_owned();
        match (
            self.stack.filter(|stack| cluster.identity.has_stack(stack)).map(|stack| &stack.purpose),
            &cluster.addons,
        ) {
            (Some(Purpose::Addon(addon)), Ok(live)) if live.iter().all(|it| it.name != *addon) => {
                Evidence::AddonGone { cluster: name, addon: addon.clone() }
            }
            _ => Evidence::Wildcard { cluster: name },
        }
    }

    /// A cluster rebuilt under the stack's cluster name may still point at the role.
    fn namesake(&self, stack: &Stack) -> Vec<Evidence> {
        if let Some(cluster) = self.observation.clusters.iter().find(|cluster| cluster.identity.has_stack(stack)) {
            return cluster.failures().map(Some).map(unreadable).collect();
        }
        match self.observation.regions.get(&stack.region) {
            Some(Ok(live)) => {
                let namesakes = live.iter().filter(|cluster| cluster.name == stack.cluster);
                namesakes
                    .map(|it| Evidence::UnreadCluster { name: it.name.clone(), region: it.region.clone() })
                    .collect()
            }
            other => vec![unreadable(other.and_then(|read| read.as_ref().err()))],
        }
    }

    fn is_declared_in(&self, file: &Declared) -> bool {
        let by_stack = self.stack.filter(|stack| {
            !file.kops && stack.cluster == file.cluster && file.region.as_ref().is_none_or(|it| *it == stack.region)
        });
        let by_stack = by_stack.is_some_and(|stack| match &stack.purpose {
            Purpose::ServiceAccount(tag) => file.accounts.iter().any(|account| account.to_string() == *tag),
            Purpose::Addon(addon) => file.addons.contains(addon),
            _ => false,
        });
        let by_tags = self.details.and_then(Details::kops).is_some_and(|(cluster, tagged)| {
            let spelt = |account: &ServiceAccountName| account.to_string().replace('*', "wildcard");
            file.kops && cluster == file.cluster && file.accounts.iter().any(|account| spelt(account) == spelt(&tagged))
        });
        let by_trust =
            self.observation.clusters.iter().filter(|cluster| self.describes(file, cluster)).any(|cluster| {
                let mut grants = self.grants.iter().filter(|grant| grant.issuer.same_cluster(&cluster.identity.issuer));
                grants.any(|grant| grant.named.iter().any(|account| file.accounts.contains(account)))
            });
        let by_name = file.role_names.iter().any(|name| name.eq_ignore_ascii_case(self.role.arn.name()));
        by_stack || by_tags || by_trust || by_name || file.roles.iter().any(|role| role.same_role(&self.role.arn))
    }

    /// The ServiceAccount that its stack is for.
    pub(super) fn stacked_account(&self) -> Option<ServiceAccountName> {
        let Purpose::ServiceAccount(tag) = &self.stack?.purpose else { return None };
        ServiceAccountName::parse(tag)
    }

    /// The ServiceAccount that `restore` could give the role to, with this file.
    fn declared_subject(&self, file: &Declared) -> Option<Subject> {
        let cluster = self.observation.clusters.iter().find(|cluster| !file.kops && self.describes(file, cluster))?;
        let account = match self.stack {
            Some(_) => self.stacked_account(),
            None => self.grants.iter().flat_map(|grant| &grant.named).next().cloned(),
        };
        Some(subject(cluster, &account?))
    }

    pub(super) fn describes(&self, file: &Declared, cluster: &Cluster) -> bool {
        if !file.kops {
            return cluster.identity.is_eks(&file.cluster, file.region.as_deref());
        }
        let tagged = self.details.and_then(Details::kops).is_some_and(|(name, _)| name == file.cluster);
        cluster.identity.issuer.eks_region().is_none() && (tagged || cluster.identity.entry == file.cluster)
    }
}
