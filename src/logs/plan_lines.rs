//! The lines by which the engines' human output lays out a plan.

/// The endings of the lines that announce a resource, each with the name of its action.
pub(super) const ACTIONS: [(&str, &str); 11] = [
    (" will be created", "create"),
    (" will be updated in-place", "update"),
    (" will be destroyed", "destroy"),
    (" is tainted, so must be replaced", "replace"),
    (" is tainted, so it must be replaced", "replace"),
    (" must be replaced", "replace"),
    (" will be replaced, as requested", "replace"),
    (" will be replaced due to changes in replace_triggered_by", "replace"),
    (" will be imported", "import"),
    (" will no longer be managed by Terraform, but will not be destroyed", "forget"),
    (" will be removed from the OpenTofu state but will not be destroyed", "forget"),
];

/// Whether resources are announced after this line: planned actions, or changes made elsewhere.
pub fn opens_changes(line: &str) -> bool {
    ["Terraform", "OpenTofu"].iter().filter_map(|engine| line.strip_prefix(engine)).any(|rest| {
        rest == " will perform the following actions:"
            || rest.starts_with(" detected the following changes")
    })
}

/// What follows the `#` of a line that may announce a resource. Terraform indents the line of a
/// forgotten resource by one space less.
pub(crate) fn heading(line: &str) -> Option<&str> {
    line.strip_prefix("  # ").or(line.strip_prefix(" # "))
}

/// The action and the address, from what follows a line's `  # `.
pub fn announced(text: &str) -> Option<(&'static str, &str)> {
    let known =
        ACTIONS.iter().find_map(|(ending, action)| Some((*action, text.strip_suffix(ending)?)));
    known.or_else(|| Some(("move", text.split_once(" has moved to ")?.1)))
}
