//! The archives and manifests, held to krew's rules and installed as krew installs them.

use std::process::Command;

use common::input::yaml::{self, Node};
use lab::Sandbox;
use lab::assert_snapshot;

use crate::{ROOT, plugins, run, transcript, world};

fn text<'a>(node: &'a Node, keys: &[&str]) -> &'a str {
    keys.iter()
        .fold(node, |node, key| node.get_ignoring_case(key).unwrap())
        .text()
        .unwrap()
}

fn platforms(manifest: &Node) -> &[Node] {
    manifest
        .get_ignoring_case("spec")
        .unwrap()
        .get_ignoring_case("platforms")
        .unwrap()
        .list()
        .unwrap()
}

fn package(w: &Sandbox, args: &[&str]) {
    let mut command = Command::new(format!("{ROOT}/packaging/package"));
    let base_url = format!("file://{}/dist/", w.folder().display());
    // Debug builds are large, and compressing them is not what is tested.
    let output = command
        .args(args)
        .args(["--base-url", &base_url])
        .current_dir(w.folder())
        .env("GZIP", "-1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn manifest(w: &Sandbox, name: &str) -> Node {
    let manifest =
        yaml::parse(&std::fs::read_to_string(w.folder().join(format!("dist/index/plugins/{name}.yaml"))).unwrap())
            .unwrap()
            .remove(0);
    let head = [
        &["apiVersion"][..],
        &["kind"],
        &["metadata", "name"],
        &["spec", "version"],
    ]
    .map(|keys| text(&manifest, keys));
    assert_eq!(
        head,
        [
            "krew.googlecontainertools.github.com/v1alpha2",
            "Plugin",
            name,
            concat!("v", env!("CARGO_PKG_VERSION"))
        ]
    );
    assert_eq!(
        text(&manifest, &["spec", "homepage"]),
        format!("file://{}/dist", w.folder().display())
    );
    let short = text(&manifest, &["spec", "shortDescription"]);
    assert!(short.len() <= 50 && !short.contains('\n'), "{short}");
    for platform in platforms(&manifest) {
        let archive = text(platform, &["uri"]).strip_prefix("file://").unwrap();
        let sum = w.run(&format!("(sha256sum || shasum -a 256) <{archive}")).stdout;
        assert_eq!(sum.split(' ').next(), Some(text(platform, &["sha256"])));
        let listing = w.run(&format!("tar -tvzf {archive}")).stdout;
        let modes: Vec<_> = listing
            .lines()
            .map(|line| (line.rsplit(' ').next().unwrap(), &line[..10]))
            .collect();
        assert!(
            modes.contains(&("LICENSE", "-rw-r--r--")) && modes.contains(&(text(platform, &["bin"]), "-rwxr-xr-x")),
            "{listing}"
        );
        assert!(
            modes
                .iter()
                .all(|(name, mode)| *name == "LICENSE" || *mode == "-rwxr-xr-x"),
            "{listing}"
        );
    }
    manifest
}

/// The line that the manual gives for setting up completion.
fn set_up_completion(w: &Sandbox) {
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/install.md")).unwrap();
    let line = manual.lines().find(|line| line.contains("kubectl_complete-$")).unwrap();
    assert_eq!(w.run(line).status, 0);
}

const COMPLETIONS: [&str; 6] = [
    // kubectl adds what it finds on PATH itself, cargo's .d files included. The shell drops repeats.
    "kubectl __complete irsa '' 2>/dev/null | cut -f 1 | grep -vF .d | sort -u",
    "kubectl __complete irsa restore --re 2>/dev/null | cut -f 1",
    "kubectl __complete irsa orphans --context p 2>/dev/null",
    "kubectl __complete nodegroup rolecheck -o '' 2>/dev/null",
    "kubectl __complete nodegroup rolecheck --fail-on=e 2>/dev/null",
    "kubectl __complete irsa restore -f '' 2>/dev/null",
];

#[test]
fn krew_and_cargo_installs_behave_alike() {
    let mut w = world();
    let path = w.env["PATH"].clone();
    let path = format!("{path}:{}/.local/bin", w.folder().display());
    w.env.insert("PATH".to_owned(), path);
    set_up_completion(&w);
    let completions = transcript(&w, &COMPLETIONS);

    package(&w, &["--from", plugins().to_str().unwrap()]);
    for name in ["irsa", "nodegroup"] {
        let manifest = manifest(&w, name);
        let [platform] = platforms(&manifest) else {
            panic!("one archive makes one platform")
        };
        let (archive, bin) = (
            text(platform, &["uri"]).replace("file://", ""),
            text(platform, &["bin"]),
        );
        let store = format!("~/krew/store/{name}/v0");
        assert_eq!(w.run(&format!("mkdir -p {store} krew/bin && tar -xzf {archive} -C {store} && ln -s {store}/{bin} krew/bin/kubectl-{name}")).status, 0);
    }
    let path = w.env["PATH"].replace(
        plugins().to_str().unwrap(),
        &format!("{}/krew/bin", w.folder().display()),
    );
    w.env.insert("PATH".to_owned(), path);
    set_up_completion(&w);
    assert_eq!(transcript(&w, &COMPLETIONS), completions);

    let role = w.stack("default/web");
    let commands = [
        "kubectl irsa restore",
        "kubectl irsa restore --approve",
        "kubectl irsa orphans",
        "kubectl nodegroup rolecheck",
    ];
    assert_eq!(commands.map(|command| run(&w, command).status), [1, 0, 0, 0]);
    assert_eq!(w.prod.role_of("default/web"), Some(role));
    crate::guides::run_each_first_command(&w);
    let launcher = [
        "kubectl irsa",
        "kubectl irsa restroe",
        "rm krew/store/nodegroup/v0/*-rolecheck; kubectl nodegroup rolecheck",
    ];
    assert_snapshot!(completions + "\n" + &transcript(&w, &launcher));
}

#[test]
fn the_index_gathers_all_five_platforms() {
    let w = Sandbox::new(plugins());
    for name in [
        "irsa",
        "irsa-explain",
        "irsa-retrust",
        "irsa-restore",
        "irsa-orphans",
        "irsa-migration",
        "irsa-access",
        "nodegroup",
        "nodegroup-rolecheck",
    ] {
        ["", ".exe"]
            .iter()
            .for_each(|suffix| w.file(&format!("built/kubectl-{name}{suffix}"), name));
    }
    let workflow = std::fs::read_to_string(format!("{ROOT}/.github/workflows/release.yml")).unwrap();
    for target in workflow
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- target: "))
    {
        package(&w, &["--from", "built", "--target", target]);
    }
    package(&w, &["--index-only"]);
    for name in ["irsa", "nodegroup"] {
        let manifest = manifest(&w, name);
        let selectors: Vec<_> = platforms(&manifest)
            .iter()
            .map(|it| {
                ["os", "arch"]
                    .map(|key| text(it, &["selector", "matchLabels", key]))
                    .join("/")
            })
            .collect();
        assert_eq!(
            selectors,
            [
                "linux/amd64",
                "linux/arm64",
                "darwin/amd64",
                "darwin/arm64",
                "windows/amd64"
            ]
        );
    }
}
