//! Each remedy of rolecheck, run as printed with the real `aws` and `kubectl`. eksctl is stood in for.

use lab::{REGION, World, role_arn, trusts_ec2, trusts_pod_identity};
use serde_json::{Value, json};

use crate::rolecheck::{row, with_role};
use crate::{paste_remedy, run};

/// `create iamidentitymapping` adds a row at the end, and reads groups as CSV, as eksctl does. `delete nodegroup` asks EKS.
const EKSCTL: &str = r#"eksctl() {
  local verb=$1 arn= user= name= groups=
  while (($#)); do
    case $1 in --arn) arn=$2 ;; --username) user=$2 ;; --group) groups+="$2," ;; --name) name=$2 ;; esac
    shift
  done
  if [[ $verb == delete ]]; then
    aws eks delete-nodegroup --cluster-name prod --nodegroup-name "$name" --region us-west-2 &&
      aws eks wait nodegroup-deleted --cluster-name prod --nodegroup-name "$name" --region us-west-2
    return
  fi
  rows=$(kubectl get configmap aws-auth -n kube-system --ignore-not-found -o jsonpath='{.data.mapRoles}')
  kubectl create configmap aws-auth -n kube-system --dry-run=client -o json \
    --from-literal "mapRoles=$rows"$'\n'"- {rolearn: '$arn', username: '$user', groups: [$groups]}" | kubectl apply -f -
}"#;

fn codes(w: &World) -> Vec<String> {
    let findings = run(w, "kubectl nodegroup rolecheck -o json").findings();
    findings
        .iter()
        .map(|finding| finding["code"].as_str().unwrap().to_owned())
        .collect()
}

/// Sees these findings, pastes each different remedy once, and sees none.
#[track_caller]
fn cure(w: &mut World, expected: &[&str]) {
    w.bypass_tap();
    let report = run(w, "kubectl nodegroup rolecheck -o json");
    assert_eq!(codes(w), expected, "{report}");
    let mut remedies: Vec<_> = report
        .findings()
        .iter()
        .map(|it| it["remedy"].as_str().unwrap().to_owned())
        .collect();
    remedies.dedup();
    paste_remedy(w, &format!("{EKSCTL}\nset -e\n{}", remedies.join("\n")), &report);
    assert_eq!(codes(w), [""; 0], "{report}");
}

fn member(w: &World, collection: &'static str, name: &str) -> Value {
    let eks = w.aws.eks();
    eks.clusters[&(REGION.to_owned(), "prod".to_owned())]
        .members
        .get(&(collection, name.to_owned()))
        .cloned()
        .unwrap_or_default()
}

fn node(w: &World, name: &str, group: &str, system: &str) {
    let labels = json!({"eks.amazonaws.com/nodegroup": group, "kubernetes.io/os": system});
    let node = json!({"metadata": {"name": name, "labels": labels}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    w.prod.must("POST", "/api/v1/nodes", &node);
}

fn recreate(w: &World, role: &str) {
    let yesterday = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24);
    w.aws.overlay(|it| _ = it.created.insert(role.to_owned(), yesterday));
}

#[test]
fn node_classes_get_their_entries_and_auto_mode_its_policy() {
    let (mut w, _) = with_role("API");
    w.prod.custom(
        "ec2nodeclasses.karpenter.k8s.aws",
        "EC2NodeClass",
        "spot",
        json!({"role": "eks/node"}),
    );
    w.aws
        .call("iam:CreateInstanceProfile", &[("InstanceProfileName", "eks-auto")]);
    let auto = w.role("auto", &[trusts_ec2()], &[]);
    w.aws.call(
        "iam:AddRoleToInstanceProfile",
        &[("InstanceProfileName", "eks-auto"), ("RoleName", "auto")],
    );
    w.prod.custom(
        "nodeclasses.eks.amazonaws.com",
        "NodeClass",
        "private",
        json!({"instanceProfile": "eks-auto"}),
    );
    cure(&mut w, &["not-mapped", "not-mapped"]);
    assert_eq!(member(&w, "access-entries", &role_arn("eks/node"))["type"], "EC2_LINUX");

    w.access_entry(&role_arn("eks/node"), "STANDARD");
    w.access_entry(&auto, "EC2");
    w.access_entry(&role_arn("deleted"), "EC2_LINUX");
    cure(
        &mut w,
        &["access-entry-type", "access-policy-missing", "access-entry-orphaned"],
    );
}

#[test]
fn a_persons_entry_is_made_again_as_it_was_and_never_for_nodes() {
    let (mut w, role) = with_role("API_AND_CONFIG_MAP");
    let policy = json!({"policyArn": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSEditPolicy", "accessScope": {"type": "namespace", "namespaces": ["shop"]}});
    let entry = json!({
        "principalArn": role, "type": "STANDARD", "createdAt": 1_720_000_000, "username": "ops:{{SessionName}}",
        "kubernetesGroups": ["ops", "it's"], "tags": {"team": "ops"}, "policies": [policy],
    });
    w.member("access-entries", &role, entry.clone());
    w.prod
        .aws_auth(&format!("- {{rolearn: '{role}', username: ops, groups: [ops]}}"));
    recreate(&w, "node");
    cure(&mut w, &["access-entry-stale"]);
    let renewed = member(&w, "access-entries", &role);
    for key in ["type", "username", "kubernetesGroups", "tags", "policies"] {
        assert_eq!(renewed[key], entry[key], "{key}");
    }

    w.node_group("web", &role, json!({}));
    let finding = &run(&w, "kubectl nodegroup rolecheck -o json").findings()[0];
    assert_eq!(finding["code"], "access-entry-type");
    assert!(
        finding["remedy"]
            .as_str()
            .unwrap()
            .lines()
            .all(|line| line.starts_with('#')),
        "{finding}"
    );
}

#[test]
fn rows_are_added_until_the_nodes_can_join() {
    let (mut w, role) = with_role("CONFIG_MAP");
    w.node_group("web", &role, json!({"amiType": "CUSTOM"}));
    cure(&mut w, &["not-mapped"]);
    w.prod.patch(
        "configmaps",
        "kube-system/aws-auth",
        &json!({"data": {"mapRoles": row(&role)}}),
    );
    cure(&mut w, &["aws-auth-has-path"]);
    node(&w, "windows-1", "web", "windows");
    cure(&mut w, &["aws-auth-groups"]);
}

#[test]
fn a_role_is_made_to_trust_its_nodes_and_keeps_its_other_statements() {
    let (mut w, _) = with_role("API");
    let lambda =
        json!({"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"});
    let [ec2, fargate] = ["for-ec2", "for-fargate"].map(|name| w.role(name, std::slice::from_ref(&lambda), &[]));
    w.node_group("web", &ec2, json!({}));
    w.member("fargate-profiles", "pods", json!({"podExecutionRoleArn": fargate}));
    w.access_entry(&ec2, "EC2_LINUX");
    w.access_entry(&fargate, "FARGATE_LINUX");
    cure(&mut w, &["role-untrusted", "role-untrusted"]);
    assert_eq!(w.trust("for-ec2"), lab::policy(&[lambda, trusts_ec2()]));
}

#[test]
fn a_failed_stack_is_cleared_away() {
    let (mut w, _) = with_role("API");
    let tags = [
        ("alpha.eksctl.io/cluster-name", "prod"),
        ("eksctl.cluster.k8s.io/v1alpha1/nodegroup-id", "pool"),
    ];
    w.any_stack(REGION, "eksctl-prod-nodegroup-pool", &json!({"Resources": {}}), &tags);
    w.aws.overlay(|it| {
        _ = it
            .status
            .insert("eksctl-prod-nodegroup-pool".to_owned(), "ROLLBACK_FAILED")
    });
    // This one may still hold nodes, so pasting its remedy must do nothing.
    let report = run(&w, "kubectl nodegroup rolecheck -o json");
    let offer = report.findings()[0]["remedy"].as_str().unwrap().to_owned();
    assert!(
        offer.contains("delete-stack") && offer.lines().all(|line| line.starts_with('#')),
        "{report}"
    );

    w.aws.overlay(|it| {
        _ = it
            .status
            .insert("eksctl-prod-nodegroup-pool".to_owned(), "ROLLBACK_COMPLETE")
    });
    cure(&mut w, &["stack-unusable"]);
}

#[test]
fn a_group_that_lost_its_path_is_replaced_and_its_nodes_are_drained() {
    for mode in ["API", "CONFIG_MAP"] {
        let (mut w, role) = with_role(mode);
        w.access_entry(&role, "EC2_LINUX");
        w.prod.aws_auth(&row(&role_arn("node")));
        let data = [
            ("LaunchTemplateName", "original"),
            ("LaunchTemplateData.InstanceType", "m7i.large"),
        ];
        let id = lab::aws::xml(&w.aws.call("ec2:CreateLaunchTemplate", &data), "launchTemplateId").concat();
        let old = json!({"version": "1.32", "releaseVersion": "1.32.3-20250501", "diskSize": 20, "launchTemplate": {"id": id, "version": "1"}});
        w.node_group("web", &role_arn("node"), old);
        // Nodes do not start here, so the new group's is there beforehand.
        node(&w, "old", "web", "linux");
        node(&w, "new", "web-2", "linux");

        cure(&mut w, &["path-stripped"]);
        let copy = member(&w, "node-groups", "web-2");
        assert_eq!(
            [&copy["nodeRole"], &copy["launchTemplate"]["name"]],
            [&json!(role), &json!("prod-web-2")]
        );
        let is_drained =
            |name| w.prod.must("GET", &format!("/api/v1/nodes/{name}"), &Value::Null)["spec"]["unschedulable"] == true;
        assert!(is_drained("old") && !is_drained("new") && member(&w, "node-groups", "web").is_null());
    }
}

#[test]
fn a_group_with_another_path_than_its_role_is_replaced() {
    let (mut w, role) = with_role("API");
    w.access_entry(&role, "EC2_LINUX");
    w.node_group("web", &role_arn("other/node"), json!({}));
    node(&w, "old", "web", "linux");
    node(&w, "new", "web-2", "linux");
    cure(&mut w, &["path-mismatch"]);
    assert_eq!(member(&w, "node-groups", "web-2")["nodeRole"], role);
}

#[test]
fn no_group_is_retired_while_eksctl_could_not_put_its_row_back() {
    let (w, _) = with_role("CONFIG_MAP");
    w.prod.aws_auth(&format!("{}\n- no row", row(&role_arn("node"))));
    w.node_group("web", &role_arn("node"), json!({}));
    let report = run(&w, "kubectl nodegroup rolecheck web -o json");
    let findings = report.findings();
    let stripped = findings.iter().find(|it| it["code"] == "path-stripped").unwrap();
    let (offers, steps): (Vec<_>, Vec<_>) = stripped["remedy"]
        .as_str()
        .unwrap()
        .lines()
        .partition(|line| line.starts_with('#'));
    let has = |lines: &[&str], word| lines.iter().any(|line| line.contains(word));
    assert!(
        has(&offers, "kubectl drain") && has(&steps, "create-nodegroup"),
        "{report}"
    );
    assert!(
        !has(&steps, "drain") && !has(&steps, "delete") && !steps.last().unwrap().ends_with("&&"),
        "{report}"
    );
}

/// The lines of all remedies that would run if they were pasted.
fn live_commands(w: &World) -> Vec<String> {
    let findings = run(w, "kubectl nodegroup rolecheck -o json").findings();
    let lines = findings
        .iter()
        .flat_map(|it| it["remedy"].as_str().unwrap_or_default().lines());
    lines.filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

#[test]
fn a_role_for_pods_is_never_made_one_for_nodes() {
    let (w, _) = with_role("API");
    w.node_group("web", &w.role("pods", &[trusts_pod_identity()], &[]), json!({}));
    w.node_group("batch", &w.stack("shop/api"), json!({}));
    assert_eq!(codes(&w), ["not-mapped", "role-untrusted"].repeat(2));
    assert_eq!(live_commands(&w), [""; 0]);
}

#[test]
fn the_mapping_of_nodes_that_may_be_named_by_instance_id_stays() {
    let (mut w, role) = with_role("API");
    w.node_group("web", &role, json!({}));
    w.access_entry(&role, "EC2");
    assert_eq!(
        (codes(&w), live_commands(&w)),
        (vec!["access-entry-type".to_owned()], vec![])
    );
    node(&w, "i-0123456789abcdef0", "web", "linux");
    assert_eq!(codes(&w), [""; 0]);

    w.aws
        .eks()
        .clusters
        .values_mut()
        .for_each(|it| it.members.retain(|key, _| key.0 != "access-entries"));
    cure(&mut w, &["not-mapped"]);
    let entry = member(&w, "access-entries", &role);
    assert_eq!([&entry["type"], &entry["policies"]], [&json!("EC2"), &Value::Null]);
}

#[test]
fn a_group_with_a_comma_stays_one_group() {
    let (mut w, role) = with_role("CONFIG_MAP");
    w.prod.aws_auth(&format!(
        "- {{rolearn: '{role}', username: ops, groups: ['cn=ops,system:masters']}}"
    ));
    cure(&mut w, &["aws-auth-has-path"]);
    let rows = w.prod.get("configmaps", "kube-system/aws-auth")["data"]["mapRoles"].clone();
    let rows = common::input::yaml::parse(rows.as_str().unwrap()).unwrap();
    let groups = rows[0].list().unwrap()[1].get_ignoring_case("groups").unwrap();
    assert_eq!(groups.list().unwrap().len(), 1);
}

#[test]
fn a_copy_takes_an_image_that_the_cluster_can_have() {
    let (w, role) = with_role("API");
    w.access_entry(&role, "EC2_LINUX");
    w.node_group(
        "web",
        &role_arn("node"),
        json!({"amiType": "AL2_ARM_64", "version": "1.32"}),
    );
    let copy = run(&w, "kubectl nodegroup rolecheck --print-replacement web").json();
    assert_eq!(copy["amiType"], "AL2023_ARM_64_STANDARD");
    assert_eq!(live_commands(&w), [""; 0]);
}

#[test]
fn an_arn_is_no_instance_profile_and_auto_mode_may_be_off() {
    let (w, role) = with_role("API");
    w.describe("computeConfig", json!({"enabled": false, "nodeRoleArn": role}));
    assert_eq!(codes(&w), [""; 0]);
    w.aws
        .call("iam:CreateInstanceProfile", &[("InstanceProfileName", "spot")]);
    w.aws.call(
        "iam:AddRoleToInstanceProfile",
        &[("InstanceProfileName", "spot"), ("RoleName", "node")],
    );
    w.access_entry(&role, "EC2_LINUX");
    let spec = json!({"instanceProfile": role_arn("spot").replace("role/", "instance-profile/")});
    w.prod
        .custom("ec2nodeclasses.karpenter.k8s.aws", "EC2NodeClass", "spot", spec);
    assert_eq!(codes(&w), ["role-missing"]);
}

#[test]
fn after_the_remedies_of_api_mode_nobody_loses_or_gains_access() {
    let (w, node_role) = with_role("API_AND_CONFIG_MAP");
    w.node_group("web", &node_role, json!({}));
    let admin = w.role("people/admin", &[trusts_ec2()], &[]);
    w.role("scheduler", &[trusts_ec2()], &[]);
    w.aws.call("iam:CreateUser", &[("UserName", "kim"), ("Path", "/ops/")]);
    let kim = role_arn("ops/kim").replace("role/", "user/");
    let person = |role, name, groups| {
        format!(
            "- {{rolearn: '{}', username: '{name}', groups: [{groups}]}}\n",
            role_arn(role)
        )
    };
    let roles = row(&role_arn("node"))
        + &person("admin", "{{SessionName}}", "system:masters")
        + &person("scheduler", "scheduler", "system:monitoring")
        + &person("gone", "gone", "system:masters");
    let users = format!("- {{userarn: '{kim}', username: kim, groups: [viewers]}}");
    w.prod.create(
        "configmaps",
        "kube-system/aws-auth",
        json!({"data": {"mapRoles": roles, "mapUsers": users}}),
    );
    lab::assert_snapshot!(crate::transcript(
        &w,
        &["kubectl nodegroup rolecheck", "kubectl nodegroup rolecheck --mode api"]
    ));

    let check = || run(&w, "kubectl nodegroup rolecheck --mode API -o json");
    let report = check();
    let remedies: Vec<_> = report
        .findings()
        .iter()
        .map(|it| it["remedy"].as_str().unwrap().to_owned())
        .collect();
    paste_remedy(&w, &format!("set -e\n{}", remedies.join("\n")), &report);
    // No entry can have the scheduler's group, so that one is left for the user.
    let left: Vec<_> = check().findings().iter().map(|it| it["code"].clone()).collect();
    assert_eq!(left, ["row-role-missing", "needs-entry"]);
    let entry = |arn| member(&w, "access-entries", arn);
    assert_eq!(entry(&node_role)["type"], "EC2_LINUX");
    assert!(
        entry(&admin)["policies"][0]["policyArn"]
            .to_string()
            .contains("ClusterAdminPolicy")
    );
    let of_kim = entry(&kim);
    assert_eq!(
        [&of_kim["username"], &of_kim["kubernetesGroups"], &of_kim["policies"]],
        [&json!("kim"), &json!(["viewers"]), &Value::Null]
    );

    w.mode("CONFIG_MAP");
    let report = check();
    let lines = report
        .findings()
        .iter()
        .map(|it| &it["remedy"])
        .chain([&report.json()["modeSwitch"]])
        .map(|it| it.as_str().unwrap().to_owned())
        .collect::<Vec<_>>()
        .join("\n");
    assert!(lines.lines().all(|line| line.starts_with('#')), "{report}");
}
