//! Each case is one change from a Deployment whose pod has its role.

use common::arn::RoleArn;
use common::diagnosis::{Focus, Readings};
use common::inventory::*;
use common::issuer::Issuer;
use common::observed::{Kind, Observed};
use common::report::code;
use common::select::{Selected, Target};
use common::service_account::ServiceAccountName;
use common::trust::TrustPolicy;
use lab::cluster::Cluster as Objects;
use lab::{PROD, REGION, ROLE_ANNOTATION, policy, role_arn, trusts, trusts_pod_identity};
use serde_json::{Value, json};

use super::*;

struct Scene {
    request: Request,
    seen: Observation,
    template: Value,
    pod: Value,
}

fn web() -> ServiceAccountName {
    ServiceAccountName::parse("app/web").unwrap()
}

fn arn(name: &str) -> RoleArn {
    RoleArn::parse(&role_arn(name)).unwrap()
}

impl Scene {
    fn new() -> Self {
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

    fn role(&mut self, name: &str, statement: Value) -> &mut Self {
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
    fn annotate(&mut self, key: &str, value: &str) -> &mut Self {
        let mut account = ServiceAccount::default();
        account.annotations.insert(key.to_owned(), value.to_owned());
        self.seen.readings.cluster.service_accounts = Listing::Whole([(web(), account)].into());
        self
    }

    fn without_role(&mut self) -> &mut Self {
        self.pod = self.template.clone();
        self.annotate("other", "")
    }

    fn associate(&mut self, roles: &[&str]) -> &mut Self {
        let roles = Listing::Whole(roles.iter().map(|name| arn(name)).collect());
        self.seen.readings.cluster.associations = Listing::Whole(vec![Association::new(web(), roles)]);
        self.role("pods", trusts_pod_identity())
    }

    fn pod_identity(&mut self) -> &mut Self {
        self.without_role().associate(&["pods"]);
        self.pod = lab::webhook::with_agent(self.template.clone());
        self
    }

    fn variable(&mut self, variable: Value) {
        for spec in [&mut self.template, &mut self.pod] {
            spec["spec"]["containers"][0]["env"]
                .as_array_mut()
                .unwrap()
                .push(variable.clone());
        }
    }

    /// The status, then each finding. `~` marks a note.
    fn outcome(mut self) -> String {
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

type Case = (&'static str, fn(&mut Scene));

fn check(cases: &[Case]) {
    for (index, (expected, edit)) in cases.iter().enumerate() {
        let mut scene = Scene::new();
        edit(&mut scene);
        assert_eq!(scene.outcome(), *expected, "case {index}");
    }
}

#[test]
fn the_binding() {
    check(&[
        ("ok", |_| ()),
        ("error annotation-missing", |s| _ = s.without_role()),
        ("error annotation-missing", |s| _ = s.annotate("other", "")),
        ("", |s| _ = s.without_role().role("web", trusts("app/*", PROD))),
        ("ok ~annotation-missing", |s| {
            s.without_role().template["spec"]["volumes"] =
                Objects::injected_pod("a/b", Some(""))["spec"]["volumes"].take()
        }),
        ("error annotation-misspelt", |s| {
            s.without_role().template["metadata"]["annotations"] = json!({ROLE_ANNOTATION: role_arn("web")})
        }),
        ("error annotation-misspelt", |s| {
            _ = s.without_role().annotate("eks.amazonaws.com/roleArn", "web")
        }),
        ("", |s| {
            _ = s
                .without_role()
                .role("web", json!({}))
                .annotate("iam.amazonaws.com/role", "web")
        }),
        ("error serviceaccount-missing", |s| {
            s.seen.readings.cluster.service_accounts = Listing::Whole(Default::default())
        }),
        ("ok", |s| {
            s.without_role().template = Objects::injected_pod("app/web", Some(&role_arn("web")))
        }),
        ("error role-missing", |s| {
            s.template = Objects::injected_pod("app/web", Some(&role_arn("gone")))
        }),
        ("unverified", |s| {
            s.variable(json!({"name": "AWS_CONTAINER_CREDENTIALS_FULL_URI", "value": "own"}))
        }),
    ]);
}

#[test]
fn text_that_is_no_role() {
    let good = role_arn("web");
    for text in [
        "web".to_owned(),
        " ".to_owned(),
        format!("{good} "),
        format!("\"{good}\""),
        good.replace("role/", "policy/"),
        good.replace("role/", "instance-profile/"),
        good.replace("::", ":::"),
        good.replace("123456789012", "${ACCOUNT}"),
        good.replace("123456789012", "ACCOUNT_ID"),
        role_arn("${team}/web"),
    ] {
        let mut scene = Scene::new();
        scene.annotate(ROLE_ANNOTATION, &text);
        assert_eq!(scene.outcome(), "error annotation-malformed", "{text}");
    }
}

#[test]
fn pod_identity() {
    check(&[
        ("ok", |s| _ = s.pod_identity()),
        ("ok ~both-mechanisms ~stale-role", |s| _ = s.associate(&["pods"])),
        ("error ~both-mechanisms stale-role", |s| {
            _ = s.associate(&["pods"]).role("web", trusts_pod_identity())
        }),
        ("error stale-role", |s| {
            s.pod_identity().seen.readings.cluster.associations = Listing::Whole(Vec::new())
        }),
        ("error agent-missing", |s| {
            s.pod_identity().seen.readings.further.has_agent_addon = Listing::Whole(false)
        }),
        ("error agent-unsupported", |s| {
            s.pod_identity().pod["metadata"]["labels"] = json!({"eks.amazonaws.com/fargate-profile": "p"})
        }),
        ("error agent-unsupported", |s| {
            s.pod_identity().template["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "windows"})
        }),
        ("error role-missing", |s| {
            _ = s.pod_identity().associate(&["pods", "gone"])
        }),
        ("error untrusted", |s| _ = s.pod_identity().associate(&["pods", "web"])),
        ("ok", |s| {
            let from_first = json!({"Effect": "Allow", "Principal": {"AWS": role_arn("pods")}, "Action": "sts:*"});
            s.pod_identity()
                .associate(&["pods", "target"])
                .role("target", from_first);
        }),
    ]);
}

#[test]
fn the_pods() {
    check(&[
        ("error not-injected", |s| s.pod = s.template.clone()),
        ("error stale-role", |s| {
            s.pod = Objects::injected_pod("app/web", Some(&role_arn("old")))
        }),
        ("error stale-role", |s| {
            s.pod["spec"]["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]["audience"] = json!("old")
        }),
        ("ok", |s| {
            s.pod["spec"]["containers"]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": "sidecar"}))
        }),
        ("error token-missing", |s| {
            s.pod["spec"]["volumes"].take();
            s.pod["spec"]["containers"][0]["volumeMounts"].take();
            s.pod = serde_json::from_str(&s.pod.to_string().replace("null", "[]")).unwrap();
            s.template = s.pod.clone();
        }),
        ("warning static-keys", |s| {
            s.variable(json!({"name": "AWS_ACCESS_KEY_ID", "value": "id"}))
        }),
        ("ok", |s| s.variable(json!({"name": "AWS_ACCESS_KEY_ID", "value": ""}))),
        ("ok ~not-injected", |s| {
            (s.pod, s.request.ignored) = (s.template.clone(), vec![Code::NotInjected])
        }),
    ]);
}

#[test]
fn a_target_whose_role_was_never_used_gets_a_note() {
    check(&[("ok ~never-used", |s| {
        let target = Focus {
            kind: PODS,
            name: "web-0".to_owned(),
            service_account: web(),
        };
        s.request.selection.targets = vec![Target::from(&target)];
        s.seen.selected.targets = vec![target];
        let (home, key) = (&mut s.seen.readings.inventory.home, arn("web").key());
        let details = RoleDetails::new(home.role(&key).present().unwrap().clone());
        home.role_details.insert(key.clone(), Observed::Present(details));
        s.seen
            .readings
            .further
            .has_policies
            .0
            .insert(key, Observed::Present(true));
    })]);
}

#[test]
fn what_was_not_read_is_never_ok() {
    fn denied() -> Failure {
        Failure::new("x", Kind::Denied, "no")
    }
    check(&[
        ("unverified", |s| {
            s.seen.readings.inventory.home.roles = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            s.seen
                .readings
                .inventory
                .home
                .audiences
                .0
                .values_mut()
                .for_each(|it| *it = Observed::Unreadable(denied()))
        }),
        ("unverified", |s| {
            s.seen.readings.cluster.associations = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            s.seen.readings.cluster.service_accounts = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            s.pod_identity().seen.readings.cluster.associations = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            s.pod_identity().seen.readings.further.has_agent_addon = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            let mut statement = trusts("app/web", PROD);
            statement["Condition"]["StringEquals"]["aws:SourceVpc"] = json!("vpc-1");
            s.role("web", statement);
        }),
    ]);
}
