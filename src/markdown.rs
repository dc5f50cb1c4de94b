//! Puts a plan's text into Markdown.

/// Copies the line's sign to the first column, by which a `diff` block is coloured.
pub fn as_diff(line: &str) -> String {
    let sign = match line.split_whitespace().next() {
        Some("+") => "+",
        Some("-") => "-",
        Some("~" | "-/+" | "+/-") => "!",
        // Indented this far, backticks cannot end the block.
        Some(word) if word.starts_with('`') => "    ",
        _ => " ",
    };
    format!("{sign}{line}").trim_end().to_owned()
}
