//! Carrying one issuer's statements over to another, and taking them away.
//!
//! This works on the JSON itself, so that whatever is not understood stays exactly as it is.

use serde_json::{Map, Value};

use super::TrustPolicy;
use super::meaning::is_same_statement;
use super::parse::list;
use super::written::Written;
use crate::arn::Account;
use crate::issuer::Issuer;

/// Why a policy cannot be changed with a result that is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Unsupported {
    NoStatements,
    /// IAM refuses a policy that has this unique ID.
    DeletedPrincipal(String),
    AnyPrincipal,
    /// It has the issuer's keys, or a near miss of its provider, but does not trust the provider itself.
    OtherPrincipal,
    MixedKeys,
    IssuerInValue,
    TwinWouldDeny,
    DeniedHere,
}

impl std::fmt::Display for Unsupported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NoStatements => write!(f, "its trust policy is not a list of statements"),
            Self::DeletedPrincipal(id) => write!(
                f,
                "its trust policy names {id}, which was deleted, so IAM would refuse it"
            ),
            Self::AnyPrincipal => write!(f, "a statement has a * principal or NotPrincipal"),
            Self::OtherPrincipal => write!(
                f,
                "a statement names the issuer, but does not trust its provider in this account"
            ),
            Self::MixedKeys => write!(f, "a statement mixes the condition keys of several issuers"),
            Self::IssuerInValue => write!(f, "a statement uses the issuer in a variable or a value"),
            Self::TwinWouldDeny => write!(
                f,
                "a Deny for the old cluster could turn away someone who is admitted here today"
            ),
            Self::DeniedHere => write!(
                f,
                "a Deny for this cluster could turn away someone whom the old one admitted"
            ),
        }
    }
}

/// A policy after a change, which may be no change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transferred {
    pub policy: Value,
    pub is_changed: bool,
    /// A new statement admits a ServiceAccount of every namespace.
    pub is_wide: bool,
    /// The subjects and patterns of the new `Allow` statements.
    pub admitted: Vec<String>,
    pub has_allow: bool,
}

impl TrustPolicy {
    /// Whether a principal or a condition key of any statement names the issuer.
    pub fn is_about(&self, issuer: &Issuer) -> bool {
        self.has_statement_about(issuer, |_| true)
    }

    /// The same, but a key that is left in a statement for other principals does not count.
    pub fn needs_provider_of(&self, issuer: &Issuer) -> bool {
        self.has_statement_about(issuer, |statement| statement.is_addressed_to(issuer))
    }

    fn has_statement_about(&self, issuer: &Issuer, counts: impl Fn(&Written<'_>) -> bool) -> bool {
        // Parsing thousands of policies again takes long, and most do not have the text at all.
        let id = issuer.last_part().to_ascii_lowercase();
        self.document.to_ascii_lowercase().contains(&id)
            && self.statements_as_written().is_ok_and(|(_, all)| {
                all.iter()
                    .any(|it| Written(it).is_about(issuer) && counts(&Written(it)))
            })
    }

    /// Adds a twin of each statement about `old`, for `new`. Afterwards `new` admits whom it did, and whom `old` does.
    pub fn carried_over(&self, account: &Account, old: &Issuer, new: &Issuer) -> Result<Transferred, Unsupported> {
        let old = self.spelling_of(old);
        let (document, statements) = self.statements_as_written()?;
        let existing: Vec<_> = statements.iter().map(Written).collect();
        let (mut twins, mut needless): (Vec<Value>, Vec<Value>) = Default::default();
        for statement in &existing {
            // An `Allow` for anyone admits tokens of the old issuer that no twin would cover.
            let admits_any_token = statement.allows() && statement.covers_web_identity();
            if statement.has_any_principal() && (admits_any_token || statement.mentions(old) || statement.mentions(new))
            {
                return Err(Unsupported::AnyPrincipal);
            }
            let treats_both_alike = [old, new].iter().all(|it| statement.trusts_provider(account, it))
                && !statement.has_issuer_keys()
                && !statement.has_variables();
            if statement.is_about(old) {
                let list = if treats_both_alike { &mut needless } else { &mut twins };
                list.push(statement.twin(account, old, new)?);
            }
        }

        let is_there = |twin: &Value, among: &[Value]| among.iter().any(|it| is_same_statement(it, twin));
        let mut added: Vec<Value> = Vec::new();
        for twin in &twins {
            if !is_there(twin, &statements) && !is_there(twin, &added) {
                added.push(twin.clone());
            }
        }
        let here = || {
            existing
                .iter()
                .filter(|it| it.covers_web_identity() && it.is_addressed_to(new))
        };
        // A grant that this cluster has already can be undone by a `Deny` too.
        let granted = twins.iter().chain(&needless).map(Written).filter(Written::allows);
        for twin in added
            .iter()
            .map(Written)
            .chain(granted)
            .filter(Written::covers_web_identity)
        {
            let clashes = |it: &&Written<'_>| it.allows() != twin.allows() && it.may_share_a_subject(&twin, new);
            // A statement that the old cluster has too, or its twin, treats both clusters alike.
            let is_alike = |it: &&Written<'_>| {
                !it.allows() && (is_there(it.0, &twins) || (it.is_addressed_to(old) && !it.has_issuer_keys()))
            };
            if here().filter(clashes).any(|it| !is_alike(&it)) {
                return Err(if twin.allows() {
                    Unsupported::DeniedHere
                } else {
                    Unsupported::TwinWouldDeny
                });
            }
        }

        let granting = || {
            added
                .iter()
                .map(Written)
                .filter(|it| it.allows() && it.covers_web_identity())
        };
        let is_wide = granting().any(|it| it.is_open_to_every_namespace(new));
        let admitted = granting().flat_map(|it| it.subjects(new).unwrap_or_default()).collect();
        let (is_changed, mut statements) = (!added.is_empty(), statements.clone());
        for mut twin in added {
            twin["Sid"] = free_sid(&twin, new, &statements).into();
            statements.push(twin);
        }
        Ok(Transferred {
            is_wide,
            admitted,
            ..self.rewritten(document, statements, is_changed)?
        })
    }

    /// Whoever types the URL of an issuer that is not EKS's may add or leave out its final slash.
    fn spelling_of<'a>(&'a self, typed: &'a Issuer) -> &'a Issuer {
        let trusted = || self.statements.iter().flat_map(super::Statement::issuers);
        if typed.eks_region().is_some() || trusted().any(|it| it == typed) {
            return typed;
        }
        trusted()
            .find(|it| it.without_final_slash() == typed.without_final_slash())
            .unwrap_or(typed)
    }

    /// Takes the issuer's provider out of each statement, and the statements that are then for nobody.
    pub fn without_issuer(&self, issuer: &Issuer) -> Result<Transferred, Unsupported> {
        let (document, statements) = self.statements_as_written()?;
        let kept: Vec<_> = statements
            .iter()
            .filter_map(|statement| Written(statement).without(issuer))
            .collect();
        // It would go on admitting the issuer, and without the `Deny` statements that held it back.
        let still_admits = |it: &Written<'_>| it.allows() && it.has_any_principal() && it.covers_web_identity();
        if kept.iter().map(Written).any(|it| still_admits(&it)) && self.is_about(issuer) {
            return Err(Unsupported::AnyPrincipal);
        }
        let is_changed = kept != statements;
        self.rewritten(document, kept, is_changed)
    }

    fn statements_as_written(&self) -> Result<(Map<String, Value>, Vec<Value>), Unsupported> {
        let document: Map<String, Value> =
            serde_json::from_str(&self.document).map_err(|_| Unsupported::NoStatements)?;
        let statements = list(document.get("Statement").ok_or(Unsupported::NoStatements)?).to_vec();
        Ok((document, statements))
    }

    fn rewritten(
        &self,
        mut document: Map<String, Value>,
        statements: Vec<Value>,
        is_changed: bool,
    ) -> Result<Transferred, Unsupported> {
        if let Some(id) = self.deleted_principal().filter(|_| is_changed) {
            return Err(Unsupported::DeletedPrincipal(id.to_owned()));
        }
        let has_allow = statements.iter().any(|it| Written(it).allows());
        if is_changed {
            document.insert("Statement".to_owned(), statements.into());
        }
        Ok(Transferred {
            policy: document.into(),
            is_changed,
            is_wide: false,
            admitted: Vec::new(),
            has_allow,
        })
    }
}

/// Short, since it counts towards IAM's quota.
fn free_sid(twin: &Value, issuer: &Issuer, statements: &[Value]) -> String {
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).collect::<String>();
    let id: String = letters(issuer.last_part()).chars().take(6).collect();
    let stem = format!("{}On{id}", letters(twin["Sid"].as_str().unwrap_or_default()));
    let mut sids = (1..).map(|number| {
        if number == 1 {
            stem.clone()
        } else {
            format!("{stem}No{number}")
        }
    });
    sids.find(|sid| statements.iter().all(|it| it["Sid"] != *sid))
        .unwrap_or_default()
}
