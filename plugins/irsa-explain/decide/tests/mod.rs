//! Each case is one change from a Deployment whose pod has its role.

mod scene;

use common::arn::RoleArn;
use common::diagnosis::{Focus, Readings};
use common::inventory::*;
use common::issuer::Issuer;
use common::observed::{Kind, Observed};
use common::report::code;
use common::select::{Selected, Target};
use common::service_account::ServiceAccountName;
use common::trust::TrustPolicy;
use lab::cluster::Cluster as Objects;
use lab::{PROD, REGION, ROLE_ANNOTATION, policy, role_arn, trusts, trusts_pod_identity};
use serde_json::{Value, json};

use self::scene::*;
use super::*;

#[test]
fn the_binding() {
    check(&[
        ("ok", |_| ()),
        ("error annotation-missing", |s| _ = s.without_role()),
        ("error annotation-missing", |s| _ = s.annotate("other", "")),
        ("", |s| _ = s.without_role().role("web", trusts("app/*", PROD))),
        ("ok ~annotation-missing", |s| {
            s.without_role().template["spec"]["volumes"] =
                Objects::injected_pod("a/b", Some(""))["spec"]["volumes"].take()
        }),
        ("error annotation-misspelt", |s| {
            s.without_role().template["metadata"]["annotations"] = json!({ROLE_ANNOTATION: role_arn("web")})
        }),
        ("error annotation-misspelt", |s| {
            _ = s.without_role().annotate("eks.amazonaws.com/roleArn", "web")
        }),
        ("", |s| {
            _ = s
                .without_role()
                .role("web", json!({}))
                .annotate("iam.amazonaws.com/role", "web")
        }),
        ("error role-removed", |s| {
            s.without_role()
                .annotate(ROLE_ANNOTATION, "")
                .seen
                .live_roles
                .insert(web(), role_arn("web"));
            (s.seen.readings.further.is_planned, s.request.files) = (true, Some(Default::default()));
        }),
        ("warning wrong-serviceaccount", |s| {
            as_target(s).without_role().role("web", trusts("app/unused", PROD));
            let mut unused = ServiceAccount::default();
            unused.annotations.insert(ROLE_ANNOTATION.to_owned(), role_arn("web"));
            let accounts = [
                (web(), ServiceAccount::default()),
                (ServiceAccountName::parse("app/unused").unwrap(), unused),
            ];
            s.seen.readings.cluster.service_accounts = Listing::Whole(accounts.into());
        }),
        ("ok ~addon-without-role", |s| {
            let readings = &mut s.without_role().role("web", json!({})).seen.readings;
            let (mut account, mut need) = (ServiceAccount::default(), AddonNeed::default());
            account
                .labels
                .insert("app.kubernetes.io/managed-by".to_owned(), "eks".to_owned());
            (need.service_account, need.policies) = ("web".to_owned(), vec![lab::POLICY.to_owned()]);
            readings.cluster.service_accounts = Listing::Whole([(web(), account)].into());
            readings.cluster.addons = Listing::Whole(vec![Addon::new("ebs", None)]);
            readings
                .further
                .addon_needs
                .0
                .insert("ebs".to_owned(), Observed::Present(vec![need]));
        }),
        ("error serviceaccount-missing", |s| {
            s.seen.readings.cluster.service_accounts = Listing::Whole(Default::default())
        }),
        ("ok", |s| {
            s.without_role().template = Objects::injected_pod("app/web", Some(&role_arn("web")))
        }),
        ("error role-missing", |s| {
            s.template = Objects::injected_pod("app/web", Some(&role_arn("gone")))
        }),
        ("unverified", |s| {
            s.variable(json!({"name": "AWS_CONTAINER_CREDENTIALS_FULL_URI", "value": "own"}))
        }),
    ]);
}

#[test]
fn text_that_is_no_role() {
    let good = role_arn("web");
    for text in [
        "web".to_owned(),
        " ".to_owned(),
        format!("{good} "),
        format!("\"{good}\""),
        good.replace("role/", "policy/"),
        good.replace("role/", "instance-profile/"),
        good.replace("::", ":::"),
        good.replace("123456789012", "${ACCOUNT}"),
        good.replace("123456789012", "ACCOUNT_ID"),
        role_arn("${team}/web"),
    ] {
        let mut scene = Scene::new();
        scene.annotate(ROLE_ANNOTATION, &text);
        assert_eq!(scene.outcome(), "error annotation-malformed", "{text}");
    }
}

#[test]
fn pod_identity() {
    check(&[
        ("ok", |s| _ = s.pod_identity()),
        ("ok ~both-mechanisms ~stale-role", |s| _ = s.associate(&["pods"])),
        ("error ~both-mechanisms stale-role", |s| {
            _ = s.associate(&["pods"]).role("web", trusts_pod_identity())
        }),
        ("error stale-role", |s| {
            s.pod_identity().seen.readings.cluster.associations = Listing::Whole(Vec::new())
        }),
        ("error agent-missing", |s| {
            s.pod_identity().seen.readings.further.has_agent_addon = Listing::Whole(false)
        }),
        ("error agent-unsupported", |s| {
            s.pod_identity().pod["metadata"]["labels"] = json!({"eks.amazonaws.com/fargate-profile": "p"})
        }),
        ("error agent-unsupported", |s| {
            s.pod_identity().template["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "windows"})
        }),
        ("error role-missing", |s| {
            _ = s.pod_identity().associate(&["pods", "gone"])
        }),
        ("error untrusted", |s| _ = s.pod_identity().associate(&["pods", "web"])),
        ("ok", |s| {
            let from_first = json!({"Effect": "Allow", "Principal": {"AWS": role_arn("pods")}, "Action": "sts:*"});
            s.pod_identity()
                .associate(&["pods", "target"])
                .role("target", from_first);
        }),
    ]);
}

#[test]
fn the_pods() {
    check(&[
        ("error not-injected", |s| s.pod = s.template.clone()),
        ("error stale-role", |s| {
            s.pod = Objects::injected_pod("app/web", Some(&role_arn("old")))
        }),
        ("error stale-role", |s| {
            s.pod["spec"]["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]["audience"] = json!("old")
        }),
        ("ok", |s| {
            s.pod["spec"]["containers"]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": "sidecar"}))
        }),
        ("error token-missing", |s| {
            s.pod["spec"]["volumes"].take();
            s.pod["spec"]["containers"][0]["volumeMounts"].take();
            s.pod = serde_json::from_str(&s.pod.to_string().replace("null", "[]")).unwrap();
            s.template = s.pod.clone();
        }),
        ("warning static-keys", |s| {
            s.variable(json!({"name": "AWS_ACCESS_KEY_ID", "value": "id"}))
        }),
        ("ok", |s| s.variable(json!({"name": "AWS_ACCESS_KEY_ID", "value": ""}))),
        ("ok ~not-injected", |s| {
            (s.pod, s.request.ignored) = (s.template.clone(), vec![Code::NotInjected])
        }),
    ]);
}

#[test]
fn a_target_whose_role_was_never_used_gets_a_note() {
    check(&[("ok ~never-used", |s| {
        as_target(s);
        let (home, key) = (&mut s.seen.readings.inventory.home, arn("web").key());
        let details = RoleDetails::new(home.role(&key).present().unwrap().clone());
        home.role_details.insert(key.clone(), Observed::Present(details));
        s.seen
            .readings
            .further
            .has_policies
            .0
            .insert(key, Observed::Present(true));
    })]);
}

#[test]
fn a_target_without_a_role_or_with_an_error() {
    fn pasted(s: &mut Scene, text: &str) {
        as_target(s).request.pasted = crate::symptoms::errors_in_text(text);
    }
    check(&[
        ("warning no-role", |s| {
            _ = as_target(s).without_role().role("web", json!({}))
        }),
        ("error association-elsewhere", |s| {
            let near = ServiceAccountName::parse("app/webb").unwrap();
            as_target(s)
                .without_role()
                .role("web", json!({}))
                .role("pods", trusts_pod_identity());
            s.seen.readings.cluster.associations =
                Listing::Whole(vec![Association::new(near, Listing::Whole(vec![arn("pods")]))]);
        }),
        ("ok ~no-permissions", |s| {
            _ = as_target(s)
                .seen
                .readings
                .further
                .has_policies
                .0
                .insert(arn("web").key(), Observed::Present(false))
        }),
        ("error action-denied", |s| {
            pasted(
                s,
                "User: arn:aws:sts::123456789012:assumed-role/web/x is not authorized to perform: s3:GetObject",
            )
        }),
        ("error role-not-used", |s| pasted(s, "Unable to locate credentials")),
        ("error sts-refused", |s| {
            pasted(s, "Couldn't retrieve verification key from your identity provider")
        }),
        ("error sts-unreachable", |s| {
            pasted(s, r#"Post "https://sts.amazonaws.com/": dial tcp: i/o timeout"#)
        }),
        ("error token-unreadable", |s| {
            pasted(
                s,
                "open /var/run/secrets/eks.amazonaws.com/serviceaccount/token: permission denied",
            )
        }),
        ("error credentials-expired", |s| {
            pasted(s, "ExpiredToken: The security token included in the request is expired")
        }),
        ("error aws-error", |s| {
            pasted(
                s,
                "An error occurred (AccessDenied) when calling the GetObject operation: Access Denied",
            )
        }),
        ("error agent-unreachable", |s| {
            pasted(
                s.pod_identity(),
                r#"Get "http://169.254.170.23/v1/credentials": i/o timeout"#,
            )
        }),
        ("error agent-refused", |s| {
            pasted(
                s.pod_identity(),
                "EKS does not have permissions to assume the associated role",
            )
        }),
    ]);
}

#[test]
fn the_role_its_provider_and_its_trust() {
    fn provider(s: &mut Scene, audiences: Observed<Vec<String>>) {
        s.seen
            .readings
            .inventory
            .home
            .audiences
            .0
            .insert(Issuer::parse(PROD).unwrap(), audiences);
    }
    check(&[
        ("error provider-missing", |s| provider(s, Observed::Absent)),
        ("error provider-audience", |s| {
            provider(s, Observed::Present(vec!["other".to_owned()]))
        }),
        ("error untrusted", |s| _ = s.role("web", trusts("app/api", PROD))),
        ("warning role-inexact", |s| {
            s.annotate(ROLE_ANNOTATION, &role_arn("team/web")).pod =
                Objects::injected_pod("app/web", Some(&role_arn("team/web")));
        }),
        ("ok ~trust-too-wide", |s| {
            let mut statement = trusts("app/web", PROD);
            statement["Condition"] = json!({});
            s.role("web", statement);
        }),
    ]);
}

#[test]
fn what_only_pod_identity_needs() {
    check(&[
        ("error association-missing", |s| {
            let mut statement = trusts_pod_identity();
            statement["Condition"] = json!({"StringEquals": {
            "aws:RequestTag/eks-cluster-name": "prod", "aws:RequestTag/kubernetes-namespace": "app", "aws:RequestTag/kubernetes-service-account": "web",
            }});
            s.without_role().role("web", statement);
        }),
        ("error agent-not-ready", |s| {
            s.pod_identity().pod["spec"]["nodeName"] = json!("node-a")
        }),
        ("ok ~agent-proxied", |s| {
            s.pod_identity()
                .variable(json!({"name": "HTTP_PROXY", "value": "http://proxy"}))
        }),
    ]);
}

/// As an SDK finds them: both variables, and the file in a mounted volume with a token.
fn has_credentials(pod: &Value, container: &Value) -> bool {
    let named = |list: &Value, name: &Value| {
        list.as_array()
            .into_iter()
            .flatten()
            .find(|it| it["name"] == *name)
            .cloned()
    };
    let variable =
        |name: &str| named(&container["env"], &json!(name)).map(|it| it["value"].as_str().unwrap().to_owned());
    let holds = |file: &str, mount: &Value| {
        let volume = named(&pod["spec"]["volumes"], &mount["name"]).unwrap_or_default();
        let path = volume["projected"]["sources"][0]["serviceAccountToken"]["path"].as_str();
        path.is_some_and(|path| file == format!("{}/{path}", mount["mountPath"].as_str().unwrap()))
    };
    let is_mounted = |file: String| {
        container["volumeMounts"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|mount| holds(&file, mount))
    };
    match variable("AWS_WEB_IDENTITY_TOKEN_FILE") {
        Some(file) => variable("AWS_ROLE_ARN").is_some() && is_mounted(file),
        None => {
            variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").is_some()
                && variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").is_some_and(is_mounted)
        }
    }
}

proptest::proptest! {
#![proptest_config(lab::seeded(300))]

/// The pod is what the lab's webhook makes of the template, so no restart could help.
#[test]
fn a_fresh_pod_is_ok_only_if_each_container_has_credentials(
chosen in proptest::array::uniform2(proptest::sample::subsequence(vec![0, 1, 2, 3, 4], 0..=2)),
has_association: bool,
) {
let mut scene = Scene::new();
let irsa = lab::webhook::with_role(scene.template.clone(), &role_arn("web"))["spec"]["containers"][0]["env"].take();
let agent = lab::webhook::with_agent(scene.template.clone())["spec"]["containers"][0]["env"].take();
let variables = [&irsa[0], &irsa[1], &irsa[2], &agent[0], &agent[1]];
let container = |(name, chosen): (&str, &Vec<usize>)| json!({"name": name, "env": Vec::from_iter(chosen.iter().map(|it| variables[*it]))});
scene.template["spec"]["containers"] = ["app", "sidecar"].into_iter().zip(&chosen).map(container).collect();
scene.pod = match has_association {
true => lab::webhook::with_agent(scene.associate(&["pods"]).annotate("other", "").template.clone()),
false => lab::webhook::with_role(scene.template.clone(), &role_arn("web")),
};
let all_work = scene.pod["spec"]["containers"].as_array().unwrap().iter().all(|it| has_credentials(&scene.pod, it));
let outcome = scene.outcome();
proptest::prop_assert_eq!(!outcome.starts_with("error"), all_work, "{}", outcome);
proptest::prop_assert!(!outcome.contains("stale-role"), "{}", outcome);
}
}

#[test]
fn what_was_not_read_is_never_ok() {
    fn denied() -> Failure {
        Failure::new("x", Kind::Denied, "no")
    }
    check(&[
        ("unverified", |s| {
            s.seen.readings.inventory.home.roles = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            s.seen
                .readings
                .inventory
                .home
                .audiences
                .0
                .values_mut()
                .for_each(|it| *it = Observed::Unreadable(denied()))
        }),
        ("unverified", |s| {
            s.seen.readings.cluster.associations = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            s.seen.readings.cluster.service_accounts = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            s.pod_identity().seen.readings.cluster.associations = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            s.pod_identity().seen.readings.further.has_agent_addon = Listing::Unreadable(denied())
        }),
        ("unverified", |s| {
            let mut statement = trusts("app/web", PROD);
            statement["Condition"]["StringEquals"]["aws:SourceVpc"] = json!("vpc-1");
            s.role("web", statement);
        }),
    ]);
}
