//! One AWS account and its clusters, as a test arranges them, and a shell that reaches nothing else.

mod account;
mod fleet;
mod objects;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Instant;

use serde_json::{Value, json};

pub use self::account::*;
pub use self::fleet::Fleet;
pub use self::objects::ROLE_ANNOTATION;
use crate::aws::Aws;
use crate::cluster::{ADMIN, Cluster};
use crate::{Run, Running, lock, tools};

pub const ACCOUNT: &str = "123456789012";
pub const REGION: &str = "us-west-2";
pub const PROD: &str = "oidc.eks.us-west-2.amazonaws.com/id/11111111111111111111111111111111";
pub const STAGING: &str = "oidc.eks.us-west-2.amazonaws.com/id/22222222222222222222222222222222";
/// The issuer of a cluster that does not exist.
pub const DEAD: &str = "oidc.eks.us-west-2.amazonaws.com/id/33333333333333333333333333333333";
pub const KOPS: &str = "discovery.example.com/k8s.example.com";

static TURN: Mutex<()> = Mutex::new(());
static AWS: LazyLock<Aws> = LazyLock::new(Aws::start);
static CLUSTERS: Mutex<BTreeMap<&str, &Cluster>> = Mutex::new(BTreeMap::new());

pub struct World {
    pub aws: &'static Aws,
    pub prod: &'static Cluster,
    /// Both are written out for each command, so a test may change them at will.
    pub kubeconfig: Value,
    pub env: BTreeMap<String, String>,
    folder: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl World {
    /// Waits for the last world to be dropped. `plugins` is the folder with the built binaries.
    pub fn new(plugins: &Path) -> Self {
        let turn = lock(&TURN);
        let [.., kubectl] = tools::kubernetes();
        let (aws, prod) = std::thread::scope(|scope| {
            let prod = scope.spawn(|| Self::server(PROD));
            AWS.wipe();
            (&*AWS, prod.join().unwrap())
        });
        let folder = tempfile::tempdir_in(prod.folder()).unwrap();
        let home = folder.path().display().to_string();
        let env = [
            ("PATH", format!("{}:{home}/bin:/usr/bin:/bin", plugins.display())),
            ("KUBECONFIG", format!("{home}/kubeconfig")),
            ("HOME", home),
            ("AWS_ENDPOINT_URL", aws.url.clone()),
            ("AWS_ACCESS_KEY_ID", "lab".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "lab".to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ];
        let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "current-context": "prod", "clusters": [], "users": [], "contexts": []});
        let mut world = Self {
            aws,
            prod,
            kubeconfig,
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            folder,
            _turn: turn,
        };

        world.link(&kubectl);
        aws.call("iam:CreatePolicy", &[("PolicyName", "read-bucket"), ("PolicyDocument", GRANT)]);
        world.eks_cluster("prod", PROD, prod.front());
        world.context("prod", &cluster_arn("prod"), prod.front());
        world
    }

    /// The API server with this issuer, started if need be, and wiped.
    pub fn server(issuer: &'static str) -> &'static Cluster {
        let cluster = *lock(&CLUSTERS).entry(issuer).or_insert_with(|| Box::leak(Box::new(Cluster::start(issuer))));
        cluster.wipe();
        cluster
    }

    pub fn context(&mut self, name: &str, cluster: &str, server: &str) {
        let entries = [
            ("clusters", json!({"name": cluster, "cluster": {"server": server}})),
            ("users", json!({"name": name, "user": {"token": ADMIN}})),
            ("contexts", json!({"name": name, "context": {"cluster": cluster, "user": name}})),
        ];
        for (list, entry) in entries {
            self.kubeconfig[list].as_array_mut().unwrap().push(entry);
        }
    }

    /// Reaches `prod` over TLS and not through its tap. kubectl's own commands send a token no other way.
    pub fn bypass_tap(&mut self) {
        self.kubeconfig["clusters"][0]["cluster"] =
            json!({"server": self.prod.url, "certificate-authority": self.prod.certificate});
        self.describe("endpoint", json!(self.prod.url));
    }

    /// The home and working directory of commands.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Writes `cluster.yaml`, a ClusterConfig for `prod`. `body` starts on line 4.
    pub fn config(&self, body: &str) {
        self.file("cluster.yaml", format!("apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {{name: prod, region: {REGION}}}\n{body}"));
    }

    /// Puts a program on the world's `PATH`.
    pub fn link(&self, program: &Path) {
        let folder = self.folder().join("bin");
        std::fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink(program, folder.join(program.file_name().unwrap())).unwrap();
    }

    /// bash, with the world's environment and nothing of the user's.
    pub fn shell(&self) -> Command {
        let (written, kubeconfig) = (self.kubeconfig.to_string(), self.folder().join("kubeconfig"));
        // Another command may be reading it.
        if std::fs::read_to_string(&kubeconfig).ok().as_ref() != Some(&written) {
            self.file("kubeconfig", written);
        }
        let mut shell = Command::new("bash");
        shell.args(["--norc", "--noprofile"]).env_clear().envs(&self.env).current_dir(self.folder());
        shell
    }

    pub fn start(&self, command: &str) -> Running<'_> {
        self.aws.tap().take_calls();
        self.prod.tap.take_calls();
        let mut shell = self.shell();
        shell
            .args(["-o", "pipefail", "-c", command])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Running { world: self, command: command.to_owned(), started: Instant::now(), child: shell.spawn().unwrap() }
    }

    pub fn run(&self, command: &str) -> Run {
        self.start(command).finish()
    }
}

pub fn cluster_arn(name: &str) -> String {
    format!("arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{name}")
}
