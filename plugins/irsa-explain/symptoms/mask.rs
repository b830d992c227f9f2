//! Makes an error's words safe to print.

use regex::bytes::Captures;

use super::pattern::Pattern;

const MOST_CHARACTERS: usize = 400;
const MASK: &str = "***";

/// Secrets that are known by their form, wherever they stand: a JWT, an access key's ID, a URL's password.
static BY_FORM: Pattern =
    Pattern::new(r"(?-i)eyJ[\w-]{6,}(?:\.[\w-]*){0,2}|\b(?:AKIA|ASIA)[A-Z0-9]{12,}|(?<before>://)[^\s/@]+(?<after>@)");
/// Those that are known by the name in front of them. An ARN has such names too, and stays.
static BY_NAME: Pattern = Pattern::new(
    r#"(?<arn>arn:[^\s?&]+)|(?<before>(?:(?:password|passwd|pwd|secret|token|signature|credential|key|keyid|authorization)(?:=|["']: ?|: ?["'])|(?:password|secret|(?:session|security|access)[_-]?token|IdentityToken|[\w-]key|signature|authorization): |bearer )["']?(?:(?:bearer|basic) )?)[^\s"'&,;]+"#,
);
/// A secret key, a session token or a signature, without its name.
static BY_LENGTH: Pattern = Pattern::new(r"(?<arn>arn:[^\s?&]+|oidc\.eks\.[\w./-]+)|[a-z0-9+/%]{40,}={0,2}");

/// One line of at most 400 characters, without secrets or anything that a terminal acts on.
pub(super) fn printable(words: &str) -> String {
    let text = masked(&common::output::text::clean(words));
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some(_) => text.chars().take(MOST_CHARACTERS - 1).chain(['…']).collect(),
        None => text,
    }
}

pub(super) fn masked(text: &str) -> String {
    let hide = |found: &Captures<'_>| {
        let part = |name| found.name(name).map_or(&b""[..], |it| it.as_bytes());
        match part("arn") {
            [] => [part("before"), MASK.as_bytes(), part("after")].concat(),
            arn => arn.to_vec(),
        }
    };
    [&BY_FORM, &BY_NAME, &BY_LENGTH]
        .iter()
        .fold(text.to_owned(), |text, secret| secret.replace(&text, hide))
}
