//! Logins, MFA, company CAs, and clusters in other accounts.

use lab::{ACCOUNT, OTHER_ACCOUNT, PROD, REGION, STAGING, World, cluster_arn, role_arn, trusts};
use serde_json::json;

use crate::connection::{assert_works, healthy, use_exec_plugin};
use crate::{paste_remedy, run, transcript};

const GET_TOKEN: [&str; 5] = ["aws", "eks", "get-token", "--cluster-name", "prod"];

fn before_login(w: &mut World, commands: &str) {
    let script = &mut w.kubeconfig["users"][0]["user"]["exec"]["args"][1];
    *script = json!(format!("{commands}; {}", script.as_str().unwrap()));
}

#[test]
fn a_prompt_stays_on_the_screen_while_the_login_waits() {
    let mut w = healthy();
    use_exec_plugin(&mut w, &GET_TOKEN);
    before_login(&mut w, "printf 'Enter the code: ' >&2; sleep 1; echo thanks >&2");
    let screen = w.run_on_terminal("kubectl irsa restore", 80);
    let (_, after) = screen.split_once("Enter the code: ").expect(&screen);
    let (meanwhile, _) = after.split_once("thanks").expect(&screen);
    assert!(
        !meanwhile.contains(['\x1b', '\r']) && !meanwhile.contains("requests"),
        "{screen:?}"
    );
}

#[test]
fn at_a_terminal_a_login_has_the_time_limit_that_was_given() {
    let mut w = healthy();
    use_exec_plugin(&mut w, &GET_TOKEN);
    before_login(&mut w, "exec sleep 600");
    let screen = w.run_on_terminal("kubectl irsa restore --request-timeout 3s", 200);
    assert!(screen.contains("did not finish in 3s"), "{screen}");
}

#[test]
fn a_login_may_leave_a_tunnel_running() {
    let mut w = healthy();
    use_exec_plugin(&mut w, &GET_TOKEN);
    // It keeps stderr open until the test's folder is removed.
    before_login(&mut w, "(while [ -e token ]; do sleep 0.1; done) >/dev/null & true");
    let done = run(&w, "kubectl irsa restore --request-timeout 20s 2>log");
    assert_eq!(done.status, 0, "{done}");
}

#[test]
fn a_failed_login_names_its_cause_once() {
    let mut w = healthy();
    use_exec_plugin(&mut w, &GET_TOKEN);
    w.file("token", "unknown");
    w.bypass_tap();
    let mut text = transcript(&w, &["kubectl irsa restore", "kubectl irsa orphans -o name"]);
    w.kubeconfig["users"][0]["user"] =
        json!({"exec": {"command": "no-such-login", "installHint": "Install it with brew."}});
    text += &format!("\n{}", run(&w, "kubectl irsa restore"));
    lab::assert_snapshot!(text);
}

#[test]
fn the_aws_cli_asks_for_an_mfa_code() {
    let w = healthy();
    w.profile("base", ACCOUNT);
    let mfa = format!(
        "[profile mfa]\nsource_profile = base\nrole_arn = {}\nmfa_serial = arn:aws:iam::{ACCOUNT}:mfa/ann\nregion = {REGION}\n",
        role_arn("ops")
    );
    w.run(&format!("echo '{mfa}' >> .aws/config"));
    let missing = run(
        &w,
        "PATH=bin:$(dirname $(command -v kubectl-irsa)) kubectl-irsa-restore --profile mfa",
    );
    assert!(
        missing.status == 2 && missing.stderr.contains("needs an MFA code"),
        "{missing}"
    );

    w.link(&lab::tools::aws());
    let (sent, codes) = std::sync::mpsc::channel();
    w.aws.tap().before(move |call| {
        call.parameters
            .get("TokenCode")
            .and_then(|code| sent.send(code.clone()).ok())
            .and(None)
    });
    // Without a terminal of its own, the CLI reads the code from stdin. The second run finds the CLI's session.
    assert_works(&w, "echo 123456 | setsid --wait kubectl irsa restore --profile mfa");
    assert_works(
        &w,
        "env -u AWS_ACCESS_KEY_ID AWS_PROFILE=mfa setsid --wait kubectl irsa restore",
    );
    assert_eq!(codes.try_iter().collect::<Vec<_>>(), ["123456"]);
}

#[test]
fn an_mfa_session_that_is_about_to_end_is_renewed() {
    let w = healthy();
    w.file(
        ".aws/config",
        format!("[profile mfa]\nrole_arn = {}\nmfa_serial = ann\n", role_arn("ops")),
    );
    // The first session has run out, and its keys would lead to another account.
    let session = |key: &str, end: &str| json!({"AccessKeyId": key, "SecretAccessKey": "lab", "Expiration": end});
    w.file(
        "first",
        session(&format!("lab-{OTHER_ACCOUNT}"), "2020-01-01T00:00:00Z").to_string(),
    );
    w.file("later", session("lab", "2999-01-01T00:00:00Z").to_string());
    w.file("bin/aws", "#!/bin/sh\necho >>runs; cat first; cp later first\n");
    assert_works(&w, "chmod +x bin/aws && kubectl irsa restore --profile mfa");
    assert_eq!(std::fs::read_to_string(w.folder().join("runs")).unwrap(), "\n\n");
}

#[test]
fn the_second_variable_of_the_aws_cli_names_a_profile_too() {
    let mut w = healthy();
    w.env.remove("AWS_ACCESS_KEY_ID");
    w.profile("home", ACCOUNT);
    w.profile("far", OTHER_ACCOUNT);
    assert_works(&w, "AWS_DEFAULT_PROFILE=home kubectl irsa restore");
    assert_works(&w, "AWS_DEFAULT_PROFILE=far AWS_PROFILE=home kubectl irsa restore");
}

#[test]
fn a_company_ca_is_trusted_and_a_wrong_one_is_named() {
    let mut w = healthy();
    let url = w.aws.behind_tls(w.prod);
    w.env.insert("AWS_ENDPOINT_URL".to_owned(), url);
    w.file("company.pem", std::fs::read(&w.prod.certificate).unwrap());
    w.file("other.pem", std::fs::read(&w.server(STAGING).certificate).unwrap());
    w.file(
        "junk.pem",
        "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
    );
    assert_works(&w, "AWS_CA_BUNDLE=company.pem kubectl irsa restore");
    w.file(".aws/config", "[default]\nca_bundle = company.pem\n");
    assert_works(&w, "kubectl irsa restore");
    lab::assert_snapshot!(transcript(
        &w,
        &[
            "AWS_CA_BUNDLE=other.pem kubectl irsa restore",
            "AWS_CA_BUNDLE=junk.pem kubectl irsa restore"
        ]
    ));
}

/// `prod` is in the other account, where a role refuses its ServiceAccount. The run's own account has a role of that name.
fn in_other_account(plugin_arguments: &[&str]) -> World {
    let mut w = healthy();
    w.describe("account", json!(OTHER_ACCOUNT));
    let entry = json!(cluster_arn("prod").replace(ACCOUNT, OTHER_ACCOUNT));
    (
        w.kubeconfig["clusters"][0]["name"],
        w.kubeconfig["contexts"][0]["context"]["cluster"],
    ) = (entry.clone(), entry);
    w.prod.delete("serviceaccounts", "app/web");
    w.prod.service_account(
        "app/web",
        Some(&w.far_role("app-web", &[trusts("app/wbe", PROD)], PROD)),
    );
    w.profile("far", OTHER_ACCOUNT);
    use_exec_plugin(&mut w, &[&GET_TOKEN, plugin_arguments].concat());
    w
}

#[test]
fn a_context_is_enough_to_reach_another_account_and_remedies_act_there() {
    let role = role_arn("admin").replace(ACCOUNT, OTHER_ACCOUNT);
    let mut text = String::new();
    for arguments in [["--profile", "far"], ["--role-arn", &role]] {
        let w = in_other_account(&arguments);
        let at_home = w.trust("app-web");
        text += &transcript(
            &w,
            &[
                "kubectl irsa explain",
                "kubectl irsa orphans",
                "kubectl irsa retrust",
                "kubectl irsa orphans --all-clusters -o name",
            ],
        );
        let report = run(&w, "kubectl irsa explain -o json");
        assert_eq!(
            report.json()["clusters"],
            json!([{"context": "prod", "name": "prod", "region": REGION, "account": OTHER_ACCOUNT}])
        );
        paste_remedy(&w, report.findings()[0]["remedy"].as_str().unwrap(), &report);

        let statuses = ["irsa explain", "irsa restore", "nodegroup rolecheck"]
            .map(|command| run(&w, &format!("kubectl {command}")).status);
        assert_eq!((statuses, w.trust("app-web")), ([0; 3], at_home));
        w.profile("home", ACCOUNT);
        assert_eq!(run(&w, "kubectl irsa restore --profile home").status, 2);
    }
    lab::assert_snapshot!(text);
}

#[test]
fn a_throttled_assume_role_is_tried_again() {
    let w = in_other_account(&["--role-arn", &role_arn("admin").replace(ACCOUNT, OTHER_ACCOUNT)]);
    w.file(".aws/config", format!("[profile base]\naws_access_key_id = lab\naws_secret_access_key = lab\n[profile role]\nsource_profile = base\nrole_arn = arn:aws:iam::{OTHER_ACCOUNT}:role/admin\n"));
    w.aws.tap().before(|call| {
        (call.action == "sts:AssumeRole" && call.earlier_alike < 3)
            .then(|| lab::faults::Fault::Refuse(400, "Throttling", "Rate exceeded".to_owned()))
    });
    for flags in ["", "--profile role"] {
        let report = run(&w, &format!("kubectl irsa explain {flags}"));
        assert_eq!(report.status, 1, "{report}");
    }
}

#[test]
fn a_namesake_never_passes_for_the_cluster_of_an_arn() {
    let w = healthy();
    let elsewhere = cluster_arn("prod").replace(ACCOUNT, OTHER_ACCOUNT);
    for command in [
        "irsa explain",
        "irsa restore",
        "irsa retrust",
        "irsa orphans",
        "nodegroup rolecheck",
    ] {
        let refused = run(&w, &format!("kubectl {command} --cluster {elsewhere}"));
        assert!(
            refused.status == 2 && refused.stderr.contains(OTHER_ACCOUNT),
            "{refused}"
        );
    }
}

#[test]
fn an_eksctl_context_is_followed_from_an_account_that_may_only_assume_its_role() {
    let mut w = in_other_account(&["--role-arn", &role_arn("admin").replace(ACCOUNT, OTHER_ACCOUNT)]);
    let entry = json!("prod.us-west-2.eksctl.io");
    (
        w.kubeconfig["clusters"][0]["name"],
        w.kubeconfig["contexts"][0]["context"]["cluster"],
    ) = (entry.clone(), entry);
    w.aws.tap().before(|call| {
        (call.action == "eks:DescribeCluster" && call.earlier_alike == 0).then_some(lab::faults::Fault::Deny)
    });
    let account = |flags: &str| {
        run(&w, &format!("kubectl nodegroup rolecheck -o json {flags}")).json()["clusters"][0]["account"].clone()
    };
    assert_eq!(account(""), OTHER_ACCOUNT);

    // In another region, that name is another cluster.
    w.aws.tap().heal();
    w.config("");
    w.run("sed -i s/us-west-2/eu-west-1/ cluster.yaml");
    assert_eq!(account("-f cluster.yaml"), ACCOUNT);
}
