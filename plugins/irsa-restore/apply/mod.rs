//! Every write. There is no delete here, and no call to AWS.

mod roll;

use std::collections::{BTreeMap, BTreeSet};

use common::inventory::{NAMESPACES, SERVICE_ACCOUNTS};
use common::observed::{Failure, Kind, Read};
use common::read::ClusterReader;
use common::report::Progress;
use common::service_account::ServiceAccountName;
use common::write::{ClusterWriter, Interrupt, Sent};
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::decide::{Item, Judgement, Plan, Repair, Rules, Status, Write, Written};

/// Flux reverts the fields of managers whose name starts with `kubectl`.
const FIELD_MANAGER: &str = "irsa-restore";
const ATTEMPTS: usize = 5;
const ITEMS_AT_ONCE: usize = 64;

struct Repairer<'a> {
    rules: &'a Rules<'a>,
    reader: &'a ClusterReader,
    writer: ClusterWriter,
    interrupt: &'a Interrupt,
}

/// One result for each item, in the plan's order.
pub async fn apply(rules: &Rules<'_>, reader: &ClusterReader, plan: &Plan, interrupt: &Interrupt) -> Vec<Repair> {
    let _progress = Progress::start("Repairing");
    let repairer = Repairer {
        rules,
        reader,
        writer: ClusterWriter::new(reader, FIELD_MANAGER),
        interrupt,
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
        let namespace = json!({"metadata": {"name": name}});
        match self.writer.create(NAMESPACES, None, &namespace).await {
            Err(failed) if failed.failure.kind != Kind::Conflict => Err(failed.failure),
            _ => Ok(()),
        }
    }

    async fn repair(&self, item: &Item, namespaces: &BTreeMap<&str, Read<()>>) -> Repair {
        let judgement = item.judgement.clone();
        let mut repair = Repair {
            judgement,
            written: Written::No,
            kept_fields: None,
            rolled: BTreeMap::new(),
        };
        let result = match namespaces.get(item.wanted.name.namespace.as_str()) {
            _ if self.interrupt.has_come() => return repair,
            Some(Err(failure)) if repair.judgement.write.is_some() => Err(failure.clone()),
            _ => {
                let written = self.interrupt.until_second(self.write(item, &mut repair)).await;
                written.unwrap_or_else(|| {
                    Err(Failure::new(
                        "the write",
                        Kind::Timeout,
                        "it was interrupted, and may have landed",
                    ))
                })
            }
        };
        match result {
            Err(failure) if repair.written == Written::Done => repair.kept_fields = Some(failure),
            Err(failure) => repair.written = Written::Failed(failure),
            Ok(()) if repair.judgement.ends_well() => repair.rolled = self.roll_all(item).await,
            Ok(()) => {}
        }
        repair
    }

    /// Judges again whenever somebody else got there first, since what they did may change what is right.
    async fn write(&self, item: &Item, repair: &mut Repair) -> Read<()> {
        let name = &item.wanted.name;
        let mut attempts = 0;
        while let Some(write) = &repair.judgement.write {
            attempts += 1;
            let before = self.object_if_applied(name, write).await?;
            let after = match self.send(name, write).await {
                Ok(after) => Some(after),
                // The retry of a write that has landed is refused, so only the object can tell.
                Err(failed) if failed.may_have_landed && self.is_repaired(item).await? => self.object(name).await?,
                Err(failed) if attempts == ATTEMPTS => return Err(failed.failure),
                Err(failed) => {
                    repair.judgement = self.after_refusal(item, &repair.judgement, failed.failure).await?;
                    continue;
                }
            };
            repair.written = Written::Done;
            repair.kept_fields = match (before, after) {
                (Some(before), Some(after)) => self
                    .writer
                    .hand_back_fields(SERVICE_ACCOUNTS, &before, &after)
                    .await
                    .err(),
                (None, Some(after)) if repair.judgement.may_be_in_a_chart => {
                    self.writer.disown_fields(SERVICE_ACCOUNTS, &after).await.err()
                }
                _ => None,
            };
            break;
        }
        Ok(())
    }

    /// What to try next, if anything.
    async fn after_refusal(&self, item: &Item, tried: &Judgement, failure: Failure) -> Read<Judgement> {
        let name = &item.wanted.name;
        let is_patch = matches!(tried.write, Some(Write::Patch { .. }));
        match failure.kind {
            // Namespaces could not be listed, and now this one turns out to be missing.
            Kind::NotFound if !is_patch && self.rules.request.may_create_namespace(name) => {
                self.create_namespace(&name.namespace).await?;
                Ok(tried.clone())
            }
            Kind::NotFound if !is_patch => Err(failure),
            Kind::NotFound | Kind::Conflict => self.judge_again(item).await,
            _ => Err(failure),
        }
    }

    async fn judge_again(&self, item: &Item) -> Read<Judgement> {
        let live = self.reader.service_account(&item.wanted.name).await.read()?;
        Ok(self.rules.judge(&item.wanted, live.as_ref()))
    }

    async fn is_repaired(&self, item: &Item) -> Read<bool> {
        let now = self.judge_again(item).await?;
        Ok(now.exists && now.write.is_none() && now.status != Status::Conflict)
    }

    /// The whole ServiceAccount, where its fields must be handed back after the write.
    async fn object_if_applied(&self, name: &ServiceAccountName, write: &Write) -> Read<Option<Value>> {
        if !matches!(write, Write::Patch { is_applied: true, .. }) {
            return Ok(None);
        }
        self.object(name).await
    }

    async fn object(&self, name: &ServiceAccountName) -> Read<Option<Value>> {
        self.reader
            .object(SERVICE_ACCOUNTS, &name.namespace, &name.name)
            .await
            .read()
    }

    async fn send(&self, name: &ServiceAccountName, write: &Write) -> Sent<Value> {
        match write {
            Write::Create {
                metadata, pull_secrets, ..
            } => {
                let secrets: Vec<_> = pull_secrets.iter().map(|name| json!({"name": name})).collect();
                let mut object = json!({"metadata": metadata, "imagePullSecrets": secrets});
                object["metadata"]["name"] = json!(name.name);
                self.writer
                    .create(SERVICE_ACCOUNTS, Some(&name.namespace), &object)
                    .await
            }
            Write::Patch {
                metadata,
                resource_version,
                ..
            } => {
                let mut patch = json!({"metadata": metadata});
                patch["metadata"]["resourceVersion"] = json!(resource_version);
                self.writer
                    .patch(SERVICE_ACCOUNTS, &name.namespace, &name.name, &patch)
                    .await
            }
        }
    }
}
