//! What to do about an app's error. A log is the app's own word, so each command here is commented out.

use common::chain::Mechanism;
use common::diagnosis::AGENT_HOSTS;
use common::report::Remedy;
use common::sdk::Sdk;
use serde_json::json;

use super::remedies::Cure;
use crate::decide::{Affected, AppError, AppFault, Standing};
use crate::symptoms::{AgentRefusal, FileFault, StsObstacle, StsRefusal};

const NOT_FOR_THE_NODE: &str = "Do not give the right to the node: every pod would have it.";

impl Cure<'_> {
    pub(super) fn for_app(&self, error: &AppError) -> Remedy {
        if error.standing == Standing::Disproved {
            let next = if matches!(error.fault, AppFault::StsRefused(_)) {
                "ask STS itself with --verify"
            } else {
                "look for a condition in the policies"
            };
            return Remedy::saying(format!(
                "Nothing to do if it was mended after that. If the error keeps coming, {next}."
            ));
        }
        match &error.fault {
            AppFault::Denied(denied) => self.for_denial(denied),
            AppFault::UsesNodeRole => self.for_unused_role(error).comment(NOT_FOR_THE_NODE),
            AppFault::NoCredentials(Some(Mechanism::PodIdentity)) | AppFault::AgentUnreachable => {
                self.for_silent_agent(error)
            }
            AppFault::NoCredentials(Some(_)) => Remedy::saying(
                "To ask STS itself, add --verify. If it takes the token, check the route from the pod to STS.",
            ),
            AppFault::NoCredentials(None) => self.for_unused_role(error),
            AppFault::UsesUser | AppFault::UnknownKey => for_own_keys(error),
            AppFault::SdkTooOld => Remedy::saying(format!(
                "{} Until then, give it its role by IRSA.",
                self.least_version(error)
            )),
            AppFault::StsModuleMissing => {
                Remedy::saying(sts_module(error.sdk).unwrap_or("Add the STS module of the SDK to the app."))
            }
            AppFault::StsRefused(refusal) => Remedy::saying(for_refusal(*refusal)),
            AppFault::StsUnreachable(obstacle) => self.for_silent_sts(error, *obstacle),
            AppFault::AgentRefused(refusal) => self.for_refusal_by_agent(error, *refusal),
            AppFault::TokenUnreadable(FileFault::Forbidden) if !error.has_fs_group => self.set_fs_group(),
            AppFault::TokenUnreadable(FileFault::Forbidden) => Remedy::saying(
                "The pod has an fsGroup. Check that the app does not drop that group when it changes its user.",
            ),
            AppFault::TokenUnreadable(_) => Remedy::saying(
                "Check that no volume of the container hides /var/run/secrets, and that the app does not pass the variables to a process elsewhere.",
            ),
            AppFault::CredentialsExpired => Remedy::saying(
                "The app must keep the credential provider of its SDK, and not copy keys or the token out of it. A restart helps only until they run out again.",
            ),
            AppFault::UsesOtherRole(role) => Remedy::saying(format!(
                "If the app is meant to assume {role}, that role needs the right. Otherwise look for it in a profile or in the settings of the app."
            )),
            AppFault::OfBystander => Remedy::saying(
                "The kubelet pulls images with the role of the node. A storage driver has its own. A container that skips the webhook has none.",
            ),
            AppFault::Unclear => Remedy::saying(
                "If you know the call, ask about it with --action and --resource. CloudTrail may have the reason.",
            ),
        }
    }

    fn mechanism(&self) -> Mechanism {
        if self.finding.route.as_ref().is_some_and(|it| it.is_pod_identity()) {
            Mechanism::PodIdentity
        } else {
            Mechanism::Irsa
        }
    }

    fn least_version(&self, error: &AppError) -> String {
        let mechanism = if error.fault == AppFault::SdkTooOld {
            Mechanism::PodIdentity
        } else {
            self.mechanism()
        };
        let (name, since) = if mechanism == Mechanism::Irsa {
            ("IRSA", "late 2019")
        } else {
            ("Pod Identity", "early 2024")
        };
        match error.sdk.and_then(|sdk| Some((sdk, sdk.least_version(mechanism)?))) {
            Some((sdk, version)) => format!("This is {sdk}, which needs {version} or later for {name}."),
            None => format!("An SDK from before {since} may not know {name}."),
        }
    }

    fn for_unused_role(&self, error: &AppError) -> Remedy {
        let mut remedy = Remedy::saying(self.least_version(error));
        if let Some(module) = sts_module(error.sdk).filter(|_| self.mechanism() == Mechanism::Irsa) {
            remedy = remedy.comment(module);
        }
        if error.sdk.is_some_and(Sdk::falls_through) {
            remedy = remedy.comment("It also goes on without a word when its role fails, so the cause may be there.");
        }
        match error.settings.profile_variable {
            Some(variable) => remedy.comment(format!("The container sets {variable}. Some SDKs prefer that profile to the role.")),
            None => remedy.comment("Check that the code leaves credentials to the default chain of the SDK, and runs with the variables of the pod."),
        }
    }

    fn for_silent_agent(&self, error: &AppError) -> Remedy {
        if error.settings.is_agent_proxied {
            return common::report::remedies::spare_the_agent();
        }
        let check = Remedy::saying(format!(
            "Check that no NetworkPolicy, mesh or proxy takes calls to {}, port 80.",
            AGENT_HOSTS[0]
        ));
        let check = if error.fault == AppFault::AgentUnreachable {
            check
        } else {
            check.comment(self.least_version(error))
        };
        check.and(self.show_agent_logs())
    }

    fn show_agent_logs(&self) -> Remedy {
        let logs = self
            .destination
            .kubectl("logs -n kube-system --prefix -l app.kubernetes.io/name=eks-pod-identity-agent");
        Remedy::saying("The agent may say more:").offer(logs)
    }

    fn for_refusal_by_agent(&self, error: &AppError, refusal: AgentRefusal) -> Remedy {
        match refusal {
            AgentRefusal::Trust => Remedy::saying(
                "Check the conditions of the trust policy, and that no service control policy forbids sts:AssumeRole or sts:TagSession.",
            ),
            AgentRefusal::NoAssociation => Remedy::saying(
                "A new association takes some seconds to count. If the error goes on, create the association again.",
            ),
            AgentRefusal::OldToken => Remedy::saying(format!(
                "The SDK has read the token file only once. {}",
                self.least_version(error)
            )),
            AgentRefusal::NodeLacksRight => {
                Remedy::saying("Give the role of the nodes that action. AmazonEKSWorkerNodePolicy has it.")
            }
            AgentRefusal::NoRouteToEks => self.look_for_endpoint("eks-auth"),
            AgentRefusal::Other => self.show_agent_logs(),
        }
    }

    fn for_silent_sts(&self, error: &AppError, obstacle: StsObstacle) -> Remedy {
        let container = error.container.as_deref().unwrap_or_default();
        let set = |prose: &str, change: String| self.set_variables(prose, container, &[change]).offered();
        match (obstacle, error.settings.endpoint_variable) {
            (StsObstacle::Throttled, _) => Remedy::saying(
                "The app may make a new client for each call. It should keep one, so that it signs in once an hour.",
            ),
            (_, Some("AWS_ENDPOINT_URL")) => set(
                "The container sets AWS_ENDPOINT_URL, which counts for STS too. Give STS its own address:",
                format!(
                    "AWS_ENDPOINT_URL_STS=https://sts.{}.amazonaws.com",
                    self.wording.destinations.region()
                ),
            ),
            (_, Some(variable)) => set(
                &format!("The container sets {variable}. If that address is wrong, remove it:"),
                format!("{variable}-"),
            ),
            (StsObstacle::WrongEndpoint, None) => Remedy::saying(
                "Check that the app has a region, and that an endpoint in its settings is not used for STS too.",
            ),
            (StsObstacle::Certificate, None) => Remedy::saying(
                "The image may lack the ca-certificates package. Behind a proxy that opens TLS, it needs the certificate of that proxy.",
            ),
            (StsObstacle::NetworkToGlobalEndpoint, None) => set(
                "Make it use the endpoint of its region:",
                "AWS_STS_REGIONAL_ENDPOINTS=regional".to_owned(),
            ),
            (StsObstacle::Network, None) if error.settings.has_proxy => Remedy::saying(
                "The container has a proxy. That must let it reach STS, or NO_PROXY must have the host of STS.",
            ),
            (StsObstacle::Network, None) => Remedy::saying("Check DNS, any NetworkPolicy and the security groups.")
                .and(self.look_for_endpoint("sts")),
        }
    }

    fn look_for_endpoint(&self, service: &str) -> Remedy {
        let name = format!("com.amazonaws.{}.{service}", self.wording.destinations.region());
        let list = self
            .destination
            .aws("ec2 describe-vpc-endpoints")
            .option("--filters", format!("Name=service-name,Values={name}"));
        Remedy::saying(format!(
            "Without a route to the internet, the VPC needs the endpoint {name}. To look for it:"
        ))
        .offer(list)
    }

    fn set_fs_group(&self) -> Remedy {
        let patch = |it: &Affected| {
            let mut change = json!({"spec": {"template": {"spec": {"securityContext": {"fsGroup": 65534}}}}});
            if it.reference.starts_with("cronjob/") {
                change = json!({"spec": {"jobTemplate": change}});
            }
            self.destination
                .kubectl("patch")
                .arg(&it.reference)
                .option_json("--patch", &change)
        };
        self.edit_templates(
            "Give the pod an fsGroup, which may read the token. Its other volumes get that group too:",
            patch,
        )
        .offered()
    }
}

fn for_own_keys(error: &AppError) -> Remedy {
    let places = match error.settings.profile_variable {
        Some(variable) => format!("in the profile that {variable} leads to"),
        None => "in envFrom, in a credentials file of the image, and in the settings of the app".to_owned(),
    };
    Remedy::saying(format!("SDKs prefer access keys to the role. Look for them {places}."))
}

fn sts_module(sdk: Option<Sdk>) -> Option<&'static str> {
    Some(match sdk? {
        Sdk::JavaV2 => "It skips IRSA unless software.amazon.awssdk:sts is on the class path.",
        Sdk::JavaV1 => "It skips IRSA unless com.amazonaws:aws-java-sdk-sts is on the class path.",
        Sdk::DotNet => "It needs the package AWSSDK.SecurityToken for IRSA.",
        Sdk::Hadoop => "S3A skips IRSA unless fs.s3a.aws.credentials.provider names the provider for web identity.",
        _ => return None,
    })
}

fn for_refusal(refusal: StsRefusal) -> &'static str {
    match refusal {
        StsRefusal::Trust | StsRefusal::Provider | StsRefusal::Audience => {
            "The chain does not show why. Check the links that it marks with a question mark, and whether the app names a role of its own."
        }
        StsRefusal::Issuer => {
            "STS must reach the discovery document and the keys of the issuer, and the provider must have its thumbprint. On EKS this passes after a change of keys."
        }
        StsRefusal::Other => {
            "Check that the app sends the token file as it is. To ask STS with a new token, add --verify."
        }
    }
}
