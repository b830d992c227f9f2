//! Asking AWS itself: IAM's simulator, and STS with a ServiceAccount's token.

use aws_sdk_iam::types::{
    ContextEntry, ContextKeyTypeEnum, EvaluationResult, PermissionsBoundaryDecisionDetail,
    PolicyEvaluationDecisionType as Decision,
};
use futures::future::try_join_all;
use http::Method;
use serde_json::{Value, json};

use super::{AccountReader, ClusterReader};
use crate::arn::RoleArn;
use crate::aws::iam::next_marker;
use crate::aws::{Action, pages};
use crate::inventory::{Denial, SERVICE_ACCOUNTS, StsAnswer};
use crate::observed::{Failure, Kind, Read};
use crate::service_account::ServiceAccountName;

/// The shortest that the API server and STS allow.
const TOKEN_SECONDS: u32 = 600;
const SESSION_SECONDS: i32 = 900;
pub(super) const SESSION_NAME: &str = "kubectl-irsa-explain";
const DENY_EVERYTHING: &str = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Deny","Action":"*","Resource":"*"}]}"#;

impl AccountReader {
    /// Those of the actions that the role may not take. Without resources, IAM tries `*`.
    #[deprecated(note = "IAM refuses some pairs of actions in one call")]
    pub async fn simulate(&self, role: &RoleArn, actions: &[String], resources: &[String]) -> Read<Vec<Denial>> {
        let each = actions
            .iter()
            .map(|action| self.ask_simulator(role, action, resources, &[]));
        Ok(try_join_all(each).await?.concat())
    }

    /// The same for one action, with values for condition keys. IAM takes a key that it is not given for absent.
    #[cfg(feature = "unstable")]
    pub async fn simulate_action(
        &self,
        role: &RoleArn,
        action: &str,
        resources: &[String],
        context: &[(String, String)],
    ) -> Read<Vec<Denial>> {
        self.ask_simulator(role, action, resources, context).await
    }

    /// IAM refuses some pairs of actions in one call.
    async fn ask_simulator(
        &self,
        role: &RoleArn,
        action: &str,
        resources: &[String],
        context: &[(String, String)],
    ) -> Read<Vec<Denial>> {
        let entry = |(key, value): &(String, String)| {
            let entry = ContextEntry::builder().context_key_name(key).context_key_values(value);
            entry.context_key_type(ContextKeyTypeEnum::String).build()
        };
        const ACTION: Action = Action::SimulatePrincipalPolicy;
        let results = pages(ACTION.as_str(), |marker| async move {
            let page = self.0.call_iam(ACTION, |iam| {
                iam.simulate_principal_policy()
                    .policy_source_arn(role.to_string())
                    .action_names(action)
                    .set_context_entries((!context.is_empty()).then(|| context.iter().map(entry).collect()))
                    .set_resource_arns((!resources.is_empty()).then(|| resources.to_vec()))
                    .set_marker(marker.clone())
                    .send()
            });
            let page = page.await?;
            Ok((
                page.evaluation_results.unwrap_or_default(),
                next_marker(ACTION.as_str(), page.is_truncated, page.marker)?,
            ))
        });
        let results = results.await?;
        if !results
            .iter()
            .any(|it| it.eval_action_name().eq_ignore_ascii_case(action))
        {
            return Err(ACTION.incomplete());
        }
        Ok(results.iter().flat_map(|result| denials(result, resources)).collect())
    }

    /// Mints a token for the ServiceAccount, and offers it to STS. Neither it nor the credentials leave this function.
    pub async fn ask_sts(
        &self,
        cluster: &ClusterReader,
        name: &ServiceAccountName,
        role: &RoleArn,
        audience: &str,
    ) -> Read<StsAnswer> {
        let token = mint_token(cluster, name, audience).await?;
        let reply = self
            .0
            .call_sts_with_secret(Action::AssumeRoleWithWebIdentity, &token, |sts| {
                sts.assume_role_with_web_identity()
                    .role_arn(role.to_string())
                    .role_session_name(SESSION_NAME)
                    .web_identity_token(&token)
                    .duration_seconds(SESSION_SECONDS)
                    .policy(DENY_EVERYTHING)
                    .send()
            });
        match reply.await {
            Ok(_) => Ok(StsAnswer::Accepted),
            Err(failure) if failure.is_refusal_by_aws() => Ok(StsAnswer::Refused(failure.message)),
            Err(failure) => Err(failure),
        }
    }
}

async fn mint_token(cluster: &ClusterReader, name: &ServiceAccountName, audience: &str) -> Read<String> {
    const ACTION: &str = "create serviceaccounts/token";
    let path = format!("{}/{}/token", SERVICE_ACCOUNTS.path(Some(&name.namespace)), name.name);
    let request = json!({"spec": {"audiences": [audience], "expirationSeconds": TOKEN_SECONDS}});
    let reply: Value = cluster
        .kube
        .request(ACTION, Method::POST, &path, Some(&request))
        .await?;
    let token = reply["status"]["token"].as_str().filter(|token| !token.is_empty());
    token
        .map(str::to_owned)
        .ok_or_else(|| Failure::new(ACTION, Kind::Other, "the reply has no token"))
}

/// Where there are results for each resource, the action's own only sums them up.
fn denials(result: &EvaluationResult, asked: &[String]) -> Vec<Denial> {
    let denial = |decision: &Decision,
                  resource: Option<&str>,
                  boundary: Option<&PermissionsBoundaryDecisionDetail>,
                  missing: &[String]| {
        (*decision != Decision::Allowed).then(|| Denial {
            action: result.eval_action_name().to_owned(),
            resource: resource.map(str::to_owned).filter(|_| !asked.is_empty()),
            is_explicit: *decision == Decision::ExplicitDeny,
            is_by_boundary: boundary
                .or(result.permissions_boundary_decision_detail())
                .is_some_and(|it| !it.allowed_by_permissions_boundary),
            is_by_organization: result
                .organizations_decision_detail()
                .is_some_and(|it| !it.allowed_by_organizations),
            missing_context: if missing.is_empty() {
                result.missing_context_values()
            } else {
                missing
            }
            .to_vec(),
        })
    };
    if result.resource_specific_results().is_empty() {
        let resource = match asked {
            [only] => Some(only.as_str()),
            _ => result.eval_resource_name(),
        };
        return denial(result.eval_decision(), resource, None, &[])
            .into_iter()
            .collect();
    }
    let each = result.resource_specific_results().iter();
    each.filter_map(|it| {
        denial(
            it.eval_resource_decision(),
            Some(it.eval_resource_name()),
            it.permissions_boundary_decision_detail(),
            it.missing_context_values(),
        )
    })
    .collect()
}
