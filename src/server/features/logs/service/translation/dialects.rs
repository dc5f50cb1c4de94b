//! Writes lines so that a CLI prints them as they are.

use std::borrow::Cow;

use anstream::adapter::strip_str;

use crate::server::http::page::ansi::Painter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// Structured run output, which the CLI colours or not as its user has asked.
    Messages,
    /// The engine's own colours, for a workspace without structured run output.
    Coloured,
    /// Styles in brackets, for `backend "remote"` and for a CLI that knows no messages.
    Bracketed,
}

/// Besides the colours, the words that the CLIs take for a style when they stand in brackets.
const STYLES: [&str; 11] = [
    "blink_fast",
    "blink_slow",
    "bold",
    "default",
    "dim",
    "hidden",
    "invert",
    "reset",
    "reset_bold",
    "underline",
    "white",
];
/// The CLIs' names for the colours, in the order of their numbers.
const COLOURS: [&str; 9] =
    ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "light_gray", "dark_gray"];

/// A line, or a part of a long one.
pub struct Line<'a> {
    coloured: Cow<'a, str>,
    pub plain: String,
    pub is_first_part: bool,
    is_last_part: bool,
}

impl<'a> Line<'a> {
    pub fn new(bytes: &'a [u8], is_first_part: bool, is_last_part: bool) -> Self {
        let bytes = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(bytes);
        let coloured = String::from_utf8_lossy(bytes);
        Self { plain: strip_str(&coloured).to_string(), coloured, is_first_part, is_last_part }
    }
}

/// What is open at the end of the translation so far.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Writer {
    #[default]
    Nothing,
    Message,
    /// The top of a diagnostic's frame has come, and has not been passed on.
    Frame,
    /// A diagnostic: within its summary, before its detail, or within that.
    Summary,
    BeforeDetail,
    Detail,
}

impl Writer {
    pub fn write(&mut self, line: &Line, dialect: Dialect, out: &mut Vec<u8>) {
        match dialect {
            Dialect::Messages => {
                if !self.write_diagnostic(line, out) {
                    self.write_message(line, &line.plain, out);
                }
            }
            Dialect::Coloured if *self == Self::Message || looks_like_json(line) => {
                self.write_message(line, &line.coloured, out);
            }
            Dialect::Coloured => write_text(line, &line.coloured, out),
            Dialect::Bracketed => write_text(line, &bracketed(&line.coloured), out),
        }
    }

    pub fn close(&mut self, out: &mut Vec<u8>) {
        out.extend(match std::mem::take(self) {
            Self::Nothing => "".bytes(),
            Self::Message => "\"}\n".bytes(),
            Self::Frame => "╷\n".bytes(),
            Self::Summary | Self::BeforeDetail | Self::Detail => "\"}}\n".bytes(),
        });
    }

    fn write_message(&mut self, line: &Line, text: &str, out: &mut Vec<u8>) {
        if *self != Self::Message {
            self.close(out);
            // The CLI prints this type in bold, and one that it does not know as it is.
            let is_bold = line.coloured.trim_start_matches("\x1b[0m").starts_with("\x1b[1m");
            let kind = if is_bold && text == line.plain { "apply_start" } else { "log" };
            out.extend(format!(r#"{{"type":"{kind}","@message":""#).bytes());
            *self = Self::Message;
        }
        write_escaped(text, out);
        if line.is_last_part {
            self.close(out);
        }
    }

    /// Makes one message of the lines in an error's or a warning's frame. Returns false for any
    /// other line.
    fn write_diagnostic(&mut self, line: &Line, out: &mut Vec<u8>) -> bool {
        let text = line.plain.as_str();
        let framed = text.strip_prefix("│ ").or((text == "│").then_some(""));
        match (*self, framed) {
            (Self::Summary | Self::Detail, _) if !line.is_first_part => write_escaped(text, out),
            (Self::Nothing, _) if text == "╷" => *self = Self::Frame,
            (Self::Frame, Some(first)) => {
                let Some((kind @ ("Error" | "Warning"), summary)) = first.split_once(": ") else {
                    return false;
                };
                let severity = kind.to_lowercase();
                out.extend(br#"{"type":"diagnostic","diagnostic":{"severity":""#);
                out.extend(format!(r#"{severity}","summary":""#).bytes());
                write_escaped(summary, out);
                *self = Self::Summary;
            }
            (Self::Summary, Some("")) => {
                out.extend(br#"","detail":""#);
                *self = Self::BeforeDetail;
            }
            (Self::Summary, Some(more)) => write_escaped(&format!("\n{more}"), out),
            (Self::BeforeDetail | Self::Detail, Some(detail)) => {
                let newline = if *self == Self::Detail { "\n" } else { "" };
                // Some releases look for styles in a detail, but only where it is not indented.
                let has_style = !detail.starts_with(' ') && unstyled(detail) != detail;
                let indent = if has_style { " " } else { "" };
                write_escaped(&format!("{newline}{indent}{detail}"), out);
                *self = Self::Detail;
            }
            (Self::Summary | Self::BeforeDetail | Self::Detail, None) if text == "╵" => {
                self.close(out)
            }
            _ => return false,
        }
        true
    }
}

/// Whether a CLI might parse the line as a JSON message. Go accepts `null` as one too.
fn looks_like_json(line: &Line) -> bool {
    let text = line.coloured.trim();
    line.is_first_part && (text.starts_with('{') || text == "null" || !line.is_last_part)
}

fn write_text(line: &Line, text: &str, out: &mut Vec<u8>) {
    out.extend(text.bytes().chain(line.is_last_part.then_some(b'\n')));
}

/// Writes `text` as the inside of a JSON string.
fn write_escaped(text: &str, out: &mut Vec<u8>) {
    let quoted = serde_json::Value::from(text).to_string();
    out.extend(&quoted.as_bytes()[1..quoted.len() - 1]);
}

fn bracketed(coloured: &str) -> String {
    let (mut line, painted) = (String::new(), Painter::default().paint(coloured.as_bytes()));
    for (style, text) in painted.pieces() {
        let colour = style.colour.and_then(|colour| COLOURS.get(usize::from(colour)).copied());
        let styles = [colour, style.bold.then_some("bold"), style.underline.then_some("underline")];
        let styles: String = styles.into_iter().flatten().map(|name| format!("[{name}]")).collect();
        let reset = if styles.is_empty() { "" } else { "[reset]" };
        line.extend([&styles, &unstyled(text), reset]);
    }
    line
}

/// Breaks up each `[default]` and the like with a style that prints as nothing.
fn unstyled(text: &str) -> String {
    let is_style = |rest: &str| {
        let word = rest.split_once(']').map_or("", |(word, _)| word).trim_matches('_');
        STYLES.contains(&word) || COLOURS.contains(&word) || word.starts_with("light_")
    };
    let pieces = text.split('[').enumerate().map(|(index, piece)| match index {
        0 => piece.to_owned(),
        _ if is_style(piece) => format!("[[reset]{piece}"),
        _ => format!("[{piece}"),
    });
    pieces.collect()
}
