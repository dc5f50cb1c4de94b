//! Tells the lines in which an engine draws a plan from those around them.

/// How the paragraphs begin that only a drawing has, with `ENGINE` for the engine's name.
const PARAGRAPHS: [&str; 12] = [
    "Note: Objects have changed outside of ",
    "Note: This is a partial plan",
    "ENGINE detected the following changes",
    "Unless you have made equivalent changes",
    "This is a refresh-only plan, so ",
    "ENGINE used the selected providers",
    "ENGINE will perform the following actions:",
    "ENGINE will invoke the following action",
    "Changes to Outputs:",
    "You can apply this plan to save these new output values",
    "Plan: ",
    "─────",
];

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Section {
    #[default]
    Other,
    Drawing,
    /// In a drawing, and in a sentence that goes on in the next line.
    Sentence,
}

impl Section {
    /// The section of `line`, which has no colours and follows a line of this section. A line that
    /// is not known to belong to a drawing does not.
    pub fn after(self, line: &str) -> Self {
        let opens = |opening: &&str| match opening.strip_prefix("ENGINE") {
            Some(rest) => ["Terraform", "OpenTofu"]
                .iter()
                .any(|engine| line.strip_prefix(engine).is_some_and(|it| it.starts_with(rest))),
            None => line.starts_with(opening),
        };
        let is_indented = line.is_empty() || line.starts_with([' ', '+', '-', '.']);
        match self {
            Self::Drawing | Self::Sentence if is_indented => Self::Drawing,
            Self::Other | Self::Drawing if !PARAGRAPHS.iter().any(opens) => Self::Other,
            _ if line.ends_with(['.', ':', '─']) => Self::Drawing,
            _ => Self::Sentence,
        }
    }

    pub fn is_drawing(self) -> bool {
        self != Self::Other
    }
}
