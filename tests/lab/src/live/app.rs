//! The app in a pod: the real boto3, with the pod's own role and token, against the lab's STS.

use std::process::Command;

use serde_json::{Value, json};

use super::variable;
use crate::cluster::Cluster;
use crate::http::{self, Reply};
use crate::{REGION, World, tools};

const AGENT_VARIABLE: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

const PROGRAM: &str = "
import boto3
session = boto3.Session()
session.client('sts').get_caller_identity()
print('signed in by', session.get_credentials().method)
";

impl World {
    /// Runs the app once in the first pod of `namespace/name`. Adds what it prints to that pod's log, and returns it.
    ///
    /// The Pod Identity agent and the metadata service have fixed addresses outside the lab. So it gets a stand-in's
    /// address for the first, and is never pointed at the second.
    pub fn run_app(&self, workload: &str) -> String {
        let pod = self.prod.running_pods(workload).remove(0);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let namespace = text(&pod["metadata"]["namespace"]);
        let home = tempfile::tempdir().unwrap();
        let mut app = Command::new(tools::python());
        app.args(["-c", PROGRAM]).env_clear().env("HOME", home.path());
        app.env("AWS_ENDPOINT_URL", &self.aws.url)
            .env("AWS_DEFAULT_REGION", REGION);
        app.env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_MAX_ATTEMPTS", "1");
        let account = format!("{namespace}/{}", text(&pod["spec"]["serviceAccountName"]));
        if variable(&pod["spec"]["containers"][0], AGENT_VARIABLE).is_some() {
            app.env(AGENT_VARIABLE, self.agent_for(&account));
        }
        if let Some(role) = variable(&pod["spec"]["containers"][0], "AWS_ROLE_ARN") {
            let file = home.path().join("token");
            std::fs::write(&file, self.token_of(&pod, &account)).unwrap();
            app.env("AWS_ROLE_ARN", role).env("AWS_WEB_IDENTITY_TOKEN_FILE", file);
        }
        let output = app.output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        self.prod
            .log(&format!("{namespace}/{}", text(&pod["metadata"]["name"])), &printed, 0);
        printed
    }

    /// The address of a server that answers as the agent would now.
    fn agent_for(&self, account: &str) -> String {
        let role = self.aws.eks().associated_role(account);
        let is_installed = self.aws.eks().addon(crate::AGENT).is_some();
        let admits =
            |role: String| crate::iam::admits_association(&self.trust(role.rsplit('/').next().unwrap()), account);
        let credentials = json!({"AccessKeyId": "lab", "SecretAccessKey": "lab", "Token": "lab", "Expiration": "2999-01-01T00:00:00Z"});
        let reply = match role.map(admits) {
            _ if !is_installed => Reply::Cut,
            Some(true) => Reply::new(200, credentials.to_string()),
            Some(false) => Reply::new(
                400,
                "AccessDeniedException: Unauthorized Exception! EKS does not have permissions to assume the associated role.",
            ),
            None => Reply::new(
                404,
                "ResourceNotFoundException: The token included in the request has no service account role association for it.",
            ),
        };
        http::serve(move |_| reply.clone())
    }

    /// As the kubelet would project it.
    fn token_of(&self, pod: &Value, account: &str) -> String {
        let mut volumes = pod["spec"]["volumes"].as_array().unwrap().iter();
        let volume = volumes.find(|volume| volume["name"] == "aws-iam-token").unwrap();
        let audience = &volume["projected"]["sources"][0]["serviceAccountToken"]["audience"];
        let path = format!("{}/token", Cluster::path("serviceaccounts", account));
        let reply = self
            .prod
            .must("POST", &path, &json!({"spec": {"audiences": [audience]}}));
        reply["status"]["token"].as_str().unwrap().to_owned()
    }
}
