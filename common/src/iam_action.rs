//! `--action` and `--resource`, which are put to IAM's simulator.

use crate::error::{Error, Result};

const LONGEST_ACTION: usize = 128;

/// One IAM action, without a wildcard.
pub fn is_action(text: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    text.len() <= LONGEST_ACTION
        && text
            .split_once(':')
            .is_some_and(|(service, name)| is_word(service) && is_word(name))
}

pub fn check(actions: &[String], resources: &[String]) -> Result<()> {
    if let Some(text) = actions.iter().find(|text| !is_action(text)) {
        return Err(Error::new(format!("--action {text:?} is not one IAM action"))
            .hint("write it as s3:GetObject, without a *"));
    }
    if let Some(text) = resources.iter().find(|text| !text.starts_with("arn:") && *text != "*") {
        return Err(
            Error::new(format!("--resource {text:?} is not an ARN")).hint("write it as arn:aws:s3:::invoices/1")
        );
    }
    Ok(())
}
