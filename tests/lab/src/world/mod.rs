//! One AWS account and its clusters, as a test arranges them, and a shell that reaches nothing else.

mod account;
mod fleet;
mod objects;
mod servers;

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

pub use self::account::*;
pub use self::fleet::Fleet;
pub use self::objects::ROLE_ANNOTATION;
use self::servers::Loan;
use crate::aws::Aws;
use crate::cluster::{ADMIN, Cluster, Pods};
use crate::live::Reactions;
use crate::{Run, Running, Sandbox};

pub const ACCOUNT: &str = "123456789012";
pub const OTHER_ACCOUNT: &str = "222222222222";
/// The name of the Pod Identity agent's add-on.
pub const AGENT: &str = "eks-pod-identity-agent";
pub const REGION: &str = "us-west-2";
pub const PROD: &str = "oidc.eks.us-west-2.amazonaws.com/id/11111111111111111111111111111111";
pub const STAGING: &str = "oidc.eks.us-west-2.amazonaws.com/id/22222222222222222222222222222222";
/// The issuer of a cluster that does not exist.
pub const DEAD: &str = "oidc.eks.us-west-2.amazonaws.com/id/33333333333333333333333333333333";
pub const KOPS: &str = "discovery.example.com/k8s.example.com";

pub struct World {
    pub aws: &'static Aws,
    pub prod: &'static Cluster,
    /// It is written out for each command, so a test may change it at will.
    pub kubeconfig: Value,
    sandbox: Sandbox,
    /// Before the servers, so that it ends before they are lent again.
    _reactions: Option<Reactions>,
    servers: Loan,
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl World {
    /// `plugins` is the folder with the built binaries.
    pub fn new(plugins: &Path) -> Self {
        Self::with(plugins, Pods::ByHand)
    }

    /// Here the real controllers make the pods of `prod`, admission wants their ServiceAccount, a webhook gives them
    /// credentials, and a stand-in for the kubelet starts them.
    pub fn live(plugins: &Path) -> Self {
        Self::with(plugins, Pods::ByControllers)
    }

    fn with(plugins: &Path, pods: Pods) -> Self {
        let servers = Loan::take();
        let (aws, prod) = std::thread::scope(|scope| {
            let prod = scope.spawn(|| servers.empty_cluster(PROD, pods));
            (servers.empty_account(), prod.join().unwrap())
        });
        let mut sandbox = Sandbox::within(prod.folder(), plugins);
        let env = [
            ("AWS_ENDPOINT_URL", &*aws.url),
            ("AWS_ACCESS_KEY_ID", "lab"),
            ("AWS_SECRET_ACCESS_KEY", "lab"),
        ];
        sandbox
            .env
            .extend(env.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "current-context": "prod", "clusters": [], "users": [], "contexts": []});
        let mut world = Self {
            aws,
            prod,
            kubeconfig,
            sandbox,
            _reactions: (pods == Pods::ByControllers).then(|| Reactions::start(prod, aws)),
            servers,
        };
        aws.call(
            "iam:CreatePolicy",
            &[("PolicyName", "read-bucket"), ("PolicyDocument", GRANT)],
        );
        world.publish_keys(PROD, prod);
        world.eks_cluster("prod", PROD, prod.front());
        world.context("prod", &cluster_arn("prod"), prod.front());
        world
    }

    /// Another, empty API server, with this issuer.
    pub fn server(&self, issuer: &'static str) -> &'static Cluster {
        let cluster = self.servers.empty_cluster(issuer, Pods::ByHand);
        self.publish_keys(issuer, cluster);
        cluster
    }

    fn publish_keys(&self, issuer: &str, cluster: &Cluster) {
        let keys = cluster.must("GET", "/openid/v1/jwks", &Value::Null);
        self.aws
            .overlay(|it| drop(it.signing_keys.insert(issuer.to_owned(), keys)));
    }

    /// Adds an AWS profile with the keys of an account.
    pub fn profile(&self, name: &str, account: &str) {
        let earlier = std::fs::read_to_string(self.folder().join(".aws/config")).unwrap_or_default();
        self.file(
            ".aws/config",
            format!("{earlier}[profile {name}]\naws_access_key_id = lab-{account}\naws_secret_access_key = lab\n"),
        );
    }

    pub fn context(&mut self, name: &str, cluster: &str, server: &str) {
        let entries = [
            ("clusters", json!({"name": cluster, "cluster": {"server": server}})),
            ("users", json!({"name": name, "user": {"token": ADMIN}})),
            (
                "contexts",
                json!({"name": name, "context": {"cluster": cluster, "user": name}}),
            ),
        ];
        for (list, entry) in entries {
            self.kubeconfig[list].as_array_mut().unwrap().push(entry);
        }
    }

    /// Reaches `prod` over TLS and not through its tap. kubectl's own commands send a token no other way.
    /// A run then knows only its writes, from the server's audit log.
    pub fn bypass_tap(&mut self) {
        self.kubeconfig["clusters"][0]["cluster"] =
            json!({"server": self.prod.url, "certificate-authority": self.prod.certificate});
        self.describe("endpoint", json!(self.prod.url));
    }

    /// Writes `cluster.yaml`, a ClusterConfig for `prod`. `body` starts on line 4.
    pub fn config(&self, body: &str) {
        self.file("cluster.yaml", format!("apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {{name: prod, region: {REGION}}}\n{body}"));
    }

    /// bash, with the world's environment and nothing of the user's.
    pub fn shell(&self) -> Command {
        self.write_kubeconfig();
        self.sandbox.bash()
    }

    fn write_kubeconfig(&self) {
        let text = self.kubeconfig.to_string();
        // Another command may be reading it.
        if std::fs::read_to_string(self.folder().join("kubeconfig")).ok().as_ref() != Some(&text) {
            self.file("kubeconfig", text);
        }
    }

    pub fn start(&self, command: &str) -> Running<'_> {
        self.write_kubeconfig();
        let taps = [self.aws.tap(), &self.prod.tap];
        for tap in taps {
            tap.take_calls();
        }
        let is_tapped = self.kubeconfig["clusters"][0]["cluster"]["server"] != self.prod.url;
        let audit = (!is_tapped).then(|| (self.prod, self.prod.audited_writes().len()));
        Running {
            audit,
            ..self.sandbox.spawn(command, Some(taps))
        }
    }

    /// All that a command shows on a terminal of this width.
    pub fn run_on_terminal(&self, command: &str, columns: usize) -> String {
        self.file("on-terminal.sh", format!("stty cols {columns} rows 50\n{command}"));
        let spawn = "import pty; pty.spawn(['bash', 'on-terminal.sh'])";
        let python = crate::tools::python();
        self.run(&format!("NO_COLOR=1 {} -c \"{spawn}\"", python.display()))
            .stdout
            .replace('\r', "")
    }

    pub fn run(&self, command: &str) -> Run {
        self.start(command).finish()
    }
}

pub fn cluster_arn(name: &str) -> String {
    format!("arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{name}")
}
