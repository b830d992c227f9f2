//! `explain` reads the app's own error: from a real SDK, from a log that misbehaves, and from a pasted text.

use lab::faults::Fault;
use lab::{AGENT, PROD, World, trusts, trusts_pod_identity, webhook};
use serde_json::json;

use crate::explain_cures::{explain, live, problems, start};
use crate::{paste_remedy, run, world};

const DENIAL: &str = "An error occurred (AccessDenied) when calling the Publish operation: User: \
arn:aws:sts::123456789012:assumed-role/web/botocore-session-1 is not authorized to perform: sns:Publish on resource: \
arn:aws:sns:us-west-2:123456789012:orders because no identity-based policy allows the sns:Publish action";
const POD: &str = "shop/web-1-a";

fn healthy() -> World {
    let w = world();
    let role = w.role("web", &[trusts("shop/web", PROD), trusts_pod_identity()], &[]);
    w.prod.service_account("shop/web", Some(&role));
    w.prod.deployment("web", "shop/web", Some(&role));
    w.prod.start_pod(POD);
    w
}

#[test]
fn a_real_error_is_named_and_its_cure_lets_the_sdk_in() {
    let w = live();
    w.prod
        .service_account("shop/web", Some(&w.role("web", &[trusts("shop/web", PROD)], &[])));
    start(&w, "web", json!({}));
    type Damage = fn(&World);
    let cases: [(Damage, &str, &str); 2] = [
        (
            |w| w.set_trust("web", &[trusts("shop/wbe", PROD)]),
            "untrusted:other-subject",
            "Not authorized to perform",
        ),
        (
            |w| w.delete_provider(PROD),
            "provider-missing",
            "No OpenIDConnect provider",
        ),
    ];
    for (damage, expected, words) in cases {
        w.prod.clear_logs();
        damage(&w);
        assert!(w.run_app("shop/web").contains(words));
        let report = explain(&w, "deploy/web");
        let symptom = report.json()["items"][0]["symptoms"][0].take();
        assert_eq!(problems(&report), expected);
        assert!(
            symptom["code"] == report.findings()[0]["code"] && symptom["text"].as_str().unwrap().contains(words),
            "{report}"
        );
        paste_remedy(&w, report.findings()[0]["remedy"].as_str().unwrap(), &report);
        assert_eq!(explain(&w, "deploy/web").status, 0);
        assert!(w.run_app("shop/web").starts_with("signed in"));
    }
}

#[test]
fn each_error_beside_a_whole_chain_on_a_narrow_terminal() {
    let w = healthy();
    w.addon(AGENT, None);
    w.prod.service_account("shop/api", None);
    w.association("shop/api", &lab::role_arn("web"));
    w.prod.create(
        "pods",
        "shop/api",
        webhook::with_agent(lab::cluster::Cluster::pod_template("shop/api", None)),
    );
    w.prod.crash_pod(POD, DENIAL, 1);
    let mut screens = w.run_on_terminal("kubectl irsa explain deploy/web -n shop", 80);
    for (target, code, text) in [
        (
            "web",
            "role-not-used",
            "botocore.exceptions.NoCredentialsError: Unable to locate credentials",
        ),
        (
            "web",
            "sts-refused",
            "InvalidIdentityToken: Couldn't retrieve verification key from your identity provider",
        ),
        (
            "web",
            "sts-unreachable",
            r#"WebIdentityErr: failed to retrieve credentials: Post "https://sts.amazonaws.com/": dial tcp 10.0.0.1:443: i/o timeout"#,
        ),
        (
            "web",
            "token-unreadable",
            "open /var/run/secrets/eks.amazonaws.com/serviceaccount/token: permission denied",
        ),
        (
            "web",
            "credentials-expired",
            "ExpiredToken: The security token included in the request is expired",
        ),
        (
            "web",
            "aws-error",
            "An error occurred (AccessDenied) when calling the GetObject operation: Access Denied",
        ),
        (
            "api",
            "agent-unreachable",
            r#"Get "http://169.254.170.23/v1/credentials": dial tcp 169.254.170.23:80: i/o timeout"#,
        ),
        (
            "api",
            "agent-refused",
            "AccessDeniedException: Unauthorized Exception! EKS does not have permissions to assume the associated role.",
        ),
    ] {
        w.file("error.txt", text);
        let command = format!("TERM=dumb kubectl irsa explain sa/{target} -n shop --no-logs --error - <error.txt");
        let screen = w.run_on_terminal(&command, 80);
        let start = screen
            .find(&format!("error {code}"))
            .unwrap_or_else(|| panic!("no {code} in:\n{screen}"));
        screens += &format!("\n--- {text}\n{}", &screen[start..]);
    }
    lab::assert_snapshot!(screens);
}

#[test]
fn an_old_error_is_a_note_and_a_sweep_reads_logs_only_when_asked() {
    let w = healthy();
    w.prod.log(POD, DENIAL, 30);
    let old = explain(&w, "deploy/web");
    assert!(old.status == 0 && old.stderr.contains("action-denied"), "{old}");
    w.prod.log(POD, DENIAL, 0);
    let statuses = ["deploy/web", "deploy/web --no-logs", "", "--logs"].map(|args| explain(&w, args).status);
    assert_eq!(statuses, [1, 0, 0, 1]);
    w.file("error.txt", DENIAL);
    assert_eq!(
        run(&w, "kubectl irsa explain --error - -o name <error.txt").stdout,
        "shop/web\n"
    );
    assert_eq!(run(&w, "kubectl irsa explain --error 'connection reset'").status, 2);
}

#[test]
fn a_log_that_cannot_be_read_to_its_end_is_named() {
    let w = healthy();
    let faults: [fn() -> Fault; 4] = [
        || Fault::Endless("\0\u{1b}[2J no end\n".repeat(4096)),
        || Fault::Hang,
        || Fault::Refuse(500, "InternalError", "dial tcp: connection refused".to_owned()),
        || Fault::Deny,
    ];
    for fault in faults {
        w.prod
            .tap
            .before(move |call| (call.action == "get pods/log").then(fault));
        let of_target = explain(&w, "deploy/web --request-timeout 1s");
        assert!(
            of_target.status == 0 && of_target.json()["unchecked"][0]["action"] == "get pods/log",
            "{of_target}"
        );
        assert_eq!(explain(&w, "--logs --request-timeout 1s").status, 3);
    }
}
