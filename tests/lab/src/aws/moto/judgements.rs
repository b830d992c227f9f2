//! The calls in which AWS judges something: STS with a token, IAM's simulator, and IAM with a new trust policy.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use super::{Moto, Parameters, document, error, escape, xml};
use crate::iam::{self, Request};

const TRUST_QUOTA: usize = 2048;

impl Moto {
    /// The error is STS's reply.
    pub(super) fn check_web_identity(&mut self, parameters: &Parameters) -> Result<(), (u16, String)> {
        let invalid = |why: &str| error(400, "InvalidIdentityToken", why);
        let claims = self
            .verified_claims(&parameters["WebIdentityToken"])
            .ok_or_else(|| invalid("Couldn't retrieve verification key from your identity provider"))?;
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let (issuer, subject, audience) = (
            text(&claims["iss"]).replace("https://", ""),
            text(&claims["sub"]),
            text(&claims["aud"][0]),
        );

        let arn = &parameters["RoleArn"];
        self.account = arn
            .split(':')
            .nth(4)
            .ok_or_else(|| error(400, "ValidationError", "Request ARN is invalid"))?
            .to_owned();
        let request = Request::web_identity(&self.account, &issuer, &subject, &audience);
        let (_, provider_arn) = request.principal.as_ref().unwrap();
        let provider = self.ask_iam(
            "GetOpenIDConnectProvider",
            &[("OpenIDConnectProviderArn", provider_arn)],
        );
        let Some(audiences) = xml(&provider, "ClientIDList").pop() else {
            return Err(invalid(&format!(
                "No OpenIDConnect provider found in your account for https://{issuer}"
            )));
        };
        if !xml(&(audiences.to_owned() + &self.overlay.more_audiences), "member").contains(&audience.as_str()) {
            return Err(invalid("Incorrect token audience"));
        }

        let role = self.on_role("GetRole", arn.rsplit('/').next().unwrap(), &[]);
        if xml(&role, "Arn") == [arn] && iam::allows(&document(xml(&role, "AssumeRolePolicyDocument")[0]), &request) {
            Ok(())
        } else {
            Err(error(
                403,
                "AccessDenied",
                "Not authorized to perform sts:AssumeRoleWithWebIdentity",
            ))
        }
    }

    fn verified_claims(&self, token: &str) -> Option<Value> {
        let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).ok();
        let (signed, signature) = token.rsplit_once('.')?;
        let claims: Value = serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()?;
        let key = &self
            .overlay
            .signing_keys
            .get(claims["iss"].as_str()?.strip_prefix("https://")?)?["keys"][0];
        let key = RsaPublicKeyComponents {
            n: decode(key["n"].as_str()?)?,
            e: decode(key["e"].as_str()?)?,
        };
        key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)?)
            .ok()?;
        Some(claims)
    }

    /// It knows the role's inline policies, and one resource.
    pub(super) fn simulate(&self, parameters: &Parameters) -> String {
        let role = parameters["PolicySourceArn"].rsplit('/').next().unwrap();
        let names = self.on_role("ListRolePolicies", role, &[]);
        let policy = |name| {
            document(
                xml(
                    &self.on_role("GetRolePolicy", role, &[("PolicyName", name)]),
                    "PolicyDocument",
                )[0],
            )
        };
        let policies: Vec<_> = xml(&names, "member").into_iter().map(policy).collect();
        let resource = parameters.get("ResourceArns.member.1").map_or("*", String::as_str);

        let entry = |number| {
            let part = |name| parameters.get(&format!("ContextEntries.member.{number}.{name}"));
            Some((
                part("ContextKeyName")?.to_lowercase(),
                part("ContextKeyValues.member.1")?.clone(),
            ))
        };
        let context: Parameters = (1..).map_while(entry).collect();
        let region = context.get("aws:requestedregion").map(String::as_str);
        let is_open = self.overlay.organization_region.is_none_or(|open| region == Some(open));
        let result = |action: &String| {
            let request = Request {
                action: action.clone(),
                resource: resource.to_owned(),
                context: context.clone(),
                ..Request::default()
            };
            let by_organization = is_open && !self.overlay.organization_denies.contains(&action.as_str());
            let decision = if by_organization && policies.iter().any(|it| iam::allows(it, &request)) {
                "allowed"
            } else {
                "implicitDeny"
            };
            format!(
                "<member><EvalActionName>{action}</EvalActionName><EvalResourceName>template</EvalResourceName><EvalDecision>{decision}</EvalDecision>\
                 <OrganizationsDecisionDetail><AllowedByOrganizations>{by_organization}</AllowedByOrganizations></OrganizationsDecisionDetail>\
                 <ResourceSpecificResults><member><EvalResourceName>{}</EvalResourceName><EvalResourceDecision>{decision}</EvalResourceDecision>\
                 </member></ResourceSpecificResults></member>",
                escape(resource)
            )
        };
        let actions = parameters.iter().filter(|(key, _)| key.starts_with("ActionNames."));
        let results: String = actions.map(|(_, action)| result(action)).collect();
        format!("<IsTruncated>false</IsTruncated><EvaluationResults>{results}</EvaluationResults>")
    }
}

/// The error is IAM's reply.
pub(super) fn check_trust_policy(text: &str) -> Result<(), (u16, String)> {
    if text.chars().filter(|c| !c.is_whitespace()).count() > TRUST_QUOTA {
        return Err(error(
            409,
            "LimitExceeded",
            &format!("Cannot exceed quota for ACLSizePerRole: {TRUST_QUOTA}"),
        ));
    }
    if text.contains("\"AROA") {
        return Err(error(400, "MalformedPolicyDocument", "Invalid principal in policy"));
    }
    Ok(())
}
