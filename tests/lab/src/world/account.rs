//! Arranging the AWS side, as eksctl, kOps and people leave it.

use serde_json::{Value, json};

use super::{ACCOUNT, OTHER_ACCOUNT, PROD, REGION, World};
use crate::aws::{EksCluster, document, xml};

pub const POLICY: &str = "arn:aws:iam::123456789012:policy/read-bucket";
pub const GRANT: &str = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:GetObject","Resource":"arn:aws:s3:::a+b%20c/*"}]}"#;

pub fn role_arn(path_and_name: &str) -> String {
    format!("arn:aws:iam::{ACCOUNT}:role/{path_and_name}")
}

/// eksctl's trust statement for `namespace/name`.
pub fn trusts(account: &str, issuer: &str) -> Value {
    let subject = format!("system:serviceaccount:{}", account.replace('/', ":"));
    json!({
        "Effect": "Allow",
        "Principal": {"Federated": format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}")},
        "Action": ["sts:AssumeRoleWithWebIdentity"],
        "Condition": {"StringEquals": {format!("{issuer}:sub"): subject, format!("{issuer}:aud"): "sts.amazonaws.com"}},
    })
}

pub fn trusts_ec2() -> Value {
    json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"})
}

pub fn trusts_pod_identity() -> Value {
    json!({"Effect": "Allow", "Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": ["sts:AssumeRole", "sts:TagSession"]})
}

pub fn policy(statements: &[Value]) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements})
}

/// The template of `eksctl create iamserviceaccount`, with the role named `namespace-name`.
pub fn irsa_template(account: &str, issuer: &str) -> Value {
    let role = json!({"RoleName": account.replace('/', "-"), "AssumeRolePolicyDocument": policy(&[trusts(account, issuer)]), "ManagedPolicyArns": [POLICY]});
    let inline = json!({"PolicyName": "inline", "Roles": [{"Ref": "Role1"}], "PolicyDocument": serde_json::from_str::<Value>(GRANT).unwrap()});
    json!({
        "Resources": {"Role1": {"Type": "AWS::IAM::Role", "Properties": role}, "Policy1": {"Type": "AWS::IAM::Policy", "Properties": inline}},
        "Outputs": {"Role1": {"Value": {"Fn::GetAtt": "Role1.Arn"}}},
    })
}

/// The same with the functions that eksctl puts in a policy's name and ARN, and IAM's own variable beside them.
pub fn irsa_template_with_functions(account: &str, issuer: &str) -> Value {
    let mut template = irsa_template(account, issuer);
    let resources = &mut template["Resources"];
    let arn = json!({"Fn::Sub": POLICY.replace(":aws:", ":${AWS::Partition}:")});
    resources["Role1"]["Properties"]["ManagedPolicyArns"] = json!([arn]);
    let inline = &mut resources["Policy1"]["Properties"];
    inline["PolicyName"] = json!({"Fn::Sub": "${AWS::StackName}-Policy1"});
    inline["PolicyDocument"]["Statement"][0]["Resource"] =
        json!([{"Fn::Sub": "arn:${AWS::Partition}:s3:::invoices/*"}, "arn:aws:s3:::home/${aws:username}/it's"]);
    template
}

pub fn stack_name(account: &str) -> String {
    format!("eksctl-prod-addon-iamserviceaccount-{}", account.replace('/', "-"))
}

impl World {
    /// With its OIDC provider.
    pub fn eks_cluster(&self, name: &str, issuer: &str, endpoint: &str) {
        let description = json!({
            "name": name,
            "status": "ACTIVE", "endpoint": endpoint, "version": "1.34",
            "identity": {"oidc": {"issuer": format!("https://{issuer}")}},
            "accessConfig": {"authenticationMode": "API_AND_CONFIG_MAP"},
        });
        self.aws.eks().clusters.insert(
            (REGION.to_owned(), name.to_owned()),
            EksCluster {
                description,
                members: Default::default(),
            },
        );
        self.provider(issuer, &[]);
    }

    /// A cluster that no context leads to, with associations from `namespace/name` to a role.
    pub fn distant_cluster(&self, region: &str, name: &str, associations: &[(String, String)]) {
        let member = |(account, role): &(String, String)| {
            let (namespace, name) = account.split_once('/').unwrap();
            let description = json!({"namespace": namespace, "serviceAccount": name, "roleArn": role});
            (
                ("pod-identity-associations", format!("a-{namespace}-{name}")),
                description,
            )
        };
        let issuer = format!("https://oidc.eks.{region}.amazonaws.com/id/{name}");
        let description = json!({"name": name, "status": "ACTIVE", "identity": {"oidc": {"issuer": issuer}}});
        let cluster = EksCluster {
            description,
            members: associations.iter().map(member).collect(),
        };
        self.aws
            .eks()
            .clusters
            .insert((region.to_owned(), name.to_owned()), cluster);
    }

    fn change_prod(&self, change: impl FnOnce(&mut EksCluster)) {
        change(
            self.aws
                .eks()
                .clusters
                .get_mut(&(REGION.to_owned(), "prod".to_owned()))
                .unwrap(),
        );
    }

    /// Sets a field of `prod`'s description.
    pub fn describe(&self, field: &str, value: Value) {
        self.change_prod(|prod| prod.description[field] = value);
    }

    pub fn mode(&self, mode: &str) {
        self.describe("accessConfig", json!({"authenticationMode": mode}));
    }

    /// Adds to `prod`'s `node-groups`, `addons` and the like.
    pub fn member(&self, collection: &'static str, name: &str, description: Value) {
        self.change_prod(|prod| drop(prod.members.insert((collection, name.to_owned()), description)));
    }

    pub fn association(&self, account: &str, role: &str) {
        let (namespace, name) = account.split_once('/').unwrap();
        self.member(
            "pod-identity-associations",
            &format!("a-{namespace}-{name}"),
            json!({"namespace": namespace, "serviceAccount": name, "roleArn": role}),
        );
    }

    pub fn access_entry(&self, role: &str, kind: &str) {
        self.member(
            "access-entries",
            role,
            json!({"principalArn": role, "type": kind, "createdAt": 1_720_000_000}),
        );
    }

    /// A managed group and its eksctl stack. `more` adds to its description.
    pub fn node_group(&self, name: &str, role: &str, more: Value) {
        let mut group = json!({
            "nodegroupName": name, "nodeRole": role, "status": "ACTIVE", "amiType": "AL2023_x86_64_STANDARD", "capacityType": "ON_DEMAND",
            "subnets": ["subnet-a", "subnet-b"], "instanceTypes": ["m7i.large"], "scalingConfig": {"minSize": 1, "maxSize": 4, "desiredSize": 2},
        });
        group
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().cloned().unwrap_or_default());
        let mut resources =
            json!({"ManagedNodeGroup": {"Type": "AWS::EKS::Nodegroup", "Properties": {"NodeRole": role}}});
        if group["launchTemplate"].is_object() {
            resources["LaunchTemplate"] = json!({"Type": "AWS::EC2::LaunchTemplate", "Properties": {"LaunchTemplateName": name, "LaunchTemplateData": {}}});
        }
        self.member("node-groups", name, group);
        self.node_group_stack(name, "managed", &json!({"Resources": resources}));
    }

    pub fn node_group_stack(&self, name: &str, kind: &str, template: &Value) {
        let tags = [
            ("alpha.eksctl.io/cluster-name", "prod"),
            ("alpha.eksctl.io/nodegroup-name", name),
            ("alpha.eksctl.io/nodegroup-type", kind),
        ];
        self.any_stack(REGION, &format!("eksctl-prod-nodegroup-{name}"), template, &tags);
    }

    pub fn provider(&self, issuer: &str, tags: &[(&str, &str)]) {
        let url = format!("https://{issuer}");
        self.call_with_tags(
            REGION,
            "iam:CreateOpenIDConnectProvider",
            &[("Url", &url), ("ClientIDList.member.1", "sts.amazonaws.com")],
            tags,
        );
    }

    /// A role made by hand, with an inline and an attached policy. Returns its ARN.
    pub fn role(&self, path_and_name: &str, statements: &[Value], tags: &[(&str, &str)]) -> String {
        let name = self.bare_role(path_and_name, statements, tags);
        self.aws.call(
            "iam:PutRolePolicy",
            &[("RoleName", name), ("PolicyName", "inline"), ("PolicyDocument", GRANT)],
        );
        self.aws
            .call("iam:AttachRolePolicy", &[("RoleName", name), ("PolicyArn", POLICY)]);
        role_arn(path_and_name)
    }

    /// A role in the other account, which gets a provider for `issuer`. Returns its ARN.
    pub fn far_role(&self, name: &str, statements: &[Value], issuer: &str) -> String {
        let call = |action, parameters: &[_]| self.aws.try_call_in(OTHER_ACCOUNT, REGION, action, parameters);
        let (url, trust) = (
            format!("https://{issuer}"),
            policy(statements)
                .to_string()
                .replace(&format!("{ACCOUNT}:oidc"), &format!("{OTHER_ACCOUNT}:oidc")),
        );
        // An earlier role may have brought it.
        let _ = call(
            "iam:CreateOpenIDConnectProvider",
            &[("Url", &*url), ("ClientIDList.member.1", "sts.amazonaws.com")],
        );
        call(
            "iam:CreateRole",
            &[("RoleName", name), ("AssumeRolePolicyDocument", &trust)],
        )
        .unwrap();
        call(
            "iam:PutRolePolicy",
            &[("RoleName", name), ("PolicyName", "inline"), ("PolicyDocument", GRANT)],
        )
        .unwrap();
        role_arn(name).replace(ACCOUNT, OTHER_ACCOUNT)
    }

    pub fn trust(&self, role: &str) -> Value {
        document(
            xml(
                &self.aws.call("iam:GetRole", &[("RoleName", role)]),
                "AssumeRolePolicyDocument",
            )[0],
        )
    }

    pub fn set_trust(&self, role: &str, statements: &[Value]) {
        self.aws.call(
            "iam:UpdateAssumeRolePolicy",
            &[("RoleName", role), ("PolicyDocument", &policy(statements).to_string())],
        );
    }

    pub fn delete_provider(&self, issuer: &str) {
        let arn = format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}");
        self.aws
            .call("iam:DeleteOpenIDConnectProvider", &[("OpenIDConnectProviderArn", &arn)]);
    }

    pub fn addon(&self, name: &str, role: Option<&str>) {
        self.member(
            "addons",
            name,
            json!({"addonName": name, "addonVersion": "v1.0.0", "status": "ACTIVE", "serviceAccountRoleArn": role}),
        );
    }

    /// Makes a managed policy and attaches it, as a person would. Returns its ARN.
    pub fn attach(&self, role: &str, policy: &str) -> String {
        let arn = POLICY.replace("read-bucket", policy);
        self.aws
            .call("iam:CreatePolicy", &[("PolicyName", policy), ("PolicyDocument", GRANT)]);
        self.aws
            .call("iam:AttachRolePolicy", &[("RoleName", role), ("PolicyArn", &arn)]);
        arn
    }

    pub fn detach(&self, role: &str, arn: &str) {
        self.aws
            .call("iam:DetachRolePolicy", &[("RoleName", role), ("PolicyArn", arn)]);
    }

    fn bare_role<'a>(&self, path_and_name: &'a str, statements: &[Value], tags: &[(&str, &str)]) -> &'a str {
        let (path, name) = path_and_name.split_at(path_and_name.rfind('/').map_or(0, |slash| slash + 1));
        let (path, trust) = (format!("/{path}"), policy(statements).to_string());
        let parameters = [
            ("RoleName", name),
            ("Path", &path),
            ("AssumeRolePolicyDocument", &trust),
            ("Description", "by hand"),
            ("MaxSessionDuration", "7200"),
        ];
        self.call_with_tags(REGION, "iam:CreateRole", &parameters, tags);
        name
    }

    /// What `eksctl create iamserviceaccount` leaves in AWS for `prod`. Returns the role's ARN.
    pub fn stack(&self, account: &str) -> String {
        self.stack_from(account, &irsa_template(account, PROD))
    }

    pub fn stack_from(&self, account: &str, template: &Value) -> String {
        let tags = [
            ("alpha.eksctl.io/cluster-name", "prod"),
            ("alpha.eksctl.io/iamserviceaccount-name", account),
        ];
        self.any_stack(REGION, &stack_name(account), template, &tags);
        let described = || {
            xml(
                &self
                    .aws
                    .call("cloudformation:DescribeStacks", &[("StackName", &stack_name(account))]),
                "OutputValue",
            )
            .concat()
        };
        template["Resources"]["Role1"]["Properties"]["RoleName"]
            .as_str()
            .map_or_else(described, role_arn)
    }

    pub fn any_stack(&self, region: &str, name: &str, template: &Value, tags: &[(&str, &str)]) {
        let parameters = [
            ("StackName", name),
            ("TemplateBody", &template.to_string()),
            ("EnableTerminationProtection", "true"),
        ];
        self.call_with_tags(region, "cloudformation:CreateStack", &parameters, tags);
    }

    fn call_with_tags(&self, region: &str, action: &str, parameters: &[(&str, &str)], tags: &[(&str, &str)]) {
        let numbered = (1..).zip(tags).flat_map(|(n, (key, value))| {
            [
                (format!("Tags.member.{n}.Key"), *key),
                (format!("Tags.member.{n}.Value"), *value),
            ]
        });
        let numbered: Vec<_> = numbered.collect();
        let all: Vec<_> = parameters
            .iter()
            .copied()
            .chain(numbered.iter().map(|(key, value)| (key.as_str(), *value)))
            .collect();
        self.aws
            .try_call(region, action, &all)
            .unwrap_or_else(|reply| panic!("{action}: {reply}"));
    }

    /// All that makes a role what it is, but for its ID. `None` if it is gone.
    pub fn role_facts(&self, name: &str) -> Option<Value> {
        let role = self.aws.try_call(REGION, "iam:GetRole", &[("RoleName", name)]).ok()?;

        let listed = |action: &str| self.aws.call(action, &[("RoleName", name)]);
        let inline = listed("iam:ListRolePolicies");
        let inline = xml(&inline, "member").into_iter().map(|policy| {
            let reply = self
                .aws
                .call("iam:GetRolePolicy", &[("RoleName", name), ("PolicyName", policy)]);
            (policy, document(xml(&reply, "PolicyDocument")[0]))
        });
        let attached = listed("iam:ListAttachedRolePolicies");
        Some(json!({
            "fields": (["Arn", "Description", "MaxSessionDuration", "PermissionsBoundaryArn", "Key", "Value"].map(|tag| xml(&role, tag))),
            "trust": document(xml(&role, "AssumeRolePolicyDocument")[0]),
            "inline": inline.collect::<Value>(),
            "attached": xml(&attached, "PolicyArn").into_iter().collect::<std::collections::BTreeSet<_>>(),
        }))
    }

    /// Whether the stack of `namespace/name` has termination protection. `None` if it is gone.
    pub fn stack_protection(&self, account: &str) -> Option<bool> {
        let reply = self
            .aws
            .try_call(
                REGION,
                "cloudformation:DescribeStacks",
                &[("StackName", &stack_name(account))],
            )
            .ok()?;
        Some(xml(&reply, "EnableTerminationProtection") == ["true"])
    }
}
