//! Reading eksctl's CloudFormation stacks. They are known by their tags: names are ambiguous.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::types::{self as sdk, StackStatus};
use futures::future::try_join_all;

use super::ahead::pages_ahead;
use super::{Action, Aws, pages};
use crate::arn::RoleArn;
use crate::observed::{Kind, Observed, Read};
use crate::run::background;

pub const CLUSTER_TAGS: [&str; 2] = [
    "alpha.eksctl.io/cluster-name",
    "eksctl.cluster.k8s.io/v1alpha1/cluster-name",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    pub id: String,
    pub name: String,
    pub region: String,
    pub status: String,
    pub cluster: String,
    pub purpose: Purpose,
    pub outputs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// With the tag's value, which should be `namespace/name`.
    ServiceAccount(String),
    Addon(String),
    NodeGroup {
        name: String,
        managed: bool,
    },
    Other,
}

impl Stack {
    /// `None` for a stack that is not eksctl's, or is deleted.
    pub fn from_sdk(region: &str, stack: &sdk::Stack) -> Option<Self> {
        let tag = |key: &str| {
            stack
                .tags()
                .iter()
                .find(|tag| tag.key() == Some(key))?
                .value()
                .map(str::to_owned)
        };
        let purpose = if let Some(account) = tag("alpha.eksctl.io/iamserviceaccount-name") {
            Purpose::ServiceAccount(account)
        } else if let Some(addon) = tag("alpha.eksctl.io/addon-name") {
            Purpose::Addon(addon)
        } else if let Some(name) = tag("alpha.eksctl.io/nodegroup-name")
            .or_else(|| tag("eksctl.io/v1alpha2/nodegroup-name"))
            .or_else(|| tag("eksctl.cluster.k8s.io/v1alpha1/nodegroup-id"))
        {
            Purpose::NodeGroup {
                name,
                managed: tag("alpha.eksctl.io/nodegroup-type").as_deref() == Some("managed"),
            }
        } else {
            Purpose::Other
        };
        let outputs = stack
            .outputs()
            .iter()
            .filter_map(|it| Some((it.output_key()?.to_owned(), it.output_value()?.to_owned())));
        Some(Self {
            cluster: CLUSTER_TAGS.iter().find_map(|key| tag(key))?,
            id: stack.stack_id()?.to_owned(),
            name: stack.stack_name()?.to_owned(),
            region: region.to_owned(),
            status: stack
                .stack_status()
                .filter(|status| **status != StackStatus::DeleteComplete)?
                .as_str()
                .to_owned(),
            purpose,
            outputs: outputs.collect(),
        })
    }

    /// The role that an IRSA stack says it made. Outputs outlive the role.
    pub fn role(&self) -> Option<RoleArn> {
        RoleArn::parse(self.outputs.get("Role1")?)
    }
}

type Convert<T> = fn(Stack, &sdk::Stack) -> T;
/// With the stack's name and ID.
type Keyed<T> = ((String, String), T);

fn converted<T>(region: &str, described: &[sdk::Stack], convert: Convert<T>) -> Vec<Keyed<T>> {
    let keyed = |description| {
        let stack = Stack::from_sdk(region, description)?;
        Some(((stack.name.clone(), stack.id.clone()), convert(stack, description)))
    };
    described.iter().filter_map(keyed).collect()
}

impl Aws {
    /// Every live eksctl stack of a region. The listing starts at once.
    pub fn stacks(&self, region: &str) -> impl Future<Output = Read<Vec<Stack>>> + use<> {
        self.list_stacks(region, |stack, _| stack)
    }

    /// The same, as `convert` makes them from the stack and all that was said of it.
    pub(crate) fn list_stacks<T: Send + 'static>(
        &self,
        region: &str,
        convert: Convert<T>,
    ) -> impl Future<Output = Read<Vec<T>>> + use<T> {
        let (aws, region) = (self.clone(), region.to_owned());
        background(async move {
            let stacks = match aws.describe_all_stacks(&region, convert).await {
                Err(failure) if failure.kind == Kind::Denied => {
                    converted(&region, &aws.describe_stacks_by_name(&region).await?, convert)
                }
                listed => listed?,
            };
            // A stack made during the listing shifts the pages, so that another comes twice.
            Ok(BTreeMap::from_iter(stacks).into_values().collect())
        })
    }

    async fn describe_all_stacks<T: Send + 'static>(&self, region: &str, convert: Convert<T>) -> Read<Vec<Keyed<T>>> {
        pages_ahead(Action::DescribeStacks, "NextToken", |token, lookout| {
            let (aws, region) = (self.clone(), region.to_owned());
            async move {
                let send = |client: &aws_sdk_cloudformation::Client| {
                    let request = client.describe_stacks().set_next_token(token.clone());
                    request.customize().interceptor(lookout.clone()).send()
                };
                let page = aws.call_cloudformation(&region, Action::DescribeStacks, send).await?;
                Ok((converted(&region, page.stacks(), convert), page.next_token))
            }
        })
        .await
    }

    /// For policies that deny only the nameless `DescribeStacks`, as AWS's own example does.
    async fn describe_stacks_by_name(&self, region: &str) -> Read<Vec<sdk::Stack>> {
        let live: &Vec<StackStatus> = &StackStatus::values()
            .iter()
            .filter(|status| **status != "DELETE_COMPLETE")
            .map(|status| (*status).into())
            .collect();
        let names = pages(Action::ListStacks.as_str(), |token| async move {
            let send = |client: &aws_sdk_cloudformation::Client| {
                client
                    .list_stacks()
                    .set_stack_status_filter(Some(live.clone()))
                    .set_next_token(token.clone())
                    .send()
            };
            let page = self.call_cloudformation(region, Action::ListStacks, send).await?;
            Ok((
                page.stack_summaries()
                    .iter()
                    .filter_map(|stack| stack.stack_name.clone())
                    .collect(),
                page.next_token,
            ))
        })
        .await?;
        let described = try_join_all(names.into_iter().map(|name: String| async move {
            match self.describe_stack(region, &name).await.read() {
                // Such policies often allow only `eksctl-*`, and eksctl names no stack otherwise.
                Err(failure) if failure.kind == Kind::Denied && !name.starts_with("eksctl-") => Ok(None),
                stack => stack,
            }
        }));
        Ok(described.await?.into_iter().flatten().collect())
    }

    /// One stack by name or ID. A deleted stack answers to its ID alone.
    pub async fn describe_stack(&self, region: &str, stack: &str) -> Observed<sdk::Stack> {
        let reply = self
            .call_cloudformation(region, Action::DescribeStacks, |client| {
                client.describe_stacks().stack_name(stack).send()
            })
            .await;
        let first = |stacks: Option<Vec<_>>| stacks.into_iter().flatten().next();
        Observed::from(reply).and_then(|reply| first(reply.stacks).ok_or_else(|| Action::DescribeStacks.incomplete()))
    }

    /// The template as it was submitted.
    pub async fn template(&self, region: &str, id: &str) -> Observed<String> {
        let reply = self
            .call_cloudformation(region, Action::GetTemplate, |client| {
                client.get_template().stack_name(id).send()
            })
            .await;
        Observed::from(reply).and_then(|reply| reply.template_body.ok_or_else(|| Action::GetTemplate.incomplete()))
    }
}
