//! `kubectl nodegroup rolecheck`.

use lab::assert_snapshot;
use lab::faults::Fault;
use lab::{World, role_arn, trusts_ec2};
use serde_json::json;

use crate::{ROOT, run, transcript, world};

pub fn with_role(mode: &str) -> (World, String) {
    let w = world();
    w.mode(mode);
    let role = w.role("eks/node", &[trusts_ec2()], &[]);
    (w, role)
}

pub fn row(role: &str) -> String {
    format!(
        "- rolearn: {role}\n  username: system:node:{{{{EC2PrivateDNSName}}}}\n  groups: [system:bootstrappers, system:nodes]\n"
    )
}

#[test]
fn shows_where_the_path_was_lost() {
    let (w, full) = with_role("API");
    w.access_entry(&full, "EC2_LINUX");
    w.node_group("batch", &full, json!({}));
    let issue = json!({"code": "AccessDenied", "message": "The nodes have no access."});
    let template = json!({"id": "lt-1", "name": "web", "version": "3"});
    w.node_group(
        "web",
        &role_arn("node"),
        json!({"status": "DEGRADED", "health": {"issues": [issue]}, "launchTemplate": template}),
    );
    w.config(&format!(
        "managedNodeGroups:\n- name: web\n  iam:\n    instanceRoleARN: {full}\n"
    ));
    let check = run(&w, "kubectl nodegroup rolecheck -f cluster.yaml");
    // The two are sent at once, so either may arrive first.
    let mut calls = check.kube_calls.clone();
    calls.sort();
    assert_eq!(calls, ["get /apis", "get configmaps"]);
    let others = [
        "kubectl nodegroup rolecheck batch -o json",
        "kubectl nodegroup rolecheck --no-headers",
        "kubectl nodegroup rolecheck -o name",
        "kubectl nodegroup rolecheck wbe",
    ];
    assert_snapshot!(format!("{check}\n{}", transcript(&w, &others)));
}

#[test]
fn a_pasted_remedy_stops_before_the_drain_if_the_new_group_fails() {
    let (w, _) = with_role("API");
    w.node_group(
        "web",
        &role_arn("node"),
        json!({"launchTemplate": {"id": "lt-1", "version": "1"}}),
    );
    let remedy = run(&w, "kubectl nodegroup rolecheck -o json").json()["items"][0]["findings"][0]["remedy"].clone();
    let steps = |aws_status: u8| {
        let stand_ins = format!(
            "aws() {{ echo $2 >>steps; return {aws_status}; }}; kubectl() {{ echo $1 >>steps; }}; eksctl() {{ echo $1 >>steps; }}"
        );
        w.run(&format!(
            "{stand_ins}; : >steps\n{}\ntail -n 4 steps | xargs",
            remedy.as_str().unwrap()
        ))
        .stdout
    };
    assert_eq!(steps(0), "wait wait drain delete\n");
    assert_eq!(steps(1), "describe-nodegroup\n");
}

#[test]
fn aws_auth_wants_the_opposite_form() {
    let (w, full) = with_role("CONFIG_MAP");
    w.node_group("web", &full, json!({}));
    let admin = w.role("aws-reserved/sso/Admin", &[trusts_ec2()], &[]);
    w.prod.aws_auth(&format!(
        "{}- {{roleARN: '{admin}', username: admin, groups: ['system:masters']}}\n",
        row(&full)
    ));
    let mut text = run(&w, "kubectl nodegroup rolecheck").to_string();
    for map_roles in [row(&full) + &row(&role_arn("node")), "- rolearn: [".to_owned()] {
        w.prod.patch(
            "configmaps",
            "kube-system/aws-auth",
            &json!({"data": {"mapRoles": map_roles}}),
        );
        text += &format!("\n{}", run(&w, "kubectl nodegroup rolecheck"));
    }
    w.prod.tap.before(|_| Some(Fault::Cut));
    assert_snapshot!(format!("{text}\n{}", run(&w, "kubectl nodegroup rolecheck")));
}

#[test]
fn covers_every_kind_of_node() {
    let (w, full) = with_role("API");
    let role = |name: &str| w.role(name, &[trusts_ec2()], &[]);
    let fargate = json!({"Effect": "Allow", "Principal": {"Service": "eks-fargate-pods.amazonaws.com"}, "Action": "sts:AssumeRole"});
    let stack = |key: &str, value: &str| json!({"Resources": {}, "Outputs": {key: {"Value": value}}});
    w.access_entry(&full, "EC2_LINUX");
    w.node_group_stack("by-role", "unmanaged", &stack("InstanceRoleARN", &role_arn("node")));
    w.aws
        .call("iam:CreateInstanceProfile", &[("InstanceProfileName", "nodes")]);
    w.aws.call(
        "iam:AddRoleToInstanceProfile",
        &[("InstanceProfileName", "nodes"), ("RoleName", "node")],
    );
    w.node_group_stack(
        "by-profile",
        "unmanaged",
        &stack(
            "InstanceProfileARN",
            "arn:aws:iam::123456789012:instance-profile/eks/nodes",
        ),
    );
    w.member(
        "fargate-profiles",
        "pods",
        json!({"podExecutionRoleArn": w.role("fargate", &[fargate], &[])}),
    );
    w.describe("computeConfig", json!({"nodeRoleArn": role("auto")}));
    w.access_entry(&role_arn("auto"), "EC2_LINUX");
    w.access_entry(&role("karpenter"), "EC2_LINUX");
    w.aws
        .overlay(|it| _ = it.created.insert("karpenter".to_owned(), jiff::Timestamp::now()));
    w.access_entry(&role_arn("deleted"), "EC2_LINUX");
    w.access_entry(&role("person"), "STANDARD");
    w.node_group_stack("changing", "unmanaged", &json!({"Resources": {}}));
    w.aws.overlay(|it| {
        _ = it
            .status
            .insert("eksctl-prod-nodegroup-changing".to_owned(), "UPDATE_IN_PROGRESS")
    });
    assert_snapshot!(run(&w, "kubectl nodegroup rolecheck"));
}

#[test]
fn checks_a_file_before_anything_exists() {
    let (w, _) = with_role("API");
    w.file(
        "cluster.yaml",
        std::fs::read(format!("{ROOT}/examples/cluster.yaml")).unwrap(),
    );
    let offline = run(
        &w,
        "env -u AWS_ACCESS_KEY_ID KUBECONFIG=missing kubectl nodegroup rolecheck -f cluster.yaml --offline",
    );
    assert!(offline.aws_calls.is_empty() && offline.kube_calls.is_empty());
    let others = [
        "kubectl nodegroup rolecheck -f ./cluster.yaml --offline -o sarif",
        "sed 's/: API/: API_AND_CONFIG_MAP/' cluster.yaml | kubectl nodegroup rolecheck -f - --offline --fail-on error --no-headers",
        "sed 's/name: prod/name: planned/' cluster.yaml | kubectl nodegroup rolecheck -f - --no-headers",
        "sed s/RoleARN/RoleArn/ cluster.yaml | kubectl nodegroup rolecheck -f - --offline",
    ];
    assert_snapshot!(format!("{offline}\n{}", transcript(&w, &others)));
}

#[test]
fn a_replacement_has_only_what_eks_accepts() {
    let (w, _) = with_role("API");
    let common = json!({
        "diskSize": 80, "version": "1.34", "labels": {"tier": "web", "alpha.eksctl.io/nodegroup-name": "web"}, "taints": [{"key": "web", "effect": "NO_SCHEDULE"}],
        "tags": {"team": "shop", "alpha.eksctl.io/nodegroup-name": "web", "aws:cloudformation:stack-name": "x"}, "updateConfig": {"maxUnavailable": 1},
    });
    let mut custom = common.clone();
    (custom["amiType"], custom["launchTemplate"]) =
        (json!("CUSTOM"), json!({"id": "lt-1", "name": "web", "version": "3"}));
    w.node_group("web", &role_arn("node"), common);
    w.node_group("web-2", &role_arn("node"), custom);
    assert_snapshot!(transcript(
        &w,
        &["web", "web-2", "wbe"]
            .map(|name| format!("kubectl nodegroup rolecheck --print-replacement {name}"))
            .each_ref()
            .map(String::as_str)
    ));
}

#[test]
fn odd_text_stays_text() {
    let (w, _) = with_role("API");
    let role = w.role("a'$(b)/odd", &[trusts_ec2()], &[]);
    let issue = json!({"code": "New", "message": "\u{1b}[2Jone\ntwo\u{202e}"});
    w.member(
        "node-groups",
        "web; reboot",
        json!({"nodeRole": role, "health": {"issues": [issue]}}),
    );
    assert_snapshot!(run(&w, "kubectl nodegroup rolecheck"));
    let message = run(&w, "kubectl nodegroup rolecheck -o json").json()["items"][0]["findings"][1]["message"].clone();
    assert!(message.as_str().unwrap().ends_with(issue["message"].as_str().unwrap()));
}

#[test]
fn says_why_nodes_cannot_join() {
    let (w, full) = with_role("API_AND_CONFIG_MAP");
    let role = |name: &str| w.role(name, &[trusts_ec2()], &[]);
    w.node_group(
        "degraded",
        &full,
        json!({"status": "DEGRADED", "health": {"issues": [{"code": "AccessDenied", "message": "No access."}]}}),
    );
    w.node_group("overridden", &role("builder"), json!({}));
    w.node_group("shared", &role("both"), json!({}));
    w.member(
        "fargate-profiles",
        "burst",
        json!({"podExecutionRoleArn": role_arn("both")}),
    );
    for (name, spec) in [
        ("spaced", json!({"role": role("spaced")})),
        ("lost", json!({"instanceProfile": "gone"})),
    ] {
        w.prod
            .custom("ec2nodeclasses.karpenter.k8s.aws", "EC2NodeClass", name, spec);
    }
    let rows = ["node", "builder", "both"].map(|name| row(&role_arn(name))).concat();
    w.prod.aws_auth(&format!(
        "{rows}- {{rolearn: '{}', username: ci, groups: [deployers]}}\n- rolearn: '{} '\n",
        role_arn("builder"),
        role_arn("spaced")
    ));
    assert_snapshot!(run(&w, "kubectl nodegroup rolecheck"));
}

#[test]
fn a_read_that_the_check_can_do_without_leaves_the_exit_status() {
    let (mut w, full) = with_role("API");
    w.access_entry(&full, "EC2_LINUX");
    w.node_group("web", &full, json!({}));
    let outcome = |w: &World, flags: &str| {
        let report = run(w, &format!("kubectl nodegroup rolecheck -o json {flags}"));
        (report.status, report.json()["unchecked"].as_array().unwrap().len())
    };
    w.prod.tap.before(|_| Some(Fault::Reply(500, String::new())));
    assert_eq!(outcome(&w, ""), (0, 2));
    w.prod.tap.heal();

    let no_fargate = || Fault::Refuse(403, "AccessDeniedException", "Not available here.".to_owned());
    w.aws
        .tap()
        .before(move |call| (call.action == "eks:ListFargateProfiles").then(no_fargate));
    assert_eq!(outcome(&w, ""), (0, 1));
    w.aws.tap().deny(&["eks:ListFargateProfiles"]);
    assert_eq!(outcome(&w, ""), (3, 0));
    w.aws.tap().heal();

    let staging = w.server(lab::STAGING);
    w.context("staging", "staging", staging.front());
    w.node_group("stripped", &role_arn("node"), json!({}));
    let elsewhere = "--context staging -c prod -r us-west-2";
    assert_eq!(outcome(&w, elsewhere), (1, 1));
    assert!(
        !run(&w, &format!("kubectl nodegroup rolecheck {elsewhere}"))
            .stdout
            .contains("kubectl drain")
    );
}

#[test]
fn every_file_is_checked_in_its_own_mode() {
    let (w, full) = with_role("API");
    let file = |name: &str, body: &str| {
        let group = format!("- {{name: {name}, iam: {{instanceRoleARN: '{full}'}}}}");
        w.file(
            name,
            format!(
                "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {{name: {name}}}\n{body}\n{group}\n"
            ),
        );
    };
    file("prod", "accessConfig: {authenticationMode: API}\nmanagedNodeGroups:");
    file("rack", "outpost: {controlPlaneOutpostARN: x}\nnodeGroups:");
    let report = run(&w, "kubectl nodegroup rolecheck --offline -f prod -f rack -o json");
    let findings: Vec<_> = report
        .findings()
        .iter()
        .map(|it| format!("{} {}", it["location"], it["code"]))
        .collect();
    assert_eq!(
        findings,
        [r#""prod:6" "will-be-stripped""#, r#""rack:6" "aws-auth-has-path""#]
    );
    assert_eq!(run(&w, "kubectl nodegroup rolecheck -f prod -f rack").status, 2);
}
