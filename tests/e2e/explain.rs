//! What `explain` prints, and what it keeps quiet about.

use lab::cluster::Cluster;
use lab::{
    KOPS, PROD, ROLE_ANNOTATION, World, assert_snapshot, role_arn, trusts, trusts_ec2, trusts_pod_identity, until,
};
use serde_json::{Value, json};

use crate::{live_world, run, transcript, world};

fn app(w: &World, account: &str, statements: &[Value]) -> String {
    let name = account.split_once('/').unwrap().1;
    let role = w.role(name, statements, &[]);
    w.prod.service_account(account, Some(&role));
    w.prod.deployment(name, account, Some(&role));
    role
}

#[test]
fn a_target_is_one_screen_of_80_columns() {
    let w = world();
    app(&w, "shop/checkout", &[trusts("shop/check-out", PROD)]);
    app(&w, "shop/catalog", &[trusts("shop/catalog", PROD)]);
    w.role("mailer-role", &[trusts_pod_identity()], &[]);
    w.prod.service_account("shop/mailer", None);
    w.prod.deployment("mailer", "shop/mailer", None);
    let screens = [
        "deploy/checkout",
        "catalog-1-a --verify --action s3:PutObject --resource arn:aws:s3:::invoices/1",
        "mailer",
    ]
    .map(|target| w.run_on_terminal(&format!("kubectl irsa explain -n shop {target} 2>/dev/null"), 80));
    assert!(screens.iter().all(|screen| screen.lines().count() <= 24));
    assert_snapshot!(screens.join("\n--------\n"));
}

#[test]
fn a_sweep_says_each_cause_once() {
    let w = world();
    for name in ["a", "b", "c", "d", "e", "f"] {
        app(&w, &format!("shop/{name}"), &[trusts(&format!("shop/{name}"), PROD)]);
    }
    app(&w, "tenant/sneaky", &[trusts("ops/deployer", PROD)]);
    w.prod.service_account("shop/stacked", Some(&w.stack("shop/stacked")));
    w.aws.call(
        "iam:DeleteRolePolicy",
        &[("RoleName", "shop-stacked"), ("PolicyName", "inline")],
    );
    w.detach("shop-stacked", lab::POLICY);
    let bare = run(&w, "kubectl irsa explain sa/stacked -n shop").to_string();
    w.aws.call("iam:DeleteRole", &[("RoleName", "shop-stacked")]);
    w.delete_provider(PROD);
    let commands = [
        "kubectl irsa explain",
        "kubectl irsa explain --role A -o wide --ignore provider-missing",
        "kubectl irsa explain -l app=app --exclude 'shop/*' -o json",
    ];
    assert_snapshot!(bare + "\n" + &transcript(&w, &commands));
}

#[test]
fn an_ordinary_healthy_cluster_raises_no_alarm() {
    let w = live_world();
    let prod = w.prod;
    let irsa = |account: &str| {
        let role = w.role(&account.replace('/', "-"), &[trusts(account, PROD)], &[]);
        prod.service_account(account, Some(&role));
        role
    };
    let with = |containers: Value| json!({"template": {"spec": {"containers": containers}}});

    // A sidecar that opts out, and a workload that opts out whole.
    irsa("shop/web");
    let mut meshed = with(json!([{"name": "app", "image": "app"}, {"name": "proxy", "image": "proxy"}]));
    meshed["template"]["metadata"] = json!({"annotations": {"eks.amazonaws.com/skip-containers": "proxy"}});
    prod.workload("deployments", "web", "shop/web", meshed);
    prod.workload(
        "deployments",
        "static",
        "shop/web",
        json!({"template": {"metadata": {"labels": {"eks.amazonaws.com/skip-pod-identity-webhook": ""}}}}),
    );

    // No AWS at all, though a chart leaves empty settings, and one app has keys for another store.
    prod.create(
        "serviceaccounts",
        "shop/default",
        json!({"metadata": {"annotations": {ROLE_ANNOTATION: ""}}}),
    );
    let env = json!([{"name": "AWS_ROLE_ARN", "value": ""}, {"name": "AWS_ACCESS_KEY_ID", "value": "minio"}]);
    prod.workload(
        "statefulsets",
        "cache",
        "shop/default",
        with(json!([{"name": "app", "image": "app", "env": env}])),
    );

    // Add-ons: one on the node's role, and one with a role for any subject and keys from an optional Secret.
    w.addon("vpc-cni", None);
    prod.service_account("kube-system/aws-node", None);
    prod.workload("daemonsets", "aws-node", "kube-system/aws-node", json!({}));
    let mut any_subject = trusts("a/b", PROD);
    any_subject["Condition"] = json!({"StringEquals": {format!("{PROD}:aud"): "sts.amazonaws.com"}});
    let ebs = w.role("ebs", &[any_subject], &[]);
    w.addon("aws-ebs-csi-driver", Some(&ebs));
    prod.service_account("kube-system/ebs-csi-controller-sa", Some(&ebs));
    let env = json!([{"name": "AWS_ACCESS_KEY_ID", "valueFrom": {"secretKeyRef": {"name": "aws-secret", "key": "id", "optional": true}}}]);
    prod.workload(
        "deployments",
        "ebs",
        "kube-system/ebs-csi-controller-sa",
        with(json!([{"name": "app", "image": "app", "env": env}])),
    );

    // A CronJob, and a suspended one whose ServiceAccount is gone. External Secrets uses a ServiceAccount without pods.
    irsa("shop/nightly");
    irsa("shop/secret-store");
    w.role("retired", &[trusts("shop/retired", PROD)], &[]);
    for (name, suspend) in [("nightly", false), ("retired", true)] {
        let mut template = Cluster::pod_template(&format!("shop/{name}"), None);
        template["spec"]["restartPolicy"] = json!("Never");
        let spec = json!({"schedule": "@daily", "suspend": suspend, "jobTemplate": {"spec": {"template": template}}});
        prod.create("cronjobs", &format!("shop/{name}"), json!({"spec": spec}));
    }

    // KEDA assumes two workloads' roles: with its own token, and from its own role.
    let keda = irsa("keda/keda-operator");
    let from_role = json!({"Effect": "Allow", "Principal": {"AWS": keda}, "Action": "sts:AssumeRole"});
    prod.service_account(
        "shop/queue",
        Some(&w.role("queue", &[trusts("keda/keda-operator", PROD)], &[])),
    );
    prod.service_account("shop/stream", Some(&w.role("stream", &[from_role], &[])));

    // Half migrated to Pod Identity, on Auto Mode: one has new pods, and one still has those of its annotation.
    w.describe("computeConfig", json!({"enabled": true}));
    for node in ["node-a", "node-b"] {
        prod.send(
            "PATCH",
            &format!("/api/v1/nodes/{node}"),
            &json!({"metadata": {"labels": {"eks.amazonaws.com/compute-type": "auto"}}}),
        );
    }
    let pod_identity = w.role("pod-identity", &[trusts_pod_identity()], &[]);
    prod.service_account("shop/moved", None);
    w.association("shop/moved", &pod_identity);
    w.association("shop/planned", &pod_identity);
    prod.workload("deployments", "moved", "shop/moved", json!({}));
    let old = irsa("shop/moving");
    prod.workload("deployments", "moving", "shop/moving", json!({}));
    prod.await_pod_roles("shop/moving", &[&old, &old]);
    w.association("shop/moving", &pod_identity);
    prod.service_account("shop/far", Some(&w.far_role("far", &[trusts("shop/far", PROD)], PROD)));

    for name in [
        "shop/web",
        "shop/static",
        "shop/cache",
        "shop/moved",
        "kube-system/aws-node",
        "kube-system/ebs",
    ] {
        until!(prod.running_pods(name).len() == 2);
    }
    let sweep = run(&w, "kubectl irsa explain");
    assert_eq!(sweep.status, 0, "{sweep}");
    assert_snapshot!(sweep);
}

#[test]
fn kops_gives_roles_without_annotations() {
    let mut w = world();
    let kops = w.server(KOPS);
    w.context("kops", "k8s.example.com", &kops.url);
    w.kubeconfig["clusters"][1]["cluster"]["certificate-authority"] = json!(kops.certificate);
    w.aws.call(
        "iam:CreateOpenIDConnectProvider",
        &[
            ("Url", &format!("https://{KOPS}")),
            ("ClientIDList.member.1", "amazonaws.com"),
        ],
    );
    let role = |account: &str| {
        let mut statement = trusts(account, KOPS);
        statement["Condition"]["StringEquals"]
            .as_object_mut()
            .unwrap()
            .remove(&format!("{KOPS}:aud"));
        w.role(&account.replace('/', "-"), &[statement], &[])
    };
    for (account, audience) in [("app/dns", "amazonaws.com"), ("app/odd", "other")] {
        kops.service_account(account, None);
        let pod = Cluster::injected_pod(account, Some(&role(account))).to_string();
        let template: Value = serde_json::from_str(
            &pod.replace("aws-iam-token", "token-amazonaws-com")
                .replace("sts.amazonaws.com", audience),
        )
        .unwrap();
        kops.create(
            "deployments",
            account,
            json!({"spec": {"selector": {"matchLabels": {"app": "app"}}, "template": template}}),
        );
    }
    kops.service_account("app/mapped", None);
    let map = json!({"app/mapped": {"RoleARN": role("app/mapped")}}).to_string();
    kops.create(
        "configmaps",
        "kube-system/pod-identity-webhook",
        json!({"data": {"config": map}}),
    );
    role("app/bare");
    kops.service_account("app/bare", Some("app-bare"));

    let report = run(
        &w,
        "kubectl irsa explain -n app sa bare dns mapped odd --verify --context kops -r us-west-2 -o json",
    );
    assert_eq!(
        report.items(&["name", "status"]),
        ["bare ok", "dns ok", "mapped ok", "odd error"],
        "{report}"
    );
    assert!(
        report.json()["items"][3]["links"].to_string().contains("not asked") && report.findings().len() == 1,
        "{report}"
    );
}

#[test]
fn it_checks_what_it_may_read() {
    let mut w = world();
    let role = app(&w, "app/web", &[trusts("app/web", PROD)]);
    w.prod.deployment("early", "app/web", None);
    w.kubeconfig["contexts"][0]["context"]["namespace"] = json!("app");
    w.prod.tap.before(|call| {
        (!call.parameters["path"].contains("/namespaces/app/") && call.action.starts_with("list"))
            .then_some(lab::faults::Fault::Deny)
    });
    let in_one_namespace = run(&w, "kubectl irsa explain -o json");
    assert_eq!(
        (in_one_namespace.status, in_one_namespace.items(&["roleArn", "status"])),
        (3, vec![format!("{role} error")])
    );

    w.prod.tap.heal();
    w.env
        .retain(|name, _| !name.ends_with("_KEY") && !name.ends_with("_KEY_ID"));
    assert_snapshot!(transcript(
        &w,
        &[
            "kubectl irsa explain deploy/early",
            "kubectl irsa explain deploy/web --verify"
        ]
    ));
}

#[test]
fn verify_keeps_no_secret_and_asks_for_no_rights() {
    let w = world();
    app(&w, "app/web", &[trusts("app/web", PROD)]);
    w.aws.tap().before(|call| {
        let token = call.parameters.get("WebIdentityToken")?;
        assert!(call.parameters["Policy"].contains("Deny") && call.parameters["DurationSeconds"] == "900");
        Some(lab::faults::Fault::Refuse(
            400,
            "ValidationError",
            format!("Value {token} is odd"),
        ))
    });
    let report = run(&w, "kubectl irsa explain web -n app --verify -v");
    assert!(
        report.status == 1 && report.stdout.contains("is odd") && !report.to_string().contains("eyJ"),
        "{report}"
    );
}

#[test]
fn a_finished_pod_can_be_a_target() {
    let w = world();
    w.prod
        .service_account("app/job", Some(&w.role("job", &[trusts("app/job", PROD)], &[])));
    w.prod
        .create("pods", "app/crashed", Cluster::pod_template("app/job", None));
    w.prod.send(
        "PATCH",
        "/api/v1/namespaces/app/pods/crashed/status",
        &json!({"status": {"phase": "Failed"}}),
    );
    assert_eq!(
        ["", "crashed"].map(|target| run(&w, &format!("kubectl irsa explain -n app {target}")).status),
        [0, 1]
    );
}

#[test]
fn bad_input_names_the_nearest_thing() {
    let w = world();
    app(&w, "shop/checkout", &[trusts("shop/checkout", PROD)]);
    let commands = [
        "deploy/chekout -n shop",
        "deploy/checkout",
        "sts/checkout -n shop",
        "deplyo/checkout",
        "shpo/checkout",
        "shop/checkout -n other",
        "arn:aws:iam::123456789012:user/kim",
        "-n shpo",
        "pod/a,b",
        "--role chekout",
        "-l app=none",
        "-l '=('",
        "--verify",
        "checkout --action 's3:*'",
        "checkout -l a=b",
        "--ignore stale-rol",
    ]
    .map(|args| format!("kubectl irsa explain {args}"));
    let runs = commands.map(|command| run(&w, &command));
    assert!(runs.iter().all(|run| run.status == 2));
    assert_snapshot!(runs.map(|run| run.to_string()).join("\n"));
}

#[test]
fn outside_text_stays_text() {
    let w = world();
    let hostile = "$(touch pwned) `touch pwned`; \x1b[2J\ntouch pwned\n'\"";
    let mut statement = trusts("app/wbe", PROD);
    statement["Condition"]["StringEquals"]["aws:SourceVpc"] = json!(hostile);
    w.prod
        .service_account("app/web", Some(&w.role("web", &[statement, trusts_ec2()], &[])));
    w.role("a", &[trusts("app/a", PROD)], &[]);
    for (name, annotations) in [
        (
            "a",
            json!({ROLE_ANNOTATION: hostile, "meta.helm.sh/release-name": hostile}),
        ),
        (
            "b",
            json!({"eks.amazon.com/role-arn": role_arn("$(touch${IFS}pwned)/a")}),
        ),
        (
            "c",
            json!({ROLE_ANNOTATION: role_arn("a"), "eks.amazonaws.com/audience": hostile}),
        ),
    ] {
        w.prod.create(
            "serviceaccounts",
            &format!("app/{name}"),
            json!({"metadata": {"annotations": annotations}}),
        );
    }
    assert_eq!(run(&w, "kubectl irsa explain -n app sa a b c web").status, 1);

    let findings = run(&w, "kubectl irsa explain -o json").findings();
    assert!(findings.len() >= 4);
    for finding in findings {
        let remedy = finding["remedy"].as_str().unwrap().replace("#   ", "");
        w.run(&format!("aws() {{ :; }}; kubectl() {{ :; }}\n{remedy}"));
    }
    assert!(!w.folder().join("pwned").exists());
}

#[test]
fn a_service_account_that_is_gone_is_never_marked_ok() {
    let w = world();
    w.prod.deployment("web", "app/web", None);
    let report = run(&w, "kubectl irsa explain deploy/web -n app");
    let line = report.stdout.lines().find(|line| line.contains("does not exist"));
    assert!(line.is_some_and(|line| line.trim_start().starts_with('?')), "{report}");
}
