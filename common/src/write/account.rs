//! The writes to IAM and CloudFormation. Each is safe to repeat, and none deletes a managed policy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use aws_sdk_cloudformation::{Client as CloudFormation, types as cloudformation};
use aws_sdk_iam::error::SdkError;
use aws_sdk_iam::{Client as Iam, types as iam};
use tokio::time::{Instant, sleep};

use super::interrupt::Interrupt;
use super::{Sent, WriteFailure, send};
use crate::aws::{Action, ServiceError};
use crate::inventory::{
    ContextProvider, Pair, PolicyId, ProviderDefinition, RoleDefinition, StackDefinition, StackState, StackStatus,
};
use crate::observed::{Failure, Kind, Observed, Read};
use crate::read::AccountReader;
use crate::retry::{Check, checking_before_retries};
use crate::template::Template;

/// IAM's reads trail its writes, so a role can seem to have policies just after it lost them.
const CONFLICT_PAUSES_MS: [u64; 4] = [200, 500, 1000, 2000];
const STACK_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    /// Somebody else was first, so a roll-back must not bring it back.
    WasGone,
}

pub struct AccountWriter {
    pub(super) reader: AccountReader,
    pub(super) interrupt: Interrupt,
    before_retry: Option<Check>,
    /// Its last write failed, and may have landed.
    is_in_doubt: Arc<AtomicBool>,
}

impl AccountWriter {
    pub(super) fn new(reader: &AccountReader, interrupt: Interrupt) -> Self {
        Self {
            reader: reader.clone(),
            interrupt,
            before_retry: None,
            is_in_doubt: Arc::default(),
        }
    }

    /// Before it tries a write again, it reads the role, and gives up unless that `is_as_judged`.
    #[cfg(feature = "unstable")]
    #[must_use]
    pub fn while_role(
        &self,
        name: &str,
        is_as_judged: impl Fn(&crate::inventory::RoleDetails) -> bool + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new((self.reader.clone(), name.to_owned(), is_as_judged));
        let check: Check = Arc::new(move || {
            let shared = shared.clone();
            Box::pin(async move {
                let (reader, name, is_as_judged) = &*shared;
                match reader.role_with_tags(name).await.read()? {
                    Some(now) if !is_as_judged(&now) => Err(Failure::new(
                        "the retry",
                        Kind::Other,
                        "the role was changed while the write waited",
                    )),
                    Some(_) | None => Ok(()),
                }
            })
        });
        Self {
            before_retry: Some(check),
            is_in_doubt: self.is_in_doubt.clone(),
            ..Self::new(&self.reader, self.interrupt.clone())
        }
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.load(Relaxed)
    }

    /// For bringing back what a backup holds. Every other change gets its writer from [`carry_out`](super::carry_out).
    pub fn for_undo(reader: &AccountReader) -> Self {
        Self::new(reader, Interrupt::default())
    }

    pub fn reader(&self) -> &AccountReader {
        &self.reader
    }

    /// Gives `role` one of the policies that its definition has.
    pub async fn add_policy(&self, role: &RoleDefinition, policy: &PolicyId) -> Sent<()> {
        let role_name = role.arn.name();
        match policy {
            PolicyId::Inline(name) => {
                let document = role.inline_policies.get(name);
                self.iam(Action::PutRolePolicy, |iam| {
                    iam.put_role_policy()
                        .role_name(role_name)
                        .policy_name(name)
                        .set_policy_document(document.cloned())
                        .send()
                })
                .await
            }
            PolicyId::Attached(arn) => {
                let call = |iam: &Iam| iam.attach_role_policy().role_name(role_name).policy_arn(arn).send();
                self.iam(Action::AttachRolePolicy, call).await
            }
        }
    }

    pub async fn remove_policy(&self, role: &str, policy: &PolicyId) -> Sent<Removal> {
        let removed = match policy {
            PolicyId::Inline(name) => {
                let call = |iam: &Iam| iam.delete_role_policy().role_name(role).policy_name(name).send();
                self.iam(Action::DeleteRolePolicy, call).await
            }
            PolicyId::Attached(arn) => {
                let call = |iam: &Iam| iam.detach_role_policy().role_name(role).policy_arn(arn).send();
                self.iam(Action::DetachRolePolicy, call).await
            }
        };
        match removed {
            Ok(()) => Ok(Removal::Removed),
            Err(failed) if failed.failure.kind != Kind::NotFound => Err(failed),
            // After a lost reply, the retry finds it gone.
            Err(failed) if failed.may_have_landed => Ok(Removal::Removed),
            Err(_) => Ok(Removal::WasGone),
        }
    }

    pub async fn delete_role(&self, name: &str) -> Sent<()> {
        let mut pauses = CONFLICT_PAUSES_MS.into_iter().map(Duration::from_millis);
        loop {
            let Err(failed) = self
                .iam(Action::DeleteRole, |iam| iam.delete_role().role_name(name).send())
                .await
            else {
                return Ok(());
            };
            match (failed.failure.kind, pauses.next()) {
                (Kind::NotFound, _) => return Ok(()),
                (Kind::Conflict, Some(pause)) => sleep(pause).await,
                _ => return Err(failed),
            }
            if let Some(check) = &self.before_retry {
                check().await.map_err(|failure| WriteFailure { failure, ..failed })?;
            }
        }
    }

    /// Without its policies.
    pub async fn create_role(&self, role: &RoleDefinition) -> Sent<()> {
        let call = |iam: &Iam| {
            iam.create_role()
                .role_name(role.arn.name())
                .path(role.arn.path())
                .assume_role_policy_document(&role.trust_policy)
                .set_description(role.description.clone())
                .set_max_session_duration(role.max_session_duration)
                .set_max_signin_session_duration(role.max_signin_session_duration)
                .set_permissions_boundary(role.permissions_boundary.clone())
                .set_tags(role_tags(&role.tags))
                .send()
        };
        self.iam(Action::CreateRole, call).await
    }

    pub async fn set_trust_policy(&self, role: &str, document: &str) -> Sent<()> {
        let call = |iam: &Iam| {
            iam.update_assume_role_policy()
                .role_name(role)
                .policy_document(document)
                .send()
        };
        self.iam(Action::UpdateAssumeRolePolicy, call).await
    }

    /// Its description and the lengths of its sessions.
    pub async fn set_role_settings(&self, role: &RoleDefinition) -> Sent<()> {
        let call = |iam: &Iam| {
            iam.update_role()
                .role_name(role.arn.name())
                .description(role.description.clone().unwrap_or_default())
                .set_max_session_duration(role.max_session_duration)
                .set_max_signin_session_duration(role.max_signin_session_duration)
                .send()
        };
        self.iam(Action::UpdateRole, call).await
    }

    pub async fn tag_role(&self, role: &str, tags: &[Pair]) -> Sent<()> {
        self.iam(Action::TagRole, |iam| {
            iam.tag_role().role_name(role).set_tags(role_tags(tags)).send()
        })
        .await
    }

    pub async fn delete_provider(&self, arn: &str) -> Sent<()> {
        let call = |iam: &Iam| {
            iam.delete_open_id_connect_provider()
                .open_id_connect_provider_arn(arn)
                .send()
        };
        match self.iam(Action::DeleteOpenIDConnectProvider, call).await {
            Err(failed) if failed.failure.kind != Kind::NotFound => Err(failed),
            _ => Ok(()),
        }
    }

    pub async fn create_provider(&self, provider: &ProviderDefinition) -> Sent<()> {
        let tags: Vec<_> = provider
            .tags
            .iter()
            .map(|(key, value)| Pair {
                key: key.clone(),
                value: value.clone(),
            })
            .collect();
        let listed =
            |set: &std::collections::BTreeSet<String>| (!set.is_empty()).then(|| set.iter().cloned().collect());
        let call = |iam: &Iam| {
            iam.create_open_id_connect_provider()
                .url(&provider.url)
                .set_client_id_list(listed(&provider.audiences))
                .set_thumbprint_list(listed(&provider.thumbprints))
                .set_tags(role_tags(&tags))
                .set_context_provider(provider.context_provider.as_ref().and_then(context_provider))
                .set_identity_center_instance_arn(provider.identity_center_instance_arn.clone())
                .send()
        };
        self.iam(Action::CreateOpenIDConnectProvider, call).await
    }

    /// Without termination protection, which would keep a failed creation from being deleted.
    pub async fn create_stack(&self, region: &str, stack: &StackDefinition, template: &Template) -> Sent<()> {
        let tag = |tag: &Pair| cloudformation::Tag::builder().key(&tag.key).value(&tag.value).build();
        let parameter = |it: &Pair| {
            cloudformation::Parameter::builder()
                .parameter_key(&it.key)
                .parameter_value(&it.value)
                .build()
        };
        let parameters: Vec<_> = stack.parameters.iter().map(parameter).collect();
        let call = |client: &CloudFormation| {
            client
                .create_stack()
                .stack_name(&stack.name)
                .template_body(template.text())
                .set_tags(Some(
                    stack.tags.iter().filter(|it| it.is_settable_tag()).map(tag).collect(),
                ))
                .set_parameters((!parameters.is_empty()).then(|| parameters.clone()))
                .capabilities(cloudformation::Capability::CapabilityNamedIam)
                .set_role_arn(stack.service_role.clone())
                .send()
        };
        self.cloudformation(region, Action::CreateStack, call).await
    }

    pub async fn protect_stack(&self, region: &str, id: &str, is_protected: bool) -> Sent<()> {
        let call = |client: &CloudFormation| {
            client
                .update_termination_protection()
                .stack_name(id)
                .enable_termination_protection(is_protected)
                .send()
        };
        self.cloudformation(region, Action::UpdateTerminationProtection, call)
            .await
    }

    pub async fn delete_stack(&self, region: &str, id: &str) -> Sent<()> {
        let call = |client: &CloudFormation| client.delete_stack().stack_name(id).send();
        self.cloudformation(region, Action::DeleteStack, call).await
    }

    /// The stack as last seen, once `has_ended` accepts its status or ten minutes have passed.
    pub async fn wait_for_stack(
        &self,
        region: &str,
        stack: &str,
        has_ended: fn(&StackStatus) -> bool,
    ) -> Observed<StackState> {
        let deadline = Instant::now() + STACK_PATIENCE;
        let mut pause = Duration::from_millis(250);
        loop {
            match self.stack_state(region, stack).await {
                Observed::Present(state) if !has_ended(&state.status) && Instant::now() < deadline => {
                    sleep(pause).await
                }
                seen => return seen,
            }
            pause = (pause * 2).min(Duration::from_secs(4));
        }
    }

    pub async fn stack_state(&self, region: &str, stack: &str) -> Observed<StackState> {
        let state = self
            .interrupt
            .until_soon_after_first(self.reader.stack_state(region, stack))
            .await;
        state.unwrap_or_else(|| Observed::Unreadable(given_up(Action::DescribeStacks)))
    }

    async fn iam<T, E: ServiceError, F>(&self, action: Action, call: impl Fn(&Iam) -> F) -> Sent<()>
    where
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        self.send(action, self.reader.0.call_iam(action, call)).await
    }

    async fn cloudformation<T, E: ServiceError, F>(
        &self,
        region: &str,
        action: Action,
        call: impl Fn(&CloudFormation) -> F,
    ) -> Sent<()>
    where
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        self.send(action, self.reader.0.call_cloudformation(region, action, call))
            .await
    }

    async fn send<T>(&self, action: Action, call: impl Future<Output = Read<T>>) -> Sent<()> {
        let call = send(checking_before_retries(self.before_retry.clone(), call));
        let answer = match self.interrupt.until_soon_after_first(call).await {
            Some(answer) => answer.map(drop),
            None => Err(WriteFailure {
                failure: given_up(action),
                may_have_landed: true,
            }),
        };
        self.is_in_doubt
            .store(answer.as_ref().is_err_and(|failed| failed.may_have_landed), Relaxed);
        answer
    }
}

fn given_up(action: Action) -> Failure {
    Failure::new(
        action.as_str(),
        Kind::Timeout,
        "no answer came soon after the interruption",
    )
}

fn role_tags(tags: &[Pair]) -> Option<Vec<iam::Tag>> {
    let build = |tag: &Pair| iam::Tag::builder().key(&tag.key).value(&tag.value).build().ok();
    let tags: Vec<_> = tags
        .iter()
        .filter(|tag| tag.is_settable_tag())
        .filter_map(build)
        .collect();
    (!tags.is_empty()).then_some(tags)
}

/// The builders fail only without a source key, which is always set.
fn context_provider(stored: &ContextProvider) -> Option<iam::ContextProvider> {
    let key = |(source, target): &(String, Option<String>)| {
        iam::ContextProviderKeyDefinition::builder()
            .source_key(source)
            .set_target_key(target.clone())
            .build()
            .ok()
    };
    iam::ContextProvider::builder()
        .subject_source_key(&stored.subject_source_key)
        .set_subject_type_value(stored.subject_type_value.clone())
        .set_subject_type_source_key(stored.subject_type_source_key.clone())
        .set_key_definition_list(stored.keys.iter().map(key).collect())
        .build()
        .ok()
}
