//! Restarting workloads, each after a last look.

use std::collections::BTreeMap;
use std::time::Duration;

use common::diagnosis::{RestartStakes, Trial, TrialRequest};
use common::inventory::{State, Workload};
use common::observed::Failure;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Repairer;
use crate::decide::{Item, Rolled, Withheld};

/// The webhook reads ServiceAccounts from a cache, and can miss a pod that follows a repair too closely.
const WEBHOOK_CACHE_LAG: Duration = Duration::from_secs(2);
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

impl From<Failure> for Withheld {
    fn from(failure: Failure) -> Self {
        Self::Trial(Trial::NoAnswer(failure))
    }
}

impl Repairer<'_> {
    pub(super) async fn roll_all(&self, item: &Item) -> BTreeMap<String, Rolled> {
        let rollable = item.restart.iter().filter(|it| it.roll.is_ok());
        let rollable: Vec<_> = rollable
            .filter_map(|it| Some((&it.reference, it.stakes.as_ref()?)))
            .collect();
        if item.judgement.write.is_some() && !rollable.is_empty() {
            sleep(WEBHOOK_CACHE_LAG).await;
        }
        let mut results = BTreeMap::new();
        for (reference, stakes) in rollable {
            let rolled = match self.interrupt.until_first(self.last_look(item, stakes)).await {
                Some(Ok((object, trial))) => self.roll(&stakes.request, &object, trial).await,
                Some(Err(why)) => Rolled::Withheld(why),
                None => break,
            };
            results.insert(reference.clone(), rolled);
        }
        results
    }

    /// Gives the workload as it is now, if it may be restarted.
    async fn last_look(&self, item: &Item, stakes: &RestartStakes) -> Result<(Value, Trial), Withheld> {
        let TrialRequest {
            kind, namespace, name, ..
        } = &stakes.request;
        if !self.judge_again(item).await?.is_well() {
            return Err(Withheld::RepairUndone);
        }
        let object = self
            .reader
            .object(*kind, namespace, name)
            .await
            .read()?
            .ok_or(Withheld::WorkloadChanged)?;
        let workload = Workload::from_json(*kind, &object)?;
        if workload.state != State::Active || workload.service_account != item.wanted.name {
            return Err(Withheld::WorkloadChanged);
        }
        let trial = stakes.judge(Some(&self.reader.try_pod_of(&stakes.request, object.clone()).await));
        Withheld::by(&trial, stakes).map_or(Ok((object, trial)), Err)
    }

    /// As `kubectl rollout restart` does it.
    async fn roll(&self, workload: &TrialRequest, before: &Value, trial: Trial) -> Rolled {
        let (kind, namespace, name) = (workload.kind, &workload.namespace, &workload.name);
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
