//! What a pod's session brings to each call that it makes: its tags, its policy, and its way to a second role.

use serde_json::Value;

use super::{Diagnoser, Route};
use crate::arn::RoleArn;
use crate::chain::in_session;
use crate::inventory::{EksName, Role};
use crate::service_account::ServiceAccountName;
use crate::trust::session_policy::Call;
use crate::trust::{Answer, Hop, HopAnswer, Session, TrustPolicy};

impl Diagnoser<'_> {
    /// Pod Identity's tags pass on, so each later role must take them.
    pub fn has_session_tags(&self, name: &ServiceAccountName, route: &Route) -> bool {
        route.is_pod_identity() && self.associations.get(name).is_none_or(|it| it.has_session_tags)
    }

    /// The condition keys that are known of a call. Without a route, it is made as the node.
    pub fn call_context(
        &self,
        name: &ServiceAccountName,
        route: Option<&Route>,
        resource: Option<&str>,
    ) -> Vec<(String, String)> {
        let region = self.requested_region(resource);
        let tags = in_session(self.inventory, self.cluster, name, |session| {
            session
                .tags()
                .map(|(tag, value)| (format!("aws:PrincipalTag/{tag}"), value.to_owned()))
        });
        let tags = tags.filter(|_| route.is_some_and(|route| self.has_session_tags(name, route)));
        region.into_iter().chain(tags.into_iter().flatten()).collect()
    }

    /// The condition key, with the resource's region or else the cluster's.
    pub fn requested_region(&self, resource: Option<&str>) -> Option<(String, String)> {
        let of_resource = resource
            .and_then(|arn| arn.split(':').nth(3))
            .filter(|it| !it.is_empty() && !it.contains('*'));
        let eks = self.cluster.identity.eks.as_ref();
        let of_cluster = eks.map(|eks| eks.region.as_str()).or(self.further.region.as_deref());
        Some(("aws:RequestedRegion".to_owned(), of_resource.or(of_cluster)?.to_owned()))
    }

    /// What its association's own policy says. Without one, nothing is narrowed.
    pub fn session_policy_allows(
        &self,
        name: &ServiceAccountName,
        route: &Route,
        action: &str,
        resource: Option<&str>,
    ) -> Answer {
        let association = self.associations.get(name).filter(|_| route.is_pod_identity());
        let policy = association
            .and_then(|it| it.settings.policy.as_deref())
            .filter(|it| !it.is_empty());
        let context = &self.call_context(name, Some(route), resource);
        policy.map_or(Answer::Allow, |policy| {
            Call {
                action,
                resource,
                context,
            }
            .answer_of(policy)
        })
    }

    /// The policy with one more statement, which admits exactly this ServiceAccount by Pod Identity. It has the role
    /// already: by IRSA, or by an association in the cluster `earlier`.
    pub fn trust_with_association(
        &self,
        policy: &TrustPolicy,
        name: &ServiceAccountName,
        earlier: Option<&EksName>,
    ) -> Option<Value> {
        let earlier = earlier.map(|eks| (eks, eks.arn_in(&self.inventory.home.id)));
        in_session(self.inventory, self.cluster, name, |session| {
            let earlier = earlier.as_ref().map(|(eks, arn)| Session {
                cluster: &eks.name,
                cluster_arn: arn,
                ..*session
            });
            policy.extended_to(session, earlier.as_ref())
        })?
    }

    /// What `second` says to an app that has the role `first`.
    pub fn answer_of_second_role(
        &self,
        name: &ServiceAccountName,
        route: &Route,
        first: &RoleArn,
        second: &Role,
    ) -> HopAnswer {
        let under_pod_identity = in_session(self.inventory, self.cluster, name, |session| {
            second.trust.answer_to(&Hop {
                first,
                session: Some(session),
                external_id: None,
            })
        });
        let otherwise = || {
            second.trust.answer_to(&Hop {
                first,
                session: None,
                external_id: None,
            })
        };
        under_pod_identity
            .filter(|_| route.is_pod_identity())
            .unwrap_or_else(otherwise)
    }
}
