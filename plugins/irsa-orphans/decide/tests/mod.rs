//! Every verdict, reason and hold, and the properties that make deletion safe.

mod permission;
mod scene;

use common::inventory::{Addon, Association, Listing, PODS, Purpose, RoleVariable, State, WebhookMap};
use common::observed::{Kind, Observed};
use lab::{DEAD, KOPS, PROD, REGION, STAGING, role_arn, trusts, trusts_ec2};
use serde_json::{Value, json};

use self::scene::*;
use super::*;

fn check(cases: &[(&str, Edit)]) {
    for (index, (expected, edit)) in cases.iter().enumerate() {
        let mut scene = Scene::new();
        edit(&mut scene);
        assert_eq!(scene.outcome(), *expected, "case {index}");
    }
}

fn association(service_account: &str, role: &str) -> Listing<Vec<Association>> {
    let roles = Listing::Whole(RoleArn::parse(&role_arn(role)).into_iter().collect());
    Listing::Whole(vec![Association::new(name(service_account), roles)])
}

/// Every way to use the role, none of them through the ServiceAccount that it trusts.
const USES: &[Edit] = &[
    |s| _ = s.service_account("other/x", &role_arn("team/web")),
    |s| _ = s.service_account("other/x", &format!(" {}\n", role_arn("WEB"))),
    |s| _ = s.service_account("other/x", "web"),
    |s| _ = s.workload("other/x", RoleVariable::Value(role_arn("web")), State::Active),
    |s| _ = s.workload("other/x", RoleVariable::Value(role_arn("web")), State::History),
    |s| s.cluster().webhook = Listing::Whole(WebhookMap(vec![("*/x".to_owned(), role_arn("web"))])),
    |s| s.cluster().associations = association("other/x", "web"),
    |s| s.cluster().addons = Listing::Whole(vec![Addon::new("x", Some(arn()))]),
];

/// Every read, failing. It then shows nothing of what it would have shown.
const FAILURES: &[Edit] = &[
    |s| s.cluster().service_accounts = denied(),
    |s| s.cluster().namespaces = denied(),
    |s| _ = s.cluster().workloads.insert(PODS, denied()),
    |s| s.cluster().webhook = denied(),
    |s| s.cluster().associations = denied(),
    |s| s.cluster().addons = denied(),
    |s| _ = s.home().stacks.insert(REGION.to_owned(), denied()),
    |s| {
        _ = s
            .home()
            .role_details
            .insert(arn().key(), Observed::Unreadable(denial()))
    },
    |s| s.home().providers = denied(),
    |s| _ = s.home().eks_clusters.insert(REGION.to_owned(), denied()),
    |s| _ = s.seen.proofs.insert(issuer(DEAD), Observed::Unreadable(denial())),
    |s| _ = s.seen.other_stacks.insert(arn().key(), Observed::Unreadable(denial())),
    |s| _ = s.searched(Listing::Unreadable(Failure::new("x", Kind::Unavailable, "no"))),
    |s| {
        s.seen
            .unidentified
            .extend(s.seen.inventory.clusters.pop().map(|_| denial()))
    },
];

#[test]
fn in_use() {
    for edit in USES {
        let mut scene = Scene::new();
        edit(scene.trust(&[open(None, PROD)]));
        assert_eq!(scene.outcome(), "used");
    }
    check(&[
        ("used", |s| {
            FAILURES[2](s.service_account("app/web", &role_arn("team/web")))
        }),
        ("trust-broken", |s| {
            _ = s.service_account("app/renamed", &role_arn("team/web"))
        }),
        ("trust-broken", |s| {
            s.service_account("app/web", "web").home().providers = Listing::Whole(Vec::new())
        }),
        ("serviceaccount-gone", |s| {
            _ = s.service_account("other/x", "arn:aws:iam::999:role/team/web")
        }),
    ]);
}

#[test]
fn a_role_is_idle_while_nothing_runs_as_its_serviceaccounts() {
    let mut scene = Scene::new();
    assert!(scene.service_account("app/web", "web").plan().items[0].is_idle);
    assert!(scope::roles_wanting_details(&scene.request, &scene.seen).is_empty());
    scene.name_it().home().role_details.clear();
    assert_eq!(scope::roles_wanting_details(&scene.request, &scene.seen).len(), 1);
    assert!(!scene.runs_as("app/web").plan().items[0].is_idle);
}

#[test]
fn scope() {
    fn of_no_cluster(scene: &mut Scene) -> &mut Scene {
        scene.request.all_clusters = false;
        scene.trust(&[trusts_ec2()])
    }
    check(&[
        ("out of scope", |s| _ = of_no_cluster(s).without_stack()),
        ("used", |s| USES[6](of_no_cluster(s).without_stack())),
        ("used", |s| USES[7](of_no_cluster(s).without_stack())),
        ("other-principal", |s| {
            _ = of_no_cluster(s).change_stack(|it| it.purpose = Purpose::Addon("ebs".to_owned()))
        }),
        ("out of scope", |s| _ = s.exclude("WEB")),
        ("out of scope", |s| _ = s.exclude(&role_arn("team/web"))),
        ("out of scope", |s| _ = s.exclude(&role_arn("web"))),
        ("out of scope", |s| _ = s.without_stack().exclude("App/*")),
        ("out of scope", |s| {
            _ = s.trust(&[trusts("other/x", PROD)]).exclude("app/web")
        }),
        ("serviceaccount-gone", |s| _ = s.exclude("app")),
    ]);
    assert_eq!(Scene::new().exclude("app,app/*").plan().idle_exclusions, ["app"]);
}

#[test]
fn restorable() {
    check(&[
        ("declared", |s| _ = s.file(&["app/web"])),
        ("declared", |s| _ = s.without_stack().file(&["app/web"])),
        ("declared", |s| {
            _ = s.trust(&[trusts("app/web", DEAD)]).vouch(DEAD).file(&["app/web"])
        }),
        ("declared", |s| s.file(&[]).roles = vec![arn().without_path()]),
        ("declared", |s| s.as_addon().file(&[]).addons = vec!["ebs".to_owned()]),
        ("declared", |s| _ = s.on_kops("app/web").file(&["app/web"])),
        ("declared", |s| _ = s.on_kops("team-*/app").file(&["team-*/app"])),
        ("declared", |s| {
            s.without_stack().file(&[]).role_names = vec!["WEB".to_owned()]
        }),
        ("wanted", |s| _ = s.runs_as("app/web")),
        ("wanted", |s| {
            _ = s.on_kops("app/web").read("twin", KOPS).runs_as("app/web")
        }),
        ("unannotated", |s| _ = s.service_account("app/web", "")),
        ("unannotated", |s| {
            _ = s.service_account("app/web", "CHANGEME").file(&[])
        }),
        ("unannotated", |s| _ = s.service_account("app/web", "${ROLE}")),
        ("unannotated", |s| {
            _ = s
                .service_account("app/web", "")
                .trust(&[trusts("app/web", PROD), trusts_ec2()])
        }),
        ("unannotated", |s| {
            _ = s
                .on_kops("app/web")
                .service_account("app/web", "")
                .runs_as("app/web")
                .file(&[])
        }),
        ("unannotated", |s| {
            _ = s
                .on_kops("kube-system/dns")
                .service_account("kube-system/dns", "")
                .file(&[])
        }),
    ]);
}

fn github() -> Value {
    let provider = "arn:aws:iam::1:oidc-provider/token.actions.githubusercontent.com";
    json!({"Effect": "Allow", "Action": "sts:*", "Principal": {"Federated": provider}})
}

/// Trusts `app/web`, and lets `principal` assume it, under an operator on the caller's ARN.
fn also<'a>(scene: &'a mut Scene, principal: &str, condition: Option<(&str, &str)>) -> &'a mut Scene {
    let condition = condition.map_or(
        json!({}),
        |(operator, role)| json!({operator: {"aws:PrincipalArn": role_arn(role)}}),
    );
    let statement =
        json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": principal}, "Condition": condition});
    scene.trust(&[trusts("app/web", PROD), statement])
}

#[test]
fn unknown() {
    for failure in &FAILURES[..8] {
        let mut scene = Scene::new();
        failure(&mut scene);
        assert_eq!((scene.outcome().as_str(), scene.plan().gaps.len()), ("incomplete", 1));
    }
    check(&[
        ("incomplete", |s| {
            _ = s
                .successor("app/web")
                .workload("app/web", RoleVariable::Indirect, State::Active)
        }),
        ("incomplete", |s| FAILURES[11](s.without_stack().name_it())),
        ("incomplete", |s| {
            s.of_dead_cluster().vouch(DEAD).home().eks_clusters.clear()
        }),
        ("other-principal", |s| {
            _ = s.trust(&[trusts("app/web", PROD), trusts_ec2()])
        }),
        ("other-principal", |s| _ = s.trust(&[trusts("app/web", PROD), github()])),
        ("other-principal", |s| _ = also(s, &role_arn("other"), None)),
        ("other-principal", |s| _ = also(s, "*", Some(("ArnLike", "team/web*")))),
        ("other-principal", |s| {
            _ = also(s, "*", Some(("ArnNotLike", "team/web")))
        }),
        ("other-principal", |s| {
            _ = also(s, "*", Some(("ArnLikeIfExists", "team/web")))
        }),
        ("out of scope", |s| {
            _ = s
                .without_stack()
                .trust(&[github()])
                .vouch("token.actions.githubusercontent.com")
        }),
        ("unread-cluster", |s| {
            _ = s.trust(&[trusts("app/web", PROD), trusts("app/web", STAGING)])
        }),
        ("unread-cluster", |s| {
            _ = s.trust(&[trusts("app/web", STAGING)]).vouch(STAGING)
        }),
        ("unread-cluster", |s| {
            let dual_stack = STAGING.replace("oidc.eks.us-west-2.amazonaws.com", "oidc-eks.us-west-2.api.aws");
            s.trust(&[trusts("app/web", &dual_stack)]);
        }),
        ("unread-cluster", |s| {
            _ = s
                .of_dead_cluster()
                .vouch(DEAD)
                .change_stack(|it| it.cluster = "staging".to_owned())
        }),
        ("unread-cluster", |s| {
            _ = s.of_dead_cluster().vouch(DEAD).cluster_without_issuer()
        }),
        ("foreign-issuer", |s| _ = s.trust(&[trusts("app/web", DEAD)])),
        ("foreign-issuer", |s| {
            s.trust(&[trusts("app/web", KOPS)]).home().providers = Listing::Whole(Vec::new())
        }),
        ("wildcard-trust", |s| {
            _ = s.trust(&[open(Some("app:*"), PROD)]).service_account("app/web", "")
        }),
        ("wildcard-trust", |s| _ = s.trust(&[open(None, PROD)])),
        ("wildcard-trust", |s| {
            s.as_addon().cluster().addons = Listing::Whole(vec![Addon::new("ebs", None)])
        }),
        ("wildcard-trust", |s| _ = s.on_kops("team-*/app")),
        ("wildcard-trust", |s| {
            _ = s.on_kops("team-*/app").service_account("team-a/app", "").file(&[])
        }),
        ("wildcard-trust", |s| {
            _ = s.on_kops("team-*/app").runs_as("team-a/app").file(&[])
        }),
        ("unsupported-trust", |s| _ = s.trust(&[trusts("app/*", PROD)])),
        ("unsupported-trust", |s| {
            _ = s.trust(&[trusts("app/web", PROD), json!("junk")])
        }),
        ("unsupported-trust", |s| _ = s.trust(&[])),
    ]);
}

#[test]
fn orphaned() {
    check(&[
        ("serviceaccount-gone", |_| {}),
        ("serviceaccount-gone", |s| _ = s.trust(&[open(Some("app:web"), PROD)])),
        ("serviceaccount-gone", |s| {
            s.trust(&[trusts("app/web", PROD), trusts("app/web", STAGING)])
                .read("staging", STAGING);
        }),
        ("serviceaccount-gone", |s| {
            s.workload("app/web", RoleVariable::Unset, State::History);
            s.file(&[]);
        }),
        ("serviceaccount-gone", |s| {
            _ = s.on_kops("app/web").namespace("app").file(&[])
        }),
        ("serviceaccount-gone", |s| _ = also(s, &role_arn("team/web"), None)),
        ("serviceaccount-gone", |s| {
            _ = also(s, "*", Some(("ArnLike", "team/web")))
        }),
        ("serviceaccount-gone", |s| {
            _ = s.home().stacks.insert("me-south-1".to_owned(), denied())
        }),
        ("serviceaccount-gone", |s| {
            s.mentioned_in_config_map().request.ignore_mentions = true
        }),
        ("serviceaccount-gone", |s| {
            _ = s.change_stack(|stack| stack.changed = days_ago(501))
        }),
        ("superseded", |s| _ = s.successor("app/web").file(&[])),
        ("not-declared", |s| {
            _ = s.on_kops("app/web").service_account("app/web", "").file(&[])
        }),
        ("not-declared", |s| {
            _ = s.on_kops("team-*/app").service_account("team-a/other", "").file(&[])
        }),
        ("addon-gone", |s| _ = s.as_addon().name_it()),
        ("cluster-gone", |s| _ = s.of_dead_cluster().vouch(DEAD)),
        ("cluster-gone", |s| {
            _ = s.of_dead_cluster().trust(&[trusts("app/web", KOPS)]).vouch(KOPS)
        }),
        ("cluster-gone", |s| {
            s.of_dead_cluster().home().providers = Listing::Whole(Vec::new())
        }),
        ("cluster-gone", |s| {
            _ = s
                .of_dead_cluster()
                .seen
                .proofs
                .insert(issuer(DEAD), Observed::Present(Proof::ProviderTag))
        }),
    ]);
}

const HOLDS: &[(&str, Edit)] = &[
    ("serviceaccount-gone keep-tag", |s| {
        _ = s.details().tags.insert(KEEP_TAG.to_uppercase(), String::new())
    }),
    ("serviceaccount-gone system", |s| {
        _ = s.trust(&[trusts("kube-system/aws-node", PROD)])
    }),
    ("serviceaccount-gone recently-used", |s| {
        s.details().last_used = Some(days_ago(89))
    }),
    ("serviceaccount-gone too-new", |s| {
        s.details().role.created = days_ago(89)
    }),
    ("serviceaccount-gone foreign-stack", |s| {
        _ = s.without_stack().in_other_stack("cdk")
    }),
    ("serviceaccount-gone foreign-stack", |s| {
        _ = s.change_stack(|it| it.changed = days_ago(502)).in_other_stack("cdk")
    }),
    ("serviceaccount-gone mentioned", |s| _ = s.mentioned_in_config_map()),
    ("serviceaccount-gone mentioned", |s| {
        s.workload("other/x", RoleVariable::Unset, State::History).mentions = mention_of_the_role();
    }),
    ("serviceaccount-gone incomplete", |s| {
        s.read("staging", STAGING).cluster().service_accounts = denied()
    }),
    ("serviceaccount-gone incomplete", FAILURES[12]),
    ("serviceaccount-gone incomplete", |s| s.seen.searches.0.clear()),
    ("serviceaccount-gone no-owner", |s| _ = s.without_stack()),
    ("serviceaccount-gone no-owner", |s| {
        _ = s.change_stack(|it| it.changed = days_ago(502)).in_other_stack("stack")
    }),
    ("serviceaccount-gone no-owner", |s| {
        _ = s
            .on_kops("app/web")
            .details()
            .tags
            .remove("service-account.kops.k8s.io/name")
    }),
    ("serviceaccount-gone unconfirmed", |s| _ = s.namespace("app")),
    ("serviceaccount-gone unconfirmed", |s| {
        s.namespace("app").file(&[]).cluster = "staging".to_owned()
    }),
    ("serviceaccount-gone unconfirmed", |s| {
        _ = s.on_kops("kube-system/dns").namespace("kube-system").file(&[])
    }),
    ("serviceaccount-gone unconfirmed", |s| {
        s.trust(&[trusts("kube-system/vpc-resource-controller", PROD)])
            .namespace("kube-system")
            .file(&[]);
    }),
    ("superseded unconfirmed", |s| _ = s.successor("app/web")),
    ("superseded unconfirmed", |s| _ = s.successor("app/other").file(&[])),
    ("superseded unconfirmed", |s| {
        _ = s
            .service_account("app/web", "arn:aws:iam::999999999999:role/far")
            .file(&[])
    }),
    ("superseded unconfirmed", |s| {
        s.successor("app/web").cluster().associations = association("app/web", "other");
        s.file(&[]);
    }),
    ("addon-gone unconfirmed", |s| _ = s.as_addon().file(&[])),
    ("cluster-gone unconfirmed", |s| {
        _ = s.trust(&[trusts("app/web", DEAD)]).vouch(DEAD)
    }),
    ("cluster-gone unconfirmed", |s| {
        _ = s.trust(&[trusts("app/web", DEAD)]).vouch(DEAD).runs_as("app/web")
    }),
];
