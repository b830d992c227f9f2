//! The choice of cluster, for a context whose server has `PROD`'s issuer.

use common::connect::Guard;
use common::inventory::EksCluster;
use common::issuer::Issuer;
use lab::{PROD, REGION, STAGING};

use super::*;

fn cluster(name: &str, issuer: &str) -> EksCluster {
    EksCluster {
        name: name.to_owned(),
        region: REGION.to_owned(),
        endpoint: None,
        issuer: Issuer::parse(issuer),
        authentication_mode: None,
        auto_mode_role: None,
    }
}

fn denied() -> Failure {
    Failure::new("x", Kind::Denied, "no")
}

/// What it comes to as the only cluster, and as one of many that claims no account.
fn outcomes(named: impl Fn() -> Named, in_region: &[EksCluster]) -> [String; 2] {
    let account = &Account {
        partition: "aws".to_owned(),
        id: "1".to_owned(),
    };
    [true, false].map(|is_only_cluster| {
        let expectation = Expectation {
            account,
            is_only_cluster,
            is_named_by_flag: false,
            claim: Claim::None,
        };
        let identified = rules::by_name(&expectation, &named()).transpose().unwrap_or_else(|| {
            rules::by_issuer(
                &expectation,
                named(),
                Issuer::parse(PROD).unwrap(),
                &Listing::Whole(in_region.to_vec()),
            )
        });
        match identified {
            Ok(Identified::Cluster { doubt: Some(_), .. }) => "in doubt".to_owned(),
            Ok(Identified::Cluster { eks, .. }) => eks.map_or("another account's".to_owned(), |eks| eks.name),
            Ok(other) => format!("{other:?}"),
            Err(_) => "refused".to_owned(),
        }
    })
}

#[test]
fn the_issuer_decides_and_the_name_only_leads_to_it() {
    let other = || Guard::OtherCluster(Error::new("no"));
    let (prod, staging) = (cluster("prod", PROD), cluster("staging", STAGING));
    assert_eq!(
        outcomes(|| Named::Described(Guard::SameCluster, prod.clone().into()), &[]),
        ["prod", "prod"]
    );
    assert_eq!(
        outcomes(
            || Named::Described(Guard::Unchecked(denied()), prod.clone().into()),
            &[]
        ),
        ["in doubt"; 2]
    );
    assert_eq!(outcomes(|| Named::Unreadable(denied()), &[]), ["in doubt"; 2]);
    assert_eq!(
        outcomes(|| Named::Missing(EksName::new("a", REGION)), &[]),
        ["refused", "another account's"]
    );
    assert_eq!(outcomes(|| Named::NotLookedUp, &[]), ["refused", "another account's"]);
    let both = [staging.clone(), prod];
    assert_eq!(outcomes(|| Named::NotLookedUp, &both), ["prod", "prod"]);
    assert_eq!(
        outcomes(|| Named::Described(other(), staging.clone().into()), &both),
        ["refused", "prod"]
    );
}

#[test]
fn a_cluster_without_an_issuer_could_have_any() {
    assert_eq!(
        outcomes(|| Named::Described(Guard::SameCluster, cluster("prod", "").into()), &[]),
        ["prod", "prod"]
    );
    assert_eq!(outcomes(|| Named::NotLookedUp, &[cluster("prod", "")]), ["in doubt"; 2]);
}
