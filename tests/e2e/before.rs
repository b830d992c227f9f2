//! `explain -f`, on what the real tools print.

use lab::cluster::Cluster;
use lab::{PROD, ROLE_ANNOTATION, Run, World, role_arn, trusts, until};
use proptest::sample::select;
use serde_json::{Value, json};

use crate::explain_cures::{live, problems};
use crate::{run, samples, transcript, world};

const SECRET: &str = "never-print-this";

const TEMPLATES: &str = r#"apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}{{ .Values.suffix }}
  annotations:
    eks.amazonaws.com/role-arn: {{ .Values.role | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      serviceAccountName: {{ .Release.Name }}{{ .Values.suffix }}
      containers: [{name: app, image: app, ports: [{containerPort: 80}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {password: never-print-this}
"#;

const DEFINITION: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: carts.example.com}
spec: {group: example.com, scope: Namespaced, names: {kind: Cart, plural: carts}, versions: []}
";

/// Writes `chart/`, and `k8s/` with what that renders for the release `checkout`.
pub fn write_sources(w: &World) {
    w.link(&lab::tools::helm());
    w.file("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    w.file(
        "chart/values.yaml",
        format!("suffix: ''\nrole: {}\n", role_arn("shop-checkout")),
    );
    w.file("chart/templates/all.yaml", TEMPLATES);
    w.file("chart/crds/cart.yaml", DEFINITION);
    w.file("k8s/kustomization.yaml", "namespace: shop\nresources: [all.yaml]\n");
    assert_eq!(
        w.run("helm template checkout ./chart --include-crds >k8s/all.yaml")
            .status,
        0
    );
}

#[test]
fn a_healthy_release_passes_and_each_mistake_is_found_before_it_is_made() {
    let mut w = world();
    w.bypass_tap();
    write_sources(&w);
    let role = w.stack("shop/checkout");
    w.prod.service_account("shop/checkout", Some(&role));
    w.prod.deployment("checkout", "shop/checkout", Some(&role));
    let check = |source: &str| {
        let report = run(
            &w,
            &format!("set +o pipefail; {source} | kubectl irsa explain -f - -n shop -o json"),
        );
        assert!(!report.stdout.contains(SECRET) && !report.stderr.contains(SECRET));
        report
    };
    for source in [
        "helm template checkout ./chart --include-crds",
        "kubectl kustomize k8s",
        "kubectl get sa,deploy,rs,pods -n shop -o yaml",
        "kubectl get sa,deploy -n shop -o json",
    ] {
        let report = check(source);
        assert_eq!(
            (report.status, report.items(&["name", "status"])),
            (0, vec!["checkout ok".to_owned()]),
            "{report}"
        );
    }
    assert_eq!(
        problems(&check("helm template checkout ./chart --set suffix=-app")),
        "untrusted:other-subject"
    );
    assert_eq!(
        problems(&check("helm template checkout ./chart --set role=")),
        "role-removed"
    );
    for source in [
        "helm template checkout ./nowhere",
        "cat chart/templates/all.yaml",
        "echo 'a: [!tag, x]'",
        "sed 's/kind: ServiceAccount/kind: serviceaccount/' k8s/all.yaml",
    ] {
        assert_eq!(check(source).status, 2, "{source}");
    }
    lab::assert_snapshot!(transcript(
        &w,
        &[
            "helm template checkout ./chart --set suffix=-app | kubectl irsa explain -f - -n shop",
            "helm template checkout ./chart --set role= >empty.yaml; kubectl irsa explain -f empty.yaml -n shop",
            "helm template checkout ./chart --set role=checkout >bare.yaml; kubectl irsa explain -f bare.yaml --offline",
            "kubectl irsa explain -f k8s --offline",
            "kubectl irsa explain -f chart/templates --offline",
        ]
    ));
}

fn objects(w: &World, name: &str, [trusted, annotation, variable]: [&str; 3]) -> [Value; 2] {
    let role = w.role(
        name,
        &[trusts(&format!("shop/{}", trusted.replace("itself", name)), PROD)],
        &[],
    );
    let annotations = match annotation {
        "right" => json!({ROLE_ANNOTATION: role}),
        "missing role" => json!({ROLE_ANNOTATION: role_arn("nothing-of-the-kind")}),
        "bare name" => json!({ROLE_ANNOTATION: name}),
        "misspelt" => json!({"eks.amazonaws.com/rolearn": role}),
        _ => json!({}),
    };
    let mut template = Cluster::pod_template(&format!("shop/{name}"), None);
    template["metadata"]["labels"] = json!({"app": name});
    match variable {
        "none" => {}
        "skipped" => template["metadata"]["annotations"] = json!({"eks.amazonaws.com/skip-containers": "app"}),
        "own token" => template = lab::webhook::with_role(template, &role),
        _ => template["spec"]["containers"][0]["env"] = json!([{"name": variable, "value": role}]),
    }
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "annotations": annotations}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}),
    ]
}

#[test]
fn what_it_says_of_files_is_what_it_says_once_they_run() {
    const COUNT: usize = 40;
    let w = live();
    let choices = [
        select(vec!["itself", "itself", "itself", "another"]),
        select(vec![
            "right",
            "right",
            "right",
            "missing role",
            "bare name",
            "misspelt",
            "none",
        ]),
        select(vec![
            "none",
            "none",
            "skipped",
            "own token",
            "AWS_ROLE_ARN",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_ACCESS_KEY_ID",
        ]),
    ];
    let states = samples(choices, COUNT).into_iter().enumerate();
    let items: Vec<_> = states
        .flat_map(|(index, state)| objects(&w, &format!("app-{index}"), state))
        .collect();
    w.file(
        "all.json",
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    );
    let verdicts = |report: Run| {
        let codes = |item: &Value| {
            item["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!(" {}", it["code"]))
                .collect::<String>()
        };
        let items = report.json()["items"].as_array().cloned().unwrap();
        items
            .iter()
            .map(|item| format!("{} {} {}{}", item["name"], item["roleArn"], item["status"], codes(item)))
            .collect::<Vec<_>>()
    };

    let before = verdicts(run(&w, "kubectl irsa explain -f all.json -n shop -o json"));
    w.prod.namespace("shop");
    assert_eq!(w.run("kubectl create -n shop -f all.json").status, 0);
    (0..COUNT).for_each(|index| until!(w.prod.running_pods(&format!("shop/app-{index}")).len() == 1));
    assert_eq!(before, verdicts(run(&w, "kubectl irsa explain -n shop -o json")));
    assert!(before.len() > COUNT / 2);
}
