//! The last line. It never reads as clean while something is failing, or was not looked at.

use common::report::{count, tally};

use super::{Wording, app};
use crate::decide::{Check, Doubt, Item, Severity, Status};

impl Wording<'_> {
    pub(super) fn summary(&self, items: &[Item]) -> String {
        let is_sweep = self.settings.request.is_sweep();
        let severities = items.iter().flat_map(|item| &item.findings).map(|it| it.severity);
        let mut sentences = Vec::from_iter(Severity::tally(severities).map(|counts| counts + "."));
        let (errors_seen, mut caveats) = (app::errors_seen(items), app::caveats(items, is_sweep));
        let worst = items.iter().map(Item::status).max();
        let has_doubt = items
            .iter()
            .flat_map(|item| item.checks.values())
            .any(|it| matches!(it, Check::Unverified(_)));

        let verdict = match worst {
            _ if is_sweep || errors_seen.is_some() => None,
            Some(Status::Ok) | None => Some("No link is broken"),
            Some(Status::Unverified) => Some("No fault was found"),
            Some(Status::Warning | Status::Error) => None,
        };
        if has_doubt && verdict.is_some() {
            caveats.insert(0, "not every link could be checked".to_owned());
        }
        sentences.extend(is_sweep.then(|| statuses(items)));
        sentences.extend(errors_seen);
        match (verdict, caveats.join(", and ")) {
            (Some(verdict), caveats) if caveats.is_empty() => sentences.push(format!("{verdict}.")),
            (Some(verdict), caveats) => sentences.push(format!("{verdict}, but {caveats}.")),
            (None, _) => sentences.extend(caveats.iter().map(|clause| as_sentence(clause))),
        }
        sentences.extend(still_on_irsa(items));
        sentences.extend(
            self.next_steps(items, verdict.is_some() && !has_doubt)
                .into_iter()
                .map(str::to_owned),
        );
        sentences.join(" ")
    }

    fn next_steps(&self, items: &[Item], is_whole: bool) -> Vec<&'static str> {
        let request = &self.settings.request;
        let mut checks = items.iter().flat_map(|item| item.checks.values());
        let mut routes = items.iter().flat_map(|item| &item.routes);
        let can_verify = routes.any(|route| !route.is_pod_identity() && route.role.is_some());
        let offers_verify = !request.is_sweep() && !request.verify && can_verify;
        let steps = [
            (
                request.is_offline,
                "Only the files were checked, and not the roles or their trust.",
            ),
            (
                checks.any(|check| matches!(check, Check::Unverified(Doubt::OtherAccount(_)))),
                "To check a role in another account, add --role-profile.",
            ),
            (offers_verify, "To ask STS itself, add --verify."),
            (
                !offers_verify && is_whole && request.actions.is_empty(),
                "If a call is still denied, name it with --action.",
            ),
            (
                request.verify && can_verify,
                "CloudTrail records a call to STS, and it may count as a use of the role.",
            ),
        ];
        steps
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, words)| words)
            .collect()
    }
}

fn statuses(items: &[Item]) -> String {
    let with_status = |status| items.iter().filter(|item| item.status() == status).count();
    let counts = tally(&[
        (with_status(Status::Error) + with_status(Status::Warning), "not ok"),
        (with_status(Status::Unverified), "unverified"),
        (with_status(Status::Ok), "ok"),
    ]);
    counts.map_or(
        "No ServiceAccount here is known to have a role, or to need one.".to_owned(),
        |it| format!("ServiceAccounts: {it}"),
    )
}

fn still_on_irsa(items: &[Item]) -> Option<String> {
    let moving: Vec<_> = items.iter().filter(|item| item.pods_on_irsa > 0).collect();
    let pods = count(moving.iter().map(|item| item.pods_on_irsa).sum(), "pod");
    (!moving.is_empty()).then(|| {
        format!(
            "Still on IRSA: {pods} of {} with an association.",
            count(moving.len(), "ServiceAccount")
        )
    })
}

fn as_sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    letters
        .next()
        .map(|first| first.to_ascii_uppercase())
        .into_iter()
        .chain(letters)
        .chain(['.'])
        .collect()
}
