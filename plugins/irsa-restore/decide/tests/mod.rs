//! Each case is one change from a healthy ServiceAccount.

mod restarts;
mod scene;

use std::collections::BTreeMap;

use common::inventory::*;
use common::observed::Observed;
use common::service_account::{ROLE_ANNOTATION, ServiceAccountName};
use lab::{DEAD, PROD, role_arn, trusts};
use proptest::prelude::*;
use proptest::strategy::Strategy as _;

use self::scene::*;
use super::*;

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
fn role_only_is_never_written_but_is_checked() {
    check_statuses(&[
        ("skipped role-only", |s| s.delete().file().role_only = true),
        ("skipped role-only", |s| s.runs(DEPLOYED).file().role_only = true),
        ("blocked role-only", |s| {
            s.runs(DEPLOYED).annotate("${ROLE}").file().role_only = true
        }),
        ("blocked role-only", |s| {
            s.runs(&["Pod"]).inject("team/web").delete().file().role_only = true
        }),
        ("blocked role-missing", |s| {
            s.iam(Observed::Absent).file().role_only = true
        }),
        ("blocked role-only", |s| {
            s.annotate("").runs(DEPLOYED).file().role_only = true
        }),
        ("blocked role-only", |s| {
            s.delete().runs(DEPLOYED).without_pods().file().role_only = true
        }),
        ("skipped role-only", |s| {
            s.annotate("").runs(DEPLOYED).associate().file().role_only = true
        }),
        ("skipped role-only", |s| {
            let mut hidden = lab::webhook::with_role(template(), "");
            hidden["spec"]["containers"][0]["env"][0] = serde_json::json!({"name": "AWS_ROLE_ARN", "valueFrom": {}});
            s.annotate("")
                .runs(DEPLOYED)
                .set_template(hidden.clone())
                .set_pod(hidden)
                .file()
                .role_only = true;
        }),
    ]);
}

#[test]
fn pod_identity_wins() {
    check_statuses(&[
        ("blocked role-missing", |s| {
            s.runs(DEPLOYED)
                .associate_with("gone")
                .home()
                .named_roles
                .insert(arn("gone").key(), Observed::Absent);
        }),
        ("blocked untrusted", |s| _ = s.runs(DEPLOYED).associate_with("team/web")),
        ("ok", |s| _ = s.associate_with("team/web")),
        ("skipped pod-identity", |s| {
            _ = s.annotate("").iam(Observed::Absent).associate()
        }),
        ("blocked role-missing", |s| {
            _ = s.annotate("").iam(Observed::Absent).associate_with("web")
        }),
        ("skipped pod-identity", |s| {
            _ = s.iam(Observed::Absent).associate_with("other")
        }),
        ("skipped pod-identity", |s| {
            _ = s
                .iam(Observed::Present(role("web", trusts("app/web", DEAD))))
                .associate()
        }),
        ("skipped pod-identity", |s| _ = s.delete().associate().select()),
        ("blocked unconfirmed", |s| _ = s.delete().associate().runs(DEPLOYED)),
        ("missing create", |s| _ = s.delete().associate().runs(DEPLOYED).select()),
        ("ok", |s| _ = s.associate()),
    ]);
}

#[test]
fn a_conflict_says_whether_the_current_role_works() {
    fn with_other(s: &mut Scene, found: Observed<Role>) {
        s.annotate(&role_arn("other"))
            .home()
            .named_roles
            .insert(arn("other").key(), found);
    }
    let cases: &[Case] = &[
        ("Some(Works)", |s| {
            with_other(s, Observed::Present(role("other", trusts("app/web", PROD))))
        }),
        ("Some(Fails(Missing))", |s| with_other(s, Observed::Absent)),
        ("Some(Unchecked)", |s| {
            _ = s.annotate("arn:aws:iam::999999999999:role/web")
        }),
        ("Some(NoArn)", |s| _ = s.annotate("${ROLE}")),
    ];
    check(cases, |item| format!("{:?}", item.judgement.current_role_state));
}

#[test]
fn existing_only_creates_nothing() {
    check_statuses(&[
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
            whole(&mut s.seen.readings.cluster.namespaces)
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
            s.delete().seen.readings.cluster.namespaces = Listing::Unreadable(denied())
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
        ("ok", |s| {
            _ = s
                .trusted_by(&["team/web"])
                .annotate("")
                .runs(DEPLOYED)
                .brings("team/web")
        }),
        // The policy has a typing mistake, and the ServiceAccount that it names was never meant to exist.
        ("blocked unconfirmed", |s| {
            let annotated = s.live().clone();
            let accounts = whole(
                &mut s
                    .trusted_by(&["team/web"])
                    .without_namespace()
                    .seen
                    .readings
                    .cluster
                    .service_accounts,
            );
            accounts.insert(ServiceAccountName::parse("apps/web").unwrap(), annotated);
        }),
        ("blocked unconfirmed", |s| _ = s.trusted_by(&["team/web"]).delete()),
        ("missing create", |s| _ = s.trusted_by(&["team/web"]).delete().select()),
        ("blocked ambiguous", |s| {
            _ = s.trusted_by(&["other", "team/web"]).delete().select()
        }),
        ("ok", |s| {
            _ = s
                .trusted_by(&["team/web"])
                .annotate("")
                .off_eks(mapped("*/web", "team/web"))
        }),
        ("conflict", |s| {
            _ = s
                .trusted_by(&["team/web"])
                .annotate("")
                .select()
                .off_eks(mapped("app/web", "other"))
        }),
        // EKS's own webhook has no ConfigMap, so this one is a tenant's.
        ("unannotated patch", |s| {
            s.trusted_by(&["team/web"])
                .annotate("")
                .select()
                .seen
                .readings
                .cluster
                .webhook = mapped("app/web", "other")
        }),
        ("blocked unconfirmed", |s| {
            _ = s
                .trusted_by(&["team/web"])
                .annotate("")
                .select()
                .off_eks(Listing::Unreadable(denied()))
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

fn keys() -> impl proptest::strategy::Strategy<Value = BTreeMap<String, String>> {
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
