//! What it takes to get permission to delete.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::*;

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
fn a_stack_older_than_its_role_is_never_deleted_with_it() {
    let mut scene = Scene::new();
    scene
        .name_it()
        .change_stack(|stack| stack.changed = days_ago(502))
        .in_other_stack("stack");
    let (_, deletable) = scene.plan().recheck(&scene.request, &scene.seen, days_ago(0));
    assert_eq!(deletable[0].stack(), None);
}

#[test]
fn the_search_is_made_only_when_it_decides_and_a_denial_is_no_gap() {
    let wants = |edit: Edit| {
        let mut scene = Scene::new();
        scene.seen.searches.0.clear();
        edit(&mut scene);
        wants_search(&scene.request, &scene.seen, days_ago(0))
    };
    assert!(wants(|_| {}));
    assert!(!wants(|s| _ = s.namespace("app")) && !wants(|s| s.request.ignore_mentions = true));
    let plan = Scene::new().searched(denied()).plan();
    assert_eq!(
        (plan.items[0].is_deletable(), plan.gaps.len(), plan.unchecked.len()),
        (true, 0, 1)
    );
}

#[test]
fn permission_to_delete_takes_two_readings() {
    let (orphan, mut used) = (Scene::new(), Scene::new());
    USES[0](&mut used);
    let permitted = |first: &Scene, second: &Scene| first.plan().recheck(&second.request, &second.seen, days_ago(0)).1;
    let counts = [(&orphan, &orphan), (&orphan, &used), (&used, &orphan)].map(|(a, b)| permitted(a, b).len());
    assert_eq!(counts, [1, 0, 0]);

    let voided = |edit: Edit| {
        let mut later = Scene::new();
        edit(&mut later);
        permitted(&orphan, &orphan)[0].voided_by(later.details())
    };
    assert_eq!(
        voided(|s| _ = s.details().tags.insert("team".to_owned(), "a".to_owned())),
        None
    );
    assert_eq!(voided(|s| s.details().role.id.push('2')), Some(Change::Id));
    assert_eq!(voided(|s| _ = s.trust(&[trusts("app/new", PROD)])), Some(Change::Trust));
    assert_eq!(
        voided(|s| s.details().last_used = Some(days_ago(0))),
        Some(Change::LastUse)
    );
    assert_eq!(voided(HOLDS[0].1), Some(Change::KeepTag));
}

const CIRCUMSTANCES: &[Edit] = &[
    |s| _ = s.on_kops("app/web"),
    |s| _ = s.on_kops("team-*/app"),
    |s| _ = s.as_addon(),
    |s| _ = s.of_dead_cluster(),
    |s| _ = s.trust(&[trusts("app/web", DEAD)]),
    |s| _ = s.trust(&[trusts("app/web", PROD), trusts("app/web", STAGING)]),
    |s| _ = s.trust(&[trusts("app/web", PROD), trusts("app/api", DEAD)]),
    |s| _ = s.change_stack(|stack| stack.cluster = "staging".to_owned()),
    |s| _ = s.change_stack(|stack| stack.changed = days_ago(502)),
    |s| _ = s.without_stack(),
    |s| _ = s.vouch(DEAD),
    |s| {
        _ = s
            .seen
            .proofs
            .insert(issuer(DEAD), Observed::Present(Proof::ProviderTag))
    },
    |s| s.home().providers = Listing::Whole(Vec::new()),
    |s| _ = s.name_it(),
    |s| _ = s.file(&[]),
    |s| _ = s.file(&["app/web"]),
    |s| _ = s.read("staging", STAGING),
    |s| _ = s.namespace("app"),
    |s| _ = s.runs_as("app/web"),
    |s| _ = s.service_account("app/web", ""),
    |s| _ = s.successor("app/web"),
    |s| _ = s.successor("app/other"),
    |s| _ = s.mentioned_in_config_map(),
    HOLDS[0].1,
    HOLDS[2].1,
    HOLDS[4].1,
];

fn scenes() -> impl Strategy<Value = Scene> {
    (
        subsequence(CIRCUMSTANCES, 0..7),
        prop::option::weighted(0.3, select(USES)),
    )
        .prop_map(|(edits, usage)| {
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
