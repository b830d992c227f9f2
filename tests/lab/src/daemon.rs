//! Servers that end with this process, however that ends.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::give_up;

/// `read` returns when our end of the pipe closes, which the kernel sees to even after a `kill -9`.
const WATCHER: &str = r#""$@" >log 2>&1 & server=$!; read -r _; kill -9 $server; wait; rm -rf "$HOME""#;

pub struct Daemon {
    pub folder: PathBuf,
    name: String,
    watcher: Child,
}

impl Daemon {
    /// Runs in a new folder, which has `files` in it and goes with the server.
    pub fn start(program: &Path, args: &[String], files: &[(&str, &str)]) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("kubectl-eks-lab-")
            .tempdir()
            .unwrap()
            .keep();
        for (name, content) in files {
            std::fs::write(folder.join(name), content).unwrap();
        }
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", WATCHER, "sh"])
            .arg(program)
            .args(args)
            .current_dir(&folder);
        command
            .env_clear()
            .env("HOME", &folder)
            .env("PATH", "/usr/bin:/bin")
            .env("AWS_EC2_METADATA_DISABLED", "true");
        // Go's servers then collect garbage less often, which leaves the cores to the tests.
        command.env("GOGC", "400");
        // etcd 3.4 will not start on Arm without this.
        command.envs((std::env::consts::ARCH == "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")));
        // Its own process group keeps Ctrl-C from ending the watcher before it has cleaned up.
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        Self {
            name: program.display().to_string(),
            watcher: command.spawn().unwrap(),
            folder,
        }
    }

    /// Returns once it has ended. Waiting closes the pipe first.
    pub fn stop(mut self) {
        self.watcher.wait().unwrap();
    }

    pub fn await_ready(&self, ready: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !ready() {
            if Instant::now() > deadline {
                let log = std::fs::read_to_string(self.folder.join("log")).unwrap_or_default();
                let last: Vec<_> = log.lines().rev().take(5).collect();
                give_up(&format!(
                    "{} is not ready after two minutes. Its last lines, newest first:\n{}",
                    self.name,
                    last.join("\n")
                ));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
