//! Finding the lab's programs, and installing them once where they are missing.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::give_up;

const KUBERNETES: [&str; 3] = ["etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3"];
const MOTO_VERSION: &str = "5.2.7";

/// etcd, kube-apiserver and kubectl. They come as a set, since a stray kubectl may be a wrapper or years apart.
pub fn kubernetes() -> [PathBuf; 3] {
    let names = ["etcd", "kube-apiserver", "kubectl"];
    let assets = std::env::var_os("KUBEBUILDER_ASSETS").map(|folder| names.map(|name| Path::new(&folder).join(name)));
    let on_path = names.map(|name| find(name).unwrap_or_default());
    let complete = assets
        .into_iter()
        .chain([on_path])
        .find(|set| set.iter().all(|program| program.is_file()));
    complete.unwrap_or_else(|| {
        let folder = conda(
            &KUBERNETES,
            "put etcd, kube-apiserver and kubectl on PATH or in KUBEBUILDER_ASSETS",
        );
        names.map(|name| folder.join(name))
    })
}

/// The one beside the API server, if it has one. Sets for `KUBEBUILDER_ASSETS` usually do not.
pub(crate) fn controller_manager() -> PathBuf {
    const NAME: &str = "kube-controller-manager";
    let [_, apiserver, _] = kubernetes();
    let beside = Some(apiserver.with_file_name(NAME)).filter(|program| program.is_file());
    beside.unwrap_or_else(|| conda(&KUBERNETES, "put kube-controller-manager beside kube-apiserver").join(NAME))
}

/// These two are always the pinned ones, since tests rest on how these versions behave.
pub fn aws() -> PathBuf {
    conda_program("aws", "awscli=2.36.47")
}

pub fn helm() -> PathBuf {
    conda_program("helm", "kubernetes-helm=4.2.0")
}

/// The front corrects moto's replies as text, so one on `PATH` serves only if it is the pinned version.
pub fn moto() -> PathBuf {
    static FOUND: LazyLock<PathBuf> = LazyLock::new(find_or_install_moto);
    FOUND.clone()
}

fn find_or_install_moto() -> PathBuf {
    let python_that = |code: &str| {
        let runs = |python: &PathBuf| {
            Command::new(python)
                .args(["-c", code])
                .output()
                .is_ok_and(|it| it.status.success())
        };
        find("python3").filter(runs)
    };
    let is_pinned = format!("import flask, flask_cors, moto; assert moto.__version__ == '{MOTO_VERSION}'");
    let fits = |_: &PathBuf| python_that(&is_pinned).is_some();
    find("moto_server").filter(fits).unwrap_or_else(|| {
        let package = format!("moto[server]=={MOTO_VERSION}");
        let folder = once(&package, |folder| {
            let python = python_that("import ensurepip, sys, venv; assert sys.version_info >= (3, 10)");
            let python =
                python.unwrap_or_else(|| conda(&["python=3.12"], "Python 3.10 or later with venv").join("python"));
            announce(folder);
            run(Command::new(python).args(["-m", "venv"]).arg(folder));
            run(Command::new(folder.join("bin/pip")).args(["install", "--quiet", &package]));
        });
        folder.join("bin/moto_server")
    })
}

/// The one that moto runs on.
pub(crate) fn python() -> PathBuf {
    let beside_moto = Some(moto().with_file_name("python3")).filter(|python| python.is_file());
    beside_moto.or_else(|| find("python3")).unwrap_or_default()
}

pub fn jq() -> PathBuf {
    find("jq").unwrap_or_else(|| conda(&["jq=1.8.2"], "put jq on PATH").join("jq"))
}

/// For a program whose very version matters.
pub fn conda_program(name: &str, package: &str) -> PathBuf {
    conda(&[package], &format!("leave out what needs {name}")).join(name)
}

fn find(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|program| program.is_file())
}

/// The `bin` folder of an environment with these packages.
fn conda(packages: &[&str], otherwise: &str) -> PathBuf {
    let folder = once(&packages.join(" "), |folder| {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(find);
        let installer =
            installer.unwrap_or_else(|| give_up(&format!("install micromamba, mamba or conda, or {otherwise}.")));
        announce(folder);
        run(Command::new(installer)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "-c",
                "conda-forge",
                "-p",
            ])
            .arg(folder)
            .args(packages));
    });
    folder.join("bin")
}

/// A folder in the cache, named for its content and filled by `install` if no run has finished that yet.
fn once(content: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = cache.unwrap_or_else(std::env::temp_dir).join("kubectl-eks-lab");
    let name = content.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let (folder, ready) = (cache.join(&name), cache.join(format!("{name}.ready")));
    let locked = fs::create_dir_all(&cache)
        .and_then(|()| File::create(cache.join(format!("{name}.lock"))))
        .and_then(|file| file.lock().map(|()| file));
    let _lock = locked.unwrap_or_else(|error| {
        give_up(&format!(
            "{} is not writable ({error}); set XDG_CACHE_HOME.",
            cache.display()
        ))
    });
    if !ready.exists() || !folder.exists() {
        let _ = fs::remove_dir_all(&folder);
        install(&folder);
        File::create(ready).unwrap();
    }
    folder
}

/// Past the test harness's capture, so that a first run does not seem to hang.
fn announce(folder: &Path) {
    let _ = std::io::stderr().write_all(format!("Installing {} (once)\n", folder.display()).as_bytes());
}

fn run(command: &mut Command) {
    let program = command.get_program().display().to_string();
    match command.output() {
        Ok(output) if output.status.success() => {}
        Ok(output) => give_up(&format!(
            "{program} failed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        )),
        Err(error) => give_up(&format!("{program} cannot be run: {error}")),
    }
}

/// Builds the plugins for an example that cargo runs, and returns their folder.
pub fn build_plugins(profile: &str) -> PathBuf {
    let cargo = std::env::var_os("CARGO").unwrap_or("cargo".into());
    // A release is built as `cargo install` builds it. Otherwise the whole workspace is, which shares the SDK with the tests.
    let scope: &[&str] = if profile == "release" {
        &["--package", "kubectl-eks-plugins"]
    } else {
        &[]
    };
    if !Command::new(cargo)
        .args(["build", "--locked", "--profile", profile])
        .args(scope)
        .status()
        .is_ok_and(|status| status.success())
    {
        give_up("the plugins do not build.");
    }
    let example = std::env::current_exe().unwrap();
    example
        .ancestors()
        .nth(3)
        .unwrap()
        .join(if profile == "dev" { "debug" } else { profile })
}
