//! The whole matrix of mode, ARN form, entry and rows, then each other finding.

mod scene;

use common::inventory::{self as iam, AccessEntry, AccessPolicy, EksGroup, HealthIssue, Listing};
use common::observed::{self, Failure, Observed};
use common::output::text::code;
use common::trust::TrustPolicy;
use jiff::Timestamp;

use self::scene::*;
use super::*;
use crate::aws_auth::{AwsAuth, Row};
use crate::declared::DeclaredGroup;
use crate::nodes::{Kind, Mode};
use common::finding::Location;

type Case = (&'static str, fn(&mut Scene));

const MODES: [Mode; 3] = [Mode::Api, Mode::ApiAndConfigMap, Mode::ConfigMap];

fn check(cases: &[Case]) {
    for (index, (expected, edit)) in cases.iter().enumerate() {
        let mut scene = Scene::new(Mode::ApiAndConfigMap, arn("eks/node"));
        edit(&mut scene);
        assert_eq!(scene.findings(), *expected, "case {index}");
    }
}

#[test]
fn the_matrix() {
    for full in [
        "arn:aws:iam::1:role/eks/node",
        "arn:aws-cn:iam::1:role/a/b/c/Node",
        "arn:aws-us-gov:iam::1:role/role/node",
    ] {
        let full = RoleArn::parse(full).unwrap();
        let (bare, other) = (
            full.without_path(),
            RoleArn::parse(&full.to_string().replace(full.path(), "/other/")).unwrap(),
        );
        // By mode: API, both, CONFIG_MAP.
        let paths = [
            (&full, ["", "", ""]),
            (&bare, ["path-stripped", "path-stripped?", "path-stripped?"]),
            (&other, ["path-mismatch"; 3]),
        ];
        let mappings = [
            (false, vec![], ["not-mapped", "not-mapped", "not-mapped"]),
            (false, vec![bare.clone()], ["not-mapped", "", ""]),
            (
                false,
                vec![full.clone()],
                ["not-mapped", "aws-auth-has-path", "aws-auth-has-path"],
            ),
            (false, vec![bare.clone(), full.clone()], ["not-mapped", "", ""]),
            (true, vec![], ["", "", "not-mapped"]),
            (true, vec![bare.clone()], ["", "", ""]),
            (true, vec![full.clone()], ["", "", "aws-auth-has-path"]),
            (true, vec![full.clone(), bare.clone()], ["", "", ""]),
        ];
        for (column, mode) in MODES.into_iter().enumerate() {
            for ((role, path), (entry, rows, mapping)) in paths
                .iter()
                .flat_map(|path| mappings.iter().map(move |mapping| (path, mapping)))
            {
                let mut scene = Scene::new(mode, full.clone());
                scene.group_with(Kind::Managed, (*role).clone());
                // What a mode does not use is not read.
                if *entry && mode != Mode::ConfigMap {
                    scene.entry("EC2_LINUX");
                }
                if mode != Mode::Api {
                    scene.rows(rows, "system:nodes");
                }
                let expected = format!("{} {}", path[column], mapping[column]);
                assert_eq!(
                    scene.findings(),
                    expected.trim(),
                    "{mode:?}, {role}, entry {entry}, {rows:?}"
                );
            }
        }
    }
}

#[test]
fn live_groups() {
    check(&[
        ("path-stripped", |s| {
            s.group(Kind::Managed, "node").entry("EC2_LINUX").details().is_degraded = true
        }),
        ("health-issue?", |s| {
            s.healthy().details().issues = vec![HealthIssue::new("New", "")]
        }),
        ("", |s| _ = s.group(Kind::SelfManaged, "node").entry("EC2_LINUX")),
        ("path-stripped~", |s| {
            _ = s.group(Kind::Fargate, "node").entry("FARGATE_LINUX")
        }),
        ("path-stripped~@", |s| _ = s.file(Kind::Fargate, "node")),
        ("", |s| _ = s.group(Kind::AutoMode, "eks/node").entry("EC2")),
        ("role-missing access-entry-orphaned?", |s| {
            _ = s.healthy().iam(Observed::Absent)
        }),
        ("access-entry-type", |s| {
            _ = s.healthy().entry("STANDARD").rows(&[arn("node")], "system:nodes")
        }),
        ("access-entry-type", |s| _ = s.healthy().entry("FARGATE_LINUX")),
        ("access-entry-type", |s| s.healthy().details().is_windows = true),
        ("", |s| _ = s.healthy().entry("A_TYPE_OF_THE_FUTURE")),
        ("access-entry-stale", |s| {
            s.healthy().entry_of("EC2_LINUX", Timestamp::MIN);
        }),
    ]);
}

#[test]
fn the_file() {
    check(&[
        ("will-be-stripped?@", |s| _ = s.file(Kind::Managed, "eks/node")),
        ("will-be-stripped@", |s| {
            s.mode(Mode::Api).file(Kind::Managed, "eks/node").seen.roles.clear()
        }),
        ("path-mismatch@ will-be-stripped?@", |s| {
            _ = s.file(Kind::Managed, "k8s/node")
        }),
        ("path-mismatch@", |s| _ = s.file(Kind::Managed, "node")),
        ("role-missing@", |s| {
            _ = s.file(Kind::Managed, "node").iam(Observed::Absent)
        }),
        ("", |s| _ = s.healthy().file(Kind::Managed, "eks/node")),
        ("path-stripped?@", |s| {
            _ = s
                .group(Kind::Managed, "node")
                .entry("EC2_LINUX")
                .file(Kind::Managed, "eks/node")
        }),
        ("path-stripped?@", |s| {
            _ = s
                .group(Kind::Managed, "node")
                .entry("EC2_LINUX")
                .file(Kind::Managed, "node")
        }),
        ("", |s| _ = s.file(Kind::SelfManaged, "eks/node")),
        ("", |s| _ = s.mode(Mode::ConfigMap).file(Kind::Fargate, "eks/node")),
        ("path-mismatch@", |s| _ = s.file(Kind::AutoMode, "k8s/node")),
        ("path-mismatch@", |s| _ = s.file(Kind::SelfManaged, "node")),
        ("aws-auth-has-path@", |s| {
            _ = s.mode(Mode::ConfigMap).file(Kind::SelfManaged, "eks/node")
        }),
        ("", |s| {
            _ = s
                .mode(Mode::ConfigMap)
                .file(Kind::SelfManaged, "eks/node")
                .rows(&[arn("node")], "system:nodes")
        }),
        ("", |s| _ = s.mode(Mode::ConfigMap).file(Kind::SelfManaged, "node")),
    ]);
}

#[test]
fn entries_and_rows_without_a_group() {
    check(&[
        ("access-entry-orphaned?", |s| {
            _ = s.entry("EC2_LINUX").iam(Observed::Absent)
        }),
        ("", |s| _ = s.entry("STANDARD").iam(Observed::Absent)),
        ("aws-auth-has-path", |s| _ = s.rows(&[arn("eks/node")], "system:nodes")),
        ("aws-auth-has-path?", |s| {
            _ = s.rows(&[arn("eks/node")], "system:masters")
        }),
        ("", |s| {
            _ = s.rows(&[arn("eks/node")], "system:masters").entry("STANDARD")
        }),
        ("access-entry-type", |s| {
            _ = s.rows(&[arn("node")], "system:nodes").entry("STANDARD")
        }),
        ("role-missing", |s| {
            _ = s.rows(&[arn("node")], "system:nodes").iam(Observed::Absent)
        }),
    ]);
    let mut scene = Scene::new(Mode::ApiAndConfigMap, arn("eks/node"));
    scene
        .healthy()
        .rows(&[arn("node"), arn("karpenter"), arn("x/karpenter")], "system:nodes");
    let items: Vec<_> = decide(&scene.request, &[scene.seen])
        .unwrap()
        .items
        .iter()
        .map(|item| format!("{} {}", code(&item.kind), item.name))
        .collect();
    assert_eq!(items, ["managed web", "aws-auth karpenter"]);
}

#[test]
fn what_was_not_read_is_no_finding() {
    check(&[
        ("", |s| {
            s.group(Kind::Managed, "eks/node").seen.entries = Listing::Unreadable(denied())
        }),
        ("", |s| {
            s.group(Kind::Managed, "eks/node").seen.aws_auth = Listing::Unreadable(denied())
        }),
        ("", |s| {
            s.rows(&[arn("eks/node")], "system:nodes").seen.entries = Listing::Unreadable(denied())
        }),
        ("", |s| {
            _ = s
                .group(Kind::Managed, "node")
                .entry("EC2_LINUX")
                .iam(Observed::Unreadable(denied()))
        }),
        ("", |s| {
            s.healthy()
                .file(Kind::Managed, "eks/node")
                .seen
                .auto_mode
                .as_mut()
                .unwrap()
                .details = Listing::Unreadable(denied())
        }),
        ("", |s| {
            s.file(Kind::SelfManaged, "node").seen.self_managed = Listing::Unreadable(denied())
        }),
        ("", |s| {
            s.mode(Mode::ConfigMap)
                .file(Kind::SelfManaged, "eks/node")
                .seen
                .aws_auth = Listing::Unreadable(denied())
        }),
        ("aws-auth-invalid", |s| {
            s.group(Kind::Managed, "eks/node").seen.aws_auth = Listing::Whole(AwsAuth {
                invalid: Some(String::new()),
                ..AwsAuth::default()
            })
        }),
    ]);
}

#[test]
fn a_new_entry_keeps_a_type_that_serves() {
    let mut scene = Scene::new(Mode::Api, arn("eks/node"));
    scene.healthy().entry("EC2_WINDOWS");
    assert_eq!(
        decide(&scene.request, &[scene.seen]).unwrap().items[0].sort,
        Sort::Windows
    );
}

#[test]
fn each_sort_of_node_needs_its_own_mapping() {
    check(&[
        ("", |s| _ = s.by_rows(Kind::Managed)),
        ("aws-auth-groups", |s| {
            _ = s.by_rows(Kind::Managed).last_row().groups.pop()
        }),
        ("aws-auth-groups", |s| {
            s.by_rows(Kind::Karpenter).last_row().username = Some("builder".to_owned())
        }),
        ("aws-auth-groups", |s| {
            s.by_rows(Kind::Managed).details().is_windows = true
        }),
        ("aws-auth-groups", |s| _ = s.by_rows(Kind::Fargate)),
        ("", |s| _ = s.by_rows(Kind::Fargate).entry("FARGATE_LINUX")),
        ("not-mapped", |s| _ = s.by_rows(Kind::NodeClass)),
        ("", |s| _ = s.group(Kind::Karpenter, "node").entry("EC2_LINUX")),
        ("role-shared role-shared", |s| {
            _ = s.healthy().beside(Kind::Fargate, false)
        }),
        ("role-shared role-shared", |s| {
            _ = s.by_rows(Kind::Managed).beside(Kind::Fargate, false)
        }),
        ("role-shared@", |s| _ = s.healthy().file(Kind::Fargate, "eks/node")),
        ("", |s| {
            _ = s.healthy().entry("EC2_WINDOWS").beside(Kind::Karpenter, true)
        }),
        ("access-policy-missing", |s| {
            s.entry("EC2").policies(Listing::Whole(Vec::new()))
        }),
        ("", |s| s.entry("EC2").policies(Listing::Unreadable(denied()))),
        ("", |s| {
            s.entry("EC2")
                .policies(Listing::Whole(vec![AccessPolicy::for_auto_mode("aws")]))
        }),
    ]);
}

#[test]
fn a_role_must_trust_what_starts_its_nodes() {
    fn service(name: &str) -> serde_json::Value {
        serde_json::json!({"Effect": "Allow", "Principal": {"Service": [name]}, "Action": "sts:AssumeRole"})
    }
    fn fargate(scene: &mut Scene, source: &str) {
        let mut statement = service("eks-fargate-pods.amazonaws.com");
        statement["Condition"] = serde_json::json!({"ArnLike": {"aws:SourceArn": format!("arn:aws:eks:{source}")}});
        scene.seen.cluster = Some(iam::EksName::new("prod", "us-west-2"));
        scene
            .group(Kind::Fargate, "eks/node")
            .entry("FARGATE_LINUX")
            .trusting(statement);
    }
    check(&[
        ("", |s| _ = s.healthy().trusting(lab::trusts_ec2())),
        ("role-untrusted", |s| {
            _ = s.healthy().trusting(lab::trusts_pod_identity())
        }),
        ("role-untrusted", |s| {
            _ = s.entry("HYBRID_LINUX").trusting(lab::trusts_ec2())
        }),
        ("", |s| {
            _ = s.entry("HYBRID_LINUX").trusting(service("rolesanywhere.amazonaws.com"))
        }),
        ("", |s| {
            _ = s
                .rows(&[arn("node")], "system:masters")
                .trusting(lab::trusts_pod_identity())
        }),
        ("", |s| fargate(s, "us-west-2:1:fargateprofile/prod/*")),
        ("", |s| fargate(s, "*:1:fargateprofile/*")),
        ("", |s| fargate(s, "us-west-2:1:fargateprofile/prod/web/*")),
        ("role-untrusted", |s| fargate(s, "us-west-2:1:fargateprofile/staging/*")),
    ]);
}

#[test]
fn nodes_that_are_named_by_instance_id() {
    const BY_ID: &str = "i-0123456789abcdef0";
    fn by_session_name(scene: &mut Scene) {
        scene.by_rows(Kind::Managed).last_row().username = Some(Sort::NamedById.username().to_owned());
    }
    check(&[
        ("", |s| {
            s.healthy()
                .entry("EC2")
                .node(BY_ID)
                .policies(Listing::Whole(Vec::new()))
        }),
        ("", |s| by_session_name(s.node(BY_ID))),
        ("", |s| {
            _ = s.healthy().node("i-0123456789abcdef0.us-west-2.compute.internal")
        }),
        ("", |s| {
            _ = s.healthy().entry("EC2").node(BY_ID).beside(Kind::NodeClass, false)
        }),
        ("access-entry-type", |s| {
            _ = s.healthy().entry("EC2").node("ip-10-0-0-1.ec2.internal")
        }),
        ("aws-auth-groups", |s| {
            by_session_name(s.node("ip-10-0-0-1.ec2.internal"))
        }),
    ]);
    for (node, is_in_doubt) in [(None, true), (Some("ip-10-0-0-1.ec2.internal"), false)] {
        let mut scene = Scene::new(Mode::Api, arn("eks/node"));
        scene.healthy().entry("EC2");
        node.into_iter().for_each(|name| _ = scene.node(name));
        let items = decide(&scene.request, &[scene.seen]).unwrap().items;
        assert_eq!(items[0].may_be_named_by_id, is_in_doubt);
    }
}

#[test]
fn rows_before_and_after_the_switch_to_entries() {
    fn admin(scene: &mut Scene) -> &mut Scene {
        scene.rows(&[arn("node")], "system:masters")
    }
    check(&[
        ("", |s| _ = admin(s)),
        ("needs-entry", |s| _ = admin(s).before_the_switch()),
        ("needs-entry", |s| {
            _ = s.rows(&[arn("node")], "system:nodes").before_the_switch()
        }),
        ("not-mapped", |s| _ = s.by_rows(Kind::Managed).before_the_switch()),
        ("aws-auth-has-path~", |s| {
            _ = s.rows(&[arn("eks/node")], "system:masters").before_the_switch()
        }),
        ("row-role-missing~", |s| _ = admin(s).iam(Observed::Absent)),
        ("row-role-missing?", |s| {
            _ = admin(s).iam(Observed::Absent).before_the_switch()
        }),
        ("role-missing", |s| {
            _ = s
                .rows(&[arn("node")], "system:nodes")
                .iam(Observed::Absent)
                .before_the_switch()
        }),
        ("entry-hides-row~", |s| {
            _ = admin(s).entry("STANDARD").own_policies(Vec::new())
        }),
        ("entry-hides-row?", |s| {
            _ = admin(s).entry("EC2_LINUX").before_the_switch()
        }),
        ("", |s| {
            _ = admin(s)
                .entry("STANDARD")
                .own_policies(vec![AccessPolicy::for_administrators("aws")])
        }),
        ("", |s| {
            _ = s
                .rows(&[arn("node")], "system:nodes")
                .entry("EC2_LINUX")
                .before_the_switch()
        }),
        ("", |s| {
            admin(s).before_the_switch().seen.entries = Listing::Unreadable(denied())
        }),
        ("row-ignored~", |s| {
            let rows = std::mem::replace(
                &mut admin(s).mode(Mode::Api).seen.aws_auth,
                Listing::Whole(AwsAuth::default()),
            );
            s.seen.of_rows.0.unused = rows;
        }),
    ]);
}
