//! SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use common::observed::Failure;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Row;
use crate::declared::Location;

const NOT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Code scanning refuses a result without a file, so findings about the live cluster go to the top of `file`.
pub(super) fn log(rows: &[Row<'_>], gaps: &[Failure], file: Option<&str>) -> Value {
    let top = file.map(|file| Location {
        file: file.to_owned(),
        line: 1,
    });
    let findings = || {
        rows.iter()
            .flat_map(|row| row.findings.iter().map(move |finding| (row, finding)))
    };
    let results = findings().map(|(row, finding)| {
        let mut location = json!({"logicalLocations": [{"name": row.name}]});
        if let Some(place) = finding.location.or(top.as_ref()) {
            let path = place.file.replace(std::path::MAIN_SEPARATOR, "/");
            let uri = utf8_percent_encode(path.trim_start_matches("./"), NOT_IN_PATHS).to_string();
            location["physicalLocation"] =
                json!({"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}});
        }
        json!({
            "ruleId": finding.code,
            "level": finding.severity,
            "message": {"text": format!("{}: {}\n{}", row.name, finding.message, finding.remedy)},
            "locations": [location],
        })
    });
    let codes: BTreeSet<_> = findings().map(|(_, finding)| finding.code).collect();
    let notices = gaps
        .iter()
        .map(|gap| json!({"level": "error", "message": {"text": gap.to_string()}}));
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "kubectl-nodegroup-rolecheck",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": codes.iter().map(|code| json!({"id": code})).collect::<Value>(),
            }},
            "invocations": [{"executionSuccessful": gaps.is_empty(), "toolExecutionNotifications": notices.collect::<Value>()}],
            "results": results.collect::<Value>(),
        }],
    })
}
