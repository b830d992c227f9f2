//! The formats' promise, and what the store does with a second backup of one role.

use std::fs;
use std::path::{Path, PathBuf};

use common::inventory::PolicyId;
use common::write::Backup as _;
use serde_json::json;

use super::*;
use crate::saved_plan::SavedPlan;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn json_in(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The fixture as this release writes it after reading it.
fn rewritten<T: Stored>(name: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join(name);
    stored::create(&copy, &stored::load::<T>(&fixture(name)).unwrap()).unwrap();
    json_in(&copy)
}

#[test]
fn every_format_opens_whole() {
    for name in ["backup-v1-role.json", "backup-v1-stack.json"] {
        let mut migrated = json_in(&fixture(name));
        migrated["schemaVersion"] = json!(2);
        migrated["role"]["maxSigninSessionDuration"] = Value::Null;
        assert_eq!(rewritten::<Backup>(name), migrated);
    }
    let unchanged = |name, rewritten: fn(&str) -> Value| assert_eq!(rewritten(name), json_in(&fixture(name)));
    unchanged("backup-v2.json", rewritten::<Backup>);
    unchanged("deletion-note-v1.json", rewritten::<DeletionNote>);
    unchanged("plan-v1-orphans.json", rewritten::<SavedPlan>);
    let lacking = Stage::Lacking {
        id: "A".to_owned(),
        policies: [PolicyId::Inline("inline".to_owned())].into(),
    };
    assert_eq!(json!(lacking), json_in(&fixture("undo-note-lacking.json")));
    let stages = [
        Stage::Began,
        Stage::Created("A".to_owned()),
        Stage::Finished("A".to_owned()),
    ];
    assert_eq!(json!(stages), json!(["began", {"created": "A"}, {"finished": "A"}]));
}

#[test]
fn a_backup_that_lacks_any_field_is_damaged() {
    for name in ["backup-v1-stack.json", "backup-v2.json"] {
        let whole = json_in(&fixture(name));
        let file = tempfile::NamedTempFile::new().unwrap();
        for part in ["", "/role", "/stack"] {
            for field in whole.pointer(part).unwrap().as_object().unwrap().keys() {
                let mut document = whole.clone();
                document
                    .pointer_mut(part)
                    .unwrap()
                    .as_object_mut()
                    .unwrap()
                    .remove(field);
                fs::write(&file, document.to_string()).unwrap();
                let error = stored::load::<Backup>(file.path()).unwrap_err();
                assert!(error.message.contains("is damaged"), "{name}{part}/{field}");
            }
        }
    }
}

#[test]
fn a_backup_is_never_replaced_and_the_newest_stands_while_the_role_is_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(Some(&folder.path().join("new")), None);
    let first: Backup = stored::load(&fixture("backup-v1-role.json")).unwrap();
    let path = store.save(&first).unwrap();
    let mut later = Backup {
        saved_at: Timestamp::MAX,
        ..first.clone()
    };
    assert_eq!(store.save(&later).unwrap(), path);

    later.role.inline_policies.clear();
    let second = store.save(&later).unwrap();
    assert!(second.ends_with(format!("{}.2.json", first.stem())));
    assert_eq!(
        Backup::all_named(&store, "Terraform-Exporter"),
        [(second, later), (path, first)]
    );
    assert_eq!(Backup::all_named(&store, "terraform"), []);
}

#[test]
fn without_a_note_every_part_is_in_doubt_and_a_note_is_found_from_the_usual_folder() {
    let folder = tempfile::tempdir().unwrap();
    let usual = Some(folder.path().join("usual"));
    let (named, plain) = (
        Store::at(Some(&folder.path().join("named")), usual.clone()),
        Store::at(None, usual),
    );
    let backup: Backup = stored::load(&fixture("backup-v1-stack.json")).unwrap();
    let path = named.save(&backup).unwrap();
    let may_lack = |store| {
        History::list(store)
            .earlier(&backup.stem())
            .map(|it| (it.path, it.may_lack))
    };
    assert_eq!(
        [may_lack(&named), may_lack(&plain)],
        [Some((path.clone(), backup.parts())), None]
    );

    let taken = Parts {
        policies: [PolicyId::Inline("inline".to_owned())].into(),
        termination_protection: false,
    };
    DeletionNote::write(&named, &backup.stem(), &path, taken.clone()).unwrap();
    assert_eq!(may_lack(&plain), Some((path.clone(), taken)));

    // A colleague with another home makes the role whole from the same folder.
    DeletionNote::write(&Store::at(None, None), &backup.stem(), &path, Parts::default()).unwrap();
    assert_eq!(may_lack(&plain), Some((path, Parts::default())));
}
