//! Each case is one change from a ServiceAccount whose role works.

#![allow(deprecated, reason = "released items must go on working")]

use kubectl_eks_common::arn::RoleArn;
use kubectl_eks_common::chain::{self, Chain, Fault, Link, Mechanism, Question, Refusal, SessionRefusal};
use kubectl_eks_common::inventory::*;
use kubectl_eks_common::issuer::Issuer;
use kubectl_eks_common::observed::{Failure, Kind};
use kubectl_eks_common::service_account::{ROLE_ANNOTATION, ServiceAccountName};
use kubectl_eks_common::trust::TrustPolicy;
use lab::{ACCOUNT, PROD, REGION, policy, role_arn, trusts};
use serde_json::{Value, json};

const OTHER_ACCOUNT: &str = "222222222222";

pub fn web() -> ServiceAccountName {
    ServiceAccountName::parse("app/web").unwrap()
}

/// An account with a provider for the cluster, and this one role.
fn account(arn: &str, statements: &[Value]) -> AwsAccount {
    let arn = RoleArn::parse(arn).unwrap();
    let mut account = AwsAccount::new(arn.account());
    let trust = TrustPolicy::parse(&policy(statements).to_string());
    account.roles = Listing::Whole(
        [(
            arn.key(),
            Role {
                arn,
                id: String::new(),
                created: Default::default(),
                trust,
            },
        )]
        .into(),
    );
    account.providers = Listing::Whole(vec![Provider {
        arn: String::new(),
        issuer: Issuer::parse(PROD).unwrap(),
    }]);
    account
}

pub fn inventory(annotation: &str, statements: &[Value]) -> Inventory {
    let eks = Some(EksName::new("prod", REGION));
    let mut cluster = Cluster::new(ClusterIdentity::new("prod", "prod", Issuer::parse(PROD), eks));
    let mut service_account = ServiceAccount::default();
    service_account
        .annotations
        .insert(ROLE_ANNOTATION.to_owned(), annotation.to_owned());
    cluster.service_accounts = Listing::Whole([(web(), service_account)].into());
    Inventory::new(account(&role_arn("web"), statements), vec![cluster])
}

fn follow(inventory: &Inventory) -> Chain {
    chain::follow(inventory, &inventory.clusters[0], Question::about(&web()))
}

fn in_other_account(statement: &Value) -> Value {
    serde_json::from_str(&statement.to_string().replace(ACCOUNT, OTHER_ACCOUNT)).unwrap()
}

#[test]
fn the_first_broken_link_is_the_fault() {
    let healthy = inventory(&role_arn("web"), &[trusts("app/web", PROD)]);
    assert!(follow(&healthy).role_works());
    assert_eq!(
        follow(&inventory("", &[trusts("app/web", PROD)])).binding,
        Link::Broken(Fault::NoRole)
    );
    assert_eq!(
        follow(&inventory(&role_arn("gone"), &[trusts("app/web", PROD)])).role_fault(),
        Some(&Fault::RoleMissing)
    );

    let mut both = inventory(&role_arn("web"), &[trusts("app/api", PROD)]);
    both.home.providers = Listing::Whole(Vec::new());
    let chain = follow(&both);
    assert!(matches!(chain.role_fault(), Some(Fault::ProviderMissing(_))));
    assert!(matches!(
        chain.trust,
        Link::Broken(Fault::Untrusted(Refusal::OtherSubject(_)))
    ));
}

#[test]
fn a_failed_read_is_a_gap_and_no_fault() {
    let denied = Failure::new("x", Kind::Denied, "no");
    let mut inventory = inventory(&role_arn("web"), &[trusts("app/web", PROD)]);
    inventory.home.providers = Listing::Unreadable(denied.clone());
    let chain = follow(&inventory);
    assert_eq!(
        (chain.role_fault(), chain.role_works(), chain.role_is_unreadable()),
        (None, false, true)
    );
    assert_eq!(inventory.gaps(), std::slice::from_ref(&denied));
    inventory.clusters[0].associations = Listing::Unreadable(denied);
    assert_eq!(follow(&inventory).binding, Link::Unreadable);
}

#[test]
fn the_provider_must_be_in_the_roles_own_account() {
    let copied = in_other_account(&trusts("app/web", PROD));
    let refusal = Refusal::ProviderOfOtherAccount {
        account: OTHER_ACCOUNT.to_owned(),
    };
    assert_eq!(
        follow(&inventory(&role_arn("web"), std::slice::from_ref(&copied))).role_fault(),
        Some(&Fault::Untrusted(refusal))
    );

    let far_role = role_arn("web").replace(ACCOUNT, OTHER_ACCOUNT);
    let mut inventory = inventory(&far_role, &[Value::Null]);
    assert_eq!(follow(&inventory).role, Link::Unknown);
    inventory.other_accounts.push(account(&far_role, &[copied]));
    assert!(follow(&inventory).role_works());
}

#[test]
fn an_association_wins_and_needs_both_actions() {
    let both = json!(["sts:AssumeRole", "sts:TagSession"]);
    let namespace = |name: &str| json!({"StringEquals": {"aws:RequestTag/kubernetes-namespace": name}});
    let refused = |why| Link::Broken(Fault::Untrusted(Refusal::NotForPodIdentity(why)));
    for (actions, condition, trust) in [
        (&both, namespace("app"), Link::Holds),
        (
            &both,
            json!({"ArnLike": {"aws:SourceArn": "arn:aws:eks:*:*:cluster/prod"}}),
            Link::Holds,
        ),
        (
            &both,
            json!({"ArnLike": {"aws:SourceArn": "arn:aws:eks:*:cluster/prod"}}),
            refused(SessionRefusal::Condition("aws:sourcearn".to_owned())),
        ),
        (
            &both,
            json!({"ArnLike": {"aws:SourceArn": "arn:aws:eks:*"}}),
            Link::Unknown,
        ),
        (
            &both,
            namespace("ops"),
            refused(SessionRefusal::OtherSubject(vec!["ops".to_owned()])),
        ),
        (
            &both,
            json!({"StringEquals": {"aws:SourceOrgId": "o-1"}}),
            Link::Unknown,
        ),
        (
            &json!("sts:AssumeRole"),
            json!({}),
            refused(SessionRefusal::WrongAction),
        ),
    ] {
        let principal = json!({"Service": "pods.eks.amazonaws.com"});
        let statement = json!({"Effect": "Allow", "Principal": principal, "Action": actions, "Condition": condition});
        let mut inventory = inventory(&role_arn("other"), &[statement]);
        let roles = Listing::Whole(RoleArn::parse(&role_arn("web")).into_iter().collect());
        inventory.clusters[0].associations = Listing::Whole(vec![Association::new(web(), roles)]);
        let chain = follow(&inventory);
        assert_eq!(
            (chain.bound_to.unwrap().mechanism, chain.trust),
            (Mechanism::PodIdentity, trust),
            "{condition}"
        );
    }
}
