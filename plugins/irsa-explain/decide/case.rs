//! One ServiceAccount, judged link by link. Each link's rules are in a file of their own.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use common::arn::RoleArn;
use common::chain::TrustCures;
use common::inventory::{Lookup, Owner, SERVICE_ACCOUNTS, ServiceAccount, Stack};
use common::service_account::ServiceAccountName;

use super::routes::{Given, Used};
use super::runner::Runner;
use super::{
    Affected, Check, Code, Doubt, Fact, Finding, FromEks, Item, Link, Observation, Problem, Prospect, Route, Rules,
    Severity, StackOf, Want,
};

const IGNORE_ANNOTATION: &str = "irsa-explain/ignore";

pub(super) struct Case<'a, 'b> {
    pub rules: &'a Rules<'a>,
    pub observation: &'a Observation,
    pub name: &'a ServiceAccountName,
    pub live: Lookup<'a, ServiceAccount>,
    pub trust_cures: &'b mut TrustCures,
    wants: &'b mut BTreeSet<Want>,
    checks: BTreeMap<Link, Check>,
    findings: Vec<Finding>,
}

impl<'a, 'b> Case<'a, 'b> {
    pub fn new(
        rules: &'a Rules<'a>,
        name: &'a ServiceAccountName,
        wants: &'b mut BTreeSet<Want>,
        trust_cures: &'b mut TrustCures,
    ) -> Self {
        let observation = rules.observation;
        let live = observation.cluster.service_accounts.get(name);
        Self {
            rules,
            observation,
            name,
            live,
            trust_cures,
            wants,
            checks: BTreeMap::new(),
            findings: Vec::new(),
        }
    }

    /// `None` where a sweep has nothing to say: it has no role, and nothing shows that it should.
    pub fn judge(mut self) -> Option<Item> {
        let groups = self.rules.workloads.of(self.name);
        let runners: Vec<_> = groups
            .flat_map(|group| Runner::all_in(group, self.name, &self.observation.targets))
            .collect();
        let given = self.given(&runners);
        let used = self.routes(&given, &runners);
        if !self.has_wanted_role(&used) {
            return None;
        }

        self.check_binding(&given, &used, &runners);
        for route in &used {
            self.check_role(route);
            self.check_agent(route);
        }
        let prospect = self.prospect(&given);
        self.check_pods(&given, &used, &runners);
        for route in &used {
            self.check_rights(route);
            self.ask_sts(route, used.len() == 1);
        }
        let is_of_interest = self.is_target() || !used.is_empty() || !self.findings.is_empty();
        is_of_interest.then(|| self.into_item(used, &runners, prospect))
    }

    fn has_wanted_role(&self, used: &[Used<'_>]) -> bool {
        let Some(wanted) = &self.rules.request.role else {
            return true;
        };
        let roles = used
            .iter()
            .flat_map(|it| [it.route.role.as_ref(), it.route.final_role()])
            .flatten();
        let trusting = self
            .rules
            .trusted_by
            .get(self.name)
            .into_iter()
            .flatten()
            .filter(|_| used.is_empty());
        roles
            .chain(trusting.map(|role| &role.arn))
            .any(|role| role.name().eq_ignore_ascii_case(wanted))
    }

    fn prospect(&self, given: &Given) -> Prospect {
        let Given::Route(route) = given else {
            return Prospect::Unknown;
        };
        let is_of_given = |it: &&Finding| it.route.as_ref().is_some_and(|own| own.via == route.via);
        let breaks =
            |it: &Finding| it.problem.severity() == Severity::Error || matches!(it.problem, Problem::Untrusted { .. });
        if self.live.is_absent() || self.findings.iter().filter(is_of_given).any(breaks) {
            Prospect::Fails
        } else if self.checks.values().any(|check| matches!(check, Check::Unverified(_))) {
            Prospect::Unknown
        } else {
            Prospect::Works
        }
    }

    fn into_item(mut self, used: Vec<Used<'_>>, runners: &[Runner<'_>], prospect: Prospect) -> Item {
        let leads_here = |target: &&super::Found| {
            target.service_account == *self.name
                || (target.kind != SERVICE_ACCOUNTS
                    && runners
                        .iter()
                        .any(|it| it.pods.iter().any(|pod| target.has_pod(it.group, pod))))
        };
        self.findings.sort_by_key(|finding| finding.problem.code().link());
        Item {
            name: self.name.clone(),
            owner: self.live.present().and_then(Owner::of),
            is_applied: self.live.present().is_some_and(|live| live.is_applied),
            targets: self
                .observation
                .targets
                .iter()
                .filter(leads_here)
                .map(super::Found::target)
                .collect(),
            routes: used.into_iter().map(|it| it.route).collect(),
            workloads: Vec::from_iter(
                runners
                    .iter()
                    .map(|it| it.group.reference.clone())
                    .collect::<BTreeSet<_>>(),
            ),
            pods: runners.iter().map(|it| it.pods.len()).sum(),
            checks: self.checks,
            findings: self.findings,
            prospect,
        }
    }

    pub fn is_target(&self) -> bool {
        !self.rules.request.is_sweep()
    }

    pub fn want(&mut self, want: Want) {
        self.wants.insert(want);
    }

    /// The first route's fact is the one that is shown.
    pub fn holds(&mut self, link: Link, fact: Fact) {
        self.checks.entry(link).or_insert(Check::Holds(fact));
    }

    /// A doubt about any route outranks a fact.
    pub fn doubt(&mut self, link: Link, doubt: Doubt) {
        if !matches!(self.checks.get(&link), Some(Check::Unverified(_))) {
            self.checks.insert(link, Check::Unverified(doubt));
        }
    }

    /// For a link that STS has answered for.
    pub fn settle(&mut self, link: Link) {
        if let Some(check @ Check::Unverified(_)) = self.checks.get_mut(&link) {
            *check = Check::Holds(Fact::ShownBySts);
        }
    }

    /// Workloads with the same problem share a finding.
    pub fn report(&mut self, problem: Problem, route: Option<&Route>, workloads: impl IntoIterator<Item = Affected>) {
        let index = self
            .findings
            .iter()
            .position(|it| it.problem == problem && it.route.as_ref() == route)
            .unwrap_or_else(|| {
                let is_ignored = problem.severity() > Severity::Note && self.ignores(problem.code());
                let severity = if is_ignored { Severity::Note } else { problem.severity() };
                self.findings.push(Finding {
                    problem,
                    severity,
                    is_ignored,
                    route: route.cloned(),
                    workloads: Vec::new(),
                });
                self.findings.len() - 1
            });
        let known = &mut self.findings[index].workloads;
        for workload in workloads {
            if let Err(place) = known.binary_search_by(|it| it.reference.cmp(&workload.reference)) {
                known.insert(place, workload);
            }
        }
    }

    /// For a problem of a route, which all that use it share.
    pub fn report_on(&mut self, used: &Used<'_>, problem: Problem) {
        self.report(problem, Some(&used.route), used.runners.iter().map(|it| it.as_it_is()));
    }

    pub fn has_problem(&self, links: &[Link]) -> bool {
        self.findings
            .iter()
            .any(|it| it.problem.severity() > Severity::Note && links.contains(&it.problem.code().link()))
    }

    fn ignores(&self, code: Code) -> bool {
        let listed = self
            .live
            .present()
            .and_then(|live| live.annotations.get(IGNORE_ANNOTATION));
        let mut annotated = listed.into_iter().flat_map(|list| list.split([',', ' ', '\n']));
        self.rules.request.ignored.contains(&code) || annotated.any(|word| Code::from_str(word, true) == Ok(code))
    }

    /// A target's own stack is asked for by name, which costs the same in any account.
    pub fn stack_of(&mut self, role: &RoleArn) -> Option<&'a Stack> {
        let eks = self
            .observation
            .cluster
            .identity
            .eks
            .as_ref()
            .filter(|_| self.observation.inventory.home.id.owns(role))?;
        let names = [
            Stack::eksctl_name(&eks.name, self.name),
            Stack::eksctl_pod_identity_name(&eks.name, self.name),
        ];
        if self.is_target() {
            let has_association = self.rules.associations.contains_key(self.name);
            for name in names
                .into_iter()
                .take(1 + usize::from(has_association))
                .filter(|name| Stack::is_valid_name(name))
            {
                self.want(Want::Eks(FromEks::Stack(name)));
            }
        } else {
            self.want(Want::Eks(FromEks::Stacks));
        }
        self.observation
            .stacks()
            .find(|stack| stack.role().is_some_and(|own| own.same_role(role)))
    }
}

impl From<&Stack> for StackOf {
    fn from(stack: &Stack) -> Self {
        Self {
            name: stack.name.clone(),
            service_account: stack.service_account().or(stack.pod_identity_account()),
        }
    }
}
