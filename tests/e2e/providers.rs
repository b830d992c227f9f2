//! What deleted clusters leave: OIDC providers and stacks.

use lab::aws::xml;
use lab::{ACCOUNT, DEAD, KOPS, PROD, REGION, World, policy, trusts};
use serde_json::{Value, json};

use crate::mishaps::{Mishap, run_with};
use crate::{ROOT, paste_remedy, run, transcript, world};

pub const DELETE: &str =
    "kubectl irsa orphans --all-clusters --delete --providers --unused-for 0 --approve --backup-dir backups";
pub const UNDO: &str = "kubectl irsa orphans --undo backups/*.provider --approve";
const BLUE: [(&str, &str); 1] = [("alpha.eksctl.io/cluster-name", "blue")];

/// Its audiences and tags. `None` if it is gone.
pub fn provider(w: &World, issuer: &str) -> Option<Value> {
    let arn = format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}");
    let reply = w
        .aws
        .try_call(
            REGION,
            "iam:GetOpenIDConnectProvider",
            &[("OpenIDConnectProviderArn", &arn)],
        )
        .ok()?;
    let audiences = xml(xml(&reply, "ClientIDList")[0], "member");
    Some(json!([audiences, xml(&reply, "Key"), xml(&reply, "Value")]))
}

#[test]
fn only_a_provider_that_is_gone_and_untrusted_is_deleted_and_it_comes_back_whole() {
    let w = world();
    let (still_trusted, github) = (DEAD.replace('3', "4"), "token.actions.githubusercontent.com");
    w.provider(DEAD, &BLUE);
    [&still_trusted, KOPS, github]
        .iter()
        .for_each(|issuer| w.provider(issuer, &[]));
    w.role("kept", &[trusts("old/kept", &still_trusted)], &[]);
    w.role("on-kops", &[trusts("old/kops", KOPS)], &[]);
    let before = provider(&w, DEAD);

    lab::assert_snapshot!(transcript(
        &w,
        &[
            "kubectl irsa orphans --all-clusters",
            &format!("{DELETE} --exclude kept")
        ]
    ));
    assert_eq!(
        [DEAD, PROD, &still_trusted, KOPS, github].map(|it| provider(&w, it).is_some()),
        [false, true, true, true, true]
    );
    for _ in 0..2 {
        assert_eq!((run(&w, UNDO).status, &provider(&w, DEAD)), (0, &before));
    }
}

#[test]
fn a_provider_comes_back_from_a_pipe() {
    let w = world();
    w.provider(DEAD, &BLUE);
    let before = provider(&w, DEAD);
    for source in ["- < backups/*.provider", "<(cat backups/*.provider)"] {
        run(&w, &format!("rm -rf backups; {DELETE}"));
        assert_eq!(provider(&w, DEAD), None);
        let undone = run(&w, &format!("kubectl irsa orphans --approve --undo {source}"));
        assert_eq!((undone.status, &provider(&w, DEAD)), (0, &before), "{undone}");
    }
}

#[test]
fn a_provider_is_kept_on_any_doubt() {
    let w = world();
    w.provider(DEAD, &BLUE);
    let spared = run(&w, &format!("{DELETE} --exclude https://{DEAD}"));
    assert!(
        spared.aws_writes().is_empty() && !spared.stderr.contains("spares nothing"),
        "{spared}"
    );
    for limit in ["--unused-for 30d", "--max-deletions 0"] {
        assert_eq!(run(&w, &format!("{DELETE} {limit}")).aws_writes(), [""; 0], "{limit}");
    }
    for step in [("eks:ListClusters", 0), ("iam:ListRoles", 0), ("iam:ListRoles", 1)] {
        let report = run_with(&w, DELETE, (step.0.to_owned(), step.1), Mishap::Refused);
        assert!(report.status != 0 && provider(&w, DEAD).is_some(), "{report}");
    }

    let (aws, trust) = (w.aws, policy(&[trusts("app/new", DEAD)]).to_string());
    w.aws.tap().before(move |call| {
        if call.action == "iam:ListRoles" && call.earlier_alike == 1 {
            aws.call(
                "iam:CreateRole",
                &[("RoleName", "new"), ("AssumeRolePolicyDocument", &trust)],
            );
        }
        None
    });
    let report = run(&w, DELETE);
    assert!(report.status == 1 && provider(&w, DEAD).is_some(), "{report}");
}

#[test]
fn a_mishap_at_the_deletion_is_reported_as_it_ended() {
    let w = world();
    w.provider(DEAD, &BLUE);
    let (before, step) = (provider(&w, DEAD), ("iam:DeleteOpenIDConnectProvider".to_owned(), 0));
    for mishap in Mishap::all_at(&step) {
        let report = run_with(&w, DELETE, step.clone(), *mishap);
        assert_eq!(report.status == 0, provider(&w, DEAD).is_none(), "{mishap:?}: {report}");
        assert_eq!(
            (run(&w, UNDO).status, provider(&w, DEAD)),
            (0, before.clone()),
            "{mishap:?}"
        );
    }
}

#[test]
fn the_first_format_of_a_provider_backup_still_opens() {
    let w = world();
    w.file(
        "backups/old.provider",
        std::fs::read(format!("{ROOT}/tests/fixtures/provider-backup-v1.json")).unwrap(),
    );
    assert_eq!(run(&w, UNDO).status, 0);
    assert_eq!(
        provider(&w, DEAD),
        Some(json!([["sts.amazonaws.com"], [BLUE[0].0], ["blue"]]))
    );
}

#[test]
fn leftover_stacks_are_listed_and_only_their_remedy_deletes_them() {
    let w = world();
    let template = json!({"Resources": {"Nothing": {"Type": "AWS::EKS::Nodegroup", "Properties": {}}}});
    w.any_stack(REGION, "eksctl-blue-nodegroup-web", &template, &BLUE);
    for name in ["eksctl-prod-addon-vpc-cni", "eksctl-prod-cluster"] {
        w.any_stack(REGION, name, &template, &[(BLUE[0].0, "prod")]);
    }
    w.aws.overlay(|it| {
        _ = it
            .status
            .insert("eksctl-prod-addon-vpc-cni".to_owned(), "ROLLBACK_COMPLETE")
    });
    let names = |command: &str| {
        let report = run(&w, &format!("kubectl irsa orphans -o json {command}"));
        assert!(report.status == 0 && report.aws_writes().is_empty(), "{report}");
        let stacks = report.json()["leftoverStacks"].as_array().cloned().unwrap();
        (
            stacks
                .iter()
                .map(|it| it["name"].as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" "),
            report,
        )
    };
    assert_eq!(
        names("--all-clusters --delete --approve").0,
        "eksctl-blue-nodegroup-web eksctl-prod-addon-vpc-cni"
    );

    let (failed, report) = names("");
    assert_eq!(failed, "eksctl-prod-addon-vpc-cni");
    paste_remedy(
        &w,
        report.json()["leftoverStacks"][0]["remedy"].as_str().unwrap(),
        &report,
    );
    assert_eq!(names("").0, "");
}
