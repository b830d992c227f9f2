//! A trust policy with one more statement, which admits exactly one ServiceAccount.

use serde_json::{Map, Value, json};

use super::condition::{Condition, Test};
use super::pod_identity::{SERVICE, SUBJECT_KEYS, Session};
use super::{Answer, Principal, Statement, Token, TrustPolicy};
use crate::arn::Account;
use crate::issuer::Issuer;
use crate::service_account::ServiceAccountName;

/// The most characters that IAM takes in a trust policy, unless the account has asked for more.
pub const USUAL_QUOTA: usize = 2048;

/// As IAM counts it.
pub fn size_for_quota(policy: &Value) -> usize {
    policy.to_string().chars().filter(|c| !c.is_whitespace()).count()
}

pub(crate) fn is_over_usual_quota(policy: &Value) -> bool {
    size_for_quota(policy) > USUAL_QUOTA
}

impl TrustPolicy {
    /// `None` where a `Deny` or an exclusion may decide, or where the policy or the token's audience is not understood.
    pub(crate) fn fixed_for_token(&self, account: &Account, token: Token<'_>) -> Option<Value> {
        let excludes_audience =
            |it: &Condition| it.is_negated() && it.is_on(token.issuer, "aud") && it.holds(token, true) == Answer::Deny;
        let is_ruled_out =
            self.rules_out(token.account) || self.allowing().flat_map(|it| &it.conditions).any(excludes_audience);
        if self.malformed || is_ruled_out || self.may_deny(|statement| statement.matches(token)) {
            return None;
        }
        let subject = token.account.subject();
        let nearest = self.nearest_for(token);
        let statement = nearest.map(|index| &self.statements[index]);
        // Another claim of another cluster's token cannot be carried over, and dropping it would widen access.
        let is_of_other_issuer = |it: &Condition| {
            let issuer = it.key.rsplit_once(':').map_or("", |(issuer, _)| issuer);
            it.claim().is_none()
                && !Condition::is_bare_issuer(&it.key, token.issuer)
                && issuer.contains('.')
                && !issuer.eq_ignore_ascii_case(token.issuer.as_str())
        };
        if statement.is_some_and(|it| it.conditions.iter().any(is_of_other_issuer)) {
            return None;
        }
        let audience = token.audience.or_else(|| statement?.only_audience());
        let audience = audience.filter(|audience| !audience.is_empty() && !audience.contains("${"))?;
        let issuer = token.issuer;
        let addition = Addition {
            principal: json!({"Federated": issuer.provider_arn(account)}),
            action: json!("sts:AssumeRoleWithWebIdentity"),
            equals: vec![
                (format!("{issuer}:sub"), subject.clone()),
                (format!("{issuer}:aud"), audience.to_owned()),
            ],
        };
        let is_replaced =
            |key: &str| key.ends_with(":sub") || key.ends_with(":aud") || Condition::is_bare_issuer(key, issuer);
        self.with(
            addition,
            nearest,
            is_replaced,
            statement.is_some_and(|it| it.admits_nobody_of(issuer)),
        )
    }

    pub(crate) fn fixed_for_pod_identity(&self, session: &Session<'_>) -> Option<Value> {
        // Without session tags, no condition can limit a statement to one ServiceAccount.
        if !self.can_admit(session) || !session.has_tags {
            return None;
        }
        let nearest = self.nearest_for_session(session);
        // A limit to another account or cluster is no slip that one more statement should undo.
        let mut limits = nearest.into_iter().flat_map(|index| &self.statements[index].conditions);
        if limits.any(|it| session.meets(it) == Answer::Deny && !SUBJECT_KEYS.contains(&it.key.as_str())) {
            return None;
        }
        self.with(
            Addition::for_session(session),
            nearest,
            |key| SUBJECT_KEYS.contains(&key) || key == "aws:requesttag/eks-cluster-arn",
            false,
        )
    }

    /// For a ServiceAccount that has the role already: by IRSA, or by the session `earlier` in another cluster.
    #[cfg(feature = "unstable")]
    pub(crate) fn extended_to(&self, session: &Session<'_>, earlier: Option<&Session<'_>>) -> Option<Value> {
        let had_it = earlier.is_none_or(|it| self.admits_pod_identity(it) != Answer::Deny);
        if !had_it || !self.can_admit(session) || self.deleted_principal().is_some() {
            return None;
        }
        let says_who_calls =
            |key: &str| SUBJECT_KEYS.contains(&key) || super::pod_identity::CLUSTER_KEYS.contains(&key);
        self.with(
            Addition::for_session(session),
            earlier.and_then(|it| self.nearest_for_session(it)),
            says_who_calls,
            false,
        )
    }

    /// Whether one more statement would admit the session, and override no exclusion.
    fn can_admit(&self, session: &Session<'_>) -> bool {
        let matches = |statement: &Statement| {
            let each = session
                .actions()
                .into_iter()
                .map(|action| statement.matches_session(&action.to_ascii_lowercase(), session));
            each.fold(Answer::Deny, Answer::max)
        };
        let mut conditions = self.allowing().flat_map(|it| &it.conditions);
        let is_excluded = conditions.any(|it| it.is_negated() && session.meets(it) == Answer::Deny);
        !(self.malformed || self.may_deny(matches) || is_excluded || self.rules_out(session.service_account))
    }

    /// The whole policy, in which no principal is this role. `None` if none is anyway.
    #[cfg(feature = "unstable")]
    pub fn without_principal(&self, role: &crate::arn::RoleArn) -> Option<Value> {
        let is_the_role = |name: &str| crate::arn::RoleArn::parse(name).is_some_and(|arn| arn.same_role(role));
        self.statements
            .iter()
            .flat_map(Statement::other_principals)
            .find(|name| is_the_role(name))?;
        let mut document: Map<String, Value> = serde_json::from_str(&self.document).ok()?;
        let mut statements = super::parse::list(document.get("Statement")?).to_vec();
        statements.retain_mut(|statement| {
            let Some(principals) = statement.get_mut("Principal").and_then(Value::as_object_mut) else {
                return true;
            };
            let mut others = principals
                .remove("AWS")
                .map(|it| super::parse::list(&it).to_vec())
                .unwrap_or_default();
            others.retain(|name| !name.as_str().is_some_and(is_the_role));
            principals.extend((!others.is_empty()).then(|| ("AWS".to_owned(), others.into())));
            !principals.is_empty()
        });
        document.insert("Statement".to_owned(), statements.into());
        Some(document.into())
    }

    /// Whether any statement leaves this ServiceAccount out by name, for whichever cluster or mechanism.
    /// Whoever wrote that meant it.
    fn rules_out(&self, name: &ServiceAccountName) -> bool {
        let subject = name.subject();
        let [namespace_key, name_key] = SUBJECT_KEYS;
        let answer = |condition: &Condition| {
            let key = condition.key.as_str();
            let is_about_pods = condition
                .values
                .iter()
                .any(|it| it.starts_with(super::SUBJECT_PREFIX) || it.starts_with('*'));
            let actual = match key {
                _ if key.ends_with(":sub") && is_about_pods => &subject,
                _ if key == namespace_key => &name.namespace,
                _ if key == name_key => &name.name,
                _ => return None,
            };
            Some(condition.holds_for(Some(actual)))
        };
        self.statements.iter().any(|statement| {
            let conditions = statement.conditions.iter();
            if statement.allows {
                let mut exclusions = conditions.filter(|it| it.is_negated()).filter_map(answer);
                exclusions.any(|passes| passes != Answer::Allow)
            } else {
                conditions
                    .filter_map(answer)
                    .min()
                    .is_some_and(|applies| applies != Answer::Deny)
            }
        })
    }

    pub(super) fn may_deny(&self, matches: impl Fn(&Statement) -> Answer) -> bool {
        self.statements
            .iter()
            .any(|statement| !statement.allows && matches(statement) != Answer::Deny)
    }

    /// The index of the first `Allow` that comes nearest.
    pub(super) fn nearest<Nearness: Ord>(
        &self,
        is_candidate: impl Fn(&Statement) -> bool,
        nearness: impl Fn(&Statement) -> Nearness,
    ) -> Option<usize> {
        let candidates = self
            .statements
            .iter()
            .enumerate()
            .filter(|(_, it)| it.allows && is_candidate(it));
        // Not by key, which would also measure the usual lone candidate.
        candidates
            .rev()
            .max_by(|(_, one), (_, other)| nearness(one).cmp(&nearness(other)))
            .map(|(index, _)| index)
    }

    /// The new statement keeps each condition of the nearest one, but for those that say who is calling.
    fn with(
        &self,
        addition: Addition,
        nearest: Option<usize>,
        is_replaced: impl Fn(&str) -> bool,
        drops_nearest: bool,
    ) -> Option<Value> {
        let mut document: Map<String, Value> = serde_json::from_str(&self.document).ok()?;
        let mut statements = super::parse::list(document.get("Statement")?).to_vec();
        let mut conditions = json!({"StringEquals": Value::from_iter(addition.equals)});
        let inherited = nearest.and_then(|index| statements.get(index)?["Condition"].as_object());
        for (operator, keys) in inherited.into_iter().flatten() {
            for (key, values) in keys
                .as_object()?
                .iter()
                .filter(|(key, _)| !is_replaced(&key.to_ascii_lowercase()))
            {
                conditions[operator][key] = values.clone();
            }
        }
        if let Some(index) = nearest.filter(|_| drops_nearest) {
            statements.remove(index);
        }
        statements.push(json!({"Effect": "Allow", "Principal": addition.principal, "Action": addition.action, "Condition": conditions}));
        document.insert("Statement".to_owned(), statements.into());
        Some(document.into())
    }
}

struct Addition {
    principal: Value,
    action: Value,
    /// Condition keys, and the one value that each must have.
    equals: Vec<(String, String)>,
}

impl Addition {
    fn for_session(session: &Session<'_>) -> Self {
        let tags = session.tags().into_iter().filter(|(tag, _)| *tag != "eks-cluster-name");
        Self {
            principal: json!({"Service": SERVICE}),
            action: json!(session.actions()),
            equals: match session.has_tags {
                true => tags
                    .map(|(tag, value)| (format!("aws:RequestTag/{tag}"), value.to_owned()))
                    .collect(),
                false => vec![("aws:SourceArn".to_owned(), session.cluster_arn.to_owned())],
            },
        }
    }
}

impl Statement {
    pub(super) fn is_for_tokens(&self) -> bool {
        self.providers().next().is_some() || self.conditions.iter().any(|it| it.claim().is_some())
    }

    /// Outside EKS the webhook's audience cannot be read, but the policy may show it.
    fn only_audience(&self) -> Option<&str> {
        let is_plain =
            |it: &&Condition| it.key.ends_with(":aud") && it.requires(Test::Equals) && !it.has_subject_for_audience();
        match self.conditions.iter().find(is_plain)?.values.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }

    /// True only where that is certain, and the statement is for this issuer alone, since it is then removed.
    fn admits_nobody_of(&self, issuer: &Issuer) -> bool {
        if !matches!(self.principals.as_slice(), [Principal::Provider { issuer: own, .. }] if own == issuer) {
            return false;
        }
        let is_literal_pattern = |value: &String| {
            value.starts_with(super::SUBJECT_PREFIX) && value.contains(['*', '?']) && !value.contains("${")
        };
        let never_holds = |condition: &Condition| match condition.claim() {
            Some((of, _)) if !of.eq_ignore_ascii_case(issuer.as_str()) => condition.holds_for(None) == Answer::Deny,
            Some((_, "sub")) => condition.requires(Test::Equals) && condition.values.iter().all(is_literal_pattern),
            None if Condition::is_bare_issuer(&condition.key, issuer) => condition.holds_for(None) == Answer::Deny,
            _ => false,
        };
        // Tags may be allowed in a statement of their own.
        (!self.web_identity && !self.actions.cover("sts:tagsession")) || self.conditions.iter().any(never_holds)
    }
}
