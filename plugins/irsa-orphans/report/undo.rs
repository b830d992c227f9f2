//! The report of an undo.

use std::path::Path;

use common::error::Result;
use common::output::terminal::say;
use common::output::text::code;
use common::output::{self, Envelope, table};
use common::run::Outcome;
use serde_json::json;

use crate::args::Args;
use crate::backup::Backup;
use crate::undo::Step;
use common::report::Format;

/// `applied` is `None` without `--approve`.
pub fn report(args: &Args, path: &Path, backup: &Backup, step: &Step, applied: Option<Result<()>>) -> Result<Outcome> {
    let arn = &backup.role.arn;
    let name_taken = backup
        .stack
        .as_ref()
        .filter(|_| *step == Step::Create { with_stack: false });
    let stack = backup
        .stack
        .as_ref()
        .filter(|_| name_taken.is_none())
        .map(|stack| &stack.name);
    let result = match (step, &applied) {
        (Step::Nothing, _) => None,
        (_, None) => Some("planned"),
        (_, Some(Ok(()))) => Some("restored"),
        (_, Some(Err(_))) => Some("failed"),
    };
    let rows = [
        json!({"roleName": arn.name(), "roleArn": arn, "stack": stack, "result": result, "backup": path.display().to_string()}),
    ];
    output::print(&match args.output {
        Format::Table | Format::Wide => {
            let header = (!args.flags.no_headers).then_some(&["ROLE", "RESULT", "STACK"][..]);
            table::lines(header, [vec![arn.name().to_owned(), code(&result), code(&stack)]]).concat()
        }
        Format::Json => output::json(&Envelope::new(&rows, &[], ()))?,
        Format::Yaml => output::yaml(&Envelope::new(&rows, &[], ()))?,
        _ => output::lines([arn.name()]),
    })?;
    say("");
    if let Some(stack) = name_taken {
        say(&format!(
            "Another stack has the name {} now. It is left alone, and the role gets no stack.",
            stack.name
        ));
    }
    let done = applied
        .transpose()
        .map_err(|error| error.hint("the same command, run again, goes on from here"))?
        .is_some();
    let new_id = "policies elsewhere that named it (bucket, key and trust policies) must be saved again";
    say(&match (step, done) {
        (Step::Nothing, _) => format!("{arn} is in place. There is nothing to undo."),
        (Step::Refill { .. }, true) => format!("{arn} was never deleted, and has back what the deletion took."),
        (Step::Refill { .. }, false) => {
            format!("{arn} exists, but lacks parts. Nothing was changed; add --approve to put them back.")
        }
        (_, true) => format!("{arn} is back. Its unique ID is new, so {new_id}."),
        (_, false) => {
            format!("{arn} would come back with a new unique ID, so {new_id}. Nothing was changed; add --approve.")
        }
    });
    Ok(Outcome {
        work_left: result == Some("planned"),
        ..Outcome::default()
    })
}
