//! A scene starts as the plainest orphan: eksctl's role for `app/web`, whose namespace is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use common::aws::eks::EksCluster;
use common::aws::iam::Provider;
use common::aws::stacks::Purpose;
use common::issuer::Issuer;
use common::kubernetes::accounts::{ServiceAccount, WebhookMap};
use common::kubernetes::workloads::{Container, RoleVariable, State, Workload};
use common::observed::Kind;
use common::output::text::code;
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

pub fn account(name: &str) -> ServiceAccountName {
    ServiceAccountName::parse(name).unwrap()
}

pub fn arn() -> RoleArn {
    RoleArn::parse(&role_arn("team/web")).unwrap()
}

pub fn issuer(text: &str) -> Issuer {
    Issuer::parse(text).unwrap()
}

pub fn denied<T>() -> common::observed::Read<T> {
    Err(Failure::new("x", Kind::Denied, "no"))
}

/// A statement with this condition on the subject, or with none.
pub fn open(pattern: Option<&str>) -> Value {
    let mut statement = trusts("app/web", PROD);
    statement["Condition"] = pattern.map_or(
        json!({}),
        |pattern| json!({"StringLike": {format!("{PROD}:sub"): format!("system:serviceaccount:{pattern}")}}),
    );
    statement
}

fn cluster(name: &str, at: &str) -> Cluster {
    let eks = Ok(issuer(at).eks_region().map(|region| (name.to_owned(), region.to_owned())));
    Cluster {
        identity: ClusterIdentity {
            context: name.to_owned(),
            entry: name.to_owned(),
            issuer: issuer(at),
            eks,
            unverified: None,
        },
        accounts: Ok(BTreeMap::new()),
        namespaces: Ok(BTreeSet::new()),
        workloads: vec![Ok(Vec::new())],
        webhook: Ok(WebhookMap::default()),
        pod_identities: Ok(Vec::new()),
        addons: Ok(Vec::new()),
    }
}

impl Scene {
    pub fn new() -> Self {
        let role = Role { arn: arn(), id: "ID".to_owned(), created: days_ago(500), trust: TrustPolicy::parse("") };
        let other = Role { arn: RoleArn::parse(&role_arn("other")).unwrap(), ..role.clone() };
        let providers = [PROD, STAGING, KOPS, lab::DEAD].map(|at| Provider { arn: at.to_owned(), issuer: issuer(at) });
        let mut seen = Observation::new(
            arn().account(),
            vec![role.clone(), other],
            vec![cluster("prod", PROD)],
            Vec::new(),
            Ok(providers.into()),
        );
        let live = [("prod", PROD), ("staging", STAGING)].map(|(name, at)| EksCluster {
            name: name.to_owned(),
            region: REGION.to_owned(),
            endpoint: None,
            issuer: Some(issuer(at)),
            authentication_mode: None,
            auto_mode_role: None,
        });
        let stack = Stack {
            id: "id".to_owned(),
            name: "stack".to_owned(),
            region: REGION.to_owned(),
            status: "CREATE_COMPLETE".to_owned(),
            cluster: "prod".to_owned(),
            purpose: Purpose::ServiceAccount("app/web".to_owned()),
            outputs: [("Role1".to_owned(), arn().to_string())].into(),
        };
        seen.stacks.insert(REGION.to_owned(), Ok(vec![stack]));
        seen.regions.insert(REGION.to_owned(), Ok(live.into()));
        seen.lived_here.insert(issuer(lab::DEAD), Ok(None));
        seen.holders.insert(arn().key(), Ok(None));
        seen.details.insert(arn().key(), Observed::Present(Details { role, tags: BTreeMap::new(), last_used: None }));
        let request =
            Request { all_clusters: true, unused_for: Duration::from_secs(90 * 86_400), ..Request::default() };
        let mut scene = Self { request, seen };
        scene.trust(&[trusts("app/web", PROD)]);
        scene
    }

    pub fn details(&mut self) -> &mut Details {
        let Some(Observed::Present(details)) = self.seen.details.get_mut(&arn().key()) else {
            panic!("they were made unreadable")
        };
        details
    }

    pub fn trust(&mut self, statements: &[Value]) -> &mut Self {
        self.seen.roles[0].trust = TrustPolicy::parse(&policy(statements).to_string());
        self.details().role.trust = self.seen.roles[0].trust.clone();
        self
    }

    pub fn stacks(&mut self) -> &mut Vec<Stack> {
        self.seen.stacks.get_mut(REGION).unwrap().as_mut().unwrap()
    }

    pub fn change_stack(&mut self, change: impl Fn(&mut Stack)) -> &mut Self {
        self.stacks().iter_mut().for_each(change);
        self
    }

    pub fn without_stack(&mut self) -> &mut Self {
        self.stacks().clear();
        self
    }

    pub fn as_addon(&mut self) -> &mut Self {
        self.trust(&[open(None)]).change_stack(|stack| stack.purpose = Purpose::Addon("ebs".to_owned()))
    }

    /// The cluster that was added last, which the methods below arrange.
    pub fn cluster(&mut self) -> &mut Cluster {
        self.seen.clusters.last_mut().unwrap()
    }

    pub fn read_staging(&mut self) -> &mut Self {
        self.seen.clusters.push(cluster("staging", STAGING));
        self
    }

    /// Another cluster with the last one's issuer, as self-hosted ones can have.
    pub fn read_twin(&mut self) -> &mut Self {
        let twin = cluster("twin", self.cluster().identity.issuer.as_str());
        self.seen.clusters.push(twin);
        self
    }

    pub fn on_kops(&mut self, name: &str) -> &mut Self {
        self.seen.clusters = vec![cluster("k8s.example.com", KOPS)];
        let ServiceAccountName { namespace, name: short } = account(name);
        let tags = [
            ("kubernetes.io/cluster/k8s.example.com", "owned"),
            ("service-account.kops.k8s.io/namespace", &namespace),
            ("service-account.kops.k8s.io/name", &short),
        ];
        self.details().tags = tags.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        self.without_stack().trust(&[trusts(name, KOPS)])
    }

    pub fn namespace(&mut self, name: &str) -> &mut Self {
        self.cluster().namespaces.as_mut().unwrap().insert(name.to_owned());
        self
    }

    pub fn service_account(&mut self, name: &str, role: &str) -> &mut Self {
        let live = ServiceAccount {
            annotations: [(ROLE_ANNOTATION.to_owned(), role.to_owned())].into(),
            ..ServiceAccount::default()
        };
        self.cluster().accounts.as_mut().unwrap().insert(account(name), live);
        self.namespace(&account(name).namespace)
    }

    pub fn workload(&mut self, name: &str, role: RoleVariable, state: State) -> &mut Self {
        let containers = [Container { name: "app".to_owned(), role, skipped: false }].into();
        let workload = Workload {
            kind: "Job",
            name: "x".to_owned(),
            account: account(name),
            owner: None,
            created: None,
            containers,
            pod_identity: false,
            state,
        };
        self.cluster().workloads.push(Ok(vec![workload]));
        self.namespace(&account(name).namespace)
    }

    pub fn runs_as(&mut self, name: &str) -> &mut Self {
        self.workload(name, RoleVariable::Unset, State::Active)
    }

    /// A file for the first cluster.
    pub fn file(&mut self, accounts: &[&str]) -> &mut Declared {
        let identity = &self.seen.clusters[0].identity;
        let (cluster, kops) = (identity.name().to_owned(), identity.eks == Ok(None));
        self.request.files.push_mut(Declared {
            kops,
            cluster,
            accounts: accounts.iter().copied().map(account).collect(),
            ..Declared::default()
        })
    }

    pub fn name_it(&mut self) -> &mut Self {
        self.request.named = vec!["web".to_owned()];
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
        decide(&self.request, &self.seen, days_ago(0)).is_ok_and(|plan| plan.deletable().count() > 0)
    }

    /// The reason, and the hold if there is one.
    pub fn outcome(&self) -> String {
        let Some(item) = self.plan().items.pop() else { return "out of scope".to_owned() };
        assert_eq!(item.is_deletable(), item.reason.verdict() == Verdict::Orphaned && item.hold.is_none());
        assert!(!item.evidence.is_empty());
        format!("{} {}", code(&item.reason), code(&item.hold)).trim().to_owned()
    }
}
