//! Timing a command, and printing the result as a row of a Markdown table.

use std::time::Duration;

use lab::{World, tools};
use serde_json::json;

pub const RUNS: usize = 5;

pub struct Sample {
    pub took: Duration,
    aws_calls: usize,
    kube_calls: Option<usize>,
    peak_kibibytes: Option<f64>,
}

impl Sample {
    pub fn in_process(aws_calls: usize, took: Duration) -> Self {
        Self {
            took,
            aws_calls,
            kube_calls: None,
            peak_kibibytes: None,
        }
    }

    pub fn ratio(&self, other: &Self) -> f64 {
        self.took.div_duration_f64(other.took)
    }
}

/// One run under GNU time, which must end with `status`.
pub fn sample(world: &World, command: &str, status: i32) -> Sample {
    let time = tools::conda_program("time", "time=1.10");
    let run = world.run(&format!(
        "{} --quiet --format %M --output peak {command}",
        time.display()
    ));
    assert_eq!(run.status, status, "{run}");
    let peak = std::fs::read_to_string(world.folder().join("peak"))
        .unwrap()
        .trim()
        .parse()
        .ok();
    Sample {
        took: run.took,
        aws_calls: run.aws_calls.len(),
        kube_calls: None,
        peak_kibibytes: peak,
    }
}

/// The run of median time, with the highest peak of all.
pub fn median(run: impl Fn() -> Sample) -> Sample {
    let mut samples: Vec<_> = (0..RUNS).map(|_| run()).collect();
    let peak_kibibytes = samples
        .iter()
        .filter_map(|sample| sample.peak_kibibytes)
        .reduce(f64::max);
    samples.sort_by_key(|sample| sample.took);
    Sample {
        peak_kibibytes,
        ..samples.swap_remove(RUNS / 2)
    }
}

/// A first run fills the cache of replies, and counts a plugin's Kubernetes calls at the tap. The
/// timed runs go straight to the API server.
pub fn measure(world: &mut World, command: &str, status: i32) -> Sample {
    let is_plugin = command.starts_with("kubectl");
    if is_plugin {
        world.kubeconfig["clusters"][0]["cluster"] = json!({"server": world.prod.front()});
        world.describe("endpoint", json!(world.prod.front()));
    }
    let kube_calls = Some(world.run(command).kube_calls.len()).filter(|_| is_plugin);
    world.bypass_tap();
    Sample {
        kube_calls,
        ..median(|| sample(world, command, status))
    }
}

pub fn heading(title: &str) {
    println!("\n| {title} | AWS calls | Kubernetes calls | Time | Peak memory | |\n|---|--:|--:|--:|--:|---|");
}

pub fn print(name: &str, sample: &Sample, remark: &str) {
    let kube_calls = sample.kube_calls.map(|calls| calls.to_string()).unwrap_or_default();
    let peak = sample
        .peak_kibibytes
        .map(|peak| format!("{:.0} MB", peak * 1024.0 / 1e6))
        .unwrap_or_default();
    println!(
        "| {name} | {} | {kube_calls} | {:.3} s | {peak} | {remark} |",
        sample.aws_calls,
        sample.took.as_secs_f64()
    );
}
