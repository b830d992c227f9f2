//! Each case is one change from a healthy ServiceAccount, `app/web`.

use std::collections::BTreeMap;

use common::inventory::*;
use common::observed::{Kind, Observed};
use common::service_account::{ROLE_ANNOTATION, ServiceAccountName};
use common::trust::TrustPolicy;
use jiff::Timestamp;
use lab::{DEAD, PROD, policy, role_arn, trusts};
use proptest::prelude::*;

use super::restart::NotRolled;
use super::*;

struct Scene {
    request: Request,
    seen: Observation,
}

type Case = (&'static str, fn(&mut Scene));

fn web() -> ServiceAccountName {
    ServiceAccountName::parse("app/web").unwrap()
}

fn arn(name: &str) -> RoleArn {
    RoleArn::parse(&role_arn(name)).unwrap()
}

fn role(name: &str, trust: serde_json::Value) -> Role {
    Role {
        arn: arn(name),
        id: "ID".to_owned(),
        created: Timestamp::UNIX_EPOCH,
        trust: TrustPolicy::parse(&policy(&[trust]).to_string()),
    }
}

fn denied() -> Failure {
    Failure::new("x", Kind::Denied, "no")
}

fn whole<T>(listing: &mut Listing<T>) -> &mut T {
    let Listing::Whole(value) = listing else {
        panic!("it was made unreadable")
    };
    value
}

fn second(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok()
}

impl Scene {
    fn new(change: impl FnOnce(&mut Self)) -> Self {
        let issuer = Issuer::parse(PROD).unwrap();
        let stack = common::aws::stacks::Stack {
            id: "id".to_owned(),
            name: "stack".to_owned(),
            region: "us-west-2".to_owned(),
            status: "CREATE_COMPLETE".to_owned(),
            cluster: "prod".to_owned(),
            purpose: Purpose::ServiceAccount("app/web".to_owned()),
            outputs: [("Role1".to_owned(), role_arn("team/web"))].into(),
        };
        let mut home = AwsAccount::new(arn("web").account());
        home.stacks.insert(
            "us-west-2".to_owned(),
            Listing::Whole(vec![Stack::new(stack, Timestamp::UNIX_EPOCH)]),
        );
        home.providers = Listing::Whole(vec![Provider {
            arn: String::new(),
            issuer: issuer.clone(),
        }]);
        let eks = EksName::new("prod", "us-west-2");
        let mut cluster = Cluster::new(ClusterIdentity::new("prod", "prod", Some(issuer), Some(eks)));
        let mut live = ServiceAccount::default();
        live.created = second(100);
        cluster.service_accounts = Listing::Whole([(web(), live)].into());
        cluster.namespaces = Listing::Whole([("app".to_owned(), Namespace::default())].into());
        cluster.webhook = Listing::Whole(WebhookMap::default());
        let seen = Observation {
            inventory: Inventory::new(home, Vec::new()),
            cluster,
        };
        let mut scene = Self {
            request: Request::default(),
            seen,
        };
        change(
            scene
                .iam(Observed::Present(role("team/web", trusts("app/web", PROD))))
                .annotate(&role_arn("team/web")),
        );
        scene
    }

    fn home(&mut self) -> &mut AwsAccount {
        &mut self.seen.inventory.home
    }

    fn stacks(&mut self) -> &mut Vec<Stack> {
        whole(self.home().stacks.get_mut("us-west-2").unwrap())
    }

    fn live(&mut self) -> &mut ServiceAccount {
        whole(&mut self.seen.cluster.service_accounts).entry(web()).or_default()
    }

    fn associate(&mut self) -> &mut Self {
        self.seen.cluster.associations = Listing::Whole(vec![Association::new(web(), Listing::NotRead)]);
        self
    }

    fn without_namespace(&mut self) -> &mut Self {
        whole(&mut self.delete().seen.cluster.namespaces).clear();
        self
    }

    fn annotate(&mut self, role: &str) -> &mut Self {
        self.live()
            .annotations
            .insert(ROLE_ANNOTATION.to_owned(), role.to_owned());
        self
    }

    fn delete(&mut self) -> &mut Self {
        whole(&mut self.seen.cluster.service_accounts).clear();
        self
    }

    fn iam(&mut self, role: Observed<Role>) -> &mut Self {
        self.home().named_roles.insert(arn("web").key(), role);
        self
    }

    fn file(&mut self) -> &mut DeclaredAccount {
        let (labels, annotations) = Default::default();
        &mut self.request.declared.insert(vec![DeclaredAccount {
            name: web(),
            labels,
            annotations,
            attach_role: None,
            role_only: false,
        }])[0]
    }

    /// Terraform's way: no stack, only these roles that trust it.
    fn trusted_by(&mut self, names: &[&str]) -> &mut Self {
        self.stacks().clear();
        let roles = names
            .iter()
            .map(|name| (arn(name).key(), role(name, trusts("app/web", PROD))));
        self.home().roles = Listing::Whole(roles.collect());
        self.request.from_trust_policies = true;
        self
    }

    fn select(&mut self) -> &mut Self {
        self.request.name = Some("web".to_owned());
        self
    }

    /// The pod, then its owners, each owned by the next.
    fn runs(&mut self, kinds: &[&'static str]) -> &mut Self {
        let mut chain = (0..kinds.len()).map(|index| {
            let mut workload = Workload::new(kinds[index], "x", web());
            workload.controller = kinds.get(index + 1).map(|kind| Controller::new(kind, "x"));
            workload.created = second(100);
            workload.containers = [Container {
                name: "app".to_owned(),
                role: RoleVariable::Unset,
                skipped: false,
            }]
            .into();
            workload
        });
        self.seen
            .cluster
            .workloads
            .insert(PODS, Listing::Whole(chain.next().into_iter().collect()));
        self.seen
            .cluster
            .workloads
            .insert(DEPLOYMENTS, Listing::Whole(chain.collect()));
        self
    }

    fn pod(&mut self) -> &mut Workload {
        &mut whole(self.seen.cluster.workloads.get_mut(&PODS).unwrap())[0]
    }

    fn inject(&mut self, role: &str) -> &mut Self {
        self.pod().containers[0].role = RoleVariable::Value(role_arn(role));
        self
    }

    fn top(&mut self) -> &mut Workload {
        whole(self.seen.cluster.workloads.get_mut(&DEPLOYMENTS).unwrap())
            .last_mut()
            .unwrap()
    }

    fn item(&self) -> Item {
        let mut items = decide(&self.request, &self.seen).unwrap().items;
        assert_eq!(items.len(), 1);
        items.remove(0)
    }
}

fn check(cases: &[Case], describe: impl Fn(Item) -> String) {
    for (index, (expected, change)) in cases.iter().enumerate() {
        assert_eq!(describe(Scene::new(change).item()), *expected, "case {index}");
    }
}

fn check_statuses(cases: &[Case]) {
    check(cases, |Item { judgement, .. }| {
        let write = judgement.write.map(|write| match write {
            Write::Create {
                with_namespace: true, ..
            } => "create+namespace",
            Write::Create { .. } => "create",
            Write::Patch { .. } => "patch",
        });
        let words = [
            Some(&*common::output::text::code(&judgement.status)),
            judgement.reason.map(|it| it.code()),
            write,
        ]
        .map(|it| it.map(str::to_owned));
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    });
}

fn pair(key: &str, value: &str) -> BTreeMap<String, String> {
    [(key.to_owned(), value.to_owned())].into()
}

#[test]
fn repairs() {
    check_statuses(&[
        ("ok", |_| {}),
        ("missing create", |s| _ = s.delete()),
        ("unannotated patch", |s| s.live().annotations.clear()),
        ("unannotated patch", |s| _ = s.annotate("")),
        ("drifted patch", |s| _ = s.annotate(&role_arn("web"))),
        ("drifted patch", |s| _ = s.annotate(&role_arn("team/WEB"))),
        ("drifted patch", |s| s.file().labels = pair("team", "a")),
        ("drifted patch", |s| s.file().annotations = pair("note", "a")),
        ("ok", |s| s.file().labels = pair(MANAGED_BY, "eksctl")),
        ("conflict", |s| _ = s.annotate(&role_arn("other"))),
        ("conflict", |s| _ = s.annotate("arn:aws:iam::999:role/team/web")),
        ("conflict patch", |s| {
            s.annotate(&role_arn("other")).request.override_existing = true
        }),
        ("ok", |s| s.file().attach_role = Some(arn("WEB"))),
        ("ok", |s| {
            s.iam(Observed::Unreadable(denied())).file().attach_role = Some(arn("web"))
        }),
        ("missing create+namespace", |s| {
            s.without_namespace().request.create_namespace = true
        }),
        ("missing create+namespace", |s| _ = s.without_namespace().file()),
    ]);
}

#[test]
fn skipped_comes_before_blocked() {
    check_statuses(&[
        ("skipped role-only", |s| s.iam(Observed::Absent).file().role_only = true),
        ("skipped pod-identity", |s| {
            _ = s.annotate("").iam(Observed::Absent).associate()
        }),
        ("ok", |s| _ = s.associate()),
        ("skipped existing-only", |s| s.delete().request.existing_only = true),
        ("unannotated patch", |s| s.annotate("").request.existing_only = true),
    ]);
}

#[test]
fn blocked_comes_before_ok() {
    check_statuses(&[
        ("blocked no-stack", |s| {
            (_, *s.stacks()) = (s.file().role_only, Vec::new())
        }),
        ("blocked stack-unusable", |s| s.stacks()[0].outputs.clear()),
        ("blocked stack-unusable", |s| {
            s.stacks()[0].status = StackStatus::new("DELETE_FAILED")
        }),
        ("blocked stack-unusable", |s| {
            s.stacks()[0].purpose = Purpose::ServiceAccount("../x".to_owned())
        }),
        ("ok", |s| {
            s.stacks()[0].status = StackStatus::new("UPDATE_ROLLBACK_FAILED")
        }),
        ("blocked stack-unusable", |s| {
            s.iam(Observed::Unreadable(denied())).stacks()[0].status = StackStatus::new("UPDATE_FAILED")
        }),
        ("blocked role-missing", |s| _ = s.iam(Observed::Absent)),
        ("blocked provider-missing", |s| {
            s.home().providers = Listing::Whole(Vec::new())
        }),
        ("blocked untrusted", |s| {
            _ = s.iam(Observed::Present(role("web", trusts("app/web", DEAD))))
        }),
        ("blocked untrusted", |s| {
            s.file().annotations = pair("eks.amazonaws.com/audience", "other")
        }),
        ("blocked namespace-missing", |s| _ = s.without_namespace()),
        ("blocked namespace-terminating", |s| {
            whole(&mut s.seen.cluster.namespaces)
                .get_mut("app")
                .unwrap()
                .is_terminating = true
        }),
    ]);
}

#[test]
fn what_cannot_be_read_or_judged_does_not_block() {
    check_statuses(&[
        ("missing create", |s| _ = s.delete().iam(Observed::Unreadable(denied()))),
        ("missing create", |s| s.delete().home().named_roles.clear()),
        ("missing create", |s| {
            s.delete().home().providers = Listing::Unreadable(denied())
        }),
        ("missing create", |s| {
            s.delete().seen.cluster.namespaces = Listing::Unreadable(denied())
        }),
        ("missing create", |s| {
            _ = s
                .delete()
                .iam(Observed::Present(role("web", serde_json::json!("junk"))))
        }),
    ]);
}

#[test]
fn a_trust_policy_alone_needs_confirming() {
    fn mapped(key: &str, role: &str) -> Listing<WebhookMap> {
        Listing::Whole(WebhookMap(vec![(key.to_owned(), role_arn(role))]))
    }
    check_statuses(&[
        ("ok", |s| _ = s.trusted_by(&["team/web"])),
        ("ok", |s| _ = s.trusted_by(&["other", "team/web"])),
        ("blocked unconfirmed", |s| _ = s.trusted_by(&["team/web"]).delete()),
        ("missing create", |s| _ = s.trusted_by(&["team/web"]).delete().select()),
        ("blocked ambiguous", |s| {
            _ = s.trusted_by(&["other", "team/web"]).delete().select()
        }),
        ("ok", |s| {
            s.trusted_by(&["team/web"]).annotate("").seen.cluster.webhook = mapped("*/web", "team/web")
        }),
        ("conflict", |s| {
            s.trusted_by(&["team/web"]).annotate("").select().seen.cluster.webhook = mapped("app/web", "other")
        }),
        ("blocked unconfirmed", |s| {
            s.trusted_by(&["team/web"]).annotate("").select().seen.cluster.webhook = Listing::Unreadable(denied())
        }),
    ]);
}

#[test]
fn only_what_eksctl_would_have_made_gets_its_label() {
    let cases: &[Case] = &[
        ("eksctl", |s| _ = s.delete()),
        ("eksctl", |s| s.delete().file().labels = pair(MANAGED_BY, "Helm")),
        ("", |s| _ = s.trusted_by(&["team/web"]).delete().select()),
        ("", |s| s.annotate("").file().labels = pair(MANAGED_BY, "eksctl")),
    ];
    check(cases, |item| {
        let (Write::Create { metadata, .. } | Write::Patch { metadata, .. }) = item.judgement.write.unwrap();
        metadata.labels.get(MANAGED_BY).cloned().unwrap_or_default()
    });
}

#[test]
fn owners() {
    let cases: &[Case] = &[
        ("None", |s| s.live().labels = pair(MANAGED_BY, "eksctl")),
        ("Some(Helm(None))", |s| s.live().labels = pair(MANAGED_BY, "Helm")),
        ("Some(FluxKustomization(\"apps\"))", |s| {
            s.live().labels = pair("kustomize.toolkit.fluxcd.io/name", "apps")
        }),
        ("Some(FluxHelmRelease(\"shop\"))", |s| {
            s.live().labels = pair("helm.toolkit.fluxcd.io/name", "shop")
        }),
        ("Some(ArgoCd(\"shop\"))", |s| {
            s.live().annotations = pair("argocd.argoproj.io/tracking-id", "shop:/ServiceAccount:app/web")
        }),
        ("Some(EksAddon)", |s| s.live().field_managers = vec!["eks".to_owned()]),
        ("Some(Operator(\"Kafka/main\"))", |s| {
            s.live().owner = Some("Kafka/main".to_owned())
        }),
    ];
    check(cases, |item| format!("{:?}", item.judgement.owner));
}

const DEPLOYED: &[&str] = &["Pod", "ReplicaSet", "Deployment"];

#[test]
fn restarts_are_for_pods_that_a_restart_would_help() {
    let cases: &[Case] = &[
        ("deployment/x", |s| _ = s.runs(DEPLOYED)),
        ("pod/x", |s| _ = s.runs(&["Pod"])),
        ("job/x", |s| _ = s.runs(&["Pod", "Job", "CronJob"])),
        ("rollout/x", |s| _ = s.runs(&["Pod", "ReplicaSet", "Rollout"])),
        ("", |s| _ = s.runs(DEPLOYED).inject("team/web")),
        ("deployment/x", |s| _ = s.runs(DEPLOYED).inject("other")),
        ("deployment/x", |s| {
            s.runs(DEPLOYED).inject("team/web").pod().created = second(99)
        }),
        ("deployment/x", |s| _ = s.runs(DEPLOYED).inject("team/web").delete()),
        ("", |s| s.runs(DEPLOYED).pod().has_pod_identity = true),
        ("", |s| s.runs(DEPLOYED).pod().containers[0].skipped = true),
        ("", |s| s.runs(DEPLOYED).pod().state = State::Terminating),
        ("", |s| {
            s.runs(DEPLOYED).inject("other").top().containers[0].role = RoleVariable::Value(role_arn("other"))
        }),
        ("", |s| s.runs(DEPLOYED).pod().containers[0].name = "sidecar".to_owned()),
        ("", |s| _ = s.runs(DEPLOYED).iam(Observed::Absent)),
        ("", |s| _ = s.runs(DEPLOYED).annotate(&role_arn("other"))),
    ];
    check(cases, |item| item.restart.into_iter().map(|it| it.reference).collect());
}

#[test]
fn rolling_needs_a_checked_role_and_spares_kube_system() {
    let roll = |change: fn(&mut Scene)| {
        let scene = Scene::new(|s| {
            s.runs(DEPLOYED).request.restart = true;
            change(s);
        });
        scene.item().restart[0].roll.map(|collection| collection.kind)
    };
    fn in_kube_system(s: &mut Scene) -> &mut Scene {
        s.stacks()[0].purpose = Purpose::ServiceAccount("kube-system/web".to_owned());
        s.seen.cluster.namespaces = Listing::Unreadable(denied());
        s.home().named_roles.clear();
        s.runs(&["Pod", "DaemonSet"]).pod().service_account.namespace = "kube-system".to_owned();
        s
    }
    assert_eq!(roll(|_| {}), Ok("Deployment"));
    assert_eq!(roll(|s| s.request.restart = false), Err(NotRolled::NotAsked));
    assert_eq!(
        roll(|s| _ = s
            .seen
            .cluster
            .workloads
            .insert(DEPLOYMENTS, Listing::Unreadable(denied()))),
        Err(NotRolled::TemplateUnread)
    );
    assert_eq!(roll(|s| s.top().state = State::Paused), Err(NotRolled::Paused));
    assert_eq!(roll(|s| _ = s.runs(&["Pod"])), Err(NotRolled::Kind));
    assert_eq!(
        roll(|s| _ = s.iam(Observed::Unreadable(denied()))),
        Err(NotRolled::RoleUnchecked)
    );
    assert_eq!(
        roll(|s| s.home().providers = Listing::Unreadable(denied())),
        Err(NotRolled::RoleUnchecked)
    );
    assert_eq!(roll(|s| _ = in_kube_system(s)), Err(NotRolled::KubeSystem));
    assert_eq!(
        roll(|s| in_kube_system(s).request.namespace = Some("kube-system".to_owned())),
        Ok("DaemonSet")
    );
}

fn keys() -> impl Strategy<Value = BTreeMap<String, String>> {
    let key = prop::sample::select(vec!["a", "b", "c", MANAGED_BY, ROLE_ANNOTATION]).prop_map(str::to_owned);
    prop::collection::btree_map(key, "|x|arn:aws:iam::123456789012:role/(team/)?(web|other)", 0..5)
}

proptest! {
    #![proptest_config(lab::seeded(1000))]

    #[test]
    fn a_repair_settles_at_once_and_leaves_foreign_keys(live in prop::option::of((keys(), keys())), filed in (keys(), keys()), force: bool) {
        let mut scene = Scene::new(|s| s.request.override_existing = force);
        let entry = scene.file();
        (entry.labels, entry.annotations) = filed.clone();
        match live.clone() {
            Some((labels, annotations)) => (scene.live().labels, scene.live().annotations) = (labels, annotations),
            None => _ = scene.delete(),
        }
        let first = scene.item().judgement;
        let Some(Write::Create { metadata, .. } | Write::Patch { metadata, .. }) = first.write else {
            prop_assert!(first.status == Status::Ok || (first.status == Status::Conflict && !force));
            return Ok(());
        };
        if live.is_some() {
            prop_assert!(metadata.labels.keys().all(|key| key != MANAGED_BY && filed.0.contains_key(key)));
            prop_assert!(metadata.annotations.keys().all(|key| key == ROLE_ANNOTATION || filed.1.contains_key(key)));
        }
        scene.live().labels.extend(metadata.labels);
        scene.live().annotations.extend(metadata.annotations);
        let second = scene.item().judgement;
        prop_assert_eq!((second.status, second.write), (Status::Ok, None));
    }
}
