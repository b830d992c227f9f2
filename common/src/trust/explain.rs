//! Why a trust policy turns a token away.

use super::condition::{Condition, Test};
use super::{Answer, Statement, Token, TrustPolicy};
use crate::service_account::SUBJECT_PREFIX;

impl TrustPolicy {
    /// A clause about "the role", for a token to which [`TrustPolicy::admits`] says `Deny`.
    pub fn refusal(&self, token: Token<'_>) -> String {
        if self.statements.iter().any(|statement| !statement.allows && statement.matches(token) == Answer::Allow) {
            return "a Deny statement in the role's trust policy turns it away".to_owned();
        }
        let ours: Vec<_> =
            self.allowing().filter(|statement| statement.issuers().any(|at| at == token.issuer)).collect();
        let subject = token.account.subject();
        // The statement that was meant for this ServiceAccount has the slip worth naming.
        let meant = ours.iter().find(|statement| statement.conditions.iter().any(|it| it.values.contains(&subject)));
        if let Some(statement) = meant.or(ours.first()) {
            return statement.refusal(token);
        }
        let issuers: Vec<_> = self.allowing().flat_map(Statement::issuers).collect();
        match (issuers.iter().find(|issuer| issuer.same_cluster(token.issuer)), issuers.first()) {
            (Some(twin), _) => {
                format!("the role trusts the dual-stack host ({twin}), but tokens carry the issuer {}", token.issuer)
            }
            (None, Some(other)) => format!(
                "the role trusts another issuer ({other}), not this cluster's ({}); a rebuilt cluster has a new one",
                token.issuer
            ),
            (None, None) => "the role trusts no OIDC provider".to_owned(),
        }
    }
}

impl Statement {
    fn refusal(&self, token: Token<'_>) -> String {
        let failed: Vec<_> = self.conditions.iter().filter(|it| it.holds(token, true) == Answer::Deny).collect();
        match failed.iter().find(|condition| condition.is_on(token.issuer, "sub")).or(failed.first()) {
            Some(condition) => condition.refusal(token, self),
            None => "the role's trust policy does not allow sts:AssumeRoleWithWebIdentity".to_owned(),
        }
    }
}

impl Condition {
    fn refusal(&self, token: Token<'_>, statement: &Statement) -> String {
        let values = self.values.join(", ");
        if self.is_on(token.issuer, "sub") {
            if !self.limits_subject(token.issuer) {
                format!("the role's trust policy rules out this subject ({values})")
            } else if !self.uses(Test::Like) && values.contains(['*', '?']) {
                format!(
                    "the role's trust policy has a * under StringEquals ({values}), where it is no wildcard; use StringLike"
                )
            } else {
                let names: Vec<_> = self
                    .values
                    .iter()
                    .map(|value| value.trim_start_matches(SUBJECT_PREFIX).replacen(':', "/", 1))
                    .collect();
                format!("the role trusts another namespace or name: {}", names.join(", "))
            }
        } else if self.is_on(token.issuer, "aud") {
            match self.has_subject_for_audience() {
                true => format!("the role's trust policy has the subject ({values}) under :aud; it belongs under :sub"),
                false => format!(
                    "the role's condition on the audience ({values}) fails for {}",
                    token.audience.unwrap_or("its token")
                ),
            }
        } else if statement.conditions.iter().any(|condition| condition.is_on(token.issuer, "sub")) {
            "the role's trust policy has two issuers in one statement, and no token has both; give each its own"
                .to_owned()
        } else {
            format!("the role's condition is keyed on another issuer ({})", self.key)
        }
    }
}
