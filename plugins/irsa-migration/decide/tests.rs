//! Each case is one change from `app/web`, which works by IRSA and has one ready pod.

use common::arn::RoleArn;
use common::inventory::*;
use common::issuer::Issuer;
use common::observed::Observed;
use common::report::code;
use common::trust::TrustPolicy;
use lab::cluster::Cluster as Objects;
use lab::iam::{admits, admits_association};
use lab::{DEAD, PROD, REGION, ROLE_ANNOTATION, policies, policy, role_arn, trusts, trusts_pod_identity, webhook};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

struct Scene {
    trust: Value,
    second_trust: Value,
    annotation: Option<String>,
    is_associated: bool,
    has_pod_switched: bool,
    is_pod_ready: bool,
    /// `None` where nothing runs.
    template: Option<Value>,
}

impl Scene {
    fn new() -> Self {
        Self {
            trust: policy(&[trusts("app/web", PROD)]),
            second_trust: policy(&[]),
            annotation: Some(role_arn("web")),
            is_associated: false,
            has_pod_switched: false,
            is_pod_ready: true,
            template: Some(Objects::pod_template("app/web", None)),
        }
    }

    fn trusted(&mut self) -> &mut Self {
        self.trust = policy(&[trusts("app/web", PROD), trusts_pod_identity()]);
        self
    }

    fn switched(&mut self) -> &mut Self {
        (self.is_associated, self.has_pod_switched) = (true, true);
        self.trusted()
    }

    fn spec(&mut self) -> &mut Value {
        &mut self.template.as_mut().unwrap()["spec"]
    }

    fn workloads(&self, template: &Value) -> [(Collection, Value); 2] {
        let mut pod = match self.has_pod_switched {
            true => webhook::with_agent(template.clone()),
            false => webhook::with_role(template.clone(), self.annotation.as_deref().unwrap()),
        };
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "web", "controller": true});
        pod["metadata"] = json!({"name": "web-0", "namespace": "app", "ownerReferences": [owner]});
        pod["status"] =
            json!({"conditions": [{"type": "Ready", "status": if self.is_pod_ready { "True" } else { "False" }}]});
        [
            (PODS, pod),
            (
                DAEMON_SETS,
                json!({"metadata": {"name": "web", "namespace": "app"}, "spec": {"template": template}}),
            ),
        ]
    }

    fn item(&self) -> Item {
        let (web, issuer) = (
            ServiceAccountName::parse("app/web").unwrap(),
            Issuer::parse(PROD).unwrap(),
        );
        let arn = |name| RoleArn::parse(&role_arn(name)).unwrap();
        let role = |(name, trust): (_, &Value)| {
            let trust = TrustPolicy::parse(&trust.to_string());
            (
                arn(name).key(),
                Role {
                    arn: arn(name),
                    id: String::new(),
                    created: Timestamp::UNIX_EPOCH,
                    trust,
                },
            )
        };
        let mut home = AwsAccount::new(arn("web").account());
        home.roles = Listing::Whole([("web", &self.trust), ("second", &self.second_trust)].map(role).into());
        home.audiences
            .0
            .insert(issuer.clone(), Observed::Present(vec!["sts.amazonaws.com".to_owned()]));

        let mut cluster = Cluster::new(ClusterIdentity::new(
            "prod",
            "prod",
            Some(issuer),
            Some(EksName::new("prod", REGION)),
        ));
        let association = self
            .is_associated
            .then(|| Association::new(web.clone(), Listing::Whole(vec![arn("web")])));
        cluster.associations = Listing::Whole(Vec::from_iter(association));
        let mut account = ServiceAccount::default();
        account
            .annotations
            .extend(self.annotation.clone().map(|role| (ROLE_ANNOTATION.to_owned(), role)));
        cluster.service_accounts = Listing::Whole([(web, account)].into());
        cluster.webhook = Listing::Whole(Default::default());
        for (kind, object) in self.template.iter().flat_map(|it| self.workloads(it)) {
            cluster
                .workloads
                .insert(kind, Listing::Whole(vec![Workload::from_json(kind, &object).unwrap()]));
        }
        let mut seen = Observation::new(
            Readings::new(Inventory::new(home, Vec::new()), cluster),
            Selected::default(),
        );
        seen.readings.further.has_agent_addon = Listing::Whole(true);
        judge(&Request::default(), &seen, Timestamp::now()).0.remove(0)
    }
}

#[test]
fn stages_blockers_and_doubts() {
    type Edit = fn(&mut Scene);
    let cases: [(&str, Edit); 15] = [
        ("irsa", |_| ()),
        ("trusted", |s| _ = s.trusted()),
        ("associated", |s| s.trusted().is_associated = true),
        ("switched", |s| _ = s.switched()),
        ("switched", |s| s.switched().annotation = None),
        ("switched, not yet", |s| s.switched().is_pod_ready = false),
        ("done", |s| {
            s.switched().annotation = None;
            s.trust = policy(&[trusts_pod_identity()]);
        }),
        ("irsa chain-broken", |s| s.trust = policy(&[trusts("ops/web", PROD)])),
        ("trusted chain-broken", |s| s.trust = policy(&[trusts_pod_identity()])),
        ("irsa platform", |s| {
            s.spec()["nodeSelector"] = json!({"kubernetes.io/os": "windows"})
        }),
        ("irsa foreign-role", |s| {
            s.annotation = Some(role_arn("web").replace(lab::ACCOUNT, lab::OTHER_ACCOUNT))
        }),
        ("irsa own-variables", |s| {
            s.template = Some(Objects::injected_pod("app/web", Some(&role_arn("web"))))
        }),
        ("irsa proxy", |s| {
            s.spec()["containers"][0]["env"] = json!([{"name": "HTTP_PROXY", "value": "http://proxy"}])
        }),
        ("irsa nothing-runs", |s| s.template = None),
        ("irsa chaining", |s| {
            s.second_trust = policy(&[
                json!({"Effect": "Allow", "Principal": {"AWS": role_arn("web")}, "Action": "sts:AssumeRole"}),
            ]);
        }),
    ];
    for (expected, edit) in cases {
        let mut scene = Scene::new();
        edit(&mut scene);
        let item = scene.item();
        let codes: String = item
            .blockers
            .iter()
            .map(|it| format!(" {}", code(&it.code())))
            .collect();
        let doubt = if item.doubt.is_some() { ", not yet" } else { "" };
        assert_eq!(format!("{}{codes}{doubt}", code(&item.stage)), expected);
        assert_eq!(
            item.step.is_some(),
            item.blockers.is_empty() && item.stage != Stage::Done,
            "{expected}"
        );
    }
}

proptest! {
    #![proptest_config(lab::seeded(300))]

    #[test]
    fn after_each_step_everyone_else_is_admitted_as_before(statements in policies::statements()) {
        let before = policy(&statements);
        let mut scene = Scene { trust: before.clone(), ..Scene::new() };
        let first = scene.item();
        prop_assert_eq!(first.blockers.is_empty(), admits(&before, PROD, "app/web"));
        let Some(Step::Trust(Some(trusted))) = first.step else { return Ok(()) };
        prop_assert!(admits(&trusted.policy, PROD, "app/web"));
        (scene.trust, scene.is_associated, scene.has_pod_switched) = (trusted.policy.clone(), true, true);
        let last = match scene.item().step {
            Some(Step::RemoveIrsa { trust: TrustRemoval::Write(change), .. }) => change.policy,
            Some(Step::RemoveIrsa { .. }) => trusted.policy.clone(),
            _ => return Err(TestCaseError::fail("it has not switched")),
        };
        for after in [&trusted.policy, &last] {
            for name in policies::names() {
                prop_assert_eq!(admits_association(after, &name), name == "app/web");
                prop_assert_eq!(admits(after, DEAD, &name), admits(&before, DEAD, &name), "{}", name);
                prop_assert!(name == "app/web" || admits(after, PROD, &name) == admits(&before, PROD, &name), "{}", name);
            }
        }
    }
}
