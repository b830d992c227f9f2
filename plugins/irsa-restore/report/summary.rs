//! The last line. It counts every kind of problem.

use common::report::tally;

use super::{Row, RowResult, Wording};
use crate::decide::{Plan, Status};

impl Wording<'_> {
    pub(super) fn summary(&self, plan: &Plan, rows: &[Row<'_>]) -> String {
        let with_result = |result| rows.iter().filter(|row| row.result == Some(result)).count();
        let left = |status| {
            rows.iter()
                .filter(|row| row.result.is_none() && row.status == status)
                .count()
        };
        let total = |length: fn(&Row<'_>) -> usize| rows.iter().map(length).sum::<usize>();
        let agreeing = |number: usize, one, many| (number, if number == 1 { one } else { many });
        let those = |is_so: fn(&Row<'_>) -> bool| rows.iter().filter(|row| is_so(row)).count();
        let lacks_policies = those(|row| !row.role_drift.is_empty());
        let untrusted = those(|row| row.item.judgement.is_association_untrusted);
        let ok = those(|row| {
            row.status == Status::Ok && row.role_drift.is_empty() && !row.item.judgement.is_association_untrusted
        });
        let restarted = total(|row| row.restarted.len());
        let counts = tally(&[
            (with_result(RowResult::Planned), "to repair"),
            (with_result(RowResult::Applied), "repaired"),
            (with_result(RowResult::Failed), "failed"),
            (left(Status::Conflict), "in conflict"),
            (left(Status::Blocked), "blocked"),
            (left(Status::Skipped), "skipped"),
            (ok, "ok"),
            agreeing(untrusted, "association does not work", "associations do not work"),
            agreeing(lacks_policies, "role lacks a policy", "roles lack policies"),
            agreeing(restarted, "workload restarted", "workloads restarted"),
            agreeing(
                total(|row| row.restart.len()) - restarted,
                "workload needs a restart",
                "workloads need a restart",
            ),
            agreeing(
                total(|row| row.item.rolling_out.len()),
                "workload is rolling out",
                "workloads are rolling out",
            ),
            agreeing(
                total(|row| row.waiting.len()),
                "workload does not work yet",
                "workloads do not work yet",
            ),
        ]);
        let mut sentences = vec![counts.unwrap_or("No ServiceAccount with a role is in this selection.".to_owned())];
        if plan.is_interrupted {
            sentences.push("Interrupted: run this again for the rest.".to_owned());
        } else if self.settings.wait.is_some() && restarted > 0 && rows.iter().all(|row| row.waiting.is_empty()) {
            sentences.push("The restarted pods are ready.".to_owned());
        }
        let is_from_stacks_alone = self.settings.file_name.is_none() && !self.settings.request.from_trust_policies;
        let way = if is_from_stacks_alone {
            "add --from-trust-policies, or see kubectl irsa explain"
        } else {
            "see kubectl irsa explain"
        };
        if plan.not_looked_at > 0 {
            sentences.push(format!("Not looked at: {} with no stack; {way}.", plan.not_looked_at));
        } else if is_from_stacks_alone && rows.is_empty() {
            sentences.push(format!("For roles without a stack, {way}."));
        }
        if with_result(RowResult::Planned) > 0 && !self.settings.approve {
            sentences.push("Nothing was changed; add --approve to repair.".to_owned());
        }
        sentences.join(" ")
    }
}
