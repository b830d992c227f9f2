//! Creating and deleting a role's stack as CloudFormation does, which moto only half knows.

use serde_json::{Value, json};

use super::{Moto, Parameters, STILL_ATTACHED, Stack, error, escape, xml};

impl Moto {
    pub(super) fn create_stack(&mut self, region: &str, mut parameters: Parameters) -> (u16, String) {
        let (name, template) = (parameters["StackName"].clone(), parameters["TemplateBody"].clone());
        let made = match self.overlay.creation_failure {
            Some(_) => json!({"Resources": {}}),
            None => substituted(&template, &name),
        };
        // moto cannot read eksctl's form of GetAtt.
        parameters.insert(
            "TemplateBody".to_owned(),
            made.to_string().replace(r#""Role1.Arn""#, r#"["Role1", "Arn"]"#),
        );
        let (status, body) = self.forward(region, "cloudformation", &parameters);
        let Some(id) = xml(&body, "StackId").first().map(ToString::to_string) else {
            return (status, body);
        };
        if self.overlay.creation_failure.is_some() {
            self.overlay.status.insert(name.clone(), "ROLLBACK_COMPLETE");
        }
        let properties = &made["Resources"]["Role1"]["Properties"];
        let role = properties["RoleName"].as_str().map(str::to_owned).or_else(|| {
            let resources = self.ask(
                region,
                "cloudformation",
                &[("Action", "DescribeStackResources"), ("StackName", &id)],
            );
            properties
                .is_object()
                .then(|| xml(&resources, "PhysicalResourceId")[0].to_owned())
        });
        for (role, policy) in role.iter().cycle().zip(managed_policies(&made)) {
            self.on_role("AttachRolePolicy", role, &[("PolicyArn", policy)]);
        }
        let protected = parameters
            .get("EnableTerminationProtection")
            .is_some_and(|it| it == "true");
        self.stacks.push(Stack {
            region: region.to_owned(),
            name,
            id,
            template,
            role,
            protected,
            lingering: None,
        });
        (status, body)
    }

    /// `Some` is a refusal.
    pub(super) fn delete_stack(&mut self, index: usize) -> Option<(u16, String)> {
        let stack = &self.stacks[index];
        if stack.protected {
            let why = format!(
                "Stack [{}] cannot be deleted while TerminationProtection is enabled",
                stack.name
            );
            return Some(error(400, "ValidationError", &why));
        }
        if stack.lingering.is_some() {
            return None;
        }
        let resources = substituted(&stack.template, &stack.name)["Resources"].take();
        let is_retained = |resource: &Value| resource["DeletionPolicy"] == "Retain";
        if resources
            .as_object()
            .is_some_and(|all| !all.is_empty() && all.values().all(is_retained))
        {
            self.overlay.status.insert(stack.name.clone(), "DELETE_COMPLETE");
            return None;
        }
        if stack.role.as_ref().is_some_and(|role| !self.strip(stack, role)) {
            self.overlay.status.insert(stack.name.clone(), "DELETE_FAILED");
            return None;
        }
        self.ask(
            &stack.region,
            "cloudformation",
            &[("Action", "DeleteStack"), ("StackName", &stack.id)],
        );
        self.overlay.status.remove(&stack.name);
        self.stacks[index].lingering = Some(self.overlay.slow_deletions);
        None
    }

    /// Removes the stack's own policies, and tells whether the role can go now.
    fn strip(&self, stack: &Stack, role: &str) -> bool {
        let made = substituted(&stack.template, &stack.name);
        let resources = made["Resources"].as_object().into_iter().flatten();
        let inline: Vec<_> = resources
            .filter_map(|(_, it)| it["Properties"]["PolicyName"].as_str())
            .collect();
        for policy in managed_policies(&made) {
            self.on_role("DetachRolePolicy", role, &[("PolicyArn", policy)]);
        }
        // A second attempt does not go back to the resources that the first has deleted.
        if self.overlay.status.get(&stack.name) != Some(&"DELETE_FAILED") {
            for name in &inline {
                self.on_role("DeleteRolePolicy", role, &[("PolicyName", name)]);
            }
        }
        let is_bare = ["ListAttachedRolePolicies", "ListRolePolicies"]
            .iter()
            .all(|list| !self.on_role(list, role, &[]).contains("<member>"));
        // moto wants to delete these itself.
        for name in inline.iter().filter(|_| is_bare) {
            self.on_role(
                "PutRolePolicy",
                role,
                &[("PolicyName", name), ("PolicyDocument", crate::GRANT)],
            );
        }
        is_bare
    }

    /// The newest first. Before the last change there is one that failed for another reason.
    pub(super) fn events(&self, index: usize) -> String {
        let Stack { id, name, .. } = &self.stacks[index];
        let event = |logical: &str, physical: &str, status: &str, reason: &str| {
            format!(
                "<member><StackId>{id}</StackId><LogicalResourceId>{logical}</LogicalResourceId>\
                 <PhysicalResourceId>{physical}</PhysicalResourceId><ResourceStatus>{status}</ResourceStatus>\
                 <ResourceStatusReason>{}</ResourceStatusReason></member>",
                escape(reason)
            )
        };
        let failure = match self.overlay.status.get(name) {
            Some(&"DELETE_FAILED") => event("Role1", "", "DELETE_FAILED", STILL_ATTACHED),
            Some(_) => {
                let reason = self
                    .overlay
                    .creation_failure
                    .unwrap_or("Policy does not exist or is not attachable.");
                event("Policy1", "", "CREATE_FAILED", "Resource creation cancelled")
                    + &event("Role1", "", "CREATE_FAILED", reason)
            }
            None => String::new(),
        };
        let earlier =
            event(name, id, "UPDATE_IN_PROGRESS", "User Initiated") + &event("Role1", "", "UPDATE_FAILED", "long ago");
        format!("<StackEvents>{failure}{earlier}</StackEvents>")
    }

    pub(super) fn on_role(&self, action: &str, role: &str, parameters: &[(&str, &str)]) -> String {
        self.ask_iam(action, &[&[("RoleName", role)], parameters].concat())
    }
}

/// With eksctl's two uses of `Fn::Sub` worked out.
fn substituted(template: &str, stack: &str) -> Value {
    fn walk(value: &mut Value, stack: &str) {
        if let Some(text) = value["Fn::Sub"].as_str() {
            *value = json!(
                text.replace("${AWS::StackName}", stack)
                    .replace("${AWS::Partition}", "aws")
            );
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, stack)),
            Value::Object(fields) => fields.values_mut().for_each(|field| walk(field, stack)),
            _ => {}
        }
    }
    let mut root = serde_json::from_str(template).unwrap();
    walk(&mut root, stack);
    root
}

/// moto ignores these.
fn managed_policies(template: &Value) -> impl Iterator<Item = &str> {
    let arns = template["Resources"]["Role1"]["Properties"]["ManagedPolicyArns"].as_array();
    arns.into_iter().flatten().filter_map(Value::as_str)
}
