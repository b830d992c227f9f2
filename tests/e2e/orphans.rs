//! `kubectl irsa orphans`: reading and judging.

use jiff::Timestamp;
use lab::assert_snapshot;
use lab::cluster::Cluster;
use lab::faults::Fault;
use lab::{DEAD, KOPS, PROD, REGION, STAGING, cluster_arn, irsa_template, policy, role_arn, trusts, trusts_ec2};
use serde_json::json;

use crate::{run, transcript, world};

#[test]
fn shows_each_verdict_with_its_evidence() {
    let w = world();
    w.prod.service_account("app/web", Some(&w.stack("app/web")));
    w.stack("gone/api");
    w.stack("app/rare");
    w.stack("app/wanted");
    w.prod.deployment("wanted", "app/wanted", None);
    w.role("shared", &[trusts("gone/shared", PROD), trusts_ec2()], &[]);
    w.role("terraform", &[trusts("gone/terraform", PROD)], &[]);
    w.role("kept", &[trusts("gone/kept", PROD)], &[("irsa-orphans/keep", "")]);
    w.role("node", &[trusts_ec2()], &[]);
    w.prod.service_account("app/dangling", Some(&role_arn("deleted")));
    w.aws.overlay(|it| {
        _ = it
            .last_used
            .insert("gone-api".to_owned(), "2024-02-03T04:05:06Z".parse().unwrap())
    });
    let commands = [
        "kubectl irsa orphans",
        "kubectl irsa orphans -o name 2>/dev/null",
        "kubectl irsa orphans --include 'app-w*' -o wide 2>/dev/null",
        "kubectl irsa orphans gone-api --delete -o json 2>/dev/null",
        "kubectl irsa orphans gone-apo",
        "kubectl irsa orphans node",
        "kubectl irsa orphans arn:aws:iam::999999999999:role/terraform",
    ];
    assert_snapshot!(transcript(&w, &commands));
}

#[test]
fn every_kind_of_use_counts() {
    let w = world();
    let template = |kind: &str| Cluster::pod_template("app/default", Some(&w.stack(&format!("gone/{kind}"))));
    let controller = |kind: &str| json!({"spec": {"replicas": 0, "selector": {"matchLabels": {"app": "app"}}, "template": template(kind)}});
    let job = |kind: &str| {
        let mut job = json!({"spec": {"template": template(kind)}});
        job["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
        job
    };
    for kind in ["deployments", "statefulsets", "daemonsets", "replicasets"] {
        w.prod.create(kind, "app/x", controller(kind));
    }
    w.prod.create(
        "replicationcontrollers",
        "app/x",
        json!({"spec": {"template": template("controllers")}}),
    );
    w.prod.create("jobs", "app/x", job("jobs"));
    w.prod.create(
        "cronjobs",
        "app/x",
        json!({"spec": {"schedule": "@yearly", "jobTemplate": job("cronjobs")}}),
    );
    let mut pod = template("init");
    pod["spec"]["initContainers"] = pod["spec"]["containers"].take();
    pod["spec"]["containers"] = json!([{"name": "main", "image": "app"}]);
    w.prod.create("pods", "app/x", pod);
    let config = json!({"*/x": {"roleArn": w.stack("gone/mapped")}}).to_string();
    w.prod.create(
        "configmaps",
        "kube-system/pod-identity-webhook",
        json!({"data": {"config": config}}),
    );
    w.association("app/a", &role_arn("first-page"));
    w.association("app/b", &w.stack("gone/associated"));
    w.member(
        "addons",
        "ebs",
        json!({"addonName": "ebs", "serviceAccountRoleArn": w.stack("gone/addon")}),
    );
    let report = run(&w, "kubectl irsa orphans -o json");
    assert_eq!(
        (report.status, report.items(&["verdict"])),
        (0, vec!["in-use".to_owned(); 11]),
        "{report}"
    );

    w.prod
        .patch("pods", "app/x/status", &json!({"status": {"phase": "Failed"}}));
    assert_eq!(run(&w, "kubectl irsa orphans -o name").stdout, "gone-init\n");
    w.prod.patch(
        "configmaps",
        "kube-system/pod-identity-webhook",
        &json!({"data": {"config": "{broken"}}),
    );
    let doubtful = run(&w, "kubectl irsa orphans -o name");
    assert_eq!((doubtful.status, doubtful.stdout.as_str()), (3, ""));
}

#[test]
fn holds_come_from_iam_and_cloudformation() {
    let w = world();
    w.stack("gone/busy");
    w.stack("gone/new");
    w.aws
        .overlay(|it| _ = it.created.insert(lab::stack_name("gone/new"), Timestamp::now()));
    w.stack("kube-system/aws-node");
    w.any_stack(REGION, "cdk", &irsa_template("gone/cdk", PROD), &[]);
    w.aws.overlay(|it| {
        it.last_used.insert("gone-busy".to_owned(), Timestamp::now());
        it.created.insert("gone-new".to_owned(), Timestamp::now());
    });
    let held = run(
        &w,
        "kubectl irsa orphans --delete --approve -o json gone-busy gone-cdk gone-new kube-system-aws-node",
    );
    assert_eq!(
        (held.status, held.items(&["hold"])),
        (
            0,
            ["recently-used", "foreign-stack", "too-new", "system"]
                .map(String::from)
                .into()
        )
    );
    assert_eq!(held.aws_writes(), [""; 0]);
}

#[test]
fn contexts_are_read_side_by_side_and_one_may_be_unreachable() {
    let mut w = world();
    let staging = w.server(STAGING);
    w.eks_cluster("staging", STAGING, staging.front());
    w.context("staging", &cluster_arn("staging"), staging.front());
    let shared = |name: &str| {
        w.role(
            name,
            &[
                trusts(&format!("app/{name}"), PROD),
                trusts(&format!("app/{name}"), STAGING),
            ],
            &[],
        )
    };
    staging.service_account("app/used", Some(&shared("used")));
    shared("unused");
    w.stack("gone/web");
    let verdicts = |flags: &str| {
        let report = run(&w, &format!("kubectl irsa orphans -o json {flags}"));
        format!("{}: {}", report.status, report.items(&["reason", "hold"]).join(", "))
    };
    assert_eq!(
        verdicts(""),
        "1: serviceaccount-gone -, unread-cluster -, unread-cluster -"
    );
    assert_eq!(
        verdicts("--context prod --context staging"),
        "1: serviceaccount-gone -, serviceaccount-gone no-owner, - -"
    );
    staging.tap.before(|_| Some(Fault::Hang));
    assert_eq!(
        verdicts("--all-contexts --request-timeout 2s"),
        "3: serviceaccount-gone incomplete, incomplete -, incomplete -"
    );
}

#[test]
fn a_dead_cluster_needs_proof_that_it_lived_here() {
    let w = world();
    let [tagged, foreign, unregistered] = ["4", "5", "6"].map(|digit| DEAD.replace('3', digit));
    let abroad = DEAD.replace(REGION, "eu-west-1");
    w.provider(&abroad, &[]);
    let tags = [
        ("alpha.eksctl.io/cluster-name", "old"),
        ("alpha.eksctl.io/iamserviceaccount-name", "app/old"),
    ];
    w.any_stack(
        "eu-west-1",
        "eksctl-old-addon-iamserviceaccount-app-old",
        &irsa_template("app/old", &abroad),
        &tags,
    );
    w.provider(&tagged, &[("alpha.eksctl.io/cluster-name", "older")]);
    w.role("tagged", &[trusts("app/web", &tagged)], &[]);
    w.role("unregistered", &[trusts("app/web", &unregistered)], &[]);
    // Added to an eksctl role by hand, so its template proves nothing.
    w.provider(&foreign, &[]);
    w.stack("app/edited");
    let edited = policy(&[trusts("app/edited", &foreign)]).to_string();
    w.aws.call(
        "iam:UpdateAssumeRolePolicy",
        &[("RoleName", "app-edited"), ("PolicyDocument", &edited)],
    );
    w.stack("app/live-1");
    w.stack("app/live-2");
    let commands = [
        "KUBECONFIG=missing kubectl irsa orphans --all-clusters -r us-west-2",
        "kubectl irsa orphans app-edited",
        &format!("kubectl irsa orphans app-edited --issuer-gone https://{foreign}"),
    ];
    assert_snapshot!(transcript(&w, &commands));
}

#[test]
fn a_kops_manifest_settles_its_own_roles() {
    let mut w = world();
    let kops = w.server(KOPS);
    w.context("kops", "k8s.example.com", kops.front());
    for name in ["listed", "dropped"] {
        let tags = [
            ("kubernetes.io/cluster/k8s.example.com", "owned"),
            ("service-account.kops.k8s.io/name", name),
            ("service-account.kops.k8s.io/namespace", "app"),
        ];
        w.role(
            &format!("{name}.app.sa.k8s.exa-e6uuer"),
            &[trusts(&format!("app/{name}"), KOPS)],
            &tags,
        );
        kops.service_account(&format!("app/{name}"), None);
    }
    w.role(
        "lookalike.app.sa.k8s.example.com",
        &[trusts("app/lookalike", KOPS)],
        &[],
    );
    let spec = "spec: {iam: {serviceAccountExternalPermissions: [{name: listed, namespace: app}]}}";
    w.file("kops.yaml", format!("apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nmetadata: {{name: k8s.example.com}}\n{spec}\n---\nkind: InstanceGroup\n"));
    assert_snapshot!(run(
        &w,
        "kubectl irsa orphans --context kops -r us-west-2 -f kops.yaml --delete --approve"
    ));
}

#[test]
fn clusters_that_share_an_issuer_are_both_read() {
    let mut w = world();
    let (blue, green) = (w.server(KOPS), w.server(STAGING));
    green.tap.before(|call| {
        call.action
            .contains("openid")
            .then(|| Fault::Reply(200, json!({"issuer": KOPS}).to_string()))
    });
    w.context("blue", "blue", blue.front());
    w.context("green", "green", green.front());
    green.service_account("app/web", Some(&w.role("web", &[trusts("app/web", KOPS)], &[])));
    assert_eq!(
        run(&w, "kubectl irsa orphans --all-contexts -o json").items(&["verdict"]),
        ["in-use"]
    );
}

#[test]
fn another_accounts_namesake_is_not_taken_for_this_cluster() {
    let mut w = world();
    let theirs = w.server(STAGING);
    theirs.tap.before(|_| Some(Fault::Deny));
    w.context(
        "theirs",
        &cluster_arn("prod").replace(lab::ACCOUNT, "999999999999"),
        theirs.front(),
    );
    w.stack("gone/web");
    let report = run(&w, "kubectl irsa orphans --all-contexts -o json");
    assert_eq!(
        (report.status, report.items(&["hold"])),
        (3, vec!["incomplete".to_owned()])
    );
}
