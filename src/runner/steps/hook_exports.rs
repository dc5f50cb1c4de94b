//! The lines that a hook writes to `$TFC_AGENT_ENV`. No error quotes them, since they hold secrets.

use crate::problem::{Problem, Result};
use crate::protocol::EnvVar;

const SHELL_PREFIXES: [&str; 3] = ["export ", "export\t", "declare -x "];
const REMEDY: &str = "write one KEY=value line for each variable; the value is taken as it stands";

#[derive(Default)]
pub struct Exports {
    pub variables: Vec<EnvVar>,
    pub warnings: Vec<String>,
}

/// How a shell would read a line.
enum Quoting {
    Plain,
    /// A quote or a backslash continues the command on the next line.
    Open,
    /// The shell would expand or execute a part of the line.
    Active,
}

impl Exports {
    /// `KEY=value` is literal. A line that begins with `export` is quoted as for a shell.
    pub fn parse(text: &str) -> Result<Self> {
        let mut exports = Self::default();
        let mut lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let line = line.trim_start();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let command = SHELL_PREFIXES.iter().find_map(|prefix| line.strip_prefix(prefix));
            let added = match command {
                Some(first) => exports.add_quoted(first, lines.by_ref().map(|(line, _)| line)),
                None => exports.add_literal(line),
            };
            added.map_err(|why| Problem::new(format!("line {number} {why}")).hint(REMEDY))?;
        }
        Ok(exports)
    }

    fn add_literal(&mut self, line: &str) -> Result<(), &'static str> {
        let (key, value) = line.split_once('=').ok_or("is not KEY=value")?;
        let (key, value) = match key.trim_end() {
            trimmed if trimmed == key => (key, value),
            trimmed => (trimmed, value.trim_start()),
        };
        let is_between = |quote| value.strip_prefix(quote).is_some_and(|v| v.ends_with(quote));
        if is_between('"') || is_between('\'') {
            self.warnings.push(format!(
                "the quotes are part of the value of {key}; to have them removed, begin the line with `export`"
            ));
        }
        self.add(key, value)
    }

    fn add_quoted<'a>(
        &mut self,
        first: &'a str,
        further: impl Iterator<Item = &'a str>,
    ) -> Result<(), &'static str> {
        let (mut text, mut quote) = (String::new(), None);
        for line in [first].into_iter().chain(further) {
            text = text + line + "\n";
            match scan(line, &mut quote) {
                Quoting::Plain => break,
                Quoting::Open => {}
                Quoting::Active => {
                    return Err("has one of $`;&|<>() that no shell is here to act on");
                }
            }
        }
        for word in shlex::split(&text).ok_or("opens a quote that is never closed")? {
            match word.split_once('=') {
                Some((key, value)) => self.add(key, value)?,
                None if self.variables.iter().any(|variable| variable.key == word) => {}
                None => return Err("exports a word that has no value"),
            }
        }
        Ok(())
    }

    fn add(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        if key.is_empty() || key.ends_with('+') || key.contains([' ', '\t', '"', '\'', '$', '<']) {
            return Err("has no variable's name before its `=`");
        }
        self.variables.push(EnvVar { key: key.to_owned(), value: value.into(), sensitive: false });
        Ok(())
    }
}

/// Reads one line. `quote` holds the quote that is open before it, and is updated for the next
/// line.
fn scan(line: &str, quote: &mut Option<char>) -> Quoting {
    let (mut chars, mut starts_word) = (line.chars(), true);
    while let Some(c) = chars.next() {
        match (*quote, c) {
            (Some(open), _) if c == open => *quote = None,
            (Some('\''), _) => {}
            (_, '\\') if chars.next().is_none() => return Quoting::Open,
            (None, '"' | '\'') => *quote = Some(c),
            (None, '#') if starts_word => break,
            (_, '$' | '`') | (None, ';' | '&' | '|' | '<' | '>' | '(' | ')') => {
                return Quoting::Active;
            }
            _ => {}
        }
        starts_word = c == ' ' || c == '\t';
    }
    if quote.is_some() { Quoting::Open } else { Quoting::Plain }
}
