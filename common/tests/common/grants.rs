//! Which cures of a trust policy are live, and what they must leave alone.

#![allow(deprecated, reason = "released items must go on working")]

use kubectl_eks_common::chain::{self, Question, TrustCure, TrustCures};
use kubectl_eks_common::inventory::{Inventory, Listing, Pair, Provider, Purpose, Role, Stack};
use kubectl_eks_common::issuer::Issuer;
use kubectl_eks_common::report::{Destination, Remedy, remedies};
use kubectl_eks_common::trust::TrustPolicy;
use lab::{DEAD, PROD, iam, policy, role_arn, trusts, trusts_pod_identity};
use serde_json::{Value, json};

use crate::chain::{inventory, web};

const AKS: &str = "westeurope.oic.prod-aks.azure.com/1111/2222/";

fn cure_in(inventory: &Inventory) -> TrustCure {
    TrustCures::default().next(inventory, &inventory.clusters[0], Question::about(&web()), false)
}

fn cure(statements: &[Value]) -> TrustCure {
    cure_in(&inventory(&role_arn("web"), statements))
}

fn with(mut statement: Value, key: &str, value: Value) -> Value {
    statement[key] = value;
    statement
}

fn on_subject(issuer: &str, operator: &str, subject: &str) -> Value {
    let condition = json!({operator: {format!("{issuer}:sub"): format!("system:serviceaccount:{subject}")}});
    with(trusts("app/web", issuer), "Condition", condition)
}

#[test]
fn only_the_namespace_on_this_cluster_earns_a_live_grant() {
    let providers = [PROD, DEAD].map(|issuer| trusts("a/b", issuer)["Principal"]["Federated"].take());
    let shared = with(trusts("app/api", DEAD), "Principal", json!({"Federated": providers}));
    for (statement, is_live) in [
        (trusts("app/wbe", PROD), true),
        (
            with(trusts("app/web", PROD), "Principal", json!({"Federated": PROD})),
            true,
        ),
        (with(trusts("app/web", PROD), "Action", json!("sts:AssumeRole")), true),
        (trusts("ops/web", PROD), false),
        (trusts("app-2/web", PROD), false),
        (trusts("app/api", DEAD), false),
        (on_subject(PROD, "StringLike", "*:api"), false),
        (shared, false),
    ] {
        let cure = cure(std::slice::from_ref(&statement));
        assert!(
            matches!(cure, TrustCure::Write { is_vouched_for, .. } if is_vouched_for == is_live),
            "{statement}: {cure:?}"
        );
    }
}

#[test]
fn an_exclusion_anywhere_in_the_policy_stands() {
    let not_here = json!({"StringNotEquals": {"aws:RequestTag/kubernetes-namespace": "app"}});
    for exclusion in [
        on_subject(PROD, "StringNotEquals", "app:web"),
        on_subject(DEAD, "StringNotLike", "app:*"),
        with(trusts("app/web", DEAD), "Effect", json!("Deny")),
        with(trusts_pod_identity(), "Condition", not_here),
    ] {
        assert_eq!(
            cure(&[exclusion.clone(), trusts("app/wbe", PROD)]),
            TrustCure::ByHand,
            "{exclusion}"
        );
    }
    let of_another = with(trusts("app/api", PROD), "Effect", json!("Deny"));
    assert!(cure(&[of_another]).fixed_policy().is_some());
}

#[test]
fn a_statement_for_another_issuer_is_kept_even_if_it_admits_nobody() {
    for other in [trusts("app/web", AKS), on_subject(DEAD, "StringEquals", "app:*")] {
        let cure = cure(std::slice::from_ref(&other));
        assert_eq!(cure.fixed_policy().unwrap()["Statement"][0], other);
    }
}

#[test]
fn a_final_slash_is_part_of_an_issuer() {
    let fault_with = |trusted: &str| {
        let mut inventory = inventory(&role_arn("web"), &[trusts("app/web", trusted)]);
        let issuer = Issuer::parse(&format!("https://{AKS}")).unwrap();
        inventory.clusters[0].identity.issuer = Some(issuer.clone());
        inventory.home.providers = Listing::Whole(vec![Provider {
            arn: String::new(),
            issuer,
        }]);
        let chain = chain::follow(&inventory, &inventory.clusters[0], Question::about(&web()));
        chain.role_fault().map(ToString::to_string)
    };
    assert_eq!(fault_with(AKS), None);
    assert!(fault_with(AKS.trim_end_matches('/')).unwrap().contains("principal"));

    let old = TrustPolicy::parse(&policy(&[trusts("app/web", AKS)]).to_string());
    let home = inventory("", &[]).home.id;
    for typed in [AKS, AKS.trim_end_matches('/')] {
        let carried = old.carried_over(&home, &Issuer::parse(typed).unwrap(), &Issuer::parse(PROD).unwrap());
        let after = carried.unwrap().policy;
        assert!(iam::admits(&after, PROD, "app/web") && iam::admits(&after, AKS, "app/web"));
    }
}

#[test]
fn a_key_that_is_the_bare_issuer_is_refused_and_mended() {
    let bare = json!({"StringEquals": {PROD: "system:serviceaccount:app:web"}});
    let inventory = inventory(&role_arn("web"), &[with(trusts("app/web", PROD), "Condition", bare)]);
    let chain = chain::follow(&inventory, &inventory.clusters[0], Question::about(&web()));
    assert!(matches!(chain.role_fault(), Some(chain::Fault::Untrusted(why)) if why.code() == "bad-key"));
    assert!(iam::admits(
        cure_in(&inventory).fixed_policy().unwrap(),
        PROD,
        "app/web"
    ));
}

#[test]
fn a_fixed_policy_that_is_over_the_quota_says_so() {
    let role = role_arn("web").try_into().unwrap();
    let says_so = |others: usize| {
        let statements: Vec<_> = (0..others)
            .map(|index| trusts(&format!("app/a{index}"), PROD))
            .collect();
        let remedy = remedies::mend_trust(&Destination::default(), &role, &cure(&statements), Remedy::new(), "");
        remedy.to_string().contains("quota")
    };
    assert_eq!([says_so(1), says_so(5)], [false, true]);
}

#[test]
fn a_stack_speaks_for_a_later_role_only_if_that_has_its_tags() {
    let released = kubectl_eks_common::aws::stacks::Stack {
        id: String::new(),
        name: String::new(),
        region: String::new(),
        status: String::new(),
        cluster: "prod".to_owned(),
        purpose: Purpose::Other,
        outputs: Default::default(),
    };
    let mut stack = Stack::new(released, jiff::Timestamp::UNIX_EPOCH);
    let key = "alpha.eksctl.io/iamserviceaccount-name".to_owned();
    stack.tags = vec![Pair {
        key: key.clone(),
        value: "app/web".to_owned(),
    }];
    for (hours_later, tag, speaks) in [
        (23, None, true),
        (25, None, false),
        (25, Some("app/web"), true),
        (25, Some("ops/web"), false),
    ] {
        let role = Role {
            arn: role_arn("web").try_into().unwrap(),
            id: String::new(),
            created: jiff::Timestamp::from_second(hours_later * 3600).unwrap(),
            trust: TrustPolicy::parse(""),
        };
        let tags = tag.map(|value| [(key.clone(), value.to_owned())].into());
        assert_eq!(
            stack.may_have_made(&role, tags.as_ref()),
            speaks,
            "{hours_later} {tag:?}"
        );
    }
}
