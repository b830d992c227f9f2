//! Large accounts, for call budgets and the benchmark.

use serde_json::{Value, json};

use super::{World, role_arn, trusts_ec2};
use crate::cluster::Cluster;

#[derive(Clone, Copy)]
pub struct Fleet {
    pub stacks: usize,
    /// In all, the stacks' own included.
    pub roles: usize,
    pub pods: usize,
}

impl Fleet {
    /// So many stacks have lost their ServiceAccount.
    pub const LOST: usize = 20;
    const NAMESPACES: usize = 25;

    pub fn account(index: usize) -> String {
        format!("team-{}/app-{index}", index % Self::NAMESPACES)
    }

    pub fn role(index: usize) -> String {
        role_arn(&Self::account(index).replace('/', "-"))
    }

    /// Calls `work` with each index below `count`, on a few threads.
    pub fn each(count: usize, work: impl Fn(usize) + Sync) {
        let work = &work;
        std::thread::scope(|scope| {
            (0..4).for_each(|first| drop(scope.spawn(move || (first..count).step_by(4).for_each(work))))
        });
    }

    /// Over 5 kB as the API server returns it.
    fn pod(index: usize) -> Value {
        let mut pod = Cluster::injected_pod(&Self::account(index), Some(&Self::role(index)));
        let settings = (0..40).map(
            |n| json!({"name": format!("SETTING_NUMBER_{n}"), "value": "a value of the usual length in such a place"}),
        );
        pod["spec"]["containers"][0]["env"]
            .as_array_mut()
            .unwrap()
            .extend(settings);
        pod
    }
}

impl World {
    pub fn fleet(&self, fleet: Fleet) {
        self.aws.eks().full_pages = true;
        self.aws.overlay(|it| it.bystanders = fleet.roles - fleet.stacks);
        let prod = self.prod;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let served = fleet.stacks - Fleet::LOST;
                (0..Fleet::NAMESPACES).for_each(|index| prod.namespace(&format!("team-{index}")));
                Fleet::each(served, |index| {
                    prod.service_account(&Fleet::account(index), Some(&Fleet::role(index)))
                });
                Fleet::each(fleet.pods, |n| {
                    drop(prod.create(
                        "pods",
                        &format!("{}-{n}", Fleet::account(n % served)),
                        Fleet::pod(n % served),
                    ))
                });
            });
            for index in 0..fleet.stacks {
                self.stack(&Fleet::account(index));
            }
        });
    }

    /// Healthy managed groups on three roles with a path, in `API` mode.
    pub fn node_fleet(&self, groups: usize) {
        self.aws.eks().full_pages = true;
        self.mode("API");
        let roles = [0, 1, 2].map(|index| self.role(&format!("eks/node-{index}"), &[trusts_ec2()], &[]));
        roles.iter().for_each(|role| self.access_entry(role, "EC2_LINUX"));
        (0..groups).for_each(|index| self.node_group(&format!("group-{index}"), &roles[index % 3], Value::Null));
    }
}
