//! The CloudFormation template of an eksctl role. eksctl submits JSON.

mod pin;
mod resolve;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::resolve::Resolver;
pub use self::resolve::{Placement, Unresolved};
use crate::inventory::{Pair, PolicyId, RoleDefinition};
use crate::issuer::Issuer;
use crate::trust::TrustPolicy;

pub const ROLE_TYPE: &str = "AWS::IAM::Role";
pub const INLINE_POLICY_TYPES: [&str; 2] = ["AWS::IAM::Policy", "AWS::IAM::RolePolicy"];

/// A key of the template's `Metadata`.
const UNDO_MARK: &str = "WrittenByUndoOfIrsaOrphans";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    root: Value,
    /// The logical ID of its first role.
    role: String,
}

impl Template {
    /// `None` unless it is JSON and has a role.
    pub fn parse(text: &str) -> Option<Self> {
        let root: Value = serde_json::from_str(text).ok()?;
        let mut resources = root["Resources"].as_object()?.iter();
        let (role, _) = resources.find(|(_, it)| it["Type"] == ROLE_TYPE && it["Properties"].is_object())?;
        Some(Self {
            role: role.clone(),
            root,
        })
    }

    pub fn text(&self) -> String {
        self.root.to_string()
    }

    pub fn trusts(&self, issuer: &Issuer) -> bool {
        let trust = self
            .property("AssumeRolePolicyDocument")
            .to_string()
            .to_ascii_lowercase();
        trust.contains(&format!("oidc-provider/{}\"", issuer.as_str().to_ascii_lowercase()))
    }

    /// Whether it shows that the issuer's cluster was in the stack's account. eksctl names its own cluster's issuer
    /// alone. A second one, or what an undo took over from a role, may be anybody's.
    pub(crate) fn is_eksctls_for(&self, issuer: &Issuer) -> bool {
        let trust = self.property("AssumeRolePolicyDocument").to_string();
        let mut named = trust
            .split("oidc-provider/")
            .skip(1)
            .map(|rest| Issuer::parse(rest.split('"').next()?));
        self.trusts(issuer)
            && named.all(|it| it.is_some_and(|it| it.same_cluster(issuer)))
            && !self.is_written_by_undo()
    }

    /// Undos of earlier releases left no mark, but only an undo spells out a name that CloudFormation made up.
    fn is_written_by_undo(&self) -> bool {
        let made_up = format!("-{}-", self.role);
        !self.root["Metadata"][UNDO_MARK].is_null() || self.role_name().is_some_and(|name| name.contains(&made_up))
    }

    /// `None` if CloudFormation is to make one up.
    pub fn role_name(&self) -> Option<&str> {
        self.property("RoleName").as_str()
    }

    /// A resource that is more than the role and its own inline policies, if there is one.
    pub fn other_resource(&self) -> Option<&str> {
        let mut resources = self.resources();
        let (id, _) = resources.find(|(id, resource)| **id != self.role && !self.is_own_policy(resource))?;
        Some(id)
    }

    /// Whether the role would outlive the stack.
    pub fn retains_role(&self) -> bool {
        let policy = self.root["Resources"][&self.role].get("DeletionPolicy");
        policy.is_some_and(|policy| policy != "Delete")
    }

    /// The policies that it is known to give the role. One whose name cannot be worked out is left out.
    pub fn policies(&self, placement: Placement<'_>) -> BTreeSet<PolicyId> {
        let resolver = self.resolver(placement);
        let names = self
            .inline_policies()
            .filter_map(|it| resolver.text(&it["PolicyName"]).ok());
        let arns = items(self.property("ManagedPolicyArns")).filter_map(|arn| resolver.text(arn).ok());
        names
            .map(PolicyId::Inline)
            .chain(arns.map(PolicyId::Attached))
            .collect()
    }

    /// `None` if it has none, or its ARN cannot be worked out.
    pub fn boundary(&self, placement: Placement<'_>) -> Option<String> {
        self.resolver(placement).text(self.property("PermissionsBoundary")).ok()
    }

    /// `None` if it cannot be worked out.
    pub fn trust_policy(&self, placement: Placement<'_>) -> Option<TrustPolicy> {
        let document = self
            .resolver(placement)
            .value(self.property("AssumeRolePolicyDocument"))
            .ok()?;
        Some(TrustPolicy::parse(&document.to_string()))
    }

    /// The whole role as the template describes it, or the first thing in the way.
    pub fn role(&self, placement: Placement<'_>) -> Result<RoleDefinition, Unresolved> {
        self.is_plain()?;
        let resolver = self.resolver(placement);
        let optional = |key: &str| match self.property(key) {
            Value::Null => Ok(None),
            value => resolver.text(value).map(Some),
        };
        let document = |value: &Value| match resolver.value(value)? {
            Value::String(text) => Ok(text),
            policy @ Value::Object(_) => Ok(policy.to_string()),
            _ => Err(Unresolved("a policy without a document".to_owned())),
        };
        let mut role = RoleDefinition {
            arn: placement.role.clone(),
            id: String::new(),
            trust_policy: document(self.property("AssumeRolePolicyDocument"))?,
            description: optional("Description")?,
            max_session_duration: optional("MaxSessionDuration")?.and_then(|seconds| seconds.parse().ok()),
            max_signin_session_duration: optional("MaxSigninSessionDuration")?.and_then(|seconds| seconds.parse().ok()),
            permissions_boundary: optional("PermissionsBoundary")?,
            tags: Vec::new(),
            inline_policies: Default::default(),
            attached_policies: BTreeSet::new(),
        };
        for tag in items(self.property("Tags")) {
            role.tags.push(Pair {
                key: resolver.text(&tag["Key"])?,
                value: resolver.text(&tag["Value"])?,
            });
        }
        for arn in items(self.property("ManagedPolicyArns")) {
            role.attached_policies.insert(resolver.text(arn)?);
        }
        for policy in self.inline_policies() {
            let name = resolver.text(&policy["PolicyName"])?;
            role.inline_policies.insert(name, document(&policy["PolicyDocument"])?);
        }
        Ok(role)
    }

    /// Refuses what could give the role more, or less, than is read here.
    fn is_plain(&self) -> Result<(), Unresolved> {
        let is_computed = |key: &&str| self.property(key).is_object();
        let obstacle = if self.root.get("Transform").is_some() {
            "a Transform".to_owned()
        } else if self
            .resources()
            .any(|(_, resource)| resource.get("Condition").is_some())
        {
            "a Condition".to_owned()
        } else if let Some(key) = ["Tags", "Policies", "ManagedPolicyArns"].into_iter().find(is_computed) {
            format!("a function for {key}")
        } else if let Some(other) = self.other_resource() {
            format!("the further resource {other}")
        } else {
            return Ok(());
        };
        Err(Unresolved(obstacle))
    }

    fn resolver<'a>(&'a self, placement: Placement<'a>) -> Resolver<'a> {
        Resolver {
            placement,
            role: &self.role,
        }
    }

    fn resources(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.root["Resources"].as_object().into_iter().flatten()
    }

    fn property(&self, key: &str) -> &Value {
        &self.root["Resources"][&self.role]["Properties"][key]
    }

    /// Each has a `PolicyName` and a `PolicyDocument`.
    fn inline_policies(&self) -> impl Iterator<Item = &Value> {
        let resources = self.resources().filter(|(_, resource)| self.is_own_policy(resource));
        items(self.property("Policies")).chain(resources.map(|(_, resource)| &resource["Properties"]))
    }

    fn is_own_policy(&self, resource: &Value) -> bool {
        let (properties, the_role) = (&resource["Properties"], json!({"Ref": self.role}));
        INLINE_POLICY_TYPES.iter().any(|kind| resource["Type"] == *kind)
            && (properties["Roles"] == json!([the_role]) || properties["RoleName"] == the_role)
            && properties["Users"].is_null()
            && properties["Groups"].is_null()
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
