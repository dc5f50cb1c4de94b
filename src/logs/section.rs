//! Tells the lines in which an engine renders a plan (the drawing) from the lines around them.

/// How the paragraphs begin that open a drawing, with `ENGINE` for the engine's name.
const OPENINGS: [&str; 6] = [
    "Note: Objects have changed outside of ",
    "Note: This is a partial plan",
    "ENGINE used the selected providers",
    "ENGINE will perform the following actions:",
    "ENGINE will invoke the following action",
    "Changes to Outputs:",
];

/// Paragraphs that continue a drawing but never open one, since other programs, such as a hook's
/// scanner, print rules and totals too.
const SEQUELS: [&str; 6] = [
    "ENGINE detected the following changes",
    "Unless you have made equivalent changes",
    "This is a refresh-only plan, so ",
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
    /// The post-plan hook's output, which may quote the plan. It lasts until another agent begins.
    Hook,
}

impl Section {
    /// The section of `line`, which has no colours and follows a line of this section. A line
    /// counts as part of a drawing only if it is recognized as one.
    pub fn after(self, line: &str) -> Self {
        let opens = |opening: &&str| match opening.strip_prefix("ENGINE") {
            Some(rest) => ["Terraform", "OpenTofu"]
                .iter()
                .any(|engine| line.strip_prefix(engine).is_some_and(|it| it.starts_with(rest))),
            None => line.starts_with(opening),
        };
        // OpenTofu does not indent the brace that closes a resource which it forgets.
        let is_indented = line.is_empty() || line.starts_with([' ', '+', '-', '.', '}']);
        match self {
            _ if line == "Running the post-plan hook" => Self::Hook,
            Self::Hook if line.starts_with("Outrider ") && line.contains(": plan of ") => {
                Self::Other
            }
            Self::Hook => Self::Hook,
            Self::Drawing | Self::Sentence if is_indented => Self::Drawing,
            Self::Other if !OPENINGS.iter().any(opens) => Self::Other,
            Self::Drawing if !OPENINGS.iter().chain(&SEQUELS).any(opens) => Self::Other,
            _ if line.ends_with(['.', ':', '─']) => Self::Drawing,
            _ => Self::Sentence,
        }
    }

    pub fn is_drawing(self) -> bool {
        matches!(self, Self::Drawing | Self::Sentence)
    }
}
