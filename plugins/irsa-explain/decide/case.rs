//! One ServiceAccount, judged link by link. Each link's rules are in a file of their own.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use common::arn::RoleArn;
use common::diagnosis::{CheckedRoute, Diagnoser, Diagnosis, Focus, Route, StepBefore, WorkloadPods};
use common::inventory::{Listing, Owner, SERVICE_ACCOUNTS};
use common::select::Target;
use common::service_account::ServiceAccountName;

use super::{
    Affected, AppState, Check, Code, Doubt, Fact, Finding, Item, Link, Problem, Rules, Severity, StackOf, Want,
};

const IGNORE_ANNOTATION: &str = "irsa-explain/ignore";

pub(super) struct Case<'a> {
    pub rules: &'a Rules<'a>,
    pub diagnoser: &'a Diagnoser<'a>,
    pub diagnosis: &'a Diagnosis<'a>,
    pub name: &'a ServiceAccountName,
    pub checks: BTreeMap<Link, Check>,
    pub findings: Vec<Finding>,
    pub app: Option<AppState>,
}

impl<'a> Case<'a> {
    pub fn new(rules: &'a Rules<'a>, diagnosis: &'a Diagnosis<'a>) -> Self {
        Self {
            rules,
            diagnoser: &rules.diagnoser,
            diagnosis,
            name: diagnosis.name,
            checks: BTreeMap::new(),
            findings: Vec::new(),
            app: None,
        }
    }

    /// `None` where a sweep has nothing to say: it has no role, and nothing shows that it should.
    pub fn judge(mut self) -> Option<Item> {
        let routes = &self.diagnosis.routes;
        self.check_binding();
        for route in routes {
            self.check_role(route);
            self.check_agent(route);
        }
        self.check_pods();
        for route in routes {
            self.check_rights(route);
            self.ask_sts(route);
        }
        if routes.is_empty() && !self.rules.request.actions.is_empty() {
            self.check_actions_of_node();
        }
        self.check_sign_ins();
        self.check_app();
        let is_of_interest = self.is_target() || !routes.is_empty() || !self.findings.is_empty();
        is_of_interest.then(|| self.into_item())
    }

    fn into_item(mut self) -> Item {
        let Diagnosis {
            live,
            routes,
            workloads,
            ..
        } = self.diagnosis;
        let has_a_pod_here = |target: &Focus| {
            workloads
                .iter()
                .any(|it| it.pods.iter().any(|pod| target.has_pod(it.group, pod)))
        };
        let leads_here =
            |it: &&Focus| it.service_account == *self.name || (it.kind != SERVICE_ACCOUNTS && has_a_pod_here(it));
        let references: BTreeSet<_> = workloads.iter().map(|it| it.group.reference.clone()).collect();
        self.findings.sort_by_key(|finding| finding.problem.link());
        Item {
            name: self.name.clone(),
            owner: live.present().and_then(Owner::of),
            is_applied: live.present().is_some_and(|live| live.is_applied),
            targets: self
                .rules
                .observation
                .selected
                .targets
                .iter()
                .filter(leads_here)
                .map(Target::from)
                .collect(),
            routes: routes.iter().map(|it| it.route.clone()).collect(),
            workloads: references.into_iter().collect(),
            pods: workloads.iter().map(|it| it.pods.len()).sum(),
            pods_on_irsa: match self.diagnosis.binding.is_pod_identity() {
                true => workloads
                    .iter()
                    .flat_map(|it| &it.pods)
                    .filter(|it| it.pod.uses_irsa())
                    .count(),
                false => 0,
            },
            checks: self.checks,
            findings: self.findings,
            app: self.app,
            sign_ins: self
                .rules
                .observation
                .sign_ins
                .get(self.name)
                .and_then(Listing::whole)
                .cloned(),
        }
    }

    pub fn is_target(&self) -> bool {
        !self.rules.request.is_sweep()
    }

    pub fn want(&self, want: Want) {
        self.rules.wants.borrow_mut().insert(want);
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

    /// Workloads with the same problem share a finding.
    pub fn report(&mut self, problem: Problem, route: Option<&Route>, workloads: impl IntoIterator<Item = Affected>) {
        self.finding(problem, route, workloads);
    }

    /// The same, for a finding that more is added to.
    pub fn finding(
        &mut self,
        problem: Problem,
        route: Option<&Route>,
        workloads: impl IntoIterator<Item = Affected>,
    ) -> &mut Finding {
        let known = self
            .findings
            .iter()
            .position(|it| it.problem == problem && it.route.as_ref() == route);
        let index = known.unwrap_or_else(|| {
            let is_ignored = problem.severity() > Severity::Note && self.ignores(problem.code());
            let severity = if is_ignored { Severity::Note } else { problem.severity() };
            self.findings.push(Finding {
                problem,
                severity,
                is_ignored,
                route: route.cloned(),
                workloads: Vec::new(),
                symptoms: Vec::new(),
            });
            self.findings.len() - 1
        });
        let known = &mut self.findings[index].workloads;
        for workload in workloads {
            if let Err(place) = known.binary_search_by(|it| it.reference.cmp(&workload.reference)) {
                known.insert(place, workload);
            }
        }
        &mut self.findings[index]
    }

    /// For a problem of a route, which all that use it share.
    pub fn report_on(&mut self, route: &CheckedRoute, problem: Problem) {
        self.report(
            problem,
            Some(&route.route),
            self.diagnosis.users_of(route).map(Affected::of),
        );
    }

    pub fn has_problem(&self, links: &[Link]) -> bool {
        let mut problems = self.findings.iter().map(|it| &it.problem);
        problems.any(|it| it.severity() > Severity::Note && links.contains(&it.link()))
    }

    fn ignores(&self, code: Code) -> bool {
        let listed = self
            .diagnosis
            .live
            .present()
            .and_then(|live| live.annotations.get(IGNORE_ANNOTATION));
        let mut annotated = listed.into_iter().flat_map(|list| list.split([',', ' ', '\n']));
        self.rules.request.ignored.contains(&code) || annotated.any(|word| Code::from_str(word, true) == Ok(code))
    }

    /// For a remedy whose first step gives these workloads a role, which only new pods get.
    pub fn all_restarted(&self, workloads: impl IntoIterator<Item = &'a WorkloadPods<'a>>) -> Vec<Affected> {
        let restarted = |it: &WorkloadPods<'_>| match it.pods.is_empty() {
            true => Affected::of(it),
            false => self.restarted(it, StepBefore::GivesTheRole),
        };
        workloads.into_iter().map(restarted).collect()
    }

    pub fn restarted(&self, workload: &WorkloadPods<'_>, before: StepBefore<'_>) -> Affected {
        let renewal = workload.renewal_of(&workload.pods, self.diagnoser.now);
        Affected::of(workload).with(self.diagnoser.restart(self.diagnosis, workload, renewal, before))
    }

    pub fn stack_of(&self, role: &RoleArn) -> Option<StackOf> {
        let stack = self.diagnoser.stack_of(self.name, role)?;
        let is_gone = self.diagnoser.inventory.role(role).is_absent();
        (is_gone || self.diagnoser.speaks_for(stack, role)).then(|| StackOf {
            name: stack.name.clone(),
            service_account: self.diagnoser.subject_of(stack).map(|it| it.name),
        })
    }
}
