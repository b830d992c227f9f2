//! One role, on a cluster where `app/web` has it and `app/api` exists. The lab's evaluator is the judge.

use common::inventory::*;
use common::issuer::Issuer;
use common::observed::Kind;
use common::report::code;
use common::trust::TrustPolicy;
use lab::iam::admits;
use lab::{PROD, REGION, ROLE_ANNOTATION, policies, policy, role_arn, trusts};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

const EXISTING: [&str; 3] = ["app/api", "app/web", "ops/vault"];

fn observation(statements: &[Value]) -> Observation {
    let arn = RoleArn::parse(&role_arn("web")).unwrap();
    let mut home = AwsAccount::new(arn.account());
    let trust = TrustPolicy::parse(&policy(statements).to_string());
    home.roles = Listing::Whole(
        [(
            arn.key(),
            Role {
                arn,
                id: String::new(),
                created: Timestamp::UNIX_EPOCH,
                trust,
            },
        )]
        .into(),
    );
    let mut cluster = Cluster::new(ClusterIdentity::new(
        "prod",
        "prod",
        Issuer::parse(PROD),
        Some(EksName::new("prod", REGION)),
    ));
    let account = |name: &str| {
        let mut account = ServiceAccount::default();
        account
            .annotations
            .extend((name == "app/web").then(|| (ROLE_ANNOTATION.to_owned(), role_arn("web"))));
        (ServiceAccountName::parse(name).unwrap(), account)
    };
    cluster.service_accounts = Listing::Whole(EXISTING.map(account).into());
    cluster.namespaces = Listing::Whole(["app", "ops"].map(|it| (it.to_owned(), Namespace::default())).into());
    cluster.associations = Listing::Whole(Vec::new());
    Observation {
        readings: Readings::new(Inventory::new(home, Vec::new()), cluster),
        denials: BTreeMap::new(),
    }
}

fn item(seen: &Observation, namespace: Option<&str>) -> Option<Item> {
    let request = Request {
        namespace: namespace.map(str::to_owned),
        ..Request::default()
    };
    judge(&request, seen, Timestamp::now()).0.pop()
}

fn findings(seen: &Observation) -> String {
    let words = |it: &Finding| format!("{} {}", code(&it.severity), code(&it.problem.code()));
    item(seen, None)
        .unwrap()
        .findings
        .iter()
        .map(words)
        .collect::<Vec<_>>()
        .join(", ")
}

fn like(pattern: &str) -> Value {
    let mut statement = trusts(pattern, PROD);
    statement["Condition"] = json!({"StringLike": statement["Condition"]["StringEquals"]});
    statement
}

#[test]
fn each_statement_gets_the_first_code_that_fits() {
    let anyone = json!({"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"});
    let mut of_organization = anyone.clone();
    of_organization["Condition"] = json!({"StringEquals": {"aws:PrincipalOrgID": "o-1"}});
    for (statement, expected) in [
        (trusts("app/api", PROD), ""),
        (anyone, "error open-to-world"),
        (of_organization, ""),
        (like("*"), "warning open-to-cluster"),
        (like("*/vault"), "warning any-namespace"),
        (like("team-*/web"), "warning any-namespace"),
        (like("gone/*"), "warning any-namespace"),
        (trusts("gone/web", PROD), "warning claimable"),
        (trusts("app/gone", PROD), "note claimable"),
        (like("app/*"), "note whole-namespace"),
        (trusts("app/*", PROD), ""),
    ] {
        assert_eq!(
            findings(&observation(&[trusts("app/web", PROD), statement.clone()])),
            expected,
            "{statement}"
        );
    }
}

#[test]
fn what_could_not_be_read_makes_no_name_free_and_no_policy_narrow() {
    let denied = || Failure::new("x", Kind::Denied, "no");
    let mut seen = observation(&[trusts("gone/web", PROD), like("app/*")]);
    seen.readings.cluster.namespaces = Listing::Unreadable(denied());
    seen.readings.cluster.service_accounts = Listing::Unreadable(denied());
    assert_eq!(findings(&seen), "note whole-namespace");
    assert!(item(&seen, None).unwrap().narrowed.is_none() && !seen.gaps().is_empty());
}

proptest! {
    #![proptest_config(lab::seeded(150))]

    #[test]
    fn the_answers_are_those_of_the_evaluator(statements in policies::statements()) {
        let (seen, before) = (observation(&statements), policy(&statements));
        let admitted: Vec<_> = policies::names().filter(|name| admits(&before, PROD, name)).collect();
        for namespace in policies::NAMESPACES {
            let is_open = admitted.iter().any(|name| name.starts_with(&format!("{namespace}/")));
            prop_assert_eq!(item(&seen, Some(namespace)).is_some(), is_open, "{}", namespace);
        }
        let Some(item) = item(&seen, None) else { return Ok(()) };
        let listed: Vec<_> = item.service_accounts.iter().map(ToString::to_string).collect();
        prop_assert_eq!(listed, EXISTING.into_iter().filter(|name| admits(&before, PROD, name)).collect::<Vec<_>>());
        if let Some(after) = &item.narrowed {
            prop_assert_eq!(admits(after, PROD, "app/web"), admits(&before, PROD, "app/web"));
            for name in policies::names() {
                prop_assert!(!admits(after, PROD, &name) || admitted.contains(&name), "{}", name);
                prop_assert_eq!(admits(after, lab::DEAD, &name), admits(&before, lab::DEAD, &name));
            }
        }
    }
}
