//! What every report does for the people who read it.

use lab::{DEAD, PROD, STAGING, assert_snapshot, irsa_template, role_arn, trusts};
use serde_json::json;

use crate::{run, transcript, world};

#[test]
fn one_cause_is_said_once_with_one_command() {
    let w = world();
    for index in 0..6 {
        let name = format!("shop/app-{index}");
        w.prod
            .service_account(&name, Some(&w.stack_from(&name, &irsa_template(&name, DEAD))));
        w.stack(&format!("gone/app-{index}"));
    }
    let reports = transcript(&w, &["kubectl irsa restore", "kubectl irsa orphans"]);
    assert_snapshot!(reports);
    let command = reports
        .lines()
        .find(|line| line.contains("--create-namespace"))
        .unwrap();
    assert_eq!(run(&w, command).status, 0);
    assert!((0..6).all(|index| w.prod.role_of(&format!("gone/app-{index}")).is_some()));
}

#[test]
fn on_a_terminal_prose_wraps_and_commands_do_not() {
    let w = world();
    w.stack("a-namespace-with-a-long-name/web");
    w.stack_from("default/old", &irsa_template("default/old", DEAD));
    let screen = w.run_on_terminal("TERM=dumb kubectl irsa restore", 60);
    let is_prose =
        |line: &&str| !line.contains("kubectl irsa ") && !line.contains("aws ") && !line.contains("blocked  ");
    let too_long = screen
        .lines()
        .skip(2)
        .filter(is_prose)
        .filter(|line| line.len() > 60 && line.trim().contains(' '));
    assert_eq!(too_long.collect::<Vec<_>>(), [""; 0]);
    assert_snapshot!(screen);
}

#[test]
fn json_holds_the_remedies_and_no_text_that_acts_on_a_terminal() {
    let w = world();
    w.stack("gone/web");
    let odd = "x\u{9b}2J\u{202e}";
    w.stack("app/web");
    w.prod.service_account("app/web", Some(odd));
    for format in ["json", "yaml"] {
        let report = run(&w, &format!("kubectl irsa restore -o {format}"));
        assert!(
            !report.stdout.contains(['\u{9b}', '\u{202e}']) && report.stdout.contains("--create-namespace"),
            "{report}"
        );
        assert_eq!(
            report.stderr.lines().filter(|line| !line.is_empty()).count(),
            2,
            "{report}"
        );
    }
    assert!(run(&w, "kubectl irsa restore -o json").items(&["message"])[0].contains(odd));
}

#[test]
fn a_suggested_command_keeps_the_profile_and_the_current_context() {
    let mut w = world();
    let staging = w.server(STAGING);
    w.env
        .retain(|name, _| !name.ends_with("_KEY") && !name.ends_with("_KEY_ID"));
    w.file(
        ".aws/config",
        "[profile ops]\naws_access_key_id = lab\naws_secret_access_key = lab\n",
    );
    w.eks_cluster("staging", STAGING, &staging.url);
    staging.service_account(
        "app/web",
        Some(&w.role("web", &[trusts("app/web", PROD), trusts("app/web", STAGING)], &[])),
    );
    let remedy = run(&w, "AWS_PROFILE=ops kubectl irsa orphans -o json")
        .items(&["remedy"])
        .remove(0);
    assert_eq!(remedy.matches("--profile ops").count(), 2, "{remedy}");

    // The real command would write a credential plugin, whose token the lab's API server cannot check.
    let arn = lab::cluster_arn("staging");
    let stand_in = format!(
        "aws() {{ kubectl config set-cluster {arn} --server {} && kubectl config set-context {arn} --cluster {arn} --user prod &&
           kubectl config use-context {arn}; }}",
        staging.front()
    );
    let pasted = w.run(&format!("{stand_in}\n{remedy}\nkubectl config current-context"));
    assert!(
        pasted.stderr.contains("1 in use") && pasted.stdout.ends_with("\nprod\n"),
        "{pasted}"
    );
}

#[test]
fn a_policy_copied_from_another_account_is_not_ok() {
    let w = world();
    let copied = irsa_template("app/web", PROD)
        .to_string()
        .replace("123456789012:oidc", "222222222222:oidc");
    w.prod.service_account(
        "app/web",
        Some(&w.stack_from("app/web", &serde_json::from_str(&copied).unwrap())),
    );
    assert_eq!(
        run(&w, "kubectl irsa restore -o json").items(&["reason"]),
        ["untrusted"]
    );
    assert_eq!(
        run(&w, "kubectl irsa orphans -o json").items(&["reason"]),
        ["trust-broken"]
    );
}

#[test]
fn level_6_shows_why_no_credentials_were_found() {
    let w = world();
    let failed = w.run("env -u AWS_ACCESS_KEY_ID kubectl irsa restore -v=6");
    for source in ["Environment", "Profile", "Ec2InstanceMetadata"] {
        assert!(
            failed
                .stderr
                .contains(&format!("did not provide credentials provider={source}")),
            "{failed}"
        );
    }
    assert!(
        !run(&w, "AWS_SECRET_ACCESS_KEY=hush kubectl irsa restore -v=9")
            .stderr
            .contains("hush")
    );
}

#[test]
fn no_remedy_runs_kubectl_in_a_context_that_may_be_another_cluster() {
    let w = world();
    w.mode("API");
    w.role("eks/node", &[lab::trusts_ec2()], &[]);
    w.node_group("web", &role_arn("node"), json!({}));
    w.describe("endpoint", json!("https://elsewhere.invalid"));
    w.prod.tap.deny(&["get /.well-known/openid-configuration"]);
    let report = run(&w, "kubectl nodegroup rolecheck");
    assert!(
        report.stdout.contains("create-nodegroup") && !report.stdout.contains("kubectl drain"),
        "{report}"
    );
}
