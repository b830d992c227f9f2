//! The commands agree. Each generated state is one ServiceAccount, so that one run of each command judges them all.

use std::collections::BTreeMap;

use lab::cluster::Cluster;
use lab::{AGENT, PROD, World, role_arn, trusts, trusts_pod_identity, webhook};
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{run, samples, world};

/// What became of its stack's role, its annotation, its association and its pod.
type State = [&'static str; 4];

fn arrange(w: &World, account: &str, [role, annotation, association, pod]: State) {
    let (own, name) = (w.stack(account), account.replace('/', "-"));
    match role {
        "trusts both" => w.set_trust(&name, &[trusts(account, PROD), trusts_pod_identity()]),
        "has moved" => w.set_trust(&name, &[trusts_pod_identity()]),
        "refuses" => w.set_trust(&name, &[trusts("app/somebody", PROD)]),
        _ => {}
    }
    let arn = |which: &str| match which {
        "own" => Some(own.clone()),
        "other" | "missing" => Some(role_arn(which)),
        _ => None,
    };
    if annotation != "deleted" {
        w.prod.service_account(account, arn(annotation).as_deref());
    }
    arn(association)
        .into_iter()
        .for_each(|role| w.association(account, &role));
    let template = Cluster::pod_template(account, None);
    let mut object = match pod {
        "none" => return,
        "agent" => webhook::with_agent(template.clone()),
        _ => Cluster::injected_pod(account, arn(pod).as_deref()),
    };
    let spec = json!({"selector": {"matchLabels": {"app": "app"}}, "template": template});
    let owner = w.prod.create("daemonsets", account, json!({"spec": spec}))["metadata"].take();
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": owner["name"], "uid": owner["uid"], "controller": true}]);
    w.prod.create("pods", account, object);
}

fn items_by(w: &World, command: &str, key: &str) -> BTreeMap<String, Value> {
    let report = run(w, &format!("kubectl irsa {command} -o json"));
    assert_eq!(report.status, 1, "{report}");
    let items = report.json()["items"].as_array().cloned().unwrap();
    items
        .into_iter()
        .map(|item| (item[key].as_str().unwrap().to_owned(), item))
        .collect()
}

#[test]
fn on_generated_states() {
    let choices = [
        select(vec!["as made", "trusts both", "has moved", "refuses"]),
        select(vec!["own", "own", "own", "other", "missing", "none", "deleted"]),
        select(vec!["none", "none", "none", "own", "own", "other", "missing"]),
        select(vec!["own", "own", "agent", "agent", "other", "without a role", "none"]),
    ];
    let states = samples(choices, 160);
    let w = world();
    w.aws.eks().full_pages = true;
    w.addon(AGENT, None);
    let mut namespace = trusts("app/*", PROD);
    namespace["Condition"] = json!({"StringLike": namespace["Condition"]["StringEquals"]});
    w.role("other", &[namespace, trusts_pod_identity()], &[]);
    for (index, state) in states.iter().enumerate() {
        arrange(&w, &format!("app/sa-{index}"), *state);
    }

    let [explained, restored, moved] = ["explain", "restore", "migration"].map(|command| items_by(&w, command, "name"));
    let roles = items_by(&w, "orphans", "roleName");
    let (mut broken, mut healthy, mut disagreements) = (0, 0, Vec::new());
    for (index, state @ [_, annotation, _, pod]) in states.iter().enumerate() {
        let name = format!("sa-{index}");
        let has_error = explained.get(&name).is_some_and(|item| item["status"] == "error");
        let is_settled = ["ok", "skipped"].iter().any(|it| restored[&name]["status"] == *it)
            && restored[&name]["restart"] == json!([]);
        let is_chain_broken = moved
            .get(&name)
            .map(|item| item["findings"].to_string().contains("chain-broken"));
        let agrees = if has_error && *pod != "none" {
            broken += 1;
            !is_settled && is_chain_broken != Some(false)
        } else if !has_error && *annotation == "own" {
            healthy += 1;
            is_settled && roles[&format!("app-{name}")]["reason"] != "trust-broken" && is_chain_broken == Some(false)
        } else {
            true
        };
        disagreements.extend((!agrees).then(|| {
            format!(
                "{state:?}: {} {:?} {is_chain_broken:?}",
                restored[&name],
                explained.get(&name).map(|it| &it["findings"])
            )
        }));
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
    assert!(broken >= 20 && healthy >= 10, "{broken} broken, {healthy} healthy");
}
