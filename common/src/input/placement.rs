//! Keys at the wrong depth.
//!
//! Unknown keys are ignored, so a list that is indented wrongly would read as no list at all. The
//! file would then seem to say that its ServiceAccounts should not exist.

use std::collections::HashSet;
use std::rc::Rc;

use super::fields::Field;
use super::yaml::{Node, Value};
use crate::error::Result;

/// Where the keys that matter belong. A place is spelled like `iam.serviceAccounts[].metadata`.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Layout {
    group: &'static str,
    kind: &'static str,
    keys: &'static [Key],
    /// The list of ServiceAccounts, the section that it is in, and how an entry of it looks.
    list: &'static str,
    section: &'static str,
    is_entry: fn(&Node) -> bool,
    /// Maps whose keys are the user's own, and are not looked at.
    free_form: &'static [&'static str],
}

struct Key {
    name: &'static str,
    homes: &'static [&'static str],
    /// A key inside its value, by which it is known even far from home.
    mark: Option<&'static str>,
}

const fn key(name: &'static str, homes: &'static [&'static str], mark: Option<&'static str>) -> Key {
    Key { name, homes, mark }
}

impl Layout {
    pub const EKSCTL: Self = Self {
        group: "eksctl.io/",
        kind: "ClusterConfig",
        keys: &[
            key("serviceAccounts", &["iam"], Some("metadata")),
            key("namespace", &["iam.serviceAccounts[].metadata"], None),
            key("attachRoleARN", &["iam.serviceAccounts[]"], None),
            key("roleName", &["iam.serviceAccounts[]"], None),
            key("roleOnly", &["iam.serviceAccounts[]"], None),
            key(
                "podIdentityAssociations",
                &["iam", "addons[]"],
                Some("serviceAccountName"),
            ),
            key(
                "roleARN",
                &["iam.podIdentityAssociations[]", "addons[].podIdentityAssociations[]"],
                None,
            ),
            key("addons", &[""], Some("name")),
            key("serviceAccountRoleARN", &["addons[]"], None),
            key("karpenter", &[""], Some("version")),
        ],
        list: "iam.serviceAccounts",
        section: "iam",
        is_entry: |item| {
            item.get_ignoring_case("metadata")
                .is_some_and(|metadata| has(metadata, "name"))
        },
        free_form: &[],
    };

    /// A `namespace` among an entry's labels may be a label or a mistake. This takes it for a label,
    /// which serves where nothing is deleted on the file's word.
    pub const EKSCTL_WITH_ANY_LABELS: Self = Self {
        free_form: &["labels", "annotations"],
        ..Self::EKSCTL
    };

    pub const KOPS: Self = Self {
        group: "kops",
        kind: "Cluster",
        keys: &[
            key("serviceAccountExternalPermissions", &["spec.iam"], Some("name")),
            key("namespace", &["spec.iam.serviceAccountExternalPermissions[]"], None),
        ],
        list: "spec.iam.serviceAccountExternalPermissions",
        section: "spec.iam",
        is_entry: |item| has(item, "name") && has(item, "namespace"),
        free_form: &[],
    };

    /// Checks the documents of this layout's kind, and any without a kind that a stray `---` may have cut off.
    pub fn check(&self, documents: &[Field]) -> Result<()> {
        let is_ours = |document: &Field| document.is_kind(self.group, self.kind);
        let Some(first) = documents.iter().position(is_ours) else {
            return Ok(());
        };
        for (index, document) in documents.iter().enumerate() {
            if is_ours(document) {
                self.check_document(document)?;
            } else if !has(document.node(), "kind") {
                self.check_fragment(document, index > first)?;
            }
        }
        Ok(())
    }

    fn check_document(&self, document: &Field) -> Result<()> {
        let spots = self.spots(document.node());
        // With an anchor, a value can be written anywhere and used where it belongs.
        let at_home = spots
            .iter()
            .filter(|spot| self.key_of(spot).is_some_and(|key| key.is_at_home(spot)));
        let used: HashSet<_> = at_home.map(|spot| Rc::as_ptr(&spot.value.value)).collect();
        for spot in spots
            .iter()
            .filter(|spot| !used.contains(&Rc::as_ptr(&spot.value.value)))
        {
            if let Some(key) = self.key_of(spot).filter(|key| key.is_misplaced(spot)) {
                let message = format!("{} is {}, where it is not read", key.name, described(&spot.place));
                let hint = format!("check its indentation: it belongs {}", described(key.homes[0]));
                return Err(document.at_node(spot.key).error(message).hint(hint));
            }
            if let Some(entry) = self.stray_entry(spot) {
                let message = format!(
                    "a ServiceAccount is listed under {}, where it is not read",
                    spot.full_name()
                );
                let hint = format!("check its indentation: it belongs under {}", self.list);
                return Err(document.at_node(entry).error(message).hint(hint));
            }
        }
        Ok(())
    }

    /// An entry that went into another list: one of the same section, or one of other things.
    fn stray_entry<'a>(&self, spot: &Spot<'a>) -> Option<&'a Node> {
        let items = spot.value.list().filter(|_| spot.full_name() != self.list)?;
        let entry = items.iter().find(|item| (self.is_entry)(item))?;
        let is_in_section = spot.place == self.section || is_below(&spot.place, self.section);
        (is_in_section || !items.iter().all(self.is_entry)).then_some(entry)
    }

    /// After the real document any key of an entry counts. Before it, only the lists do.
    fn check_fragment(&self, document: &Field, follows: bool) -> Result<()> {
        let matters = |spot: &&Spot<'_>| match self.key_of(spot) {
            Some(key) => follows || key.mark.is_some(),
            None => follows && spot.name == "name",
        };
        match self.spots(document.node()).iter().find(matters) {
            None => Ok(()),
            Some(spot) => Err(document
                .at_node(spot.key)
                .error(format_args!(
                    "{} is in a document without a kind, where it is not read",
                    spot.name
                ))
                .hint(format!("remove the --- that parts it from the {}", self.kind))),
        }
    }

    fn key_of(&self, spot: &Spot<'_>) -> Option<&'static Key> {
        self.keys.iter().find(|key| key.name == spot.name)
    }

    fn spots<'a>(&self, root: &'a Node) -> Vec<Spot<'a>> {
        let mut spots = Vec::new();
        self.collect(root, "", &[], &mut spots);
        spots
    }

    /// `inherited` has the keys that already stand at their home in the maps around this node.
    fn collect<'a>(&self, node: &'a Node, place: &str, inherited: &[&'static str], spots: &mut Vec<Spot<'a>>) {
        match &*node.value {
            Value::Scalar { .. } => {}
            Value::List(items) => {
                let place = format!("{place}[]");
                items
                    .iter()
                    .for_each(|item| self.collect(item, &place, inherited, spots));
            }
            Value::Map(entries) => {
                let here = self
                    .keys
                    .iter()
                    .filter(|key| key.homes.contains(&place) && has(node, key.name));
                let given: Vec<_> = inherited.iter().copied().chain(here.map(|key| key.name)).collect();
                for (key, value) in entries {
                    let name = key.text().unwrap_or_default();
                    let spot = Spot {
                        place: place.to_owned(),
                        name,
                        key,
                        value,
                        given_above: given.contains(&name),
                    };
                    let below = spot.full_name();
                    if value.list().is_some() || name == "name" || self.key_of(&spot).is_some() {
                        spots.push(spot);
                    }
                    if !self.free_form.contains(&name) {
                        self.collect(value, &below, &given, spots);
                    }
                }
            }
        }
    }
}

/// One key of a document, and where it stands.
struct Spot<'a> {
    place: String,
    name: &'a str,
    key: &'a Node,
    value: &'a Node,
    /// A key of this name stands at its home, in a map around this one.
    given_above: bool,
}

impl Spot<'_> {
    fn full_name(&self) -> String {
        // A key may be megabytes long, and would be copied for everything below it.
        let name: String = self.name.chars().take(64).collect();
        if self.place.is_empty() {
            name
        } else {
            format!("{}.{name}", self.place)
        }
    }
}

impl Key {
    fn is_at_home(&self, spot: &Spot<'_>) -> bool {
        self.homes.contains(&spot.place.as_str())
    }

    fn is_misplaced(&self, spot: &Spot<'_>) -> bool {
        let too_shallow = self.homes.iter().any(|home| is_below(home, &spot.place));
        match self.mark {
            Some(mark) => {
                let first = spot.value.list().and_then(<[Node]>::first).unwrap_or(spot.value);
                too_shallow || has(first, mark)
            }
            None => too_shallow || (!spot.given_above && self.homes.iter().any(|home| is_below(&spot.place, home))),
        }
    }
}

fn is_below(place: &str, above: &str) -> bool {
    let rest = place.strip_prefix(above).unwrap_or_default();
    if above.is_empty() {
        !rest.is_empty()
    } else {
        rest.starts_with(['.', '['])
    }
}

fn has(node: &Node, key: &str) -> bool {
    node.get_ignoring_case(key).is_some()
}

fn described(place: &str) -> String {
    if place.is_empty() {
        "at the top level".to_owned()
    } else {
        format!("under {place}")
    }
}
