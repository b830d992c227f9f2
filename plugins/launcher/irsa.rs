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
            "retrust",
            "Make IAM roles trust a rebuilt cluster, and stop them trusting a deleted one",
        ),
        (
            "orphans",
            "Find IAM roles for ServiceAccounts that nothing needs, and delete them safely",
        ),
        (
            "migration",
            "Move ServiceAccounts from IRSA to Pod Identity, one safe step at a time",
        ),
        ("access", "Show who can get each IAM role, and what is open too wide"),
    ];
    launch::Plugin { name: "irsa", commands }.main()
}
