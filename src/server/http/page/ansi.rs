//! Turns terminal output into text with classes. Colours and weights are kept; all else that could
//! steer a terminal, or hide or reorder text, is not.

use anstyle_parse::{Params, Parser, Perform};
use maud::{Markup, html};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Style {
    /// A terminal colour from 0 to 7, or 8 for grey.
    pub colour: Option<u16>,
    pub bold: bool,
    pub underline: bool,
}

/// Pieces of text, each in one style.
#[derive(Default)]
pub struct Painted(Vec<(Style, String)>);

/// Takes a log in pieces that may end anywhere.
#[derive(Default)]
pub struct Painter {
    parser: Parser,
    canvas: Canvas,
}

#[derive(Default)]
struct Canvas {
    style: Style,
    painted: Painted,
}

impl Painter {
    pub fn paint(&mut self, bytes: &[u8]) -> Painted {
        for &byte in bytes {
            if byte == b'\n' {
                // A sequence that never ends hides no more than the rest of its line.
                self.parser = Parser::default();
            }
            self.parser.advance(&mut self.canvas, byte);
        }
        std::mem::take(&mut self.canvas.painted)
    }
}

impl Canvas {
    fn push(&mut self, c: char) {
        match self.painted.0.last_mut() {
            Some((style, text)) if *style == self.style => text.push(c),
            _ => self.painted.0.push((self.style, c.into())),
        }
    }
}

impl Perform for Canvas {
    fn print(&mut self, c: char) {
        match c {
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                self.push(char::REPLACEMENT_CHARACTER)
            }
            _ if c.is_control() => {}
            _ => self.push(c),
        }
    }

    fn execute(&mut self, byte: u8) {
        if matches!(byte, b'\n' | b'\t') {
            self.push(byte.into());
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: u8) {
        if action != b'm' || ignore || !intermediates.is_empty() {
            return;
        }
        let (mut params, style) = (params.iter(), &mut self.style);
        while let Some(param) = params.next() {
            match *param {
                [0] => *style = Style::default(),
                [code @ (1 | 22)] => style.bold = code == 1,
                [code @ (4 | 24)] => style.underline = code == 4,
                [90] => style.colour = Some(8),
                [code @ (30..=37 | 91..=97)] => style.colour = Some(code % 10),
                [39] => style.colour = None,
                // The numbers that follow name a colour of a larger palette, and are not style
                // codes.
                [38 | 48 | 58] => {
                    let numbers = if params.next() == Some(&[2]) { 3 } else { 1 };
                    params.nth(numbers - 1);
                }
                _ => {}
            }
        }
    }
}

impl Painted {
    pub fn pieces(&self) -> &[(Style, String)] {
        &self.0
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }

    pub fn markup(&self) -> Markup {
        let classes = |style: &Style| {
            let colour = style.colour.map(|colour| format!("c{colour}"));
            let classes =
                [colour.as_deref(), style.bold.then_some("b"), style.underline.then_some("u")];
            classes.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        html! {
            @for (style, text) in &self.0 {
                @if *style == Style::default() { (text) } @else { span class=(classes(style)) { (text) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_colours_and_weights_survive() {
        let cases: [(&[u8], &str); 7] = [
            (b"\x1b[1;32m+\x1b[m <a>&", "<span class=\"c2 b\">+</span> &lt;a&gt;&amp;"),
            (b"\x1b[38;5;1mx\x1b[48;2;1;4;31my\x1b[8mz", "xyz"),
            (b"\x02a\x1b[2J\x1b[Hb\x07\r\n\x03", "ab\n"),
            (b"\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\", "link"),
            (b"\x1b]never ends\nnext", "\nnext"),
            ("a\u{202e}b".as_bytes(), "a\u{fffd}b"),
            (b"\xe6\x97\nnext", "\nnext"),
        ];
        for (log, html) in cases {
            assert_eq!(Painter::default().paint(log).markup().into_string(), html);
        }
    }

    #[test]
    fn a_log_reads_the_same_however_it_is_split() {
        let log = "\x1b[31m日本\x1b[0m é\n".as_bytes();
        for size in 1..log.len() {
            let mut painter = Painter::default();
            let text: String = log.chunks(size).map(|piece| painter.paint(piece).text()).collect();
            assert_eq!(text, "日本 é\n");
        }
    }
}
