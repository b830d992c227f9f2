//! The manual against the product.

use std::fs;

use lab::{Sandbox, role_arn};
use serde_json::json;

use crate::{ROOT, checked, plugins, run, world};

#[test]
fn the_flag_reference_is_the_help() {
    let sandbox = Sandbox::new(plugins());
    let section = |command: &str| {
        format!(
            "\n## {command}\n\n```text\n{}```\n",
            checked(sandbox.run(&format!("{command} --help"))).stdout
        )
    };
    let sections = [
        "kubectl irsa explain",
        "kubectl irsa restore",
        "kubectl irsa retrust",
        "kubectl irsa orphans",
        "kubectl nodegroup rolecheck",
    ]
    .map(section)
    .concat();
    let generated = format!(
        "# Flags\n\nGenerated from `--help`. To refresh it: `UPDATE_DOCS=1 cargo test flag_reference`.\n{sections}"
    );
    let path = format!("{ROOT}/docs/flags.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == generated,
        "docs/flags.md is stale; run UPDATE_DOCS=1 cargo test flag_reference"
    );
}

#[test]
fn the_scripting_recipes_run() {
    let w = world();
    w.link(&lab::tools::jq());
    w.file(
        "cluster.yaml",
        fs::read(format!("{ROOT}/examples/cluster.yaml")).unwrap(),
    );
    w.stack("shop/checkout");
    w.prod.deployment("checkout", "shop/checkout", None);
    w.stack("gone/web");
    w.access_entry(&w.role("eks/node", &[lab::trusts_ec2()], &[]), "EC2_LINUX");
    w.node_group("web", &role_arn("node"), json!({}));
    let page = fs::read_to_string(format!("{ROOT}/docs/scripting.md")).unwrap();
    let recipes = page
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let results = recipes.map(|recipe| {
        let run = run(&w, &format!("set +o pipefail\n{recipe}"));
        format!("$ {recipe}{}--- exit {}\n", run.stdout, run.status)
    });
    lab::assert_snapshot!(results.collect::<Vec<_>>().join("\n"));
}
