//! What an undo overwrites, and what it leaves.

use common::inventory::{Pair, PolicyId, RoleDefinition};
use common::write::stored;

use super::decide::{Found, Obstacle, Repair, Step, decide, repairs};
use crate::backup::{Backup, Stage};

fn backup() -> Backup {
    stored::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/backup-v1-role.json").as_ref()).unwrap()
}

fn changed(change: impl FnOnce(&mut RoleDefinition)) -> RoleDefinition {
    let mut role = backup().role;
    change(&mut role);
    role
}

#[test]
fn only_what_is_still_as_the_undo_made_it_is_overwritten() {
    type Change = fn(&mut RoleDefinition, &str);
    let tag = Pair {
        key: "team".to_owned(),
        value: "saved".to_owned(),
    };
    let changes: [(Change, Repair); 4] = [
        (
            |role, text| role.trust_policy = format!(r#"{{"Id": "{text}"}}"#),
            Repair::Trust,
        ),
        (|role, text| role.description = Some(text.to_owned()), Repair::Settings),
        (
            |role, text| {
                role.tags = vec![Pair {
                    key: "team".to_owned(),
                    value: text.to_owned(),
                }]
            },
            Repair::Tags(vec![tag]),
        ),
        (
            |role, text| {
                _ = role
                    .inline_policies
                    .insert("inline".to_owned(), format!(r#"{{"Id": "{text}"}}"#))
            },
            Repair::Policy(PolicyId::Inline("inline".to_owned())),
        ),
    ];
    for (change, repair) in changes {
        let [saved, as_made, by_hand] = ["saved", "as made", "by hand"].map(|text| changed(|role| change(role, text)));
        assert_eq!(repairs(&saved, &as_made, Some(&as_made)), [repair]);
        assert_eq!(repairs(&saved, &by_hand, Some(&as_made)), []);
        assert_eq!(repairs(&saved, &by_hand, None), []);
    }
}

#[test]
fn a_role_with_a_new_id_is_a_strangers_unless_a_note_says_otherwise() {
    let id = || "NEW".to_owned();
    let whole = changed(|role| role.id = id());
    let bare = changed(|role| (role.id, role.inline_policies, role.attached_policies) = (id(), [].into(), [].into()));
    let stranger = || {
        Err(Obstacle::OtherRole {
            id: id(),
            has_same_arn: true,
        })
    };
    let finish = || Ok(Step::Finish { with_stack: false });
    for (role, stages, step) in [
        (&bare, vec![], stranger()),
        (&bare, vec![Stage::Began], finish()),
        (&whole, vec![Stage::Began], stranger()),
        (&whole, vec![Stage::Created("OTHER".to_owned())], stranger()),
        (&whole, vec![Stage::Began, Stage::Created(id())], finish()),
        (
            &bare,
            vec![Stage::Created(id()), Stage::Finished(id())],
            Ok(Step::Nothing),
        ),
    ] {
        let found = Found {
            role: Some(role.clone()),
            stages,
            ..Found::default()
        };
        assert_eq!(decide(&backup(), &found), step, "{:?}", found.stages);
    }
}
