//! Every AWS call that the plugins make: whether it writes, and what its reply must hold.
//!
//! A test compares this list with `policies/iam`.

use std::fmt;

/// Each row is `service Operation Effect [parts]`. A part is a path into the reply, where `*` is each item of a list.
macro_rules! actions {
    ($($service:ident $operation:ident $effect:ident $parts:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Action {
            $($operation,)*
        }

        impl Action {
            pub const ALL: &[Self] = &[$(Self::$operation,)*];

            /// As a policy spells it: `iam:GetRole`.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$operation => concat!(stringify!($service), ":", stringify!($operation)),)*
                }
            }

            pub(crate) const fn effect(self) -> crate::retry::Effect {
                match self {
                    $(Self::$operation => crate::retry::Effect::$effect,)*
                }
            }

            /// What AWS always sends. Without one of these, the SDK would make up an empty list or a date in 1970.
            pub(super) const fn required_parts(self) -> &'static [&'static str] {
                match self {
                    $(Self::$operation => &$parts,)*
                }
            }
        }
    };
}

actions! {
    sts AssumeRoleWithWebIdentity Reads ["Credentials"];
    sts GetCallerIdentity Reads ["Account", "Arn"];

    iam GetInstanceProfile Reads ["InstanceProfile/Roles"];
    iam GetOpenIDConnectProvider Reads ["Url"];
    iam GetRole Reads ["Role/Arn", "Role/RoleId", "Role/CreateDate", "Role/AssumeRolePolicyDocument"];
    iam GetRolePolicy Reads ["PolicyDocument"];
    iam GetUser Reads ["User/Arn"];
    iam ListAttachedRolePolicies Reads ["IsTruncated", "AttachedPolicies/*/PolicyArn"];
    iam ListInstanceProfilesForRole Reads ["IsTruncated", "InstanceProfiles"];
    iam ListOpenIDConnectProviders Reads ["OpenIDConnectProviderList/*/Arn"];
    iam ListRolePolicies Reads ["IsTruncated", "PolicyNames"];
    iam ListRoles Reads [
        "IsTruncated", "Roles/*/Arn", "Roles/*/RoleId", "Roles/*/CreateDate", "Roles/*/AssumeRolePolicyDocument"
    ];
    iam SimulatePrincipalPolicy Reads ["IsTruncated", "EvaluationResults/*/EvalDecision"];
    iam AttachRolePolicy Writes [];
    iam CreateOpenIDConnectProvider Writes [];
    iam CreateRole Writes [];
    iam DeleteOpenIDConnectProvider Writes [];
    iam DeleteRole Writes [];
    iam DeleteRolePolicy Writes [];
    iam DetachRolePolicy Writes [];
    iam PutRolePolicy Writes [];
    iam TagRole Writes [];
    iam UpdateAssumeRolePolicy Writes [];
    iam UpdateRole Writes [];

    cloudformation DescribeStackEvents Reads ["StackEvents/*/StackId"];
    cloudformation DescribeStackResources Reads ["StackResources/*/ResourceType"];
    cloudformation DescribeStacks Reads [
        "Stacks/*/StackId", "Stacks/*/StackName", "Stacks/*/StackStatus", "Stacks/*/CreationTime"
    ];
    cloudformation GetTemplate Reads ["TemplateBody"];
    cloudformation ListStacks Reads ["StackSummaries/*/StackName"];
    cloudformation CreateStack Writes [];
    cloudformation DeleteStack Writes [];
    cloudformation UpdateTerminationProtection Writes [];

    eks DescribeAccessEntry Reads ["accessEntry"];
    eks DescribeAddon Reads ["addon/addonName"];
    eks DescribeAddonConfiguration Reads ["addonName"];
    eks DescribeCapability Reads ["capability/roleArn"];
    eks DescribeCluster Reads ["cluster/name"];
    eks DescribeFargateProfile Reads ["fargateProfile"];
    eks DescribeNodegroup Reads ["nodegroup"];
    eks DescribePodIdentityAssociation Reads ["association/roleArn"];
    eks ListAccessEntries Reads ["accessEntries/*"];
    eks ListAddons Reads ["addons/*"];
    eks ListAssociatedAccessPolicies Reads ["associatedAccessPolicies/*/policyArn"];
    eks ListCapabilities Reads ["capabilities/*/capabilityName"];
    eks ListClusters Reads ["clusters/*"];
    eks ListFargateProfiles Reads ["fargateProfileNames/*"];
    eks ListNodegroups Reads ["nodegroups/*"];
    eks ListPodIdentityAssociations Reads ["associations/*"];

    account ListRegions Reads ["Regions/*/RegionName"];
    cloudtrail LookupEvents Reads ["Events/*/CloudTrailEvent"];
}

impl Action {
    /// From `iam:GetRole`.
    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|action| action.as_str() == text)
    }

    pub(crate) fn incomplete(self) -> crate::observed::Failure {
        super::incomplete(self.as_str())
    }

    /// `GetRole`.
    pub(crate) fn operation(self) -> &'static str {
        self.as_str().rsplit(':').next().unwrap_or_default()
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
