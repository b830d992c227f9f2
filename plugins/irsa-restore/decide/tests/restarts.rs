//! Which workloads are restarted.

use common::inventory::Strategy;

use lab::webhook::{Injection, with_agent};
use serde_json::{Value, json};

use super::*;

fn with_audience(audience: &str) -> Value {
    Injection::of_role(&role_arn("team/web"), audience).apply(template())
}

fn references(item: Item) -> String {
    item.restart.into_iter().map(|it| it.reference).collect()
}

#[test]
fn a_rollout_is_left_alone_only_while_it_is_getting_somewhere() {
    fn rolling(s: &mut Scene) -> &mut Scene {
        s.runs(DEPLOYED).maker().revision = Some("1".to_owned());
        s.top().revision = Some("2".to_owned());
        s
    }
    let cases: &[Case] = &[
        ("", |s| _ = rolling(s)),
        ("deployment/x", |s| rolling(s).maker().revision = Some("2".to_owned())),
        ("deployment/x", |s| _ = rolling(s).annotate("")),
        ("deployment/x", |s| rolling(s).top().state = State::Paused),
        ("deployment/x", |s| rolling(s).rollout().is_past_deadline = true),
        ("deployment/x", |s| {
            rolling(s).rollout().refusal = Some("exceeded quota".to_owned())
        }),
        ("deployment/x", |s| {
            rolling(s).rollout().strategy = Strategy::Partitioned
        }),
        ("", |s| {
            (s.runs(DEPLOYED).rollout().is_behind, s.rollout().restarted_at) = (true, second(150))
        }),
    ];
    check(cases, references);
}

#[test]
fn a_workload_that_lacks_pods_is_restarted_only_if_the_service_account_was_the_cause() {
    fn refused<'a>(s: &'a mut Scene, why: &str) -> &'a mut Scene {
        s.runs(DEPLOYED).without_pods().rollout().refusal = Some(why.to_owned());
        s
    }
    const MISSING: &str = r#"serviceaccount "web" not found"#;
    let cases: &[Case] = &[
        ("deployment/x", |s| _ = s.runs(DEPLOYED).without_pods().delete()),
        ("", |s| {
            s.runs(DEPLOYED).without_pods().delete().rollout().wanted_pods = 0
        }),
        ("", |s| {
            _ = s
                .runs(DEPLOYED)
                .delete()
                .seen
                .readings
                .cluster
                .workloads
                .insert(PODS, Listing::Unreadable(denied()))
        }),
        ("deployment/x", |s| _ = refused(s, MISSING)),
        ("", |s| _ = refused(s, "exceeded quota")),
        ("", |s| refused(s, MISSING).rollout().restarted_at = second(150)),
        ("", |s| refused(s, MISSING).now = second(3600).unwrap()),
        ("statefulset/x", |s| {
            s.runs(&["Pod", "StatefulSet"]).without_pods().top().created = second(50)
        }),
        ("", |s| _ = s.runs(&["Pod", "StatefulSet"]).without_pods()),
    ];
    check(cases, references);
}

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
        ("", |s| {
            s.runs(DEPLOYED).inject("team/web").pod().created = second(99);
            s.now = second(100 + 86_400).unwrap();
        }),
        ("", |s| _ = s.runs(DEPLOYED).associate().set_pod(with_agent(template()))),
        ("deployment/x", |s| _ = s.runs(DEPLOYED).set_pod(with_agent(template()))),
        ("deployment/x", |s| _ = s.runs(DEPLOYED).annotate("").associate()),
        ("", |s| _ = s.runs(DEPLOYED).inject("team/web").annotate("").associate()),
        ("deployment/x", |s| _ = s.runs(DEPLOYED).set_pod(with_audience("other"))),
        ("daemonset.apps.kruise.io/x", |s| {
            s.runs(&["Pod", "DaemonSet"]).pod().controller = Some(Controller::new("apps.kruise.io", "DaemonSet", "x"))
        }),
        ("", |s| {
            let mut skipped = template();
            skipped["metadata"]["annotations"] = json!({"eks.amazonaws.com/skip-containers": "app"});
            s.runs(DEPLOYED).set_template(skipped.clone()).set_pod(skipped);
        }),
        ("", |s| s.runs(DEPLOYED).pod().state = State::Terminating),
        ("", |s| _ = s.runs(DEPLOYED).inject("other").brings("other")),
        ("", |s| _ = s.runs(DEPLOYED).iam(Observed::Absent)),
        ("", |s| _ = s.runs(DEPLOYED).annotate(&role_arn("other"))),
    ];
    check(cases, references);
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
        s.seen.readings.cluster.namespaces = Listing::Unreadable(denied());
        s.home().named_roles.clear();
        s.runs(&["Pod", "DaemonSet"]).pod().service_account.namespace = "kube-system".to_owned();
        s.top().service_account.namespace = "kube-system".to_owned();
        s
    }
    assert_eq!(roll(|_| {}), Ok("Deployment"));
    assert_eq!(roll(|s| s.request.restart = false), Err(NotRolled::NotAsked));
    assert_eq!(
        roll(|s| _ = s
            .seen
            .readings
            .cluster
            .workloads
            .insert(DEPLOYMENTS, Listing::Unreadable(denied()))),
        Err(NotRolled::TemplateUnread)
    );
    assert_eq!(roll(|s| s.top().state = State::Paused), Err(NotRolled::Paused));
    assert_eq!(roll(|s| _ = s.runs(&["Pod"])), Err(NotRolled::Kind));
    assert_eq!(
        roll(|s| s.rollout().strategy = Strategy::OnDelete),
        Err(NotRolled::Obstacle(common::pods::Obstacle::OnDelete))
    );
    assert_eq!(
        roll(|s| s.rollout().strategy = Strategy::Partitioned),
        Err(NotRolled::Obstacle(common::pods::Obstacle::Partitioned))
    );
    assert_eq!(roll(|s| s.rollout().is_ordered = true), Ok("Deployment"));
    assert_eq!(
        roll(|s| (s.rollout().is_ordered, s.pod().is_ready) = (true, false)),
        Err(NotRolled::Obstacle(common::pods::Obstacle::WaitsForUnreadyPod))
    );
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

#[test]
fn a_stateful_set_that_is_stuck_on_another_pod_is_neither_rolling_out_nor_safe_to_delete_from() {
    let stuck_since = |now| {
        Scene::new(|s| {
            s.runs(&["Pod", "StatefulSet"]).rollout().is_ordered = true;
            (s.pod().revision, s.top().revision) = (Some("old".to_owned()), Some("new".to_owned()));
            let old = s.pod().clone();
            let mut updated = std::mem::replace(s.inject("team/web").pod(), old);
            (updated.name, updated.revision, updated.is_ready) = ("y".to_owned(), Some("new".to_owned()), false);
            whole(s.seen.readings.cluster.workloads.get_mut(&PODS).unwrap()).push(updated);
            s.now = second(now).unwrap();
        })
        .item()
    };
    assert_eq!(stuck_since(200).rolling_out, ["statefulset/x"]);
    let restart = stuck_since(2000).restart.remove(0);
    assert_eq!(
        (restart.roll, restart.replacement.waits_for_other_pod),
        (
            Err(NotRolled::Obstacle(common::pods::Obstacle::WaitsForUnreadyPod)),
            true
        )
    );
}

#[test]
fn a_pod_has_something_to_lose_unless_its_role_is_known_to_fail() {
    let cases: &[Case] = &[
        ("false", |s| _ = s.runs(DEPLOYED)),
        ("false", |s| {
            s.runs(DEPLOYED)
                .inject("gone")
                .home()
                .named_roles
                .insert(arn("gone").key(), Observed::Absent);
        }),
        ("true", |s| _ = s.runs(DEPLOYED).inject("unchecked")),
        ("false", |s| _ = s.runs(DEPLOYED).set_pod(with_audience("refused"))),
        ("true", |s| {
            let other = Observed::Present(role("other", trusts("app/web", PROD)));
            s.runs(DEPLOYED)
                .inject("other")
                .annotate(&role_arn("other"))
                .request
                .override_existing = true;
            s.home().named_roles.insert(arn("other").key(), other);
        }),
        ("true", |s| {
            _ = s.runs(DEPLOYED).inject("team/web").delete().brings("team/web")
        }),
    ];
    check(cases, |item| {
        item.restart[0].stakes.as_ref().unwrap().has_role_to_lose.to_string()
    });
}
