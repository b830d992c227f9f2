//! Restarting workloads, each after a last look.

use std::collections::BTreeMap;
use std::time::Duration;

use common::inventory::{Collection, Workload};
use common::observed::Failure;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Repairer;
use crate::decide::{Credentials, Item, Restart, Rolled, Trial, Withheld, check_trial, check_workload};

/// The webhook reads ServiceAccounts from a cache, and can miss a pod that follows a repair too closely.
const WEBHOOK_CACHE_LAG: Duration = Duration::from_secs(2);
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

impl From<Failure> for Withheld {
    fn from(failure: Failure) -> Self {
        Self::Unreadable(failure)
    }
}

impl Repairer<'_> {
    pub(super) async fn roll_all(&self, item: &Item, credentials: &Credentials) -> BTreeMap<String, Rolled> {
        let rollable: Vec<_> = item.restart.iter().filter_map(|it| Some((it, it.roll.ok()?))).collect();
        if item.judgement.write.is_some() && !rollable.is_empty() {
            sleep(WEBHOOK_CACHE_LAG).await;
        }
        let mut results = BTreeMap::new();
        for (restart, kind) in rollable {
            let rolled = match self.last_look(item, credentials, restart, kind).await {
                Ok((object, trial)) => self.roll(item, restart, kind, &object, trial).await,
                Err(why) => Rolled::Withheld(why),
            };
            results.insert(restart.reference.clone(), rolled);
        }
        results
    }

    /// Gives the workload as it is now, if it may be restarted.
    async fn last_look(
        &self,
        item: &Item,
        credentials: &Credentials,
        restart: &Restart,
        kind: Collection,
    ) -> Result<(Value, Trial), Withheld> {
        let name = &item.wanted.name;
        if !self.judge_again(item).await?.gives_credentials() {
            return Err(Withheld::RepairUndone);
        }
        let object = self.reader.object(kind, &name.namespace, &restart.name).await.read()?;
        let object = object.ok_or(Withheld::WorkloadChanged)?;
        let workload = Workload::from_json(kind, &object)?;
        check_workload(&workload, name)?;
        let trial = check_trial(
            restart,
            credentials,
            &workload,
            self.writer.trial_pod(kind, &object).await,
        )?;
        Ok((object, trial))
    }

    /// As `kubectl rollout restart` does it.
    async fn roll(&self, item: &Item, restart: &Restart, kind: Collection, before: &Value, trial: Trial) -> Rolled {
        let (namespace, name) = (&item.wanted.name.namespace, &restart.name);
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: now}}}}});
        let after = match self.writer.patch(kind, namespace, name, &patch).await {
            Ok(after) => after,
            Err(failed) if failed.may_have_landed => {
                let has_landed =
                    |object: &Value| object["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT] == now;
                match self.reader.object(kind, namespace, name).await.read() {
                    Ok(Some(after)) if has_landed(&after) => after,
                    _ => return Rolled::Failed(failed.failure),
                }
            }
            Err(failed) => return Rolled::Failed(failed.failure),
        };
        Rolled::Done {
            trial,
            kept_fields: self.writer.hand_back_fields(kind, before, &after).await.err(),
        }
    }
}
