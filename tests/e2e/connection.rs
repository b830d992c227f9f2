//! Finding the cluster, the guard, and every way not to get in.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::sync::mpsc;

use lab::assert_snapshot;
use lab::cluster::ADMIN;
use lab::faults::Fault;
use lab::{REGION, STAGING, World};
use serde_json::json;

use crate::{run, transcript, world};

pub fn healthy() -> World {
    let w = world();
    w.prod.service_account("app/web", Some(&w.stack("app/web")));
    w
}

#[track_caller]
pub fn assert_works(w: &World, command: &str) {
    let plan = run(w, &format!("{command} -o json"));
    assert_eq!(
        (plan.status, plan.items(&["status"])),
        (0, vec!["ok".to_owned()]),
        "{plan}"
    );
}

/// A credential plugin that counts its runs in `runs`, and prints the token in `token`.
pub fn use_exec_plugin(w: &mut World, args: &[&str]) {
    w.file("token", ADMIN);
    let script = r#"echo >>runs; printf '{"kind": "ExecCredential", "status": {"token": "%s"}}' "$(cat token)""#;
    w.kubeconfig["users"][0]["user"] = json!({"exec": {"command": "sh", "args": ([&["-c", script], args].concat())}});
}

fn rename_cluster(w: &mut World, name: &str) {
    w.kubeconfig["clusters"][0]["name"] = json!(name);
    w.kubeconfig["contexts"][0]["context"]["cluster"] = json!(name);
}

#[test]
fn the_cluster_is_found_by_any_clue() {
    let mut w = healthy();
    rename_cluster(&mut w, "prod.us-west-2.eksctl.io");
    assert_works(&w, "kubectl irsa restore");
    // No clue at all: the issuer leads to it.
    rename_cluster(&mut w, "renamed");
    assert_works(&w, "kubectl irsa restore");
    assert_eq!(run(&w, "kubectl irsa orphans").status, 0);
    w.aws.tap().deny(&["eks:ListClusters"]);
    use_exec_plugin(
        &mut w,
        &["aws", "--region", REGION, "eks", "get-token", "--cluster-name=prod"],
    );
    assert_works(&w, "kubectl irsa restore");
    assert_eq!(std::fs::read_to_string(w.folder().join("runs")).unwrap(), "\n");
}

#[test]
fn the_profile_comes_from_the_kubeconfig_unless_a_flag_gives_one() {
    let mut w = healthy();
    w.env
        .retain(|name, _| !name.ends_with("_KEY") && !name.ends_with("_KEY_ID"));
    w.file(".aws/config", "[profile ops]\ncredential_process = cat keys.json\n");
    w.file(
        "keys.json",
        r#"{"Version": 1, "AccessKeyId": "lab", "SecretAccessKey": "lab"}"#,
    );
    use_exec_plugin(&mut w, &[]);
    w.kubeconfig["users"][0]["user"]["exec"]["env"] = json!([{"name": "AWS_PROFILE", "value": "ops"}]);
    assert_works(&w, "kubectl irsa restore");
    w.env
        .extend(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name.to_owned(), "lab".to_owned())));
    w.file(
        ".aws/config",
        "[profile ops]\ncredential_process = echo Sign in first >&2; false\n",
    );
    assert_works(&w, "kubectl irsa restore");
    assert_snapshot!(transcript(
        &w,
        &[
            "kubectl irsa restore --profile ops",
            "kubectl irsa restore --profile missing"
        ]
    ));
}

#[test]
fn kubeconfigs_are_read_as_people_save_them() {
    let mut w = healthy();
    w.bypass_tap();
    w.file("elsewhere/ca.crt", std::fs::read(&w.prod.certificate).unwrap());
    let mut config = w.kubeconfig.clone();
    config["clusters"][0]["cluster"]["certificate-authority"] = json!("ca.crt");
    let text = format!("\u{feff}# mine\n{}", common::report::yaml(&config).unwrap()).replace('\n', " \r\n");
    w.file("elsewhere/utf-8", &text);
    w.file(
        "elsewhere/utf-16",
        text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    w.file("blank", "current-context: ''\n");
    assert_works(&w, "kubectl irsa restore --kubeconfig elsewhere/utf-16");
    assert_works(&w, "KUBECONFIG=missing:blank:elsewhere/utf-8 kubectl irsa restore");
}

#[test]
fn the_guard_knows_a_tunnel_from_another_cluster() {
    let w = healthy();
    w.describe("endpoint", json!("https://prod.invalid"));
    assert_works(&w, "kubectl irsa restore");
    w.eks_cluster("staging", STAGING, "https://staging.invalid");
    let commands = [
        "kubectl irsa restore -c staging --approve",
        "kubectl irsa orphans -c staging --delete --approve",
        "kubectl nodegroup rolecheck -c staging",
    ];
    assert_snapshot!(transcript(&w, &commands));
}

#[test]
fn each_obstacle_gets_a_short_message() {
    let mut w = healthy();
    w.file("broken", "users:\n- user: {token: SECRET\n");
    w.file("odd", "users: {token: SECRET}\n");
    let mut text = transcript(
        &w,
        &[
            "AWS_ACCESS_KEY_ID= AWS_SECRET_ACCESS_KEY= kubectl irsa restore",
            "KUBECONFIG=missing kubectl irsa restore",
            "KUBECONFIG=missing kubectl irsa restore --cluster prod",
            "kubectl irsa restore --kubeconfig broken",
            "kubectl irsa restore --kubeconfig odd",
            "kubectl irsa restore --context missing",
            "kubectl irsa restore --region eu-west-1",
            "kubectl irsa restore --request-timeout soon",
        ],
    );
    let mut note = |w: &World, command: &str| text += &format!("\n{}", run(w, command));
    w.aws.tap().before(|_| {
        Some(Fault::Refuse(
            403,
            "ExpiredToken",
            "The security token has expired".to_owned(),
        ))
    });
    note(&w, "kubectl irsa restore");
    w.aws
        .tap()
        .deny(&["cloudformation:DescribeStacks", "cloudformation:ListStacks"]);
    note(&w, "kubectl irsa restore");
    w.aws.tap().heal();
    w.prod.tap.before(|_| Some(Fault::Hang));
    note(&w, "kubectl irsa restore --request-timeout 2s");
    w.prod.tap.heal();
    w.kubeconfig["users"][0]["user"] = json!({"token": "stale"});
    note(&w, "kubectl irsa restore");
    w.kubeconfig["users"][0]["user"] =
        json!({"exec": {"command": "sh", "args": ["-c", "echo The SSO session has expired >&2; exit 1"]}});
    note(&w, "kubectl irsa restore");
    w.kubeconfig["users"][0]["user"] = json!({"token": ADMIN});
    w.kubeconfig["clusters"][0]["cluster"]["server"] = json!(w.prod.url);
    note(&w, "kubectl irsa restore");
    w.kubeconfig["clusters"][0]["cluster"]["server"] = json!(w.prod.front());
    w.prod.tap.before(|_| Some(Fault::Cut));
    note(&w, "kubectl irsa restore");
    assert!(!text.contains("SECRET\n") && !text.contains("SECRET}"), "{text}");
    assert_snapshot!(text);
}

#[test]
fn a_token_that_expires_is_fetched_again() {
    let mut w = healthy();
    use_exec_plugin(&mut w, &[]);
    w.file("token", "stale");
    let token = w.folder().join("token");
    w.file("token.new", ADMIN);
    w.prod
        .tap
        .before(move |_| std::fs::rename(token.with_extension("new"), &token).ok().and(None));
    assert_works(&w, "kubectl irsa restore");
    assert_eq!(std::fs::read_to_string(w.folder().join("runs")).unwrap(), "\n\n");
}

#[test]
fn a_token_file_is_read_again_when_its_token_is_refused() {
    let mut w = healthy();
    w.file("token", "stale");
    w.file("renewed", ADMIN);
    w.kubeconfig["users"][0]["user"] = json!({"tokenFile": "token"});
    let folder = w.folder().to_owned();
    w.prod.tap.before(move |_| {
        std::fs::rename(folder.join("renewed"), folder.join("token")).ok();
        None
    });
    assert_works(&w, "kubectl irsa restore");
}

#[test]
fn a_reply_that_is_large_enough_to_be_compressed_is_read_whole() {
    let mut w = world();
    let data = json!({"a": "filler ".repeat(40_000), "z": w.stack("gone/web")});
    w.prod.create("configmaps", "app/settings", json!({"data": data}));
    w.prod
        .tap
        .before(|call| (call.parameters["accept-encoding"] != "gzip").then_some(lab::faults::Fault::Deny));
    assert_eq!(run(&w, "kubectl irsa orphans").status, 0);
    w.bypass_tap();
    let report = run(&w, "kubectl irsa orphans -o json");
    assert_eq!(
        (report.status, report.items(&["hold"])),
        (0, vec!["mentioned".to_owned()]),
        "{report}"
    );
}

#[test]
fn is_at_home_in_a_pipe() {
    let w = healthy();
    let closed = run(&w, "kubectl irsa restore -o json | true");
    assert!(closed.status == 0 && !closed.stderr.contains("error"), "{closed}");
    for verbose in ["-v", "-v 6", "-v=6", "--v=6", "-v6"] {
        let logged = run(&w, &format!("kubectl irsa orphans {verbose} app-web --no-headers"));
        assert!(
            logged.stderr.contains("iam:ListRoles at AWS (us-west-2): ok") && logged.stdout.starts_with("app-web "),
            "{logged}"
        );
    }
}

#[test]
fn both_clients_go_through_the_proxy() {
    let mut w = world();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let variable = format!("HTTPS_PROXY=http://{}", proxy.local_addr().unwrap());
    let (asked, lines) = mpsc::channel();
    std::thread::spawn(move || {
        proxy
            .incoming()
            .flatten()
            .try_for_each(|stream| asked.send(BufReader::new(stream).lines().next()))
    });
    // Loopback is never proxied. The name is not looked up, since the proxy is asked for it.
    const SERVER: &str = "https://prod.invalid:443";
    w.kubeconfig["clusters"][0]["cluster"]["server"] = json!(SERVER);
    run(
        &w,
        &format!(
            "{variable} AWS_ENDPOINT_URL={} kubectl irsa restore",
            w.aws.url.replace("http", "https")
        ),
    );
    let lines: String = lines.try_iter().flatten().flatten().collect();
    for url in [&w.aws.url, SERVER] {
        assert!(
            lines.contains(&format!("CONNECT {}", url.rsplit('/').next().unwrap())),
            "{url} is not in {lines}"
        );
    }
}

#[test]
fn a_named_profile_never_borrows_the_keys_of_the_environment() {
    let w = healthy();
    w.file(".aws/config", "[profile staging]\nregion = us-west-2\n");
    let refused = run(&w, "kubectl irsa orphans --profile staging");
    assert_eq!((refused.status, refused.aws_calls.len()), (2, 0));
    assert!(
        refused
            .stderr
            .contains("the AWS profile \"staging\" has no credentials"),
        "{refused}"
    );
}

#[test]
fn what_the_aws_cli_and_kubectl_take_causes_no_panic() {
    let mut w = healthy();
    w.file(".aws/config", "[default]\nretry_mode = legacy\n");
    assert_works(&w, "kubectl irsa restore");
    assert_works(&w, "AWS_MAX_ATTEMPTS=0 kubectl irsa restore");
    w.bypass_tap();
    w.kubeconfig["clusters"][0]["cluster"]["server"] = json!(w.prod.url.replace("https://", ""));
    w.kubeconfig["users"][0]["user"]["token"] = json!(format!("{ADMIN}\n"));
    assert_works(&w, "kubectl irsa restore");
    for (user, says) in [
        (json!({"token": "two\nlines"}), "its token has a line break"),
        (json!({"exec": {"command": "yes"}}), "more than the limit of 1 MiB"),
    ] {
        w.kubeconfig["users"][0]["user"] = user;
        let refused = run(&w, "kubectl irsa restore");
        assert!(refused.status == 2 && refused.stderr.contains(says), "{refused}");
    }
}
