//! `cargo demo`: breaks a cluster in the lab, and lets the real plugins repair it. No AWS account is used.

mod picture;

use std::process::ExitCode;

use lab::{DEAD, PROD, World, irsa_template, role_arn, trusts, trusts_ec2};
use serde_json::json;

const TOUR: [(&str, &str); 12] = [
    (
        "The pods of an app get AccessDenied. Why?",
        "kubectl irsa explain deploy/search -n shop",
    ),
    (
        "A release wiped one ServiceAccount's role, and somebody deleted another.",
        "kubectl irsa restore",
    ),
    (
        "Repair them, roll what runs without credentials, and wait until it works.",
        "kubectl irsa restore --restart --wait --approve",
    ),
    (
        "This cluster was rebuilt, and one role still trusts only the old one, blue.",
        "kubectl irsa retrust",
    ),
    (
        "Blue is gone, so move its grants here.",
        "kubectl irsa retrust --from blue --drop blue --approve",
    ),
    ("Which roles does nothing need?", "kubectl irsa orphans"),
    (
        "Delete the one that is certain. It is backed up first.",
        "kubectl irsa orphans --delete --approve legacy-importer",
    ),
    (
        "Change your mind.",
        "kubectl irsa orphans --undo legacy-importer --approve",
    ),
    ("Who else could get one of these roles?", "kubectl irsa access"),
    (
        "What is the next step from IRSA to Pod Identity?",
        "kubectl irsa migration deploy/checkout -n shop",
    ),
    (
        "A node group is degraded, and EKS does not say why.",
        "kubectl nodegroup rolecheck",
    ),
    (
        "And the pods of the repaired ServiceAccounts have their roles.",
        "kubectl get pods -n shop -o custom-columns='NAME:.metadata.name,ROLE:.spec.containers[0].env[0].value'",
    ),
];

fn main() -> ExitCode {
    let flag = std::env::args().nth(1).unwrap_or_default();
    if !["", "--stay", "--picture"].contains(&flag.as_str()) {
        eprintln!("usage: cargo demo [--stay | --picture]");
        eprintln!("  --stay      after the tour, break things again and open a shell in the lab");
        eprintln!("  --picture   only draw the first command's run, for the README");
        return 2.into();
    }
    let plugins = lab::tools::build_plugins("dev");
    eprintln!("Starting etcd, kube-apiserver, the controllers and a stand-in for AWS on loopback");
    let world = broken_world(&plugins);
    if flag == "--picture" {
        let (_, command) = TOUR[0];
        let screen = format!("$ {command}\n{}", world.run_on_terminal(command, picture::COLUMNS));
        std::fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/docs/demo.svg"),
            picture::of_terminal(&screen),
        )
        .unwrap();
        return ExitCode::SUCCESS;
    }
    for (story, command) in TOUR {
        println!("\n# {story}\n$ {command}");
        let status = world.shell().args(["-c", command]).status().unwrap();
        if !matches!(status.code(), Some(0 | 1)) {
            return ExitCode::FAILURE;
        }
    }
    drop(world);
    if flag == "--stay" {
        let world = broken_world(&plugins);
        println!("\n# All is broken again. This shell reaches only the lab; `exit` ends both.");
        let term = std::env::var("TERM").unwrap_or_default();
        world.shell().env("PS1", "lab$ ").env("TERM", term).status().unwrap();
    } else {
        println!("\n# To try commands of your own: cargo demo --stay");
    }
    ExitCode::SUCCESS
}

fn broken_world(plugins: &std::path::Path) -> World {
    let mut world = World::live(plugins);
    world.bypass_tap();
    let prod = world.prod;
    world.file("cluster.yaml", include_str!("../cluster.yaml"));

    prod.service_account("shop/catalog", Some(&world.stack("shop/catalog")));
    prod.service_account(
        "shop/search",
        Some(&world.role("search", &[trusts("shop/serach", PROD)], &[])),
    );
    prod.workload("deployments", "search", "shop/search", json!({}));
    prod.await_pod_roles("shop/search", &[&role_arn("search"), &role_arn("search")]);
    world.run_app("shop/search");
    world.stack("shop/checkout");
    let helm = json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "shop"}});
    prod.create("serviceaccounts", "shop/checkout", json!({"metadata": helm}));
    prod.workload("deployments", "checkout", "shop/checkout", json!({}));
    prod.workload("deployments", "mailer", "shop/mailer", json!({}));
    prod.await_pod_roles("shop/checkout", &["", ""]);
    world.stack("shop/mailer");
    world.provider(DEAD, &[("alpha.eksctl.io/cluster-name", "blue")]);
    prod.service_account(
        "shop/reports",
        Some(&world.stack_from("shop/reports", &irsa_template("shop/reports", DEAD))),
    );
    world.stack("legacy/importer");
    world.role("terraform-exporter", &[trusts("legacy/exporter", PROD)], &[]);

    world.mode("API");
    for role in ["eks/node", "batch-node"] {
        world.access_entry(&world.role(role, &[trusts_ec2()], &[]), "EC2_LINUX");
    }
    world.node_group("batch", &role_arn("batch-node"), json!({}));
    let issue = json!({"code": "AccessDenied", "message": "The nodes have no access to the cluster."});
    world.node_group(
        "web",
        &role_arn("node"),
        json!({"status": "DEGRADED", "health": {"issues": [issue]}}),
    );
    world
}
