//! Remedies for the move from `aws-auth` to access entries.

use common::report::{Remedy, some_names};
use serde_json::json;

use super::Adviser;
use crate::decide::Observation;
use crate::decide::rows::{NewEntry, Obstacle};
use crate::nodes::{Mode, STANDARD_ENTRY, Sort, is_node_group};
use crate::settings::Place;

impl Adviser<'_> {
    pub(super) fn replace_row(&self, entry: &NewEntry) -> Remedy {
        let mut create = self
            .create_entry(&entry.principal, entry.sort.map_or(STANDARD_ENTRY, Sort::entry_type))
            .options("--username", &entry.username);
        if !entry.groups.is_empty() {
            create = create.option_json("--kubernetes-groups", &json!(entry.groups));
        }
        let policy = entry
            .policy
            .iter()
            .map(|policy| self.associate(&entry.principal, policy));
        let steps = Remedy::new().run_all([create].into_iter().chain(policy));
        let warning = match &entry.obstacle {
            None => {
                return Remedy::saying("This entry gives what the row does, and takes its place at once:").and(steps);
            }
            Some(Obstacle::NoEntryCanNameIt) => {
                return Remedy::saying(
                    "No access entry can name it. Find another way in for what uses it before you switch.",
                );
            }
            Some(Obstacle::Loses(names)) => format!(
                "No entry can have {}. Bind their rights to a group that the entry has, and then create it:",
                some_names(names)
            ),
            Some(Obstacle::GivesMore) => {
                "An entry for nodes gives more than this row does. If nodes use the role:".to_owned()
            }
            Some(Obstacle::NotReadInIam) => {
                "IAM could not be asked, so its ARN may lack a path. If it is right:".to_owned()
            }
        };
        Remedy::saying(warning).and(steps.offered())
    }

    /// A group's nodes join by their row today, and an entry takes its place at once.
    pub(super) fn in_place_of_node_row(&self, steps: Remedy) -> Remedy {
        let groups = self.item.row.iter().flat_map(|row| &row.groups);
        let others: Vec<_> = groups.filter(|group| !is_node_group(group)).collect();
        if others.is_empty() {
            return steps;
        }
        Remedy::saying(format!(
            "Its row also gives {}, which an entry for nodes cannot. If nothing needs that:",
            some_names(others)
        ))
        .and(steps.offered())
    }

    /// For a remedy that rests on the mode of `--mode`, where the cluster's own would not take it.
    pub(super) fn once_the_mode_allows(&self, remedy: Remedy, makes_entry: bool) -> Remedy {
        let Observation { mode, live_mode, .. } = *self.observation;
        if mode < live_mode {
            remedy.offered()
        } else if makes_entry && live_mode == Mode::ConfigMap && mode != Mode::ConfigMap {
            Remedy::saying("CONFIG_MAP mode has no entries. First switch to API_AND_CONFIG_MAP, and run this again.")
                .and(remedy.offered())
        } else {
            remedy
        }
    }
}

/// The next step towards the mode of `--mode`. It is never live, since EKS cannot switch back.
pub fn switch_mode(place: &Place, observation: &Observation, is_ready: bool) -> Remedy {
    let Observation { mode, live_mode, .. } = *observation;
    let (next, lead) = match live_mode {
        _ if mode == live_mode => return Remedy::new(),
        _ if mode < live_mode => return Remedy::saying(format!("EKS cannot go back from {}.", live_mode.as_str())),
        Mode::ConfigMap => (
            Mode::ApiAndConfigMap,
            "The first step adds entries and keeps aws-auth. It cannot be undone:",
        ),
        _ if is_ready => (
            mode,
            "Nobody would lose access. This switches aws-auth off, and cannot be undone:",
        ),
        _ => (
            mode,
            "Do not switch until this check is clean, since it cannot be undone. Then:",
        ),
    };
    let update = place
        .destination
        .aws("eks update-cluster-config")
        .option("--name", &place.cluster.name);
    Remedy::saying(lead).offer(update.option("--access-config", format!("authenticationMode={}", next.as_str())))
}
