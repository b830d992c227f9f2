//! The `skip-containers` annotation, as the webhook reads it: the first record of Go's CSV reader.
//!
//! It is written here because Rust's CSV crates forgive a bad quote, where the webhook then skips nothing.

/// Spaces are part of a name.
pub(super) fn parse(annotation: &str) -> Vec<String> {
    first_record(annotation.replace("\r\n", "\n").trim_start_matches('\n')).unwrap_or_default()
}

fn first_record(mut text: &str) -> Option<Vec<String>> {
    let mut fields = Vec::new();
    loop {
        let (field, rest) = match text.strip_prefix('"') {
            Some(inside) => quoted_field(inside)?,
            None => {
                let (field, rest) = text.split_at(text.find([',', '\n', '"']).unwrap_or(text.len()));
                (field.to_owned(), rest)
            }
        };
        fields.push(field);
        match rest.chars().next() {
            None | Some('\n') => return Some(fields),
            Some(',') => text = &rest[1..],
            Some(_) => return None,
        }
    }
}

/// Two quotes stand for one.
fn quoted_field(mut text: &str) -> Option<(String, &str)> {
    let mut field = String::new();
    loop {
        let (part, rest) = text.split_once('"')?;
        field += part;
        match rest.strip_prefix('"') {
            Some(more) => (field, text) = (field + "\"", more),
            None => return Some((field, rest)),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_reads_as_the_webhook_does() {
        let cases: [(&str, &[&str]); 9] = [
            ("a,b", &["a", "b"]),
            ("a, b", &["a", " b"]),
            ("a,b\n", &["a", "b"]),
            ("\r\na\r\nb", &["a"]),
            (r#""a","b""c",d"#, &["a", "b\"c", "d"]),
            (r#""a,b""#, &["a,b"]),
            (r#"a,b"c"#, &[]),
            (r#"a,"b"c"#, &[]),
            (r#"a,"b"#, &[]),
        ];
        for (annotation, names) in cases {
            assert_eq!(super::parse(annotation), names, "{annotation:?}");
        }
    }
}
