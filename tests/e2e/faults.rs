//! Each fault ends in the right answer or an honest gap.

use lab::cluster::Cluster;
use lab::faults::Fault;
use lab::{Fleet, PROD, REGION, Run, World, stack_name, trusts};

use crate::{checked, run, world};

/// `app-web` is in use, and `gone-0` and so on are orphans.
fn with_orphans(count: usize) -> World {
    let w = world();
    w.prod.service_account("app/web", Some(&w.stack("app/web")));
    (0..count).for_each(|index| _ = w.stack(&format!("gone/{index}")));
    w
}

fn orphans(w: &World, flags: &str) -> (i32, usize) {
    let report = run(w, &format!("kubectl irsa orphans -o name {flags}"));
    (report.status, report.stdout.lines().count())
}

fn count(run: &Run, action: &str) -> usize {
    run.aws_calls
        .iter()
        .chain(&run.kube_calls)
        .filter(|call| *call == action)
        .count()
}

#[test]
fn sustained_throttling_slows_the_run_and_loses_nothing() {
    let w = with_orphans(50);
    w.aws.behaviour().rate_limit = Some(10.0);
    let report = run(&w, "kubectl irsa orphans -o name");
    assert_eq!((report.status, report.stdout.lines().count()), (1, 50));
    assert!(count(&report, "iam:GetRole") <= 90, "{}", count(&report, "iam:GetRole"));
}

#[test]
fn server_errors_and_cut_connections_are_retried() {
    let w = with_orphans(1);
    let flaky = |call: &lab::faults::Call| match call.earlier_alike {
        0 => Some(Fault::Reply(503, "<html>upstream is down</html>".to_owned())),
        1 => Some(Fault::Cut),
        _ => None,
    };
    w.aws.tap().before(flaky);
    w.prod.tap.before(flaky);
    assert_eq!(orphans(&w, ""), (1, 1));
}

#[test]
fn a_write_whose_answer_is_lost_is_not_made_twice() {
    let w = world();
    let role = w.stack("default/web");
    w.prod
        .tap
        .before(|call| (call.action == "create serviceaccounts" && call.earlier_alike == 0).then_some(Fault::CutAfter));
    let repair = run(&w, "kubectl irsa restore --approve -o json");
    assert_eq!((repair.status, w.prod.role_of("default/web")), (0, Some(role)));
    assert_eq!(repair.items(&["status", "result"]), ["missing applied"]);

    w.stack("default/api");
    w.prod.service_account("default/api", None);
    w.prod
        .tap
        .before(|call| match (call.action.as_str(), call.earlier_alike) {
            ("patch serviceaccounts", 0) => Some(Fault::CutAfter),
            ("patch serviceaccounts", _) => Some(Fault::Deny),
            _ => None,
        });
    let repair = run(&w, "kubectl irsa restore --name api --approve -o json");
    assert_eq!(
        (repair.status, repair.items(&["result"])),
        (0, vec!["applied".to_owned()])
    );
}

#[test]
fn a_service_that_never_answers_is_given_up_on() {
    let w = with_orphans(40);
    w.aws
        .tap()
        .before(|call| (call.action == "iam:GetRole").then_some(Fault::Hang));
    let report = run(&w, "kubectl irsa orphans -o name --request-timeout 3s");
    assert_eq!((report.status, report.stdout.as_str()), (3, ""));
    assert!(
        count(&report, "iam:GetRole") < 20,
        "those in line must not each wait their turn to time out"
    );
}

#[test]
fn credentials_that_expire_mid_run_are_an_error_or_a_gap() {
    let w = with_orphans(1);
    for (action, status) in [
        ("iam:ListRoles", 2),
        ("cloudformation:DescribeStacks", 2),
        ("iam:GetRole", 3),
        ("eks:ListAddons", 3),
    ] {
        w.aws.tap().before(move |call| {
            (call.action == action).then(|| Fault::Refuse(403, "ExpiredToken", "expired".to_owned()))
        });
        assert_eq!(orphans(&w, "--delete --approve"), (status, 0), "{action}");
    }
}

#[test]
fn a_reply_that_is_not_the_services_is_never_absence() {
    let w = with_orphans(1);
    for (action, status) in [
        ("eks:ListAddons", 404),
        ("iam:GetRole", 404),
        ("iam:GetRole", 200),
        ("list pods", 404),
        ("list pods", 200),
    ] {
        let proxy = move |call: &lab::faults::Call| {
            (call.action == action).then(|| Fault::Reply(status, "<html>Sign in</html>".to_owned()))
        };
        w.aws.tap().before(proxy);
        w.prod.tap.before(proxy);
        assert_eq!(orphans(&w, ""), (3, 0), "{action} {status}");
    }
}

#[test]
fn short_and_empty_pages_are_followed() {
    let w = with_orphans(3);
    w.aws.overlay(|it| it.roles_a_page = Some(1));
    w.association("app/x", &lab::role_arn("gone-0"));
    w.aws.tap().before(|call| {
        let empty = match call.action.as_str() {
            "iam:ListRoles" => "<ListRolesResponse><ListRolesResult><Roles/><IsTruncated>true</IsTruncated><Marker>start</Marker></ListRolesResult></ListRolesResponse>",
            "cloudformation:DescribeStacks" => "<DescribeStacksResponse><DescribeStacksResult><Stacks/><NextToken>start</NextToken></DescribeStacksResult></DescribeStacksResponse>",
            "eks:ListPodIdentityAssociations" => r#"{"associations": [], "nextToken": "start"}"#,
            _ => return None,
        };
        (call.earlier_alike == 0).then(|| Fault::Reply(200, empty.to_owned()))
    });
    assert_eq!(orphans(&w, ""), (1, 2));
}

#[test]
fn the_next_page_is_asked_for_before_this_one_is_checked() {
    let w = with_orphans(3);
    w.aws.overlay(|it| it.roles_a_page = Some(1));
    let is_first_page = |call: &lab::faults::Call| !call.parameters.contains_key("Marker");
    let cut = || Fault::Edit(Box::new(|body| body[..body.rfind('<').unwrap()].to_owned()));
    let (seen, pages) = std::sync::mpsc::channel();
    w.aws.tap().before(move |call| {
        let is_listing = call.action == "iam:ListRoles" && seen.send(is_first_page(call)).is_ok();
        (is_listing && is_first_page(call)).then(cut)
    });
    // The first page never comes whole, so the second counts for nothing.
    assert_eq!(orphans(&w, ""), (2, 0));
    assert_eq!(pages.try_iter().filter(|is_first| !is_first).count(), 1);

    w.aws
        .tap()
        .before(move |call| (call.action == "iam:ListRoles" && call.earlier_alike == 0).then(cut));
    assert_eq!(orphans(&w, ""), (1, 3));
    w.aws
        .tap()
        .before(move |call| (call.action == "iam:ListRoles" && !is_first_page(call)).then_some(Fault::Deny));
    assert_eq!(orphans(&w, ""), (2, 0));
}

#[test]
fn an_expired_continue_token_starts_the_listing_again() {
    let w = with_orphans(1);
    w.prod.namespace("many");
    Fleet::each(500, |index| {
        _ = w.prod.create(
            "pods",
            &format!("many/pod-{index}"),
            Cluster::pod_template("many/default", None),
        )
    });
    w.prod.create(
        "pods",
        "zoo/last",
        Cluster::pod_template("zoo/default", Some(&lab::role_arn("gone-0"))),
    );
    for (expirations, status) in [(1, 0), (9, 3)] {
        w.prod.tap.before(move |call| {
            let expired = call.parameters.contains_key("continue") && call.earlier_alike < 2 * expirations;
            expired.then(|| Fault::Refuse(410, "Expired", "the token is too old".to_owned()))
        });
        assert_eq!(orphans(&w, ""), (status, 0));
    }
}

#[test]
fn a_stack_may_vanish_between_two_calls() {
    let w = with_orphans(2);
    let aws = w.aws;
    let remove = move |account: &str| {
        let name = stack_name(account);
        aws.call(
            "cloudformation:UpdateTerminationProtection",
            &[("StackName", &name), ("EnableTerminationProtection", "false")],
        );
        aws.try_call(REGION, "cloudformation:DeleteStack", &[("StackName", &name)])
            .unwrap();
    };
    aws.tap().before(move |call| match call.parameters.get("StackName") {
        None => (call.action == "cloudformation:DescribeStacks").then_some(Fault::Deny),
        Some(name) => (*name == stack_name("gone/0")).then(|| remove("gone/0")).and(None),
    });
    let plan = run(&w, "kubectl irsa restore -o json");
    assert_eq!(
        (plan.items(&["name"]), plan.json()["gaps"].to_string()),
        (vec!["web".to_owned(), "1".to_owned()], "[]".to_owned())
    );

    aws.tap().before(move |call| {
        (call.parameters.contains_key("StackName") && call.earlier_alike == 1)
            .then(|| remove("gone/1"))
            .and(None)
    });
    let deletion = run(&w, "kubectl irsa orphans --delete --approve -o json gone-1");
    assert_eq!(
        (deletion.items(&["result"]), deletion.aws_writes()),
        (vec!["skipped".to_owned()], vec![])
    );
}

#[test]
fn two_runs_at_once_do_the_work_once() {
    let w = world();
    let twice = |command: &str| {
        let (first, second) = (w.start(command), w.start(command));
        [checked(first.finish()), checked(second.finish())]
    };
    let roles: Vec<_> = (0..8).map(|index| w.stack(&format!("new/app-{index}"))).collect();
    assert_eq!(
        twice("kubectl irsa restore --create-namespace --approve").map(|run| run.status),
        [0, 0]
    );
    assert_eq!(
        (0..8)
            .filter_map(|index| w.prod.role_of(&format!("new/app-{index}")))
            .collect::<Vec<_>>(),
        roles
    );

    let names = ["a", "b", "c", "d"];
    let before = names.map(|name| (w.role(name, &[trusts("gone/web", PROD)], &[]), w.role_facts(name)).1);
    twice("kubectl irsa orphans --delete --approve --backup-dir backups a b c d");
    assert_eq!(names.map(|name| w.role_facts(name)), [None, None, None, None]);
    assert_eq!(
        run(
            &w,
            "for backup in backups/*.json; do kubectl irsa orphans --undo $backup --approve || exit; done"
        )
        .status,
        0
    );
    assert_eq!(names.map(|name| w.role_facts(name)), before);
}
