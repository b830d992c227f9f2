//! The files in `policies/` against the calls that the plugins make.

use std::collections::BTreeSet;
use std::fs;

use common::aws::Action;
use common::input::yaml::{self, Node};
use lab::cluster::NOBODY;
use lab::faults::Fault;
use lab::{PROD, Run, World, role_arn, trusts, trusts_ec2};
use serde_json::{Value, json};

use crate::{ROOT, live_world, run};

/// The files that a command line needs, by the table in `docs/permissions.md`.
fn policies_for(command: &str) -> Vec<&'static str> {
    let has = |word| command.contains(word);
    let needs = [
        ("explain-read", has("explain")),
        ("explain-logs", has("explain") && !has("--no-logs")),
        ("explain-verify", has("--verify")),
        ("cloudtrail-read", has("--cloudtrail")),
        ("migration-read", has("migration")),
        ("access-read", has("irsa access") || has("irsa-access")),
        ("restore-read", has("restore")),
        ("restore-write", has("restore") && has("--approve")),
        ("restore-trial", has("explain") || has("restore") || has("migration")),
        ("orphans-read", has("orphans")),
        (
            "orphans-delete",
            has("orphans") && (has("--delete") || has("--plan")) && has("--approve"),
        ),
        ("orphans-undo", has("orphans") && has("--undo")),
        (
            "orphans-providers",
            has("orphans") && (has("--providers") || has(".provider")) && has("--approve"),
        ),
        ("retrust-read", has("retrust")),
        ("retrust-write", has("retrust") && has("--approve")),
        ("rolecheck-read", has("rolecheck")),
    ];
    needs
        .into_iter()
        .filter(|(_, needed)| *needed)
        .map(|(name, _)| name)
        .collect()
}

fn aws_actions(policies: &[&str]) -> BTreeSet<String> {
    let files = policies
        .iter()
        .filter_map(|name| fs::read(format!("{ROOT}/policies/iam/{name}.json")).ok());
    let statements = files.flat_map(|file| {
        serde_json::from_slice::<Value>(&file).unwrap()["Statement"]
            .as_array()
            .cloned()
            .unwrap()
    });
    let actions =
        statements.flat_map(|statement| serde_json::from_value::<Vec<String>>(statement["Action"].clone()).unwrap());
    // These need no permission.
    actions
        .chain(["sts:GetCallerIdentity", "sts:AssumeRoleWithWebIdentity"].map(str::to_owned))
        .collect()
}

fn kube_actions(policies: &[&str]) -> BTreeSet<String> {
    let mut actions = BTreeSet::new();
    for file in policies
        .iter()
        .filter_map(|name| fs::read_to_string(format!("{ROOT}/policies/rbac/{name}.yaml")).ok())
    {
        for rule in rules(&file) {
            // The tap knows a custom resource by its group, which is all that a rule for `*` names.
            let mut targets = [words(&rule, "resources"), words(&rule, "nonResourceURLs")].concat();
            let is_custom = |group: &&str| group.contains('.') && !group.ends_with(".k8s.io");
            if words(&rule, "apiGroups").iter().any(is_custom) {
                targets = words(&rule, "apiGroups");
            }
            for verb in words(&rule, "verbs") {
                actions.extend(targets.iter().map(|target| format!("{verb} {target}")));
            }
        }
    }
    actions
}

fn rules(role: &str) -> Vec<Node> {
    yaml::parse(role).unwrap()[0]
        .get_ignoring_case("rules")
        .unwrap()
        .list()
        .unwrap()
        .to_vec()
}

fn words<'a>(rule: &'a Node, key: &str) -> Vec<&'a str> {
    rule.get_ignoring_case(key)
        .and_then(Node::list)
        .unwrap_or_default()
        .iter()
        .filter_map(Node::text)
        .collect()
}

/// Every run of every test comes through here, so a call that the files do not list fails it.
pub fn check(run: &Run) {
    let policies = policies_for(&run.command);
    let mut allowed = &aws_actions(&policies) | &kube_actions(&policies);
    // Only where the user's own profile or kubeconfig assumes that role.
    allowed.insert("sts:AssumeRole".to_owned());
    let unlisted: Vec<_> = run
        .aws_calls
        .iter()
        .chain(&run.kube_calls)
        .filter(|call| !allowed.contains(*call))
        .collect();
    assert!(unlisted.is_empty(), "{unlisted:?} is not in {policies:?}:\n{run}");
    assert!(
        run.command.contains("--approve") || (run.aws_writes().is_empty() && run.kube_writes().is_empty()),
        "{run}"
    );
}

/// Catches a call on a path that no test takes, and a right that no code needs.
#[test]
fn the_policies_list_every_action_of_the_plugins_and_no_others() {
    // CloudFormation calls the first with the user's rights. IAM asks for the second to create a tagged provider.
    let on_our_behalf = ["iam:UntagRole", "iam:TagOpenIDConnectProvider"].map(str::to_owned);
    let called: BTreeSet<_> = Action::ALL
        .iter()
        .map(ToString::to_string)
        .chain(on_our_behalf)
        .collect();
    assert_eq!(
        called,
        aws_actions(&policies_for(
            "explain restore orphans retrust migration irsa-access rolecheck --cloudtrail --delete --providers --undo --approve"
        ))
    );
}

#[test]
fn no_shipped_role_may_read_secrets() {
    for file in fs::read_dir(format!("{ROOT}/policies/rbac")).unwrap() {
        for rule in rules(&fs::read_to_string(file.unwrap().path()).unwrap()) {
            let (groups, resources) = (words(&rule, "apiGroups"), words(&rule, "resources"));
            let is_core = groups.contains(&"") || groups.contains(&"*");
            assert!(
                !is_core || !(resources.contains(&"secrets") || resources.contains(&"*")),
                "{groups:?}"
            );
        }
    }
}

/// Runs as a user who has only the command's ClusterRoles, while AWS denies all that its policies do not list.
fn run_with_least_rights(world: &World, command: &str) -> Run {
    let policies = policies_for(command);
    let user = policies.join("+");
    let namespaced = [
        ("restore-trial", "create pods"),
        ("explain-logs", "get pods --subresource log"),
        ("explain-verify", "create serviceaccounts --subresource token"),
    ];
    for (policy, right) in namespaced.iter().filter(|(policy, _)| policies.contains(policy)) {
        let script = format!(
            "kubectl apply -n app -f {ROOT}/policies/rbac/{policy}.yaml &&
             kubectl create rolebinding {user}-{policy} -n app --role kubectl-irsa-{policy} --user {user} --dry-run=client -o json | kubectl apply -f - &&
             until kubectl auth can-i {right} -n app --as {user}; do sleep 0.1; done"
        );
        assert_eq!(world.run(&script).status, 0);
    }
    let is_cluster_role =
        |policy: &&&str| namespaced.iter().all(|(name, _)| name != *policy) && !kube_actions(&[policy]).is_empty();
    for policy in policies.iter().filter(is_cluster_role) {
        let script = format!(
            "role=$(kubectl apply -f {ROOT}/policies/rbac/{policy}.yaml -o jsonpath={{.metadata.name}}) &&
             kubectl create clusterrolebinding {user}-$role --clusterrole $role --user {user} --dry-run=client -o json | kubectl apply -f -"
        );
        assert_eq!(world.run(&script).status, 0);
        // RBAC takes a moment to see a new binding.
        let awaited = kube_actions(&[policy])
            .into_iter()
            .find(|it| it.ends_with("serviceaccounts"))
            .unwrap_or("get configmaps/aws-auth".to_owned());
        assert!(
            (0..100).any(|_| world.run(&format!("kubectl auth can-i {awaited} --as {user}")).status == 0),
            "{user} may not {awaited}"
        );
    }
    let allowed = aws_actions(&policies);
    world
        .aws
        .tap()
        .before(move |call| (!allowed.contains(&call.action)).then_some(Fault::Deny));
    run(world, &format!("{command} --as {user}"))
}

#[test]
fn each_command_works_with_exactly_its_rights() {
    let mut w = live_world();
    w.bypass_tap();
    // A tunnel, so that the issuer is read too.
    w.describe("endpoint", json!("https://elsewhere.invalid"));
    w.stack("new/web");
    w.stack("gone/web");
    w.prod.custom(
        "triggerauthentications.keda.sh",
        "TriggerAuthentication",
        "app/queue",
        json!({}),
    );
    w.role("by-hand", &[trusts("gone/hand", PROD)], &[]);
    w.provider(lab::DEAD, &[("alpha.eksctl.io/cluster-name", "blue")]);
    w.role("of-blue", &[trusts("old/web", lab::DEAD)], &[]);
    w.stack("app/web");
    w.prod.service_account("app/web", None);
    w.prod.workload("deployments", "web", "app/web", json!({}));
    w.prod.await_pod_roles("app/web", &["", ""]);
    w.node_group("web", &w.role("node", &[trusts_ec2()], &[]), json!({}));
    w.prod.aws_auth(&crate::rolecheck::row(&role_arn("node")));
    for (command, status) in [
        ("kubectl irsa restore --from-trust-policies", 1),
        ("kubectl irsa restore -n app --check-policies", 1),
        (
            "kubectl irsa restore --exclude 'gone/*' --create-namespace --restart --wait --approve",
            0,
        ),
        ("kubectl irsa explain", 0),
        (
            "kubectl irsa explain deploy/web -n app --verify --action kms:Decrypt",
            1,
        ),
        ("kubectl irsa migration deploy/web -n app --cloudtrail", 1),
        (
            "kubectl irsa access --action s3:GetObject --resource arn:aws:s3:::a+b%20c/1",
            1,
        ),
        ("kubectl irsa orphans --pod-identity", 1),
        ("kubectl irsa orphans --delete --save-plan plan.json", 1),
        (
            "kubectl irsa orphans --delete --approve --backup-dir . gone-web by-hand",
            0,
        ),
        ("kubectl irsa orphans --undo gone-web.*.json --approve", 0),
        ("kubectl irsa orphans --undo by-hand.*.json --approve", 0),
        ("kubectl irsa retrust --from blue --all-roles --save-plan trust.json", 1),
        ("kubectl irsa retrust --plan trust.json --approve", 0),
        ("kubectl nodegroup rolecheck", 0),
    ] {
        let run = run_with_least_rights(&w, command);
        assert!(run.status == status && !run.stderr.contains("warning:"), "{run}");
    }
    w.kubeconfig["users"][0]["user"]["token"] = json!(NOBODY);
    assert_eq!(run(&w, "kubectl irsa restore").status, 2);
}
