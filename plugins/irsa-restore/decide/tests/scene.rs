//! A healthy ServiceAccount, `app/web`, and the changes that the cases make to it.

use common::arn::RoleArn;
use common::diagnosis::Readings;
use common::input::cluster_config::DeclaredAccount;
use common::inventory::*;
use common::issuer::Issuer;
use common::observed::{Failure, Kind, Observed};
use common::service_account::{ROLE_ANNOTATION, ServiceAccountName};
use common::trust::TrustPolicy;
use jiff::Timestamp;
use lab::cluster::Cluster as Objects;
use lab::{PROD, policy, role_arn, trusts};
use serde_json::{Value, json};

use crate::decide::{Item, Observation, Request, Rules};

pub const DEPLOYED: &[&str] = &["Pod", "ReplicaSet", "Deployment"];

pub struct Scene {
    pub request: Request,
    pub seen: Observation,
    pub now: Timestamp,
}

pub type Case = (&'static str, fn(&mut Scene));

pub fn web() -> ServiceAccountName {
    ServiceAccountName::parse("app/web").unwrap()
}

pub fn arn(name: &str) -> RoleArn {
    RoleArn::parse(&role_arn(name)).unwrap()
}

pub fn role(name: &str, trust: serde_json::Value) -> Role {
    Role {
        arn: arn(name),
        id: "ID".to_owned(),
        created: Timestamp::UNIX_EPOCH,
        trust: TrustPolicy::parse(&policy(&[trust]).to_string()),
    }
}

pub fn denied() -> Failure {
    Failure::new("x", Kind::Denied, "no")
}

pub fn whole<T>(listing: &mut Listing<T>) -> &mut T {
    let Listing::Whole(value) = listing else {
        panic!("it was made unreadable")
    };
    value
}

pub fn second(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok()
}

impl Scene {
    pub fn new(change: impl FnOnce(&mut Self)) -> Self {
        let issuer = Issuer::parse(PROD).unwrap();
        let stack = common::aws::stacks::Stack {
            id: "id".to_owned(),
            name: "stack".to_owned(),
            region: "us-west-2".to_owned(),
            status: "CREATE_COMPLETE".to_owned(),
            cluster: "prod".to_owned(),
            purpose: Purpose::ServiceAccount("app/web".to_owned()),
            outputs: [("Role1".to_owned(), role_arn("team/web"))].into(),
        };
        let mut home = AwsAccount::new(arn("web").account());
        home.stacks.insert(
            "us-west-2".to_owned(),
            Listing::Whole(vec![Stack::new(stack, Timestamp::UNIX_EPOCH)]),
        );
        home.providers = Listing::Whole(vec![Provider {
            arn: String::new(),
            issuer: issuer.clone(),
        }]);
        let eks = EksName::new("prod", "us-west-2");
        let mut cluster = Cluster::new(ClusterIdentity::new("prod", "prod", Some(issuer), Some(eks)));
        let mut live = ServiceAccount::default();
        live.created = second(100);
        cluster.service_accounts = Listing::Whole([(web(), live)].into());
        cluster.namespaces = Listing::Whole([("app".to_owned(), Namespace::default())].into());
        cluster.associations = Listing::Whole(Vec::new());
        let seen = Observation::new(Readings::new(Inventory::new(home, Vec::new()), cluster));
        let mut scene = Self {
            request: Request::default(),
            seen,
            now: second(200).unwrap(),
        };
        change(
            scene
                .iam(Observed::Present(role("team/web", trusts("app/web", PROD))))
                .annotate(&role_arn("team/web")),
        );
        scene
    }

    pub fn home(&mut self) -> &mut AwsAccount {
        &mut self.seen.readings.inventory.home
    }

    pub fn stacks(&mut self) -> &mut Vec<Stack> {
        whole(self.home().stacks.get_mut("us-west-2").unwrap())
    }

    pub fn live(&mut self) -> &mut ServiceAccount {
        whole(&mut self.seen.readings.cluster.service_accounts)
            .entry(web())
            .or_default()
    }

    pub fn associate(&mut self) -> &mut Self {
        self.seen.readings.cluster.associations = Listing::Whole(vec![Association::new(web(), Listing::NotRead)]);
        self
    }

    pub fn associate_with(&mut self, role: &str) -> &mut Self {
        self.seen.readings.cluster.associations =
            Listing::Whole(vec![Association::new(web(), Listing::Whole(vec![arn(role)]))]);
        self
    }

    /// A cluster that runs its own webhook, with this ConfigMap.
    pub fn off_eks(&mut self, map: Listing<WebhookMap>) -> &mut Self {
        let (issuer, cluster) = (Issuer::parse(lab::KOPS).unwrap(), &mut self.seen.readings.cluster);
        (cluster.identity.issuer, cluster.identity.eks, cluster.webhook) = (Some(issuer.clone()), None, map);
        whole(&mut self.home().providers)[0].issuer = issuer;
        let role = role("team/web", trusts("app/web", lab::KOPS));
        self.home().roles = Listing::Whole([(role.arn.key(), role.clone())].into());
        self.iam(Observed::Present(role))
    }

    pub fn without_namespace(&mut self) -> &mut Self {
        whole(&mut self.delete().seen.readings.cluster.namespaces).clear();
        self
    }

    pub fn annotate(&mut self, role: &str) -> &mut Self {
        self.live()
            .annotations
            .insert(ROLE_ANNOTATION.to_owned(), role.to_owned());
        self
    }

    pub fn delete(&mut self) -> &mut Self {
        whole(&mut self.seen.readings.cluster.service_accounts).clear();
        self
    }

    pub fn iam(&mut self, role: Observed<Role>) -> &mut Self {
        self.home().named_roles.insert(arn("web").key(), role);
        self
    }

    pub fn file(&mut self) -> &mut DeclaredAccount {
        let (labels, annotations) = Default::default();
        &mut self.request.declared.insert(vec![DeclaredAccount {
            name: web(),
            labels,
            annotations,
            attach_role: None,
            role_only: false,
        }])[0]
    }

    /// Terraform's way: no stack, only these roles that trust it.
    pub fn trusted_by(&mut self, names: &[&str]) -> &mut Self {
        self.stacks().clear();
        let roles = names
            .iter()
            .map(|name| (arn(name).key(), role(name, trusts("app/web", PROD))));
        self.home().roles = Listing::Whole(roles.collect());
        self.request.from_trust_policies = true;
        self
    }

    pub fn select(&mut self) -> &mut Self {
        self.request.name = Some("web".to_owned());
        self
    }

    /// The pod, then its owners, each owned by the next.
    pub fn runs(&mut self, kinds: &[&'static str]) -> &mut Self {
        let mut chain = (0..kinds.len()).map(|index| {
            let mut workload = made_from(kinds[index], template());
            workload.kind = kinds[index];
            workload.controller = kinds
                .get(index + 1)
                .map(|kind| Controller::new(if kind.ends_with("Job") { "batch" } else { "apps" }, kind, "x"));
            workload.created = second(100);
            workload.is_ready = true;
            if ["Deployment", "StatefulSet", "DaemonSet"].contains(&kinds[index]) {
                workload.rollout.get_or_insert_default().wanted_pods = 1;
            }
            workload
        });
        self.seen
            .readings
            .cluster
            .workloads
            .insert(PODS, Listing::Whole(chain.next().into_iter().collect()));
        self.seen
            .readings
            .cluster
            .workloads
            .insert(DEPLOYMENTS, Listing::Whole(chain.collect()));
        self.seen
            .readings
            .cluster
            .workloads
            .insert(REPLICA_SETS, Listing::Whole(Vec::new()));
        self
    }

    pub fn pod(&mut self) -> &mut Workload {
        &mut whole(self.seen.readings.cluster.workloads.get_mut(&PODS).unwrap())[0]
    }

    pub fn inject(&mut self, role: &str) -> &mut Self {
        self.set_pod(lab::webhook::with_role(template(), &role_arn(role)))
    }

    pub fn set_pod(&mut self, pod: Value) -> &mut Self {
        replace_spec(self.pod(), pod);
        self
    }

    pub fn set_template(&mut self, template: Value) -> &mut Self {
        replace_spec(self.top(), template);
        self
    }

    /// Its template has the role and its token, with no help from the webhook.
    pub fn brings(&mut self, role: &str) -> &mut Self {
        self.set_template(lab::webhook::with_role(template(), &role_arn(role)))
    }

    pub fn top(&mut self) -> &mut Workload {
        whole(self.seen.readings.cluster.workloads.get_mut(&DEPLOYMENTS).unwrap())
            .last_mut()
            .unwrap()
    }

    pub fn rollout(&mut self) -> &mut Rollout {
        self.top().rollout.as_mut().unwrap()
    }

    /// The pod's own controller.
    pub fn maker(&mut self) -> &mut Workload {
        &mut whole(self.seen.readings.cluster.workloads.get_mut(&DEPLOYMENTS).unwrap())[0]
    }

    pub fn without_pods(&mut self) -> &mut Self {
        whole(self.seen.readings.cluster.workloads.get_mut(&PODS).unwrap()).clear();
        self
    }

    pub fn item(&self) -> Item {
        let (mut items, _) = Rules::new(&self.request, &self.seen, self.now).items();
        assert_eq!(items.len(), 1);
        items.remove(0)
    }
}

pub fn template() -> Value {
    Objects::pod_template("app/web", None)
}

fn made_from(kind: &str, pod: Value) -> Workload {
    let kind = CONTROLLERS.into_iter().find(|it| it.kind == kind).unwrap_or(PODS);
    let mut object = if kind == PODS {
        pod
    } else {
        json!({"spec": {"template": pod}})
    };
    (object["metadata"]["name"], object["metadata"]["namespace"]) = (json!("x"), json!("app"));
    Workload::from_json(kind, &object).unwrap()
}

fn replace_spec(workload: &mut Workload, pod: Value) {
    let mut new = made_from(workload.kind, pod);
    (new.controller, new.created, new.is_ready) = (workload.controller.take(), workload.created, workload.is_ready);
    (new.name, new.revision, new.rollout) = (workload.name.clone(), workload.revision.take(), workload.rollout.take());
    *workload = new;
}
