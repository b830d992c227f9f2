//! Every verdict, reason and hold, and the properties that make deletion safe.

mod scene;

use common::kubernetes::accounts::WebhookMap;
use common::kubernetes::workloads::{RoleVariable, State};
use lab::{DEAD, KOPS, PROD, REGION, STAGING, role_arn, trusts, trusts_ec2};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use self::scene::{Edit, Scene, account, arn, days_ago, denied, issuer, open};
use super::*;

fn check(cases: &[(&str, Edit)]) {
    for (index, (expected, edit)) in cases.iter().enumerate() {
        let mut scene = Scene::new();
        edit(&mut scene);
        assert_eq!(scene.outcome(), *expected, "case {index}");
    }
}

/// Every way to use the role, none of them through the ServiceAccount that it trusts.
const USES: &[Edit] = &[
    |s| _ = s.service_account("other/x", &role_arn("team/web")),
    |s| _ = s.service_account("other/x", &format!(" {}\n", role_arn("WEB"))),
    |s| _ = s.service_account("other/x", "web"),
    |s| _ = s.workload("other/x", RoleVariable::Value(role_arn("web")), State::Active),
    |s| _ = s.workload("other/x", RoleVariable::Value(role_arn("web")), State::History),
    |s| s.cluster().webhook = Ok(WebhookMap(vec![("*/x".to_owned(), role_arn("web"))])),
    |s| s.cluster().pod_identities = Ok(vec![PodIdentity { account: account("other/x"), roles: vec![arn()] }]),
    |s| s.cluster().addons = Ok(vec![Addon { name: "x".to_owned(), role: Some(arn()) }]),
];

/// Every read, failing. It then shows nothing of what it would have shown.
const FAILURES: &[Edit] = &[
    |s| s.cluster().accounts = denied(),
    |s| s.cluster().namespaces = denied(),
    |s| s.cluster().workloads = vec![denied()],
    |s| s.cluster().webhook = denied(),
    |s| s.cluster().pod_identities = denied(),
    |s| s.cluster().addons = denied(),
    |s| _ = s.seen.stacks.insert(REGION.to_owned(), denied()),
    |s| _ = s.seen.details.insert(arn().key(), denied().into()),
    |s| s.seen.providers = denied(),
    |s| _ = s.seen.regions.insert(REGION.to_owned(), denied()),
    |s| _ = s.seen.lived_here.insert(issuer(DEAD), denied()),
    |s| _ = s.seen.holders.insert(arn().key(), denied()),
    |s| s.seen.unidentified.extend(s.seen.clusters.pop().and(denied::<()>().err())),
];

#[test]
fn in_use() {
    for edit in USES {
        let mut scene = Scene::new();
        edit(scene.trust(&[open(None)]));
        assert_eq!(scene.outcome(), "used");
    }
    check(&[
        ("used", |s| s.service_account("app/web", &role_arn("team/web")).cluster().workloads = vec![denied()]),
        ("trust-broken", |s| _ = s.service_account("app/renamed", &role_arn("team/web"))),
        ("trust-broken", |s| s.service_account("app/web", &role_arn("team/web")).seen.providers = Ok(Vec::new())),
        ("serviceaccount-gone", |s| _ = s.service_account("other/x", "arn:aws:iam::999:role/team/web")),
    ]);
}

#[test]
fn restorable() {
    check(&[
        ("declared", |s| _ = s.file(&["app/web"])),
        ("declared", |s| _ = s.without_stack().file(&["app/web"])),
        ("declared", |s| _ = s.trust(&[trusts("app/web", DEAD)]).vouch(DEAD).file(&["app/web"])),
        ("declared", |s| s.file(&[]).roles = vec![arn().without_path()]),
        ("declared", |s| s.as_addon().file(&[]).addons = vec!["ebs".to_owned()]),
        ("declared", |s| _ = s.on_kops("app/web").file(&["app/web"])),
        ("declared", |s| s.without_stack().file(&[]).role_names = vec!["WEB".to_owned()]),
        ("wanted", |s| _ = s.runs_as("app/web")),
        ("wanted", |s| _ = s.on_kops("app/web").read_twin().runs_as("app/web")),
        ("unannotated", |s| _ = s.service_account("app/web", "")),
        ("unannotated", |s| _ = s.service_account("app/web", "${ROLE}")),
        ("unannotated", |s| _ = s.service_account("app/web", "").trust(&[trusts("app/web", PROD), trusts_ec2()])),
        ("unannotated", |s| _ = s.on_kops("app/web").service_account("app/web", "").runs_as("app/web").file(&[])),
        ("unannotated", |s| _ = s.on_kops("kube-system/dns").service_account("kube-system/dns", "").file(&[])),
    ]);
}

#[test]
fn unknown() {
    for failure in &FAILURES[..8] {
        let mut scene = Scene::new();
        failure(&mut scene);
        assert_eq!((scene.outcome().as_str(), scene.plan().gaps.len()), ("incomplete", 1));
    }
    fn github() -> serde_json::Value {
        json!({"Effect": "Allow", "Action": "sts:*", "Principal": {"Federated": "arn:aws:iam::1:oidc-provider/token.actions.githubusercontent.com"}})
    }
    check(&[
        ("incomplete", |s| {
            _ = s.service_account("app/web", "other").workload("app/web", RoleVariable::Indirect, State::Active)
        }),
        ("incomplete", |s| _ = s.without_stack().name_it().seen.holders.insert(arn().key(), denied())),
        ("incomplete", |s| s.trust(&[trusts("app/web", DEAD)]).vouch(DEAD).seen.regions.clear()),
        ("other-principal", |s| _ = s.trust(&[trusts("app/web", PROD), trusts_ec2()])),
        ("other-principal", |s| _ = s.trust(&[trusts("app/web", PROD), github()])),
        ("out of scope", |s| _ = s.without_stack().trust(&[github()]).vouch("token.actions.githubusercontent.com")),
        ("unread-cluster", |s| _ = s.trust(&[trusts("app/web", PROD), trusts("app/web", STAGING)])),
        ("unread-cluster", |s| _ = s.trust(&[trusts("app/web", STAGING)]).vouch(STAGING)),
        ("unread-cluster", |s| {
            _ = s.trust(&[trusts(
                "app/web",
                &STAGING.replace("oidc.eks.us-west-2.amazonaws.com", "oidc-eks.us-west-2.api.aws"),
            )])
        }),
        ("unread-cluster", |s| {
            _ = s.trust(&[trusts("app/web", DEAD)]).vouch(DEAD).change_stack(|it| it.cluster = "staging".to_owned())
        }),
        ("foreign-issuer", |s| _ = s.trust(&[trusts("app/web", DEAD)])),
        ("foreign-issuer", |s| s.trust(&[trusts("app/web", KOPS)]).seen.providers = Ok(Vec::new())),
        ("wildcard-trust", |s| _ = s.trust(&[open(Some("app:*"))]).service_account("app/web", "")),
        ("wildcard-trust", |s| _ = s.trust(&[open(None)])),
        ("wildcard-trust", |s| s.as_addon().cluster().addons = Ok(vec![Addon { name: "ebs".to_owned(), role: None }])),
        ("unsupported-trust", |s| _ = s.trust(&[trusts("app/*", PROD)])),
        ("unsupported-trust", |s| _ = s.trust(&[trusts("app/web", PROD), json!("junk")])),
        ("unsupported-trust", |s| _ = s.trust(&[])),
    ]);
}

#[test]
fn orphaned() {
    check(&[
        ("serviceaccount-gone", |_| {}),
        ("serviceaccount-gone", |s| _ = s.trust(&[open(Some("app:web"))])),
        ("serviceaccount-gone", |s| _ = s.trust(&[trusts("app/web", PROD), trusts("app/web", STAGING)]).read_staging()),
        ("serviceaccount-gone", |s| _ = s.workload("app/web", RoleVariable::Unset, State::History).file(&[])),
        ("serviceaccount-gone", |s| _ = s.on_kops("app/web").namespace("app").file(&[])),
        ("superseded", |s| _ = s.service_account("app/web", &role_arn("other")).file(&[])),
        ("not-declared", |s| _ = s.on_kops("app/web").service_account("app/web", "").file(&[])),
        ("addon-gone", |s| _ = s.as_addon().name_it()),
        ("cluster-gone", |s| _ = s.trust(&[trusts("app/web", DEAD)]).vouch(DEAD)),
        ("cluster-gone", |s| _ = s.trust(&[trusts("app/web", KOPS)]).vouch(KOPS)),
        ("cluster-gone", |s| s.trust(&[trusts("app/web", DEAD)]).seen.providers = Ok(Vec::new())),
        ("cluster-gone", |s| {
            _ = s.trust(&[trusts("app/web", DEAD)]).seen.lived_here.insert(issuer(DEAD), Ok(Some(Proof::ProviderTag)))
        }),
    ]);
}

const HOLDS: &[(&str, Edit)] = &[
    ("serviceaccount-gone keep-tag", |s| _ = s.details().tags.insert(KEEP_TAG.to_uppercase(), String::new())),
    ("serviceaccount-gone system", |s| _ = s.trust(&[trusts("kube-system/aws-node", PROD)])),
    ("serviceaccount-gone recently-used", |s| s.details().last_used = Some(days_ago(89))),
    ("serviceaccount-gone too-new", |s| s.details().role.created = days_ago(89)),
    ("serviceaccount-gone foreign-stack", |s| {
        _ = s
            .without_stack()
            .seen
            .holders
            .insert(arn().key(), Ok(Some(Holder { stack: "cdk".to_owned(), region: REGION.to_owned() })))
    }),
    ("serviceaccount-gone incomplete", |s| s.read_staging().cluster().accounts = denied()),
    ("serviceaccount-gone no-owner", |s| _ = s.without_stack()),
    ("serviceaccount-gone no-owner", |s| {
        _ = s.on_kops("app/web").details().tags.remove("service-account.kops.k8s.io/name")
    }),
    ("serviceaccount-gone unconfirmed", |s| _ = s.namespace("app")),
    ("serviceaccount-gone unconfirmed", |s| s.namespace("app").file(&[]).cluster = "staging".to_owned()),
    ("serviceaccount-gone unconfirmed", |s| _ = s.on_kops("kube-system/dns").namespace("kube-system").file(&[])),
    ("superseded unconfirmed", |s| _ = s.service_account("app/web", &role_arn("other"))),
    ("superseded unconfirmed", |s| _ = s.service_account("app/web", "CHANGEME").file(&[])),
    ("addon-gone unconfirmed", |s| _ = s.as_addon().file(&[])),
    ("cluster-gone unconfirmed", |s| _ = s.trust(&[trusts("app/web", DEAD)]).vouch(DEAD).runs_as("app/web")),
];

#[test]
fn naming_a_role_lifts_two_holds_and_no_other() {
    check(HOLDS);
    check(&[("serviceaccount-gone", |s| s.details().last_used = Some(days_ago(91)))]);
    for (outcome, edit) in HOLDS {
        let mut scene = Scene::new();
        edit(scene.name_it());
        assert_eq!(
            scene.is_deletable(),
            outcome.ends_with("no-owner") || outcome.ends_with("unconfirmed"),
            "{outcome}"
        );
    }
}

#[test]
fn leave_to_delete_takes_two_readings() {
    let (orphan, mut used) = (Scene::new(), Scene::new());
    USES[0](&mut used);
    let leave = |first: &Scene, second: &Scene| first.plan().recheck(&second.request, &second.seen, days_ago(0));
    assert_eq!([leave(&orphan, &orphan).len(), leave(&orphan, &used).len(), leave(&used, &orphan).len()], [1, 0, 0]);

    let voided = |edit: Edit| {
        let mut later = Scene::new();
        edit(&mut later);
        leave(&orphan, &orphan)[0].voided_by(later.details())
    };
    assert_eq!(voided(|s| _ = s.details().tags.insert("team".to_owned(), "a".to_owned())), None);
    assert_eq!(voided(|s| s.details().role.id.push('2')), Some(Change::Id));
    assert_eq!(voided(|s| _ = s.trust(&[trusts("app/new", PROD)])), Some(Change::Trust));
    assert_eq!(voided(|s| s.details().last_used = Some(days_ago(0))), Some(Change::LastUse));
    assert_eq!(voided(HOLDS[0].1), Some(Change::KeepTag));
}

const CIRCUMSTANCES: &[Edit] = &[
    |s| _ = s.on_kops("app/web"),
    |s| _ = s.as_addon(),
    |s| _ = s.trust(&[trusts("app/web", DEAD)]),
    |s| _ = s.trust(&[trusts("app/web", PROD), trusts("app/web", STAGING)]),
    |s| _ = s.trust(&[trusts("app/web", PROD), trusts("app/api", DEAD)]),
    |s| _ = s.change_stack(|stack| stack.cluster = "staging".to_owned()),
    |s| _ = s.without_stack(),
    |s| _ = s.vouch(DEAD),
    |s| _ = s.seen.lived_here.insert(issuer(DEAD), Ok(Some(Proof::ProviderTag))),
    |s| s.seen.providers = Ok(Vec::new()),
    |s| _ = s.name_it(),
    |s| _ = s.file(&[]),
    |s| _ = s.file(&["app/web"]),
    |s| _ = s.read_staging(),
    |s| _ = s.namespace("app"),
    |s| _ = s.runs_as("app/web"),
    |s| _ = s.service_account("app/web", ""),
    |s| _ = s.service_account("app/web", "other"),
    HOLDS[0].1,
    HOLDS[2].1,
    HOLDS[4].1,
];

fn scenes() -> impl Strategy<Value = Scene> {
    (subsequence(CIRCUMSTANCES, 0..7), prop::option::weighted(0.3, select(USES))).prop_map(|(edits, usage)| {
        let mut scene = Scene::new();
        edits.into_iter().chain(usage).for_each(|edit| edit(&mut scene));
        scene
    })
}

proptest! {
    #![proptest_config(lab::seeded(3000))]

    #[test]
    fn no_failed_read_makes_a_role_deletable(mut scene in scenes(), failures in subsequence(FAILURES, 1..4)) {
        for failure in failures {
            let before = scene.is_deletable();
            failure(&mut scene);
            prop_assert!(before || !scene.is_deletable());
        }
    }

    #[test]
    fn any_use_keeps_a_role(mut scene in scenes(), usage in select(USES)) {
        usage(&mut scene);
        prop_assert!(!scene.is_deletable());
    }
}
