//! A ServiceAccount's sign-ins, from CloudTrail. An event holds a session token, so only a few of its fields are read.

use aws_sdk_cloudtrail::primitives::DateTime;
use aws_sdk_cloudtrail::types::{LookupAttribute, LookupAttributeKey};
use jiff::Timestamp;
use serde::Deserialize;

use super::AccountReader;
use crate::aws::Action;
use crate::inventory::{Listing, SignIn, SignIns};
use crate::issuer::Issuer;
use crate::observed::Read;
use crate::sdk::SdkRelease;
use crate::service_account::ServiceAccountName;

const ACTION: Action = Action::LookupEvents;
/// Of 50 events, in each region. A busy ServiceAccount would otherwise take hours.
const MOST_PAGES: usize = 40;
/// Where the calls to the global endpoint of STS are recorded. Only the partition `aws` has one.
const GLOBAL_REGION: &str = "us-east-1";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    event_name: String,
    event_time: Option<Timestamp>,
    user_agent: Option<String>,
    error_code: Option<String>,
    user_identity: Identity,
    request_parameters: Option<Parameters>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    identity_provider: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parameters {
    role_session_name: String,
}

impl AccountReader {
    /// Those to this account's roles, through the endpoint of the run's region or the global one.
    pub async fn sign_ins(&self, name: &ServiceAccountName, issuer: &Issuer) -> Listing<SignIns> {
        let all = async {
            let mut found = SignIns::default();
            let has_global = self.account().await?.partition == "aws" && self.region() != GLOBAL_REGION;
            for region in std::iter::once(self.region()).chain(has_global.then_some(GLOBAL_REGION)) {
                self.add_sign_ins(&mut found, region, name, issuer).await?;
            }
            found.of_each_sdk.sort_by_key(|it| std::cmp::Reverse(it.time));
            Ok(found)
        };
        all.await.into()
    }

    async fn add_sign_ins(
        &self,
        found: &mut SignIns,
        region: &str,
        name: &ServiceAccountName,
        issuer: &Issuer,
    ) -> Read<()> {
        let by_subject = LookupAttribute::builder()
            .attribute_key(LookupAttributeKey::Username)
            .attribute_value(name.subject());
        let by_subject = by_subject.build().map_err(|_| ACTION.incomplete())?;
        let start = DateTime::from_secs(Timestamp::now().as_second() - SignIns::DAYS * 86_400);
        let mut token = None;
        for _ in 0..MOST_PAGES {
            let page = self.0.call_cloudtrail(region, ACTION, |trail| {
                trail
                    .lookup_events()
                    .lookup_attributes(by_subject.clone())
                    .start_time(start)
                    .set_next_token(token.clone())
                    .send()
            });
            let page = page.await?;
            for text in page.events().iter().filter_map(|it| it.cloud_trail_event()) {
                let event: Event = serde_json::from_str(text).map_err(|_| ACTION.incomplete())?;
                let Some(sign_in) = event.sign_in_from(issuer) else {
                    continue;
                };
                match found.of_each_sdk.iter_mut().find(|known| known.sdk == sign_in.sdk) {
                    Some(known) if known.time >= sign_in.time => {}
                    Some(known) => *known = sign_in,
                    None => found.of_each_sdk.push(sign_in),
                }
            }
            token = page.next_token.filter(|it| !it.is_empty());
            if token.is_none() {
                return Ok(());
            }
        }
        found.lacks_oldest = true;
        Ok(())
    }
}

impl Event {
    /// `None` for the same name on another cluster, and for the sign-in of `explain --verify`.
    fn sign_in_from(self, issuer: &Issuer) -> Option<SignIn> {
        let provider = &self.user_identity.identity_provider;
        let is_ours = Issuer::from_provider_arn(provider)
            .or_else(|| Issuer::parse(provider))?
            .same_cluster(issuer);
        let is_of_app = self
            .request_parameters
            .is_none_or(|it| it.role_session_name != super::rights::SESSION_NAME);
        (is_ours && is_of_app && self.event_name == "AssumeRoleWithWebIdentity").then_some(SignIn {
            time: self.event_time?,
            is_refused: self.error_code.is_some(),
            sdk: SdkRelease::in_user_agent(&self.user_agent.unwrap_or_default()),
        })
    }
}
