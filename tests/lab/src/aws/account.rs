//! The two small services that moto lacks: the list of regions, and CloudTrail's event history.

use serde_json::{Value, json};

use crate::http::Reply;
use crate::{ACCOUNT, REGION};

/// CloudTrail's own limit, for the whole account.
pub(super) const LOOKUPS_A_SECOND: f64 = 2.0;

pub struct Account {
    /// Those that are enabled.
    pub regions: Vec<String>,
    /// Each with its region.
    events: Vec<(String, Value)>,
}

impl Default for Account {
    fn default() -> Self {
        Self {
            regions: vec![REGION.to_owned(), "eu-west-1".to_owned()],
            events: Vec::new(),
        }
    }
}

impl Account {
    /// The session token that a real event holds.
    pub const SECRET: &str = "session-token-of-an-event";

    /// Records that `namespace/name` has just signed in by IRSA.
    pub fn sign_in(&mut self, region: &str, issuer: &str, service_account: &str, user_agent: &str) {
        let identity = json!({
            "userName": format!("system:serviceaccount:{}", service_account.replace('/', ":")),
            "identityProvider": format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}"),
        });
        let event = json!({
            "eventName": "AssumeRoleWithWebIdentity", "eventTime": jiff::Timestamp::now().to_string(), "userAgent": user_agent,
            "userIdentity": identity, "responseElements": {"credentials": {"sessionToken": Self::SECRET}},
        });
        self.events.push((region.to_owned(), event));
    }

    pub(super) fn list_regions(&self) -> Reply {
        let regions: Value = self
            .regions
            .iter()
            .map(|it| json!({"RegionName": it, "RegionOptStatus": "ENABLED"}))
            .collect();
        Reply::new(200, json!({"Regions": regions}).to_string())
    }

    /// A page has one event, so that every test pages.
    pub(super) fn lookup_events(&self, region: &str, body: &str) -> Reply {
        let question: Value = serde_json::from_str(body).unwrap();
        let user = &question["LookupAttributes"][0]["AttributeValue"];
        let index = question["NextToken"].as_str().map_or(0, |it| it.parse().unwrap());
        let mut found = self
            .events
            .iter()
            .filter(|(within, it)| within == region && it["userIdentity"]["userName"] == *user)
            .skip(index);
        let page = Vec::from_iter(
            found
                .next()
                .map(|(_, event)| json!({"CloudTrailEvent": event.to_string()})),
        );
        Reply::new(
            200,
            json!({"Events": page, "NextToken": found.next().map(|_| (index + 1).to_string())}).to_string(),
        )
    }
}
