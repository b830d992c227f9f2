//! Every write. There is no delete here, and no call to AWS.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use common::inventory::{NAMESPACES, SERVICE_ACCOUNTS};
use common::observed::{Failure, Kind, Read};
use common::read::ClusterReader;
use common::report::Progress;
use common::service_account::ServiceAccountName;
use common::write::{ClusterWriter, Sent, WriteFailure};
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;

use crate::decide::{Item, Judgement, Observation, Plan, Repair, Request, Write, Written, judge};

/// Flux reverts the fields of managers whose name starts with `kubectl`.
const FIELD_MANAGER: &str = "irsa-restore";
const ATTEMPTS: usize = 5;
const ITEMS_AT_ONCE: usize = 64;
/// The webhook reads ServiceAccounts from a cache, and can miss a pod that follows a repair too closely.
const WEBHOOK_CACHE_LAG: Duration = Duration::from_secs(2);

struct Repairer<'a> {
    request: &'a Request,
    observation: &'a Observation,
    reader: &'a ClusterReader,
    writer: ClusterWriter,
}

/// One result for each item, in the plan's order.
pub async fn apply(request: &Request, reader: &ClusterReader, observation: &Observation, plan: &Plan) -> Vec<Repair> {
    let _progress = Progress::start("Repairing");
    let repairer = Repairer {
        request,
        observation,
        reader,
        writer: ClusterWriter::new(reader, FIELD_MANAGER),
    };
    let namespaces = repairer.create_namespaces(&plan.items).await;
    let repairs = stream::iter(&plan.items).map(|item| repairer.repair(item, &namespaces));
    repairs.buffered(ITEMS_AT_ONCE).collect().await
}

impl Repairer<'_> {
    async fn create_namespaces<'a>(&self, items: &'a [Item]) -> BTreeMap<&'a str, Read<()>> {
        let needing = items.iter().filter(|item| item.judgement.creates_namespace());
        let names: BTreeSet<_> = needing.map(|item| item.wanted.name.namespace.as_str()).collect();
        let created = join_all(names.iter().map(|name| self.create_namespace(name))).await;
        names.into_iter().zip(created).collect()
    }

    async fn create_namespace(&self, name: &str) -> Read<()> {
        match self
            .writer
            .create(NAMESPACES, None, &json!({"metadata": {"name": name}}))
            .await
        {
            Err(failed) if failed.failure.kind != Kind::Conflict => Err(failed.failure),
            _ => Ok(()),
        }
    }

    async fn repair(&self, item: &Item, namespaces: &BTreeMap<&str, Read<()>>) -> Repair {
        let mut judgement = item.judgement.clone();
        let written = match namespaces.get(item.wanted.name.namespace.as_str()) {
            Some(Err(failure)) if judgement.write.is_some() => Written::Failed(failure.clone()),
            _ => self.write(item, &mut judgement).await.unwrap_or_else(Written::Failed),
        };
        let mut repair = Repair {
            judgement,
            written,
            rolled: BTreeMap::new(),
        };
        if repair.judgement.has_its_role(&repair.written) {
            repair.rolled = self.roll(item).await;
        }
        repair
    }

    /// Judges again whenever somebody else got there first, since what they did may change what is right.
    async fn write(&self, item: &Item, judgement: &mut Judgement) -> Result<Written, Failure> {
        let name = &item.wanted.name;
        let mut attempts = 0;
        while let Some(write) = &judgement.write {
            attempts += 1;
            let Err(WriteFailure {
                failure,
                may_have_landed,
                ..
            }) = self.send(name, write).await
            else {
                return Ok(Written::Done);
            };
            // The retry of a write that has landed is refused, so only the object can tell.
            if may_have_landed && self.is_repaired(item).await? {
                return Ok(Written::Done);
            }
            let is_patch = matches!(write, Write::Patch { .. });
            match failure.kind {
                _ if attempts == ATTEMPTS => return Err(failure),
                // Namespaces could not be listed, and now this one turns out to be missing.
                Kind::NotFound if !is_patch && self.request.may_create_namespace(name) => {
                    self.create_namespace(&name.namespace).await?;
                }
                Kind::NotFound if !is_patch => return Err(failure),
                Kind::NotFound | Kind::Conflict => {
                    let live = self.reader.service_account(name).await.read()?;
                    *judgement = judge(self.request, self.observation, &item.wanted, live.as_ref());
                }
                _ => return Err(failure),
            }
        }
        Ok(Written::No)
    }

    async fn is_repaired(&self, item: &Item) -> Read<bool> {
        let live = self.reader.service_account(&item.wanted.name).await.read()?;
        Ok(judge(self.request, self.observation, &item.wanted, live.as_ref()).has_its_role(&Written::No))
    }

    async fn send(&self, name: &ServiceAccountName, write: &Write) -> Sent<()> {
        let sent = match write {
            Write::Create { metadata, .. } => {
                let mut object = json!({"metadata": metadata});
                object["metadata"]["name"] = json!(name.name);
                self.writer
                    .create(SERVICE_ACCOUNTS, Some(&name.namespace), &object)
                    .await
            }
            Write::Patch {
                metadata,
                resource_version,
            } => {
                let mut patch = json!({"metadata": metadata});
                patch["metadata"]["resourceVersion"] = json!(resource_version);
                self.writer
                    .patch(SERVICE_ACCOUNTS, &name.namespace, &name.name, &patch)
                    .await
            }
        };
        sent.map(drop)
    }

    /// As `kubectl rollout restart` does it.
    async fn roll(&self, item: &Item) -> BTreeMap<String, Read<()>> {
        let rollable: Vec<_> = item.restart.iter().filter_map(|it| Some((it, it.roll.ok()?))).collect();
        if item.judgement.write.is_some() && !rollable.is_empty() {
            tokio::time::sleep(WEBHOOK_CACHE_LAG).await;
        }
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let annotations = json!({"kubectl.kubernetes.io/restartedAt": now});
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        let mut results = BTreeMap::new();
        for (restart, kind) in rollable {
            let rolled = self
                .writer
                .patch(kind, &item.wanted.name.namespace, &restart.name, &patch)
                .await;
            results.insert(restart.reference.clone(), rolled.map(drop).map_err(Failure::from));
        }
        results
    }
}
