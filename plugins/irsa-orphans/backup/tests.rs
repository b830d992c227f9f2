//! The format's promise, and what the store does with a second backup of one role.

use std::fs;

use serde_json::json;

use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn fixture(name: &str) -> (Backup, Value) {
    let path = Path::new(FIXTURES).join(name);
    (
        Backup::load(&path).unwrap(),
        serde_json::from_slice(&fs::read(&path).unwrap()).unwrap(),
    )
}

#[test]
fn version_1_opens_whole() {
    for name in ["backup-v1-role.json", "backup-v1-stack.json"] {
        let (backup, written) = fixture(name);
        assert_eq!(json!(backup), written);
    }
}

#[test]
fn a_backup_that_lacks_any_field_is_damaged() {
    let (_, whole) = fixture("backup-v1-stack.json");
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
            assert!(
                Backup::load(file.path()).unwrap_err().message.contains("is damaged"),
                "{part}/{field}"
            );
        }
    }
}

#[test]
fn the_first_backup_stands_while_it_holds_all_of_the_role() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::new(Some(directory.path().join("new")));
    let (first, _) = fixture("backup-v1-role.json");
    let path = store.save(&first).unwrap();

    let mut half_deleted = first.clone();
    half_deleted.role.inline_policies.clear();
    assert_eq!(store.save(&half_deleted).unwrap(), path);

    let mut grown = first.clone();
    grown
        .role
        .attached_policies
        .insert("arn:aws:iam::aws:policy/ReadOnlyAccess".to_owned());
    half_deleted.role.attached_policies = grown.role.attached_policies.clone();
    assert_eq!(Backup::load(&store.save(&half_deleted).unwrap()).unwrap(), grown);
    assert_eq!(Backup::load(&path).unwrap(), first);
    assert_eq!(
        [first.role.arn.name(), "terraform"].map(|name| store.roles_named(name).len()),
        [2, 0]
    );
}
