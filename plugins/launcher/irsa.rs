//! `kubectl irsa`.

mod launch;

fn main() -> std::process::ExitCode {
    let commands = &[
        (
            "explain",
            "Find out why a pod gets no AWS credentials, and how to cure it",
        ),
        (
            "restore",
            "Put deleted or overwritten IRSA ServiceAccounts back from their CloudFormation stacks",
        ),
        (
            "orphans",
            "Find IAM roles for ServiceAccounts that nothing needs, and delete them safely",
        ),
    ];
    launch::Plugin { name: "irsa", commands }.main()
}
