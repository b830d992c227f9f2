//! `cargo benchmark`: a release build in the lab, beside the floor and the alternatives, in one run.

mod fleets;
mod laptop;
mod measure;

use std::path::Path;
use std::time::{Duration, Instant};

use lab::aws::xml;
use lab::{DEAD, Fleet, PROD, ROLE_ANNOTATION, World, tools, trusts};
use serde_json::json;

use self::measure::{Sample, measure, median, print, sample};

const LATENCY: Duration = Duration::from_millis(50);

fn main() {
    let plugins = tools::build_plugins("release");
    let wanted = |part: &str| std::env::args().len() == 1 || std::env::args().any(|named| named == part);
    println!(
        "AWS answers after {LATENCY:?}; the API server is on loopback. Times are medians of {} runs.",
        measure::RUNS
    );
    let parts = [
        ("laptop", laptop::laptop as fn(&Path)),
        ("account", account),
        ("logs", fleets::logs),
        ("associations", fleets::associations),
        ("heavy", fleets::heavy),
        ("repair", repair),
        ("nodes", nodes),
        ("retrust", retrust),
        ("growth", growth),
        ("input", input),
    ];
    assert!(
        parts.iter().any(|(name, _)| wanted(name)),
        "usage: cargo benchmark [PART]..., of {:?}",
        parts.map(|(name, _)| name)
    );
    parts
        .iter()
        .filter(|(name, _)| wanted(name))
        .for_each(|(_, part)| part(&plugins));
}

fn world(plugins: &Path, title: &str, arrange: impl FnOnce(&World)) -> World {
    measure::heading(title);
    let mut world = World::new(plugins);
    world.drop_shortcuts();
    arrange(&world);
    world.aws.behaviour().cache_reads = true;
    world.aws.behaviour().latency = LATENCY;
    world
}

/// The pages of a listing, fetched one after another and not parsed. No tool that needs them can take less.
fn pages(world: &World, action: &str, token_name: &str, fixed: &[(&str, &str)]) -> Sample {
    let fetch = || {
        let (started, mut calls, mut token) = (Instant::now(), 0, None::<String>);
        while calls == 0 || token.is_some() {
            let next = token.as_deref().map(|it| (token_name, it));
            let page = world.aws.call_as_client(action, &[fixed, next.as_slice()].concat());
            token = xml(&page, token_name).first().map(ToString::to_string);
            calls += 1;
        }
        Sample::in_process(calls, started.elapsed())
    };
    fetch();
    median(fetch)
}

fn floor(world: &World) -> Sample {
    pages(world, "cloudformation:DescribeStacks", "NextToken", &[])
}

/// eksctl's way to list: the names, then each stack in turn.
fn describe_each(world: &World) -> Sample {
    let fetch = |latency| {
        world.aws.behaviour().latency = latency;
        let (started, listing) = (
            Instant::now(),
            world.aws.call_as_client("cloudformation:ListStacks", &[]),
        );
        let names = xml(&listing, "StackName");
        names.iter().for_each(|name| {
            drop(
                world
                    .aws
                    .call_as_client("cloudformation:DescribeStacks", &[("StackName", name)]),
            )
        });
        Sample::in_process(1 + names.len(), started.elapsed())
    };
    fetch(Duration::ZERO);
    fetch(LATENCY)
}

const LARGE: Fleet = Fleet {
    stacks: 500,
    roles: 5000,
    pods: 0,
};

fn account(plugins: &Path) {
    let mut world = world(plugins, "500 stacks among 5,000 roles", |world| world.fleet(LARGE));
    let (floor, roles) = (
        floor(&world),
        pages(&world, "iam:ListRoles", "Marker", &[("MaxItems", "1000")]),
    );
    let of_floor =
        |name: &str, sample: Sample| print(name, &sample, &format!("{:.2}x the floor", sample.ratio(&floor)));
    print("floor: the pages of stacks", &floor, "");
    for (command, status) in [
        ("restore", 1),
        ("restore team-0/app-0", 0),
        ("orphans --ignore-mentions", 1),
        ("orphans", 1),
    ] {
        of_floor(
            &format!("`{command}`"),
            measure(&mut world, &format!("kubectl-irsa-{command} -o json"), status),
        );
    }
    of_floor(
        "`restore`, through kubectl",
        measure(&mut world, "kubectl irsa restore -o json", 1),
    );

    print("the pages of roles", &roles, "");
    for (command, status) in [("explain", 0), ("migration", 1), ("access", 0)] {
        let sweep = measure(&mut world, &format!("kubectl-irsa-{command} -o json"), status);
        print(
            &format!("`{command}`"),
            &sweep,
            &format!("{:.2}x the pages of roles", sweep.ratio(&roles)),
        );
    }
    let target = measure(&mut world, "kubectl-irsa-explain sa/app-0 -n team-0 -o json", 0);
    print("`explain sa/app-0`", &target, &round_trips(&target));

    world.link(&tools::aws());
    world.link(&tools::jq());
    world.file("baseline.sh", include_str!("baseline.sh"));
    assert_eq!(world.run("bash baseline.sh").stdout.lines().count(), Fleet::LOST);
    of_floor(
        "`aws`, `jq` and `kubectl` script",
        measure(&mut world, "bash baseline.sh", 0),
    );
    of_floor("one describe for each stack (one run)", describe_each(&world));
}

fn round_trips(sample: &Sample) -> String {
    format!("{:.1} round trips", sample.took.div_duration_f64(LATENCY))
}

/// Each role takes three calls to IAM: a look just before the write, the write, and a look after it.
fn retrust(plugins: &Path) {
    const ROLES: usize = 500;
    let mut world = world(
        plugins,
        "500 roles of a rebuilt cluster, at 10 calls a second",
        |world| {
            world.provider(DEAD, &[("alpha.eksctl.io/cluster-name", "blue")]);
            for index in 0..ROLES {
                let account = Fleet::account(index);
                world.prod.service_account(
                    &account,
                    Some(&world.role(&account.replace('/', "-"), &[trusts(&account, DEAD)], &[])),
                );
            }
        },
    );
    world.bypass_tap();
    world.aws.behaviour().cache_reads = false;
    world.aws.behaviour().rate_limit = Some(10.0);
    let run = sample(&world, "kubectl-irsa-retrust --from blue --approve", 0);
    assert!((0..ROLES).map(Fleet::account).all(|account| lab::iam::admits(
        &world.trust(&account.replace('/', "-")),
        PROD,
        &account
    )));
    print(
        "`retrust --from blue --approve` (one run)",
        &run,
        "every role changed, no gap",
    );
}

fn repair(plugins: &Path) {
    let fleet = LARGE;
    let mut world = world(plugins, "500 ServiceAccounts that lost their role", |world| {
        world.fleet(fleet)
    });
    world.bypass_tap();

    (fleet.stacks - Fleet::LOST..fleet.stacks)
        .for_each(|index| world.prod.service_account(&Fleet::account(index), None));
    let after_wipe = |command: &str| {
        let wipe = json!({"metadata": {"annotations": {ROLE_ANNOTATION: null}}});
        Fleet::each(fleet.stacks, |index| {
            world.prod.patch("serviceaccounts", &Fleet::account(index), &wipe)
        });
        let sample = sample(&world, command, 0);
        assert!((0..fleet.stacks).all(|index| world.prod.role_of(&Fleet::account(index)) == Some(Fleet::role(index))));
        sample
    };
    let annotate = |index| {
        format!(
            "kubectl annotate serviceaccount -n {} {ROLE_ANNOTATION}={}\n",
            Fleet::account(index).replace('/', " "),
            Fleet::role(index)
        )
    };
    world.file("loop.sh", (0..fleet.stacks).map(annotate).collect::<String>());
    let (by_loop, by_plugin) = (
        after_wipe("bash -e loop.sh"),
        median(|| after_wipe("kubectl irsa restore --approve")),
    );
    print("repair 500: `kubectl annotate` loop (one run)", &by_loop, "");
    print(
        "repair 500: `restore --approve`",
        &by_plugin,
        &format!("{:.0}x faster", by_loop.ratio(&by_plugin)),
    );
}

fn nodes(plugins: &Path) {
    let mut world = world(plugins, "30 node groups on 3 roles", |world| world.node_fleet(30));
    let live = measure(&mut world, "kubectl nodegroup rolecheck", 0);
    print("`rolecheck`", &live, &round_trips(&live));
    world.file("cluster.yaml", include_str!("../cluster.yaml"));
    print(
        "`rolecheck --offline`, through kubectl",
        &measure(&mut world, "kubectl nodegroup rolecheck --offline -f cluster.yaml", 1),
        "",
    );
    print(
        "`rolecheck --offline`, the binary",
        &measure(&mut world, "kubectl-nodegroup-rolecheck --offline -f cluster.yaml", 1),
        "",
    );
}

fn growth(plugins: &Path) {
    const COMMANDS: [(&str, i32); 3] = [("restore", 1), ("orphans", 1), ("explain", 0)];
    let mut small: Option<[Sample; 3]> = None;
    for scale in [1, 10] {
        let fleet = Fleet {
            stacks: 200 * scale,
            roles: 1000 * scale,
            pods: 2000 * scale,
        };
        let title = format!("{} stacks, {} roles, {} pods", fleet.stacks, fleet.roles, fleet.pods);
        let mut world = world(plugins, &title, |world| world.fleet(fleet));
        let pod_size = world
            .prod
            .get("pods", &format!("{}-0", Fleet::account(0)))
            .to_string()
            .len();
        print(
            "floor: the pages of stacks",
            &floor(&world),
            &format!("a pod is {:.1} kB", pod_size as f64 / 1e3),
        );
        // Called directly: kubectl's own memory, before it hands over, would hide the plugin's.
        let samples =
            COMMANDS.map(|(command, status)| measure(&mut world, &format!("kubectl-irsa-{command} -o json"), status));
        for (index, (name, _)) in COMMANDS.into_iter().enumerate() {
            let growth = small
                .as_ref()
                .map(|small| format!("{:.1}x the time", samples[index].ratio(&small[index])));
            print(&format!("`{name}`"), &samples[index], &growth.unwrap_or_default());
        }
        small = Some(samples);
    }
}

fn input(plugins: &Path) {
    let mut world = world(plugins, "Files", |_| ());
    let documents = (0..).map(|index| include_str!("manifest.yaml").replace("NAME", &format!("app-{index}")));
    let mut manifests = String::new();
    for document in documents {
        manifests += &document;
        if manifests.len() > 10_000_000 {
            break;
        }
    }
    world.file("all.yaml", manifests);
    print(
        "`explain -f --offline`, on 10 MB of manifests",
        &measure(&mut world, "kubectl-irsa-explain --offline -f all.yaml -o json", 0),
        "",
    );
    let bomb = (0..40).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        text + &format!("a{0}: &a{0} [*a{n}, *a{n}, *a{n}]\n", n + 1)
    });
    for (name, text) in [
        ("100 MB", "a: b\n".repeat(20_000_000)),
        ("16 MB of nesting", "[".repeat(16_000_000)),
        ("16 MB of values", format!("[{}]", "a,".repeat(7_999_999))),
        ("16 MB of anchors", "- &a a\n".repeat(2_280_000)),
        ("16 MB of comments", "#\n".repeat(8_000_000)),
        ("alias bomb", bomb),
    ] {
        world.file("bad.yaml", text);
        print(
            &format!("refused: {name}"),
            &measure(&mut world, "kubectl-nodegroup-rolecheck --offline -f bad.yaml", 2),
            "",
        );
    }
}
