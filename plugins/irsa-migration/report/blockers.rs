//! What stands in the way, and how to clear it. None of these has a live command.

use common::diagnosis::{ROLE_VARIABLE, TOKEN_VARIABLE};
use common::duration::ago;
use common::finding::Severity;
use common::inventory::{Platform, SignIn};
use common::report::{Remedy, WordedFinding, code, remedies, some_names};

use super::Wording;
use crate::decide::{Blocker, Break, Item};

impl Wording<'_> {
    pub(super) fn finding(&self, item: &Item, blocker: &Blocker) -> WordedFinding {
        WordedFinding {
            code: code(&blocker.code()),
            severity: Severity::Error,
            message: self.message(blocker),
            remedy: self.way_round(item, blocker),
            location: None,
        }
    }

    fn message(&self, blocker: &Blocker) -> String {
        match blocker {
            Blocker::ChainBroken(fault) => format!("it does not work today: {}.", what_is_broken(fault)),
            Blocker::Platform(platform, workloads) => {
                let platform = if *platform == Platform::Fargate {
                    "Fargate"
                } else {
                    "Windows"
                };
                format!(
                    "{} runs on {platform}, where Pod Identity does not work.",
                    some_names(workloads)
                )
            }
            Blocker::ForeignRole(role) => {
                format!("{role} is in another account, and an association takes only a role of the cluster's.")
            }
            Blocker::OwnVariables(workloads) => format!(
                "the template of {} sets {ROLE_VARIABLE} itself, which would win over an association.",
                some_names(workloads)
            ),
            Blocker::Proxy(workloads) => format!(
                "{} has a proxy, and NO_PROXY lacks the agent's address. Some SDKs would ask the proxy for their credentials.",
                some_names(workloads)
            ),
            Blocker::SdkTooOld(SignIn { sdk, time, .. }) => {
                let sdk = sdk.as_ref().map(ToString::to_string).unwrap_or_default();
                format!(
                    "it signed in with {sdk}, {}. That SDK does not know Pod Identity.",
                    ago(*time, self.now)
                )
            }
            Blocker::NothingRuns => "no pod or workload runs as it, and an association serves only pods.".to_owned(),
            Blocker::Chaining(roles) => format!(
                "{} trusts its role, but not with sts:TagSession. Pod Identity passes its session tags on, so that role would refuse the app.",
                some_names(roles.iter().map(|it| it.name()))
            ),
        }
    }

    fn way_round(&self, item: &Item, blocker: &Blocker) -> Remedy {
        match blocker {
            Blocker::ChainBroken(_) => Remedy::saying("Mend that first. For the cause and the cure:").offer(remedies::explain(self.destination, &item.name)),
            Blocker::Platform(..) => Remedy::saying("Keep it on IRSA, or move it to Linux EC2 nodes first."),
            Blocker::ForeignRole(_) => Remedy::saying(
                "Keep it on IRSA, or make that role the target role of an association. That takes a first role in this account, which trusts Pod Identity.",
            )
            .comment("The target role must allow the first role sts:AssumeRole and sts:TagSession, and so must a policy of the first."),
            Blocker::OwnVariables(_) => Remedy::saying(format!(
                "Put the role in the annotation of the ServiceAccount, and remove {ROLE_VARIABLE} and {TOKEN_VARIABLE} from the template."
            )),
            Blocker::Proxy(_) => remedies::spare_the_agent(),
            Blocker::SdkTooOld(SignIn { sdk, .. }) => {
                let least = sdk.as_ref().and_then(|it| it.upgrade_for_pod_identity()).unwrap_or_default();
                Remedy::saying(format!("Upgrade it to {least} or later. If that is done, leave out --cloudtrail, which looks a week back."))
            }
            Blocker::NothingRuns => Remedy::saying("External Secrets and KEDA use such ServiceAccounts, and need the annotation. Keep it on IRSA, or delete it if nothing uses it."),
            Blocker::Chaining(roles) => {
                let show = roles.iter().take(3).map(|role| remedies::show_trust(self.destination, role));
                show.fold(Remedy::saying("Add sts:TagSession to the statement that names its role. To see the policy:"), Remedy::offer)
            }
        }
    }
}

fn what_is_broken(fault: &Break) -> String {
    match fault {
        Break::NoRole => "it has no annotation and no association".to_owned(),
        Break::Lasting(fault) => fault.to_string(),
        Break::Refused(fault) => fault.to_string(),
        Break::StalePods(workloads) => format!("pods of {} do not have what it gives", some_names(workloads)),
        Break::NoAgent => "it has an association, and the Pod Identity agent is missing or not ready".to_owned(),
    }
}
