//! IAM, CloudFormation and STS: moto's answers, corrected where AWS behaves otherwise.

mod judgements;
mod stacks;

use std::collections::HashMap;

use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Parameters, bystanders};
use crate::daemon::{Daemon, free_port};
use crate::http::Client;
use crate::tools;

const LONG_AGO: &str = "2024-01-01T00:00:00Z";
const STILL_ATTACHED: &str = "Cannot delete entity, must detach all policies first.";

/// What moto has no way to set.
#[derive(Default)]
pub struct Overlay {
    /// By the name of a role or a stack. Any other is years old.
    pub created: HashMap<String, Timestamp>,
    pub last_used: HashMap<String, Timestamp>,
    /// By stack name.
    pub status: HashMap<String, &'static str>,
    /// How many times a deleted stack is still described as `DELETE_IN_PROGRESS`.
    pub slow_deletions: usize,
    /// Why each new stack fails and is rolled back.
    pub creation_failure: Option<&'static str>,
    /// The most roles on a page, whatever was asked for.
    pub roles_a_page: Option<usize>,
    /// So many roles for EC2 are listed after the real ones.
    pub bystanders: usize,
    /// Each of those then trusts the fleet's ServiceAccount of its number instead.
    pub bystanders_trust_prod: bool,
    /// Actions that a service control policy forbids.
    pub organization_denies: Vec<&'static str>,
    /// The one region that a service control policy leaves open.
    pub organization_region: Option<&'static str>,
    /// Each issuer's key set, as its API server publishes it.
    pub(crate) signing_keys: HashMap<String, serde_json::Value>,
    /// As XML, for every provider.
    more_audiences: String,
}

struct Stack {
    region: String,
    name: String,
    id: String,
    template: String,
    role: Option<String>,
    protected: bool,
    /// Once it is deleted, how many more times it seems not to be.
    lingering: Option<usize>,
}

pub(super) struct Moto {
    pub overlay: Overlay,
    stacks: Vec<Stack>,
    /// That of the call in hand.
    account: String,
    url: String,
    client: Client,
    _daemon: Daemon,
}

/// The text of each `<tag>` in a reply.
pub fn xml<'a>(body: &'a str, tag: &str) -> Vec<&'a str> {
    let close = format!("</{tag}>");
    body.split(&format!("<{tag}>"))
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(&close)?.0))
        .collect()
}

/// A policy in a reply, which may be percent-encoded.
pub fn document(text: &str) -> serde_json::Value {
    let text = text
        .replace("&quot;", "\"")
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&");
    serde_json::from_str(&text)
        .or_else(|_| serde_json::from_str(&percent_encoding::percent_decode_str(&text).decode_utf8_lossy()))
        .unwrap()
}

/// Rewrites the text of the first `<tag>`.
fn set(body: &str, tag: &str, change: impl FnOnce(&str) -> String) -> String {
    let Some(old) = xml(body, tag).first().copied() else {
        return body.to_owned();
    };
    body.replacen(
        &format!("<{tag}>{old}</{tag}>"),
        &format!("<{tag}>{}</{tag}>", change(old)),
        1,
    )
}

/// Rewrites each part of a reply that starts with `<tag>`.
fn each(body: &str, tag: &str, mut change: impl FnMut(&str) -> String) -> String {
    let open = format!("<{tag}>");
    let mut parts = body.split(&open);
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |done, part| done + &change(&format!("{open}{part}")))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

pub(super) fn error(status: u16, code: &str, message: &str) -> (u16, String) {
    (
        status,
        format!(
            "<ErrorResponse><Error><Code>{code}</Code><Message>{}</Message></Error></ErrorResponse>",
            escape(message)
        ),
    )
}

pub(super) fn post<'a>(
    client: &Client,
    url: &str,
    account: &str,
    region: &str,
    service: &str,
    parameters: impl Iterator<Item = (&'a str, &'a str)>,
) -> (u16, String) {
    let scope = format!("AWS4-HMAC-SHA256 Credential=lab/20240101/{region}/{service}/aws4_request");
    let body = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(parameters)
        .finish();
    client.send(
        "POST",
        url,
        &[
            ("authorization", &scope),
            ("x-moto-account-id", account),
            ("content-type", "application/x-www-form-urlencoded"),
        ],
        &body,
    )
}

impl Moto {
    pub(super) fn start() -> Self {
        let port = free_port().to_string();
        let daemon = Daemon::start(
            &tools::moto(),
            &["-H", "127.0.0.1", "-p", &port].map(str::to_owned),
            &[],
        );
        let (url, client) = (format!("http://127.0.0.1:{port}/"), Client::new());
        daemon.await_ready(|| {
            post(
                &client,
                &url,
                crate::ACCOUNT,
                crate::REGION,
                "cloudformation",
                [("Action", "ListStacks")].into_iter(),
            )
            .0 == 200
        });
        Self {
            overlay: Overlay::default(),
            stacks: Vec::new(),
            account: String::new(),
            url,
            client,
            _daemon: daemon,
        }
    }

    pub(super) fn wipe(&mut self) {
        assert_eq!(
            self.client
                .send("POST", &format!("{}moto-api/reset", self.url), &[], "")
                .0,
            200
        );
        (self.overlay, self.stacks) = Default::default();
    }

    pub(super) fn answer(
        &mut self,
        account: &str,
        region: &str,
        service: &str,
        parameters: &Parameters,
    ) -> (u16, String) {
        self.account = account.to_owned();
        let given = |key: &str| parameters.get(key).map_or("", String::as_str);
        let operation = given("Action");
        let is_named =
            |it: &Stack| it.id == given("StackName") || (it.name == given("StackName") && it.lingering.is_none());
        let stack = self.stacks.iter().position(|it| it.region == region && is_named(it));
        let done = |content: &str| {
            (
                200,
                format!("<{operation}Response><{operation}Result>{content}</{operation}Result></{operation}Response>"),
            )
        };
        let mut parameters = parameters.clone();
        // The token with which a test's empty page leads to moto's first.
        parameters.retain(|key, value| !(["Marker", "NextToken"].contains(&key.as_str()) && value == "start"));
        match (operation, stack) {
            ("AssumeRoleWithWebIdentity", _) => {
                if let Err(refusal) = self.check_web_identity(&parameters) {
                    return refusal;
                }
            }
            // A principal must exist, and the new role does not yet.
            ("CreateRole", _) if given("AssumeRolePolicyDocument").contains(&format!("/{}\"", given("RoleName"))) => {
                return error(400, "MalformedPolicyDocument", "Invalid principal in policy");
            }
            ("UpdateAssumeRolePolicy", _) => {
                if let Err(refusal) = judgements::check_trust_policy(given("PolicyDocument")) {
                    return refusal;
                }
            }
            ("SimulatePrincipalPolicy", _) if parameters.contains_key("ActionNames.member.2") => {
                // IAM refuses only some pairs, and does not say which.
                return error(
                    400,
                    "InvalidInput",
                    "The actions require different authorization information.",
                );
            }
            ("SimulatePrincipalPolicy", _) => return done(&self.simulate(&parameters)),
            ("CreateStack", _) => return self.create_stack(region, parameters),
            ("DeleteStack", Some(index)) => return self.delete_stack(index).unwrap_or_else(|| done("")),
            // It takes the template, and changes no resource.
            ("UpdateStack", Some(index)) => {
                self.stacks[index].template = given("TemplateBody").to_owned();
                self.overlay
                    .status
                    .insert(self.stacks[index].name.clone(), "UPDATE_COMPLETE");
                return done("");
            }
            ("UpdateTerminationProtection", Some(index)) => {
                self.stacks[index].protected = given("EnableTerminationProtection") == "true";
                return done("");
            }
            ("AddClientIDToOpenIDConnectProvider", _) => {
                self.overlay.more_audiences += &format!("<member>{}</member>", escape(given("ClientID")));
                return done("");
            }
            ("DescribeStackEvents", Some(index)) => return done(&self.events(index)),
            ("GetTemplate", Some(index)) => {
                return done(&format!(
                    "<TemplateBody>{}</TemplateBody>",
                    escape(&self.stacks[index].template)
                ));
            }
            ("DescribeStackResources", None) => {
                let role = parameters.remove("PhysicalResourceId").unwrap_or_default();
                match self
                    .stacks
                    .iter()
                    .find(|it| it.region == region && it.lingering.is_none() && it.role.as_ref() == Some(&role))
                {
                    Some(owner) => parameters.insert("StackName".to_owned(), owner.id.clone()),
                    None => return error(400, "ValidationError", &format!("Stack for {role} does not exist")),
                };
            }
            ("ListRoles", _) => parameters.extend(
                self.overlay
                    .roles_a_page
                    .map(|most| ("MaxItems".to_owned(), most.to_string())),
            ),
            _ => {}
        }
        let (status, body) = match (operation, self.overlay.bystanders) {
            ("ListRoles", count @ 1..) => (
                200,
                bystanders::page(&parameters, count, self.overlay.bystanders_trust_prod, || {
                    self.forward(region, service, &parameters).1
                }),
            ),
            _ => self.forward(region, service, &parameters),
        };
        let failed =
            stack.is_some_and(|index| self.overlay.status.get(&self.stacks[index].name) == Some(&"DELETE_FAILED"));
        let body = match operation {
            "ListRoles" | "GetRole" => each(&body, "RoleName", |role| self.correct_role(role)),
            "DescribeStacks" => each(&body, "StackId", |stack| {
                self.correct_stack(stack, parameters.contains_key("StackName"))
            }),
            "AssumeRole" => set(&body, "AccessKeyId", |_| {
                format!("lab-{}", given("RoleArn").split(':').nth(4).unwrap())
            }),
            "GetOpenIDConnectProvider" => set(&body, "ClientIDList", |listed| {
                listed.to_owned() + &self.overlay.more_audiences
            }),
            "DescribeStackResources" if failed => {
                let reason = format!(
                    "DELETE_FAILED</ResourceStatus><ResourceStatusReason>{STILL_ATTACHED}</ResourceStatusReason>"
                );
                body.replacen("CREATE_COMPLETE</ResourceStatus>", &reason, 1)
            }
            _ => body,
        };
        (status, body)
    }

    fn forward(&self, region: &str, service: &str, parameters: &Parameters) -> (u16, String) {
        post(
            &self.client,
            &self.url,
            &self.account,
            region,
            service,
            parameters.iter().map(|(key, value)| (key.as_str(), value.as_str())),
        )
    }

    fn ask(&self, region: &str, service: &str, parameters: &[(&str, &str)]) -> String {
        post(
            &self.client,
            &self.url,
            &self.account,
            region,
            service,
            parameters.iter().copied(),
        )
        .1
    }

    fn ask_iam(&self, action: &str, parameters: &[(&str, &str)]) -> String {
        self.ask(crate::REGION, "iam", &[&[("Action", action)], parameters].concat())
    }

    fn correct_role(&self, role: &str) -> String {
        let name = xml(role, "RoleName")[0];
        let role = set(role, "CreateDate", |_| {
            self.overlay
                .created
                .get(name)
                .map_or(LONG_AGO.to_owned(), ToString::to_string)
        });
        // AWS percent-encodes the policy in listings too.
        let role = set(&role, "AssumeRolePolicyDocument", |policy| {
            match policy.starts_with('{') {
                true => utf8_percent_encode(
                    &policy.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
                    NON_ALPHANUMERIC,
                )
                .to_string(),
                false => policy.to_owned(),
            }
        });
        match self.overlay.last_used.get(name) {
            Some(time) => role.replace(
                "<RoleLastUsed/>",
                &format!("<RoleLastUsed><LastUsedDate>{time}</LastUsedDate></RoleLastUsed>"),
            ),
            None => role,
        }
    }

    fn correct_stack(&mut self, text: &str, named: bool) -> String {
        let id = xml(text, "StackId")[0];
        let Some(stack) = self.stacks.iter_mut().find(|stack| stack.id == id) else {
            return text.to_owned();
        };
        let status = match &mut stack.lingering {
            None => self.overlay.status.get(&stack.name).copied(),
            Some(0) => None,
            Some(times) => {
                *times -= 1;
                Some("DELETE_IN_PROGRESS")
            }
        };
        let text = set(text, "StackStatus", |real| status.unwrap_or(real).to_owned());
        let created = self
            .overlay
            .created
            .get(&stack.name)
            .map_or(LONG_AGO.to_owned(), ToString::to_string);
        let text = set(&text, "CreationTime", |_| created);
        // The nameless form does not tell reliably.
        set(&text, "EnableTerminationProtection", |_| {
            (named && stack.protected).to_string()
        })
    }
}
