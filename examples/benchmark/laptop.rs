//! What a user waits for: a login of most of a second, and an internet between them and both servers.

use std::path::Path;
use std::time::Duration;

use lab::cluster::ADMIN;
use lab::{World, trusts_ec2};
use serde_json::{Value, json};

use crate::measure::{heading, median, print, sample};

const LOGIN: Duration = Duration::from_millis(800);
const ROUND_TRIP: Duration = Duration::from_millis(100);

pub fn laptop(plugins: &Path) {
    heading("A small healthy cluster, from a laptop");
    let mut world = World::new(plugins);
    world.drop_shortcuts();
    world.aws.eks().full_pages = true;
    for name in ["web", "api", "jobs"] {
        let account = format!("shop/{name}");
        let role = world.stack(&account);
        world.prod.service_account(&account, Some(&role));
        world.prod.deployment(name, &account, Some(&role));
        world.prod.start_pod(&format!("{account}-1-a"));
    }
    let node_role = world.role("node", &[trusts_ec2()], &[]);
    world.access_entry(&node_role, "EC2_LINUX");
    world.node_group("web", &node_role, Value::Null);

    let server = world.prod.front_over_tls();
    world.describe("endpoint", json!(server));
    world.kubeconfig["clusters"][0]["cluster"] =
        json!({"server": server, "certificate-authority": world.prod.certificate});
    let version = "client.authentication.k8s.io/v1beta1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": ADMIN}});
    let script = format!("sleep {}; echo '{credential}'", LOGIN.as_secs_f64());
    world.kubeconfig["users"][0]["user"] =
        json!({"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}});
    world.prod.tap.before(|_| {
        std::thread::sleep(ROUND_TRIP);
        None
    });
    world.aws.behaviour().cache_reads = true;
    world.aws.behaviour().latency = ROUND_TRIP;

    for command in [
        "kubectl get pod -n shop",
        "kubectl-irsa-explain deploy/web -n shop",
        "kubectl-irsa-restore shop/web",
        "kubectl-irsa-restore",
        "kubectl-irsa-orphans",
        "kubectl-nodegroup-rolecheck",
    ] {
        // It fills the cache of replies, and kubectl's own of the server's kinds.
        world.run(command);
        let sample = median(|| sample(&world, command, 0));
        let trips = (sample.took - LOGIN).div_duration_f64(ROUND_TRIP);
        let name = command.replace("kubectl-irsa-", "").replace("kubectl-nodegroup-", "");
        print(
            &format!("`{name}`"),
            &sample,
            &format!("{trips:.1} round trips after the login"),
        );
    }
}
