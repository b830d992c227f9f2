//! Each case is one change from a role that only the deleted cluster blue may use for `app/web`.

use common::arn::RoleArn;
use common::inventory::*;
use common::observed::{Kind, Observed};
use common::report::code;
use common::service_account::ServiceAccountName;
use common::standing::Proof;
use common::trust::TrustPolicy;
use common::write::trust_backup::TrustBackup;
use jiff::{SignedDuration, Timestamp};
use lab::cluster::Cluster as Objects;
use lab::{DEAD, PROD, REGION, ROLE_ANNOTATION, STAGING, policy, role_arn, trusts, trusts_ec2, trusts_pod_identity};
use serde_json::{Value, json};

use super::*;

struct Scene {
    request: Request,
    seen: Observation,
}

fn issuer(text: &str) -> Issuer {
    Issuer::parse(text).unwrap()
}

fn web() -> ServiceAccountName {
    ServiceAccountName::parse("app/web").unwrap()
}

fn role(trust: &Value) -> Role {
    let (arn, trust) = (
        RoleArn::parse(&role_arn("web")).unwrap(),
        TrustPolicy::parse(&trust.to_string()),
    );
    Role {
        arn,
        id: "ID".to_owned(),
        created: Timestamp::UNIX_EPOCH,
        trust,
    }
}

impl Scene {
    fn new() -> Self {
        let mut home = AwsAccount::new(role(&Value::Null).arn.account());
        home.providers = Listing::Whole(
            [PROD, DEAD]
                .map(|it| Provider {
                    arn: String::new(),
                    issuer: issuer(it),
                })
                .into(),
        );
        home.eks_clusters.insert(REGION.to_owned(), Listing::Whole(Vec::new()));
        let mut cluster = Cluster::new(ClusterIdentity::new(
            "prod",
            "prod",
            Some(issuer(PROD)),
            Some(EksName::new("prod", REGION)),
        ));
        let mut live = ServiceAccount::default();
        live.annotations.insert(ROLE_ANNOTATION.to_owned(), role_arn("web"));
        cluster.service_accounts = Listing::Whole([(web(), live)].into());
        let mut scene = Self {
            request: Request::default(),
            seen: Observation::new(Inventory::new(home, vec![cluster])),
        };
        scene
            .seen
            .proofs
            .insert(issuer(DEAD), Observed::Present(Proof::ProviderTag));
        scene.trust(&[trusts("app/web", DEAD)]);
        scene
    }

    fn trust(&mut self, statements: &[Value]) -> &mut Self {
        let role = role(&policy(statements));
        self.seen.inventory.home.roles = Listing::Whole([(role.arn.key(), role)].into());
        self
    }

    fn carry(&mut self) -> &mut Self {
        self.request.from = Some(issuer(DEAD));
        self
    }

    fn drop(&mut self) -> &mut Self {
        self.request.drop = Some(issuer(DEAD));
        self
    }

    fn cluster(&mut self) -> &mut Cluster {
        &mut self.seen.inventory.clusters[0]
    }

    fn unannotate(&mut self) -> &mut Self {
        self.cluster().service_accounts = Listing::Whole(Default::default());
        self
    }

    fn in_template(&mut self) -> &mut Self {
        let object = json!({"metadata": {"namespace": "app"}, "spec": {"template": Objects::pod_template("app/web", Some(&role_arn("web")))}});
        self.unannotate().seen.templates.0 =
            vec![Listing::Whole(vec![Workload::from_json(DEPLOYMENTS, &object).unwrap()])];
        self
    }

    /// It was last changed so many days before the role was made.
    fn stack(&mut self, cluster: &str, days: i64) -> &mut Self {
        let stack = common::aws::stacks::Stack {
            id: "id".to_owned(),
            name: "stack".to_owned(),
            region: REGION.to_owned(),
            status: "CREATE_COMPLETE".to_owned(),
            cluster: cluster.to_owned(),
            purpose: Purpose::ServiceAccount("app/web".to_owned()),
            outputs: [("Role1".to_owned(), role_arn("web"))].into(),
        };
        let stack = Stack::new(stack, Timestamp::UNIX_EPOCH - SignedDuration::from_hours(24 * days));
        self.seen
            .inventory
            .home
            .stacks
            .insert(REGION.to_owned(), Listing::Whole(vec![stack]));
        self
    }
}

type Case = (&'static str, fn(&mut Scene));

fn check(cases: &[Case]) {
    for (index, (expected, change)) in cases.iter().enumerate() {
        let mut scene = Scene::new();
        change(&mut scene);
        let describe = |item: &Item| {
            let word = if let Verdict::Blocked(reason) = &item.verdict {
                reason.code().to_owned()
            } else {
                code(&item.status())
            };
            word + &item
                .other_stack
                .as_ref()
                .map(|it| format!(", goes with {}", it.cluster))
                .unwrap_or_default()
        };
        let items = decide(&scene.request, &scene.seen).unwrap().items;
        assert_eq!(
            items.iter().map(describe).collect::<String>(),
            *expected,
            "case {index}"
        );
    }
}

#[test]
fn which_roles_are_wanted() {
    check(&[
        ("source-needed", |_| ()),
        ("", |s| _ = s.unannotate()),
        ("source-needed", |s| _ = s.in_template()),
        ("source-needed", |s| _ = s.unannotate().stack("prod", 0)),
        ("", |s| _ = s.unannotate().stack("prod", 10)),
        ("trusted", |s| _ = s.trust(&[trusts("app/web", PROD)])),
        ("", |s| {
            s.cluster().associations = Listing::Whole(vec![Association::new(web(), Listing::NotRead)])
        }),
    ]);
}

#[test]
fn carrying_over() {
    check(&[
        ("add", |s| _ = s.carry()),
        ("add", |s| _ = s.carry().in_template()),
        ("add, goes with blue", |s| _ = s.carry().stack("blue", 0)),
        ("", |s| _ = s.carry().trust(&[trusts("ops/admin", DEAD)])),
        ("add", |s| s.carry().unannotate().request.all_roles = true),
        ("trusted", |s| {
            _ = s.carry().trust(&[trusts("app/web", DEAD), trusts("app/web", PROD)])
        }),
        ("provider-missing", |s| {
            s.carry().seen.inventory.home.providers = Listing::Whole(Vec::new())
        }),
        ("wide-trust", |s| {
            let mut open = trusts("app/web", DEAD);
            open["Condition"] = json!({});
            s.carry().trust(&[open]);
        }),
    ]);
}

#[test]
fn dropping() {
    fn shared(s: &mut Scene) -> &mut Scene {
        s.drop().trust(&[trusts("app/web", DEAD), trusts("app/web", PROD)])
    }
    check(&[
        ("drop", |s| _ = shared(s)),
        ("replace", |s| _ = s.carry().drop()),
        ("not-carried", |s| _ = s.drop()),
        ("not-carried", |s| {
            _ = s.drop().in_template().trust(&[trusts("app/web", DEAD), trusts_ec2()])
        }),
        ("last-statement", |s| _ = s.drop().unannotate()),
        ("drop", |s| {
            s.drop()
                .trust(&[trusts("app/web", DEAD), trusts_pod_identity()])
                .cluster()
                .associations = Listing::Whole(vec![Association::new(web(), Listing::NotRead)]);
        }),
        ("cluster-alive", |s| {
            _ = shared(s).seen.proofs.insert(issuer(DEAD), Observed::Absent)
        }),
        ("cluster-alive", |s| {
            let request = &mut shared(s).request;
            (request.issuers_gone, request.answering) = (vec![issuer(DEAD)], vec![(issuer(DEAD), "blue".to_owned())]);
        }),
        ("cluster-alive", |s| {
            let unread = Listing::Unreadable(Failure::new("x", Kind::Denied, "no"));
            shared(s)
                .seen
                .inventory
                .home
                .eks_clusters
                .insert(REGION.to_owned(), unread);
        }),
    ]);
}

#[test]
fn an_undo_orders_backups_by_their_contents_and_doubts_a_read() {
    let [a, b, c, other] = [DEAD, PROD, STAGING, "other.example"].map(|issuer| policy(&[trusts("app/web", issuer)]));
    let backup = |before: &Value, after: &Value, minutes_ago| TrustBackup {
        saved_at: Timestamp::now() - SignedDuration::from_mins(minutes_ago),
        region: REGION.to_owned(),
        role_arn: role(&a).arn,
        role_id: "ID".to_owned(),
        before: before.clone(),
        after: after.clone(),
    };
    let cases = [
        (vec![backup(&a, &b, 60)], &b, None, Some(Some(&a))),
        (vec![backup(&a, &b, 60), backup(&b, &c, 90)], &c, None, Some(Some(&a))),
        (vec![backup(&a, &b, 60), backup(&b, &a, 50)], &b, None, Some(Some(&a))),
        (vec![backup(&a, &b, 60), backup(&c, &other, 50)], &other, None, None),
        (vec![backup(&a, &b, 60)], &c, None, None),
        (vec![backup(&a, &b, 60)], &a, None, Some(None)),
        (vec![backup(&a, &b, 1)], &a, None, Some(Some(&a))),
        (vec![backup(&a, &b, 1)], &a, Some(backup(&b, &a, 0)), Some(None)),
    ];
    for (index, (backups, live, last_known, written)) in cases.into_iter().enumerate() {
        let item = undo::decide(&backups, Observed::Present(role(live)), last_known.as_ref());
        assert_eq!(
            item.fate.is_none().then(|| item.change().map(|it| &it.after)),
            written,
            "case {index}"
        );
    }
}
