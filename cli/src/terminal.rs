//! Output. Ids, types and errors are a stranger's text, so nothing printed can steer a terminal.

use std::fmt::{self, Display};
use std::io::{self, Write};

use anyhow::{Error, Result};
use sqlx::postgres::PgDatabaseError;

/// Control characters, and the marks that reorder or break a line.
pub fn is_unruly(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Each such character becomes its JSON escape, so a line of JSON keeps its meaning.
pub fn tame(text: &str) -> String {
    let mut tamed = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        match c {
            '\n' => tamed.push_str("\\n"),
            c if is_unruly(c) => tamed.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => tamed.push(c),
        }
    }
    tamed
}

/// One line of the command's result.
pub fn say(line: impl Display) -> Result<()> {
    Ok(io::stdout().write_all((tame(&line.to_string()) + "\n").as_bytes())?)
}

pub fn say_json(value: &impl serde::Serialize) -> Result<()> {
    say(serde_json::to_string(value)?)
}

/// One line on standard error. Work goes on if nobody reads it.
pub fn note(line: impl Display) {
    let _ = io::stderr().write_all((tame(&line.to_string()) + "\n").as_bytes());
}

pub fn table<const N: usize>(head: [&str; N], rows: Vec<[String; N]>) -> Result<()> {
    let rows: Vec<_> = [head.map(tame)]
        .into_iter()
        .chain(rows.iter().map(|row| row.each_ref().map(|cell| tame(cell))))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|n| {
        rows.iter().map(|row| row[n].chars().count().min(60)).max().unwrap_or(0)
    });
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        say(cells.collect::<String>().trim_end())
    })
}

#[derive(Debug)]
struct Hinted(String, String);

impl Display for Hinted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Hinted {}

/// An error that says what to do next.
pub fn hinted(problem: impl Into<String>, hint: impl Into<String>) -> Error {
    Hinted(problem.into(), hint.into()).into()
}

/// What went wrong, and what to do. PostgreSQL's context and detail can quote a body, so they are left out.
pub fn explain(error: &Error) -> (String, Option<String>) {
    let (mut causes, mut hint) = (Vec::new(), None);
    for cause in error.chain() {
        if let Some(sqlx::Error::Database(refusal)) = cause.downcast_ref() {
            causes.push(refusal.message().to_owned());
            hint = refusal.try_downcast_ref().and_then(PgDatabaseError::hint).map(String::from);
            break;
        }
        causes.push(cause.to_string());
        hint = cause.downcast_ref().map(|Hinted(_, hint)| hint.clone());
        if cause.is::<sqlx::Error>() {
            break;
        }
    }
    (causes.join(": "), hint)
}

pub fn complain(error: &Error) {
    let (problem, hint) = explain(error);
    note(format!("error: {problem}"));
    if let Some(hint) = hint {
        note(format!("hint: {hint}"));
    }
}
