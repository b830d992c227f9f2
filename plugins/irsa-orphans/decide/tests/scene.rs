//! A scene starts as the plainest orphan: eksctl's role for `app/web`, whose namespace is gone.

use std::collections::BTreeMap;
use std::time::Duration;

use common::inventory::*;
use common::issuer::Issuer;
use common::observed::{Kind, Observed};
use common::report::code;
use common::service_account::ROLE_ANNOTATION;
use common::trust::TrustPolicy;
use jiff::ToSpan;
use lab::{KOPS, PROD, REGION, STAGING, policy, role_arn, trusts};
use serde_json::{Value, json};

use crate::decide::*;
use crate::declared::Declared;

pub type Edit = fn(&mut Scene);

#[derive(Clone, Debug)]
pub struct Scene {
    pub request: Request,
    pub seen: Observation,
}

pub fn days_ago(days: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + (24 * (1000 - days)).hours()
}

pub fn name(text: &str) -> ServiceAccountName {
    let (namespace, name) = text.split_once('/').unwrap();
    ServiceAccountName {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    }
}

pub fn arn() -> RoleArn {
    RoleArn::parse(&role_arn("team/web")).unwrap()
}

pub fn issuer(text: &str) -> Issuer {
    Issuer::parse(text).unwrap()
}

pub fn denial() -> Failure {
    Failure::new("x", Kind::Denied, "no")
}

pub fn denied<T>() -> Listing<T> {
    Listing::Unreadable(denial())
}

pub fn whole<T>(listing: &mut Listing<T>) -> &mut T {
    let Listing::Whole(value) = listing else {
        panic!("it was made unreadable")
    };
    value
}

pub fn mention_of_the_role() -> Box<[Mention]> {
    Mention::in_object(&json!({"metadata": {}, "args": [format!("--role={}", arn())]}).to_string()).unwrap()
}

/// A statement with this condition on the subject, or with none.
pub fn open(pattern: Option<&str>, at: &str) -> Value {
    let mut statement = trusts("app/web", at);
    statement["Condition"] = match pattern {
        Some(pattern) => json!({"StringLike": {format!("{at}:sub"): format!("system:serviceaccount:{pattern}")}}),
        None => json!({}),
    };
    statement
}

fn role(arn: RoleArn, statements: &[Value]) -> Role {
    Role {
        arn,
        id: "ID".to_owned(),
        created: days_ago(500),
        trust: TrustPolicy::parse(&policy(statements).to_string()),
    }
}

fn live_cluster(name: &str, at: &str) -> EksCluster {
    EksCluster {
        name: name.to_owned(),
        region: REGION.to_owned(),
        endpoint: None,
        issuer: Issuer::parse(at),
        authentication_mode: None,
        auto_mode_role: None,
    }
}

impl Scene {
    pub fn new() -> Self {
        let mut home = AwsAccount::new(arn().account());
        let providers = [PROD, STAGING, KOPS, lab::DEAD].map(|at| Provider {
            arn: at.to_owned(),
            issuer: issuer(at),
        });
        home.providers = Listing::Whole(providers.into());
        home.roles = Listing::Whole(BTreeMap::new());
        let stack = common::aws::stacks::Stack {
            id: "id".to_owned(),
            name: "stack".to_owned(),
            region: REGION.to_owned(),
            status: "CREATE_COMPLETE".to_owned(),
            cluster: "prod".to_owned(),
            purpose: Purpose::ServiceAccount("app/web".to_owned()),
            outputs: [("Role1".to_owned(), arn().to_string())].into(),
        };
        home.stacks.insert(
            REGION.to_owned(),
            Listing::Whole(vec![Stack::new(stack, days_ago(500))]),
        );
        let live = vec![live_cluster("prod", PROD), live_cluster("staging", STAGING)];
        home.eks_clusters.insert(REGION.to_owned(), Listing::Whole(live));
        home.role_details
            .insert(arn().key(), Observed::Present(RoleDetails::new(role(arn(), &[]))));

        let mut seen = Observation::new(Inventory::new(home, Vec::new()));
        seen.proofs.insert(issuer(lab::DEAD), Observed::Absent);
        seen.other_stacks.insert(arn().key(), Observed::Absent);
        let unused_for = Duration::from_secs(90 * 86_400);
        let mut scene = Self {
            request: Request {
                all_clusters: true,
                unused_for,
                ..Request::default()
            },
            seen,
        };
        scene.read("prod", PROD).trust(&[trusts("app/web", PROD)]);
        scene
    }

    pub fn home(&mut self) -> &mut AwsAccount {
        &mut self.seen.inventory.home
    }

    pub fn details(&mut self) -> &mut RoleDetails {
        let Some(Observed::Present(details)) = self.home().role_details.get_mut(&arn().key()) else {
            panic!("they were made unreadable")
        };
        details
    }

    pub fn trust(&mut self, statements: &[Value]) -> &mut Self {
        self.details().role = role(arn(), statements);
        whole(&mut self.home().roles).insert(arn().key(), role(arn(), statements));
        self
    }

    /// Annotates `app/web` with the role `other`, which trusts this ServiceAccount.
    pub fn successor(&mut self, trusted: &str) -> &mut Self {
        let other = RoleArn::parse(&role_arn("other")).unwrap();
        whole(&mut self.home().roles).insert(other.key(), role(other, &[trusts(trusted, PROD)]));
        self.service_account("app/web", &role_arn("other"))
    }

    pub fn stacks(&mut self) -> &mut Vec<Stack> {
        whole(self.home().stacks.get_mut(REGION).unwrap())
    }

    pub fn change_stack(&mut self, change: impl Fn(&mut Stack)) -> &mut Self {
        self.stacks().iter_mut().for_each(change);
        self
    }

    pub fn without_stack(&mut self) -> &mut Self {
        self.stacks().clear();
        self
    }

    pub fn in_other_stack(&mut self, stack: &str) -> &mut Self {
        let mut resource = StackResource::default();
        (resource.stack, resource.region) = (stack.to_owned(), REGION.to_owned());
        self.seen.other_stacks.insert(arn().key(), Observed::Present(resource));
        self
    }

    /// The role is of the deleted cluster `old`, and trusts only that.
    pub fn of_dead_cluster(&mut self) -> &mut Self {
        self.trust(&[trusts("app/web", lab::DEAD)])
            .change_stack(|stack| stack.cluster = "old".to_owned())
    }

    pub fn as_addon(&mut self) -> &mut Self {
        self.trust(&[open(None, PROD)])
            .change_stack(|stack| stack.purpose = Purpose::Addon("ebs".to_owned()))
    }

    pub fn cluster_without_issuer(&mut self) -> &mut Self {
        whole(self.home().eks_clusters.get_mut(REGION).unwrap()).push(live_cluster("new", ""));
        self
    }

    /// The cluster that was added last, which the methods below arrange.
    pub fn cluster(&mut self) -> &mut Cluster {
        self.seen.inventory.clusters.last_mut().unwrap()
    }

    /// Adds an empty cluster, which has been searched.
    pub fn read(&mut self, name: &str, at: &str) -> &mut Self {
        let eks = issuer(at).eks_region().map(|region| EksName::new(name, region));
        let mut cluster = Cluster::new(ClusterIdentity::new(name, name, Some(issuer(at)), eks));
        cluster.service_accounts = Listing::Whole(BTreeMap::new());
        cluster.namespaces = Listing::Whole(BTreeMap::new());
        cluster.workloads.insert(PODS, Listing::Whole(Vec::new()));
        cluster.addons = Listing::Whole(Vec::new());
        self.seen.inventory.clusters.push(cluster);
        self.seen.searches.0.insert(name.to_owned(), Vec::new());
        self
    }

    pub fn searched(&mut self, found: Listing<Vec<Mentioner>>) -> &mut Self {
        let context = self.cluster().identity.context.clone();
        self.seen
            .searches
            .0
            .insert(context, vec![SearchedKind::new("configmaps", found)]);
        self
    }

    pub fn mentioned_in_config_map(&mut self) -> &mut Self {
        let mut object = Mentioner::default();
        object.mentions = mention_of_the_role();
        self.searched(Listing::Whole(vec![object]))
    }

    pub fn on_kops(&mut self, service_account: &str) -> &mut Self {
        self.seen.inventory.clusters.clear();
        let ServiceAccountName { namespace, name } = name(service_account);
        let tags = [
            ("kubernetes.io/cluster/k8s.example.com", "owned"),
            (
                "service-account.kops.k8s.io/namespace",
                &namespace.replace('*', "wildcard"),
            ),
            ("service-account.kops.k8s.io/name", &name),
        ];
        self.details().tags = tags.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let statement = open(Some(&service_account.replace('/', ":")), KOPS);
        self.read("k8s.example.com", KOPS).without_stack().trust(&[statement])
    }

    pub fn namespace(&mut self, name: &str) -> &mut Self {
        whole(&mut self.cluster().namespaces).insert(name.to_owned(), Namespace::default());
        self
    }

    pub fn service_account(&mut self, service_account: &str, role: &str) -> &mut Self {
        let mut live = ServiceAccount::default();
        live.annotations.insert(ROLE_ANNOTATION.to_owned(), role.to_owned());
        whole(&mut self.cluster().service_accounts).insert(name(service_account), live);
        self.namespace(&name(service_account).namespace)
    }

    pub fn workload(&mut self, service_account: &str, role: RoleVariable, state: State) -> &mut Workload {
        let mut workload = Workload::new("Job", "x", name(service_account));
        workload.containers = [Container {
            name: "app".to_owned(),
            role,
            skipped: false,
        }]
        .into();
        workload.state = state;
        self.namespace(workload.namespace());
        whole(self.cluster().workloads.get_mut(&PODS).unwrap()).push_mut(workload)
    }

    pub fn runs_as(&mut self, service_account: &str) -> &mut Self {
        self.workload(service_account, RoleVariable::Unset, State::Active);
        self
    }

    /// A file for the first cluster.
    pub fn file(&mut self, service_accounts: &[&str]) -> &mut Declared {
        let identity = &self.seen.inventory.clusters[0].identity;
        self.request.files.push_mut(Declared {
            kops: identity.eks.is_none(),
            cluster: identity.name().to_owned(),
            service_accounts: service_accounts.iter().copied().map(name).collect(),
            ..Declared::default()
        })
    }

    pub fn name_it(&mut self) -> &mut Self {
        self.request.named = vec!["web".to_owned()];
        self
    }

    pub fn exclude(&mut self, pattern: &str) -> &mut Self {
        self.request.excluded = common::filter::Exclusions::new(&[pattern.to_owned()]).unwrap();
        self
    }

    pub fn vouch(&mut self, at: &str) -> &mut Self {
        self.request.issuers_gone.push(issuer(at));
        self
    }

    pub fn plan(&self) -> Plan {
        decide(&self.request, &self.seen, days_ago(0)).unwrap()
    }

    pub fn is_deletable(&self) -> bool {
        decide(&self.request, &self.seen, days_ago(0)).is_ok_and(|plan| plan.items.iter().any(Item::is_deletable))
    }

    /// The reason, and the hold if there is one.
    pub fn outcome(&self) -> String {
        let Some(item) = self.plan().items.into_iter().find(|item| item.arn == arn()) else {
            return "out of scope".to_owned();
        };
        assert_eq!(
            item.is_deletable(),
            item.reason.verdict() == Verdict::Orphaned && item.hold.is_none()
        );
        assert!(!item.evidence.is_empty());
        format!("{} {}", code(&item.reason), code(&item.hold)).trim().to_owned()
    }
}
