//! The items in each output format. Narrowing a policy can take access away, so every command is commented out.

use common::arn::RoleArn;
use common::connect::Connection;
use common::error::Result;
use common::finding::Severity;
use common::report::{
    FindingsFormat, Note, Page, Remedy, Report, Table, WordedFinding, associations, by_cause, code, count, remedies,
    some_names,
};
use serde::Serialize;

use crate::args::Args;
use crate::decide::{Code, Finding, Grant, Item, Mechanism, Problem, Review};

/// Of the findings that share a code, so many are printed with their remedies.
const MOST_IN_FULL: usize = 3;
const NAMES_IN_A_PARAGRAPH: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    role_name: &'a str,
    role_arn: &'a RoleArn,
    grants: Vec<GrantRow>,
    other_principals: Vec<&'a String>,
    service_accounts: Vec<String>,
    used_by: Vec<String>,
    findings: Vec<WordedFinding>,
}

#[derive(Serialize)]
struct GrantRow {
    mechanism: Mechanism,
    subject: String,
}

pub fn report(args: &Args, connection: &Connection, review: &Review) -> Result<()> {
    let mut report = Report::new(review.items.iter().map(|item| row(connection, item)).collect(), ());
    report.names = review.items.iter().map(|item| item.role.name().to_owned()).collect();
    report.clusters = vec![connection.cluster_ref()];
    (report.gaps, report.unchecked) = (review.gaps.clone(), review.unchecked.clone());
    report.summary = summary(args, review);
    match (args.output, args.output.usual()) {
        (FindingsFormat::Table | FindingsFormat::Wide, _) => {
            report.print_without_notes(&page(args, &report.items, review.gaps.is_empty()))
        }
        (_, Some(format)) => report.print(format, !args.flags.no_headers),
        (_, None) => {
            let findings = report
                .items
                .iter()
                .flat_map(|row| row.findings.iter().map(|it| (row.role_name.to_owned(), it)));
            report.print_sarif("kubectl irsa access", findings, None)
        }
    }
}

fn row<'a>(connection: &Connection, item: &'a Item) -> Row<'a> {
    let grant = |it: &Grant| GrantRow {
        mechanism: it.mechanism,
        subject: it.subject.clone() + if it.is_certain { "" } else { " (perhaps)" },
    };
    let finding = |it: &Finding| WordedFinding {
        code: code(&it.problem.code()),
        severity: it.severity,
        message: message(&it.problem)
            + if it.is_certain {
                ""
            } else {
                " That rests on a condition that only AWS can judge."
            },
        remedy: remedy(connection, item, &it.problem),
        location: None,
    };
    Row {
        role_name: item.role.name(),
        role_arn: &item.role,
        grants: item.grants.iter().map(grant).collect(),
        other_principals: item.other_principals.iter().collect(),
        service_accounts: item.service_accounts.iter().map(ToString::to_string).collect(),
        used_by: item.used_by.iter().map(ToString::to_string).collect(),
        findings: item.findings.iter().map(finding).collect(),
    }
}

fn message(problem: &Problem) -> String {
    match problem {
        Problem::OpenToWorld => "any AWS account may assume the role.".to_owned(),
        Problem::OpenToCluster(None) => {
            "every ServiceAccount of the cluster may assume the role, unless the policy rules it out by name."
                .to_owned()
        }
        Problem::OpenToCluster(Some(addon)) => format!(
            "every ServiceAccount of the cluster may assume the role of the add-on {addon}. That is how eksctl makes such roles."
        ),
        Problem::AnyNamespace(patterns) => {
            format!("{} admits namespaces that anyone could create.", some_names(patterns))
        }
        Problem::FreeNamespace(patterns) => format!(
            "{} admits a namespace that does not exist. Whoever creates it gets the role.",
            some_names(patterns)
        ),
        Problem::Claimable {
            names,
            lacks_namespace,
            association,
        } => {
            let way = if association.is_some() {
                "an association gives it to"
            } else {
                "it admits"
            };
            match lacks_namespace {
                true => format!(
                    "{way} {}, whose namespace does not exist. Whoever creates that gets the role.",
                    some_names(names)
                ),
                false => format!(
                    "{way} {}, which does not exist. Whoever may create ServiceAccounts there gets the role.",
                    some_names(names)
                ),
            }
        }
        Problem::WholeNamespace(patterns) => format!(
            "{} admits new names. Whoever may create ServiceAccounts there gets the role.",
            some_names(patterns)
        ),
    }
}

fn remedy(connection: &Connection, item: &Item, problem: &Problem) -> Remedy {
    let destination = &connection.destination;
    if let (
        Problem::Claimable {
            association: Some(id), ..
        },
        Some(eks),
    ) = (problem, &connection.eks)
    {
        return Remedy::saying("If the app is gone for good:").offer(associations::delete(destination, eks, id));
    }
    let Some(policy) = &item.narrowed else {
        return match item.used_by.is_empty() {
            true => Remedy::saying("Nothing here is known to have the role. To see whether it can go:")
                .offer(destination.plugin("irsa orphans").arg(item.role.name())),
            false => Remedy::saying(
                "Not all who depend on that statement are known, so narrow it by hand. To see the policy:",
            )
            .offer(remedies::show_trust(destination, &item.role)),
        };
    };
    let kept = if item.used_by.is_empty() {
        "Nothing here has the role.".to_owned()
    } else {
        format!("This keeps {}, and every other statement.", some_names(&item.used_by))
    };
    let unseen = match problem {
        Problem::OpenToWorld => "Other accounts that rely on that statement lose the role.",
        Problem::OpenToCluster(_)
        | Problem::AnyNamespace(_)
        | Problem::FreeNamespace(_)
        | Problem::Claimable { .. }
        | Problem::WholeNamespace(_) => {
            "An app that names the role only in its code or a Secret is not seen, and would lose it."
        }
    };
    remedies::about_the_quota(policy)
        .comment(format!(
            "{kept} {unseen} If Terraform or a stack manages the role, make the change there:"
        ))
        .offer(remedies::set_trust_policy(destination, &item.role, policy))
}

fn page(args: &Args, rows: &[Row<'_>], is_complete: bool) -> String {
    let is_in_detail = args.output == FindingsFormat::Wide || !args.roles.is_empty();
    let (mut page, mut table) = (Page::default(), Table::new(&["ROLE", "STATUS", "FINDINGS", "ADMITS"]));
    for row in rows {
        let worst = row
            .findings
            .iter()
            .map(|it| it.severity)
            .max()
            .filter(|it| *it > Severity::Note);
        let status = worst.map_or(if is_complete { "ok" } else { "unverified" }.to_owned(), |it| code(&it));
        let mut codes: Vec<_> = row.findings.iter().map(|it| it.code.as_str()).collect();
        codes.dedup();
        let world = codes
            .contains(&code(&Code::OpenToWorld).as_str())
            .then_some("any AWS account");
        let mut subjects: Vec<_> = world
            .into_iter()
            .chain(row.grants.iter().map(|it| it.subject.as_str()))
            .collect();
        subjects.dedup();
        let added = table.add(vec![
            row.role_name.to_owned(),
            status,
            codes.join(","),
            some_names(subjects),
        ]);
        added.notes.extend(is_in_detail.then(|| details(row)));
    }
    if !rows.is_empty() {
        page.table(&table, !args.flags.no_headers);
    }
    let mut findings: Vec<_> = rows
        .iter()
        .flat_map(|row| row.findings.iter().map(|it| (row.role_name, it)))
        .filter(|_| !args.flags.no_headers)
        .collect();
    findings.sort_by_key(|(_, it)| std::cmp::Reverse(it.severity));
    for ((severity, heading), group) in by_cause(findings.into_iter().map(|it| ((it.1.severity, it.1.heading()), it))) {
        let in_full = match severity {
            _ if is_in_detail => group.len(),
            Severity::Note => 0,
            Severity::Warning | Severity::Error => group.len().min(MOST_IN_FULL),
        };
        let (shown, rest) = group.split_at(in_full);
        for (role, finding) in shown {
            page.note(&Note::new(format!("{heading}, {role}: {}", finding.message)).remedy(finding.remedy.clone()));
        }
        if !rest.is_empty() {
            let examples = rest.iter().map(|(role, it)| format!("{role}: {}", it.message));
            page.note(&Note::new(format!("{heading} (name a role to see how to narrow it):")).examples(examples));
        }
    }
    page.text()
}

fn details(row: &Row<'_>) -> Note {
    let idle = row.service_accounts.iter().filter(|it| !row.used_by.contains(it));
    let lists = [
        ("Have it", Vec::from_iter(&row.used_by)),
        ("Could get it too", idle.collect()),
        ("Outside this cluster", row.other_principals.clone()),
    ];
    let lines = lists.into_iter().flat_map(|(label, names)| {
        let names: Vec<_> = if names.is_empty() {
            vec!["none"]
        } else {
            names.into_iter().map(String::as_str).collect()
        };
        names
            .chunks(NAMES_IN_A_PARAGRAPH)
            .map(|some| format!("{label}: {}", some.join(", ")))
            .collect::<Vec<_>>()
    });
    Note::new(row.role_arn.to_string()).details(lines)
}

fn summary(args: &Args, review: &Review) -> String {
    let findings = review.items.iter().flat_map(|item| &item.findings);
    let within = args
        .namespace
        .as_ref()
        .map(|it| format!(" that namespace {it} can get"))
        .unwrap_or_default();
    let doing = if args.action.is_empty() {
        String::new()
    } else {
        format!(", where IAM's simulator may allow {}", args.action.join(" or "))
    };
    let mut roles = format!("{}{within}{doing}.", count(review.items.len(), "role"));
    if !args.action.is_empty() && args.resource.is_empty() {
        roles += " A role that may do that only on some resources is left out: add --resource.";
    }
    match Severity::tally(findings.map(|it| it.severity)) {
        Some(counts) => format!("{counts}. {roles}"),
        None if review.gaps.is_empty() && !review.items.is_empty() => format!("{roles} None is open too wide."),
        None => roles,
    }
}
