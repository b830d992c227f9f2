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
        "kubectl irsa migration",
        "kubectl irsa access",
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

/// `--ignore` takes every code, and its error lists them.
#[test]
fn each_code_has_a_section_in_the_manual() {
    let sandbox = Sandbox::new(plugins());
    for command in ["explain", "access"] {
        let refused = sandbox.run(&format!("kubectl irsa {command} --ignore=+"));
        let listed = refused
            .stderr
            .split_once("possible values: ")
            .unwrap_or_else(|| panic!("{refused}"))
            .1;
        let mut codes: Vec<_> = listed.split(']').next().unwrap().split(',').map(str::trim).collect();
        let page = fs::read_to_string(format!("{ROOT}/docs/{command}.md")).unwrap();
        let findings = page.split_once("\n## Findings\n").unwrap().1;
        let mut sections: Vec<_> = findings.lines().filter_map(|line| line.strip_prefix("### ")).collect();
        codes.sort();
        sections.sort();
        assert_eq!(codes, sections);
    }
}

/// Holds each finding that a test sees to its command's page.
pub fn check_codes(run: &lab::Run) {
    let Ok(report) = serde_json::from_str::<serde_json::Value>(&run.stdout) else {
        return;
    };
    let Some(command) = ["migration", "rolecheck"]
        .into_iter()
        .find(|it| run.command.contains(it))
    else {
        return;
    };
    let page = fs::read_to_string(format!("{ROOT}/docs/{command}.md")).unwrap();
    let items = report["items"].as_array().into_iter().flatten();
    for finding in items.flat_map(|item| item["findings"].as_array().into_iter().flatten()) {
        let heading = format!("\n### {}\n", finding["code"].as_str().unwrap());
        assert!(page.contains(&heading), "docs/{command}.md lacks {heading}");
    }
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
