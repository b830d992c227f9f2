//! The remedies of `restore` for ServiceAccounts that get their role through EKS Pod Identity.

use lab::{PROD, REGION, World, irsa_template, policy, role_arn, trusts_ec2, trusts_pod_identity};
use serde_json::{Value, json};

use crate::remedies::{LOOK, cure};
use crate::{live_world, paste, run, world};

fn pod_identity_stack(w: &World, statement: Value) -> String {
    let mut template = irsa_template("shop/web", PROD);
    template["Resources"]["Role1"]["Properties"]["AssumeRolePolicyDocument"] = policy(&[statement]);
    let tags = [
        ("alpha.eksctl.io/cluster-name", "prod"),
        ("alpha.eksctl.io/podidentityassociation-name", "shop/web"),
    ];
    w.any_stack(REGION, "eksctl-prod-podidentityrole-shop-web", &template, &tags);
    role_arn("shop-web")
}

#[test]
fn pod_identity_gets_its_service_account_its_association_and_its_trust_back() {
    let w = live_world();
    let role = pod_identity_stack(&w, trusts_pod_identity());
    w.association("shop/web", &role);
    assert_eq!(run(&w, LOOK).items(&["status", "reason"]), ["skipped pod-identity"]);
    w.prod.workload("deployments", "web", "shop/web", json!({}));
    assert_eq!(cure(&w, LOOK, "unconfirmed"), "skipped pod-identity");
    assert!(w.prod.get("serviceaccounts", "shop/web")["metadata"]["annotations"].is_null());
    w.prod.await_pod_roles("shop/web", &["", ""]);

    w.aws
        .eks()
        .clusters
        .values_mut()
        .for_each(|cluster| cluster.members.clear());
    assert_eq!(cure(&w, LOOK, "association-missing"), "skipped pod-identity");
    w.set_trust("shop-web", &[trusts_ec2()]);
    assert_eq!(cure(&w, LOOK, "untrusted"), "skipped pod-identity");
}

#[test]
fn no_policy_is_offered_whose_tags_the_association_never_sends() {
    let w = world();
    let role = pod_identity_stack(&w, trusts_ec2());
    w.prod.service_account("shop/web", None);
    let association =
        json!({"namespace": "shop", "serviceAccount": "web", "roleArn": role, "disableSessionTags": true});
    w.member("pod-identity-associations", "a-1", association);
    let report = run(&w, LOOK);
    assert_eq!(report.items(&["status", "reason"]), ["blocked untrusted"]);
    assert!(!report.stdout.contains("aws:RequestTag"), "{report}");
}

#[test]
fn a_migrated_role_that_has_lost_its_trust_in_eks_is_not_called_ok() {
    let w = world();
    let role = w.stack("shop/web");
    w.prod.service_account("shop/web", Some(&role));
    w.association("shop/web", &role);
    let report = run(&w, LOOK);
    assert!(report.stderr.ends_with("\n1 association does not work.\n"), "{report}");
    paste(&w, &report);
    assert!(run(&w, LOOK).stderr.ends_with("\n1 ok.\n"));
}
