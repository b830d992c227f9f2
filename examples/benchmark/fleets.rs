//! Many workloads, regions and clusters.

use std::path::Path;
use std::sync::Arc;

use lab::cluster::Cluster;
use lab::http::{Reply, serve};
use lab::{Fleet, PROD, ROLE_ANNOTATION, World, cluster_arn, role_arn, trusts, trusts_pod_identity};
use serde_json::{Value, json};

use crate::measure::{measure, print, sample};
use crate::world;

pub fn logs(plugins: &Path) {
    let line = r#"{"level":"info","msg":"served a request","path":"/api/orders/12345","status":200,"ms":12}"#;
    let mut world = world(plugins, "200 workloads, each with 1,000 lines of log", |world| {
        for account in (0..200).map(Fleet::account) {
            let (name, pod) = (account.split_once('/').unwrap().1, format!("{account}-1-a"));
            let role = world.role(name, &[trusts(&account, PROD)], &[]);
            world.prod.service_account(&account, Some(&role));
            world.prod.deployment(name, &account, Some(&role));
            world.prod.start_pod(&pod);
            world.prod.log(&pod, &[line; 1000].join("\n"), 1);
        }
    });
    for command in ["explain", "explain --logs"] {
        print(
            &format!("`{command}`"),
            &measure(&mut world, &format!("kubectl-irsa-{command} -o json"), 0),
            "",
        );
    }
}

const OTHER_REGIONS: &str = "us-east-1 us-east-2 us-west-1 ca-central-1 sa-east-1 eu-west-1 eu-west-2 eu-west-3
    eu-central-1 eu-north-1 ap-south-1 ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-southeast-1 ap-southeast-2";

pub fn associations(plugins: &Path) {
    let world = world(plugins, "17 regions, 10 clusters, 1,000 associations", |world| {
        world.aws.eks().full_pages = true;
        let regions: Vec<_> = OTHER_REGIONS.split_whitespace().map(str::to_owned).collect();
        let role = world.role("shared", &[trusts_pod_identity()], &[]);
        world.role("leftover", &[trusts_pod_identity()], &[]);
        let hundred: Vec<_> = (0..100).map(|index| (Fleet::account(index), role.clone())).collect();
        regions[..10]
            .iter()
            .for_each(|region| world.distant_cluster(region, "far", &hundred));
        world.aws.account().regions = [regions, vec![lab::REGION.to_owned()]].concat();
    });
    let command = "kubectl-irsa-orphans --pod-identity -o json";
    let described = world
        .run(command)
        .aws_calls
        .iter()
        .filter(|it| *it == "eks:DescribePodIdentityAssociation")
        .count();
    print(
        "`orphans --pod-identity` (one run)",
        &sample(&world, command, 1),
        &format!("{described} describe an association"),
    );
}

const ACCOUNTS: usize = 10_000;

/// The pages of a list, each of which names the next.
fn pages(kind: &str, items: impl Iterator<Item = Value>) -> Arc<[Arc<str>]> {
    let items: Vec<_> = items.collect();
    let last = items.len().div_ceil(500) - 1;
    let page = |(index, items): (usize, &[Value])| {
        let next = if index == last {
            String::new()
        } else {
            (index + 1).to_string()
        };
        json!({"kind": format!("{kind}List"), "metadata": {"continue": next}, "items": items})
            .to_string()
            .into()
    };
    items.chunks(500).enumerate().map(page).collect()
}

/// No API server here could hold these. So each cluster is a server with fixed pages, in front of an empty one.
pub fn heavy(plugins: &Path) {
    let mut world = world(
        plugins,
        "30 clusters of 10,000 ServiceAccounts and 20,000 pods",
        |world: &World| {
            world
                .aws
                .overlay(|it| (it.bystanders, it.bystanders_trust_prod) = (ACCOUNTS, true));
        },
    );
    let role = |index: usize| role_arn(&format!("other-{}", index % ACCOUNTS));
    let named = |index: usize, suffix: &str| {
        let account = Fleet::account(index % ACCOUNTS);
        let (namespace, name) = account.split_once('/').unwrap();
        json!({"namespace": namespace, "name": format!("{name}{suffix}"), "annotations": {ROLE_ANNOTATION: role(index)}})
    };
    let accounts = pages(
        "ServiceAccount",
        (0..ACCOUNTS).map(|index| json!({"metadata": named(index, "")})),
    );
    let pod = |index| {
        let mut pod = Cluster::injected_pod(&Fleet::account(index % ACCOUNTS), Some(&role(index)));
        pod["metadata"] = named(index, &format!("-{index}"));
        pod["metadata"]["annotations"] = json!({});
        pod
    };
    let pods = pages("Pod", (0..2 * ACCOUNTS).map(pod));
    for list in ["clusters", "users", "contexts"] {
        world.kubeconfig[list] = json!([]);
    }
    for index in 0..30 {
        let (name, issuer) = (format!("c{index}"), PROD.replace("111", &format!("{:03}", 111 + index)));
        let namespaces = (0..25).map(|it| format!("team-{it}")).chain(["kube-system".to_owned()]);
        let namespaces = pages(
            "Namespace",
            namespaces.map(|it| json!({"metadata": {"uid": format!("{name}-{it}"), "name": it}})),
        );
        let (accounts, pods, empty, url) = (accounts.clone(), pods.clone(), world.prod, format!("https://{issuer}"));
        let server = serve(move |request| {
            let page = request.query().get("continue").map_or(0, |it| it.parse().unwrap());
            match request.path() {
                "/api/v1/serviceaccounts" => Reply::new(200, accounts[page].clone()),
                "/api/v1/pods" => Reply::new(200, pods[page].clone()),
                "/api/v1/namespaces" => Reply::new(200, namespaces[page].clone()),
                "/.well-known/openid-configuration" => Reply::new(200, json!({"issuer": url}).to_string()),
                _ => Reply::new(200, empty.must("GET", &request.target, &Value::Null).to_string()),
            }
        });
        if index == 0 {
            world.describe("endpoint", json!(server));
            world.context("prod", &cluster_arn("prod"), &server);
        } else {
            world.eks_cluster(&name, &issuer, &server);
            world.context(&name, &cluster_arn(&name), &server);
        }
    }
    let run = sample(
        &world,
        "kubectl-irsa-orphans --all-contexts --all-clusters -o json >report.json",
        1,
    );
    let size = std::fs::metadata(world.folder().join("report.json")).unwrap().len();
    print(
        "`orphans --all-contexts --all-clusters` (one run)",
        &run,
        &format!("the report is {} MB", size / 1_000_000),
    );
}
