//! The formats of the commands that report findings. They add SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Format, Note, Remedy, Report, code};
use crate::error::Result;
use crate::finding::{Location, Severity};

const NOT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FindingsFormat {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
    Sarif,
}

impl FindingsFormat {
    /// `None` for SARIF.
    pub fn usual(self) -> Option<Format> {
        match self {
            Self::Table => Some(Format::Table),
            Self::Wide => Some(Format::Wide),
            Self::Json => Some(Format::Json),
            Self::Yaml => Some(Format::Yaml),
            Self::Name => Some(Format::Name),
            Self::Sarif => None,
        }
    }
}

/// A finding in words, as JSON has it.
#[derive(Clone, Debug, Serialize)]
pub struct WordedFinding {
    pub code: String,
    pub severity: Severity,
    pub message: String,
    pub remedy: Remedy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
}

impl WordedFinding {
    /// `error untrusted`.
    pub fn heading(&self) -> String {
        format!("{} {}", code(&self.severity), self.code)
    }

    /// `file:line: `, or nothing.
    pub fn place(&self) -> String {
        self.location.as_ref().map(|it| format!("{it}: ")).unwrap_or_default()
    }

    pub fn note(&self) -> Note {
        Note::new(format!("{}{}: {}", self.place(), self.heading(), self.message)).remedy(self.remedy.clone())
    }
}

impl<Item: Serialize, Extra: Serialize> Report<Item, Extra> {
    /// Each finding comes with the name of its item. Code scanning refuses a result without a file, so those about
    /// the live cluster go to the top of `file`.
    pub fn print_sarif<'a>(
        &self,
        tool: &str,
        findings: impl IntoIterator<Item = (String, &'a WordedFinding)>,
        file: Option<&str>,
    ) -> Result<()> {
        let top = file.map(|file| Location {
            file: file.to_owned(),
            line: 1,
        });
        let findings: Vec<_> = findings.into_iter().collect();
        let results = findings
            .iter()
            .map(|(name, finding)| result(name, finding, top.as_ref()));
        let codes: BTreeSet<_> = findings.iter().map(|(_, finding)| &finding.code).collect();
        let rules: Value = codes.iter().map(|code| json!({"id": code})).collect();
        let notices = self
            .gaps
            .iter()
            .map(|gap| json!({"level": "error", "message": {"text": gap.to_string()}}));
        let run = json!({
            "tool": {"driver": {"name": tool, "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": self.gaps.is_empty(), "toolExecutionNotifications": notices.collect::<Value>()}],
            "results": results.collect::<Value>(),
        });
        self.print_without_notes(&super::json(&json!({"version": "2.1.0", "runs": [run]}))?)
    }
}

fn result(name: &str, finding: &WordedFinding, top: Option<&Location>) -> Value {
    let mut location = json!({"logicalLocations": [{"name": name}]});
    if let Some(place) = finding.location.as_ref().or(top) {
        let path = place.file.replace(std::path::MAIN_SEPARATOR, "/");
        let uri = utf8_percent_encode(path.trim_start_matches("./"), NOT_IN_PATHS).to_string();
        location["physicalLocation"] = json!({"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}});
    }
    json!({
        "ruleId": finding.code,
        "level": finding.severity,
        "message": {"text": format!("{name}: {}\n{}", finding.message, finding.remedy)},
        "locations": [location],
    })
}
