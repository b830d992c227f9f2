//! CloudFormation stacks.

use aws_sdk_cloudformation::types as sdk;
use futures::FutureExt;

use super::AccountReader;
use crate::aws::{Action, timestamp};
use crate::inventory::{Listing, Stack, StackResource};
use crate::observed::Observed;

impl AccountReader {
    /// Every live eksctl stack of a region.
    pub fn stacks(&self, region: &str) -> impl Future<Output = Listing<Vec<Stack>>> + use<> {
        self.0.list_stacks(region, convert).map(Listing::from)
    }

    /// A stack that is not eksctl's counts as absent.
    pub async fn stack_named(&self, region: &str, name: &str) -> Observed<Stack> {
        let described = match self.0.describe_stack(region, name).await.read() {
            Ok(described) => described,
            Err(failure) => return Observed::Unreadable(failure),
        };
        let stack = described.and_then(|it| Some(convert(crate::aws::stacks::Stack::from_sdk(region, &it)?, &it)));
        stack.map_or(Observed::Absent, Observed::Present)
    }

    /// The stack of a region that has this role. CloudFormation leaves no mark on the role itself.
    pub async fn stack_of_role(&self, region: &str, role: &str) -> Observed<StackResource> {
        let reply = self
            .0
            .call_cloudformation(region, Action::DescribeStackResources, |client| {
                client.describe_stack_resources().physical_resource_id(role).send()
            });
        let resources = match Observed::from(reply.await).read() {
            Ok(reply) => reply.and_then(|reply| reply.stack_resources).unwrap_or_default(),
            Err(failure) => return Observed::Unreadable(failure),
        };
        match resources.into_iter().next() {
            Some(first) => Observed::Present(StackResource {
                stack: first.stack_name.unwrap_or_default(),
                region: region.to_owned(),
            }),
            None => Observed::Absent,
        }
    }
}

fn convert(stack: crate::aws::stacks::Stack, described: &sdk::Stack) -> Stack {
    let changed = described.last_updated_time().or(described.creation_time());
    Stack {
        tags: super::one_stack::tags(described),
        ..Stack::new(stack, changed.map(timestamp).unwrap_or_default())
    }
}
