//! `kubectl nodegroup`.

mod launch;

fn main() -> std::process::ExitCode {
    let commands = &[(
        "rolecheck",
        "Check that node role ARNs keep their IAM path, and show where one was lost",
    )];
    launch::Plugin {
        name: "nodegroup",
        commands,
    }
    .main()
}
