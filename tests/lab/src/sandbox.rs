//! A folder and a shell that see nothing of the user's. It needs no server.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::faults::Tap;
use crate::{Run, Running, tools};

const CERTIFICATES: &str = "SSL_CERT_FILE";
const GO_COLLECTOR: &str = "GOGC";

pub struct Sandbox {
    /// The whole environment of each command. A test may change it at will.
    pub env: BTreeMap<String, String>,
    folder: tempfile::TempDir,
}

impl Sandbox {
    /// `plugins` is the folder with the built binaries.
    pub fn new(plugins: &Path) -> Self {
        Self::within(&std::env::temp_dir(), plugins)
    }

    pub(crate) fn within(parent: &Path, plugins: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let home = folder.path().display().to_string();
        let env = [
            ("PATH", format!("{}:{home}/bin:/usr/bin:/bin", plugins.display())),
            ("KUBECONFIG", format!("{home}/kubeconfig")),
            // In place of the machine's own, which a debug build takes long to read.
            (
                CERTIFICATES,
                format!("{}/src/unused-authority.pem", env!("CARGO_MANIFEST_DIR")),
            ),
            // kubectl starts many hundreds of times, and a quarter of each start would go to collecting garbage.
            (GO_COLLECTOR, "off".to_owned()),
            ("HOME", home),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ];
        let sandbox = Self {
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            folder,
        };
        let [.., kubectl] = tools::kubernetes();
        sandbox.link(&kubectl);
        sandbox
    }

    /// For a benchmark: commands then pay all that a real run pays to start.
    pub fn drop_shortcuts(&mut self) {
        self.env.remove(CERTIFICATES);
        self.env.remove(GO_COLLECTOR);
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

    /// Puts a program on the `PATH`.
    pub fn link(&self, program: &Path) {
        let folder = self.folder().join("bin");
        std::fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink(program, folder.join(program.file_name().unwrap())).unwrap();
    }

    pub(crate) fn bash(&self) -> Command {
        let mut shell = Command::new("bash");
        shell
            .args(["--norc", "--noprofile"])
            .env_clear()
            .envs(&self.env)
            .current_dir(self.folder());
        shell
    }

    pub fn run(&self, command: &str) -> Run {
        self.spawn(command, None).finish()
    }

    /// `taps` are those of AWS and of the cluster.
    pub(crate) fn spawn<'a>(&'a self, command: &str, taps: Option<[&'a Tap; 2]>) -> Running<'a> {
        let mut shell = self.bash();
        shell.args(["-o", "pipefail", "-c", command]);
        shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (started, child) = (Instant::now(), shell.spawn().unwrap());
        Running {
            audit: None,
            home: self.folder(),
            taps,
            command: command.to_owned(),
            started,
            child,
        }
    }
}
