//! What a command prints: a table for people, or JSON for programs.

use std::io::{ErrorKind, Write};

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde_json::{Value, json};

use crate::checks::{self, Finding};
use crate::client::Resource;
use crate::problem::Result;
use crate::recovery::printable;

/// A list cuts longer values. `--json` and `show` print them whole.
const MAX_CELL_CHARS: usize = 80;

/// Headings, and the JSON pointer of each in an item.
pub type Columns = &'static [(&'static str, &'static str)];

pub enum Output {
    List(Vec<Value>, Columns),
    /// Every attribute, one on a line.
    One(Value),
    /// One value for a script: a string as it is, and anything else as JSON.
    Value(Value),
    /// A sentence that says what was done, and the resource that `--json` prints.
    Done(String, Value),
    /// A new token, whose secret is printed alone on standard output so that a shell can capture
    /// it.
    NewToken(Value),
    /// The command fails if any of these is a failure.
    Findings(Vec<Finding>),
    /// The command has already printed its own output.
    Nothing,
}

impl Output {
    pub fn list(resources: &[Resource], columns: Columns) -> Self {
        Self::List(resources.iter().map(Resource::flat).collect(), columns)
    }

    pub fn done(sentence: String, resource: &Resource) -> Self {
        Self::Done(sentence, resource.flat())
    }

    pub fn print(self, as_json: bool) -> Result<()> {
        let text = match self {
            Self::Nothing => return Ok(()),
            Self::Findings(findings) if as_json => {
                let row = |(verdict, message)| json!({"verdict": verdict, "message": message});
                let rows: Value = findings.iter().map(Finding::in_words).map(row).collect();
                unless_reader_left(writeln!(std::io::stdout(), "{rows:#}"))?;
                return checks::verdict(&findings);
            }
            Self::Findings(findings) => return checks::report(&findings),
            Self::Value(Value::String(text)) if !as_json => text,
            Self::Value(value) => format!("{value:#}"),
            Self::List(items, _) if as_json => format!("{:#}", Value::Array(items)),
            Self::One(item) | Self::Done(_, item) | Self::NewToken(item) if as_json => {
                format!("{item:#}")
            }
            Self::List(items, columns) => {
                let headings = columns.iter().map(|(heading, _)| (*heading).to_owned()).collect();
                let row = |item: &Value| {
                    let value = |pointer| item.pointer(pointer).unwrap_or(&Value::Null);
                    columns.iter().map(|(_, pointer)| shortened(cell(value(pointer)))).collect()
                };
                table(std::iter::once(headings).chain(items.iter().map(row)))
            }
            Self::One(item) => {
                let fields = item.as_object().into_iter().flatten();
                let shown = fields.filter(|(name, _)| *name != "permissions");
                table(shown.map(|(name, value)| vec![printable(name), cell(value)]))
            }
            Self::Done(sentence, _) => printable(&sentence),
            Self::NewToken(item) => {
                let id = cell(&item["id"]);
                let _ =
                    writeln!(std::io::stderr(), "Made {id}. Its secret is shown only this once:");
                cell(&item["token"])
            }
        };
        unless_reader_left(writeln!(std::io::stdout(), "{text}"))
    }
}

/// Ignores a broken pipe, since a reader such as `head` closes it once it has read enough.
pub fn unless_reader_left(written: std::io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn table(rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::Bool(set) => (if *set { "yes" } else { "no" }).to_owned(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => match text.parse::<jiff::Timestamp>() {
            Ok(time) if text.ends_with('Z') => format!("{time:.0}"),
            _ => printable(text),
        },
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let pairs =
                fields.iter().map(|(name, value)| format!("{}={}", printable(name), cell(value)));
            pairs.collect::<Vec<_>>().join(", ")
        }
    };
    if text.is_empty() { "-".to_owned() } else { text }
}

fn shortened(text: String) -> String {
    match text.chars().nth(MAX_CELL_CHARS) {
        Some(_) => text.chars().take(MAX_CELL_CHARS - 1).chain(['…']).collect(),
        None => text,
    }
}
