//! A workload whose pod has its role, and the changes that the cases make to it.

use super::*;

pub struct Scene {
    pub request: Request,
    pub seen: Observation,
    pub template: Value,
    pub pod: Value,
}

pub fn web() -> ServiceAccountName {
    ServiceAccountName::parse("app/web").unwrap()
}

pub fn arn(name: &str) -> RoleArn {
    RoleArn::parse(&role_arn(name)).unwrap()
}

impl Scene {
    pub fn new() -> Self {
        let issuer = Issuer::parse(PROD).unwrap();
        let mut home = AwsAccount::new(arn("web").account());
        home.roles = Listing::Whole(Default::default());
        home.audiences
            .0
            .insert(issuer.clone(), Observed::Present(vec!["sts.amazonaws.com".to_owned()]));
        let mut cluster = Cluster::new(ClusterIdentity::new(
            "prod",
            "prod",
            Some(issuer),
            Some(EksName::new("prod", REGION)),
        ));
        cluster.associations = Listing::Whole(Vec::new());
        cluster.webhook = Listing::Whole(Default::default());
        let mut seen = Observation::new(
            Readings::new(Inventory::new(home, Vec::new()), cluster),
            Selected::default(),
        );
        seen.readings.further.has_agent_addon = Listing::Whole(true);
        let (template, pod) = (
            Objects::pod_template("app/web", None),
            Objects::injected_pod("app/web", Some(&role_arn("web"))),
        );
        let mut scene = Self {
            request: Request::default(),
            seen,
            template,
            pod,
        };
        scene
            .role("web", trusts("app/web", PROD))
            .annotate(ROLE_ANNOTATION, &role_arn("web"));
        scene
    }

    pub fn role(&mut self, name: &str, statement: Value) -> &mut Self {
        let trust = TrustPolicy::parse(&policy(&[statement]).to_string());
        let Listing::Whole(roles) = &mut self.seen.readings.inventory.home.roles else {
            panic!()
        };
        roles.insert(
            arn(name).key(),
            Role {
                arn: arn(name),
                id: String::new(),
                created: Default::default(),
                trust,
            },
        );
        self
    }

    /// It has no other annotation afterwards.
    pub fn annotate(&mut self, key: &str, value: &str) -> &mut Self {
        let mut account = ServiceAccount::default();
        account.annotations.insert(key.to_owned(), value.to_owned());
        self.seen.readings.cluster.service_accounts = Listing::Whole([(web(), account)].into());
        self
    }

    pub fn without_role(&mut self) -> &mut Self {
        self.pod = self.template.clone();
        self.annotate("other", "")
    }

    pub fn associate(&mut self, roles: &[&str]) -> &mut Self {
        let roles = Listing::Whole(roles.iter().map(|name| arn(name)).collect());
        self.seen.readings.cluster.associations = Listing::Whole(vec![Association::new(web(), roles)]);
        self.role("pods", trusts_pod_identity())
    }

    pub fn pod_identity(&mut self) -> &mut Self {
        self.without_role().associate(&["pods"]);
        self.pod = lab::webhook::with_agent(self.template.clone());
        self
    }

    pub fn variable(&mut self, variable: Value) {
        for spec in [&mut self.template, &mut self.pod] {
            spec["spec"]["containers"][0]["env"]
                .as_array_mut()
                .unwrap()
                .push(variable.clone());
        }
    }

    /// The status, then each finding. `~` marks a note.
    pub fn outcome(mut self) -> String {
        let metadata =
            |name: &str| json!({"name": name, "namespace": "app", "creationTimestamp": "2020-01-01T00:00:00Z"});
        let set = json!({"metadata": metadata("web"), "spec": {"template": self.template}});
        self.pod["metadata"]
            .as_object_mut()
            .unwrap()
            .extend(metadata("web-0").as_object().cloned().unwrap());
        self.pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "web", "controller": true}]);
        for (kind, object) in [(DAEMON_SETS, set), (PODS, self.pod)] {
            self.seen
                .readings
                .cluster
                .workloads
                .insert(kind, Listing::Whole(vec![Workload::from_json(kind, &object).unwrap()]));
        }
        let (items, _) = judge(&self.request, &self.seen, Timestamp::now());
        let word = |it: &Finding| {
            format!(
                "{}{}",
                if it.severity == Severity::Note { "~" } else { "" },
                code(&it.problem.code())
            )
        };
        let words = items
            .iter()
            .flat_map(|item| std::iter::once(code(&item.status())).chain(item.findings.iter().map(word)));
        words.collect::<Vec<_>>().join(" ")
    }
}

pub fn as_target(s: &mut Scene) -> &mut Scene {
    let target = Focus {
        kind: PODS,
        name: "web-0".to_owned(),
        service_account: web(),
    };
    s.request.selection.targets = vec![Target::from(&target)];
    s.seen.selected.targets = vec![target];
    s
}

pub type Case = (&'static str, fn(&mut Scene));

pub fn check(cases: &[Case]) {
    for (index, (expected, edit)) in cases.iter().enumerate() {
        let mut scene = Scene::new();
        edit(&mut scene);
        assert_eq!(scene.outcome(), *expected, "case {index}");
    }
}
