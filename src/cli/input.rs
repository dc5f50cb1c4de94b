//! Reads a value that must stay off the command line: from a file, a pipe or a prompt without echo.

use std::io::{IsTerminal, Read, Write};
use std::path::Path;

use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

const MAX_VALUE_BYTES: u64 = 4 << 20;

/// Reads `file`, or standard input if there is no file or it is `-`.
pub fn read_value(file: Option<&Path>) -> Result<Secret> {
    match file.filter(|file| *file != Path::new("-")) {
        Some(file) => std::fs::File::open(file)
            .map_err(Problem::from)
            .and_then(read_text)
            .explain(format_args!("cannot read `{}`", file.display())),
        None if std::io::stdin().is_terminal() => prompt(),
        None => read_text(std::io::stdin()).explain("cannot read standard input"),
    }
}

/// Asks a person at a terminal, for a command that has `--yes` and `--dry-run`.
pub(super) fn is_agreed(question: &str) -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Err(Problem::new("nothing was changed, since there is no terminal to ask at")
            .hint("pass --yes to accept, or --dry-run only to look"));
    }
    let _ = write!(std::io::stderr(), "{question} Only `yes` does: ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).explain("cannot read the answer")?;
    Ok(answer.trim() == "yes")
}

/// Drops the line ending that `echo` or an editor added to a single line. Text of several lines
/// stays as it is.
fn read_text(source: impl Read) -> Result<Secret> {
    let mut bytes = Vec::new();
    if source.take(MAX_VALUE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_VALUE_BYTES {
        return Err(Problem::new(format!("it is larger than {} MiB", MAX_VALUE_BYTES >> 20)));
    }
    let text = String::from_utf8(bytes).map_err(|_| {
        Problem::new("it is not UTF-8").hint("save it as UTF-8, or encode it with `base64`")
    })?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
    Ok(line.filter(|line| !line.contains('\n')).unwrap_or(text).into())
}

fn prompt() -> Result<Secret> {
    const CTRL_C: u8 = 3;
    let terminal = std::io::stdin();
    let usual = tcgetattr(&terminal)?;
    let mut hidden = usual.clone();
    // Ctrl-C ends the line, because a process that it killed could not turn the echo back on.
    hidden.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    hidden.special_codes[SpecialCodeIndex::VEOL] = CTRL_C;
    tcsetattr(&terminal, OptionalActions::Now, &hidden)?;
    let _ = write!(std::io::stderr(), "Value (one line, not shown): ");
    let mut line = [0; 4096];
    let length = rustix::io::read(&terminal, &mut line);
    // What is left of a paste must not reach the shell.
    let more = rustix::io::ioctl_fionread(&terminal).is_ok_and(|waiting| waiting > 0);
    tcsetattr(&terminal, OptionalActions::Flush, &usual)?;
    let _ = writeln!(std::io::stderr());
    let line = &line[..length?];
    match line.last() {
        Some(b'\n') if !more && line.len() < 4096 => read_text(line),
        Some(b'\n') => {
            Err(Problem::new("a prompt takes one line of less than 4 KiB").hint("use --file"))
        }
        _ => Err(Problem::new("no value was given")),
    }
}
