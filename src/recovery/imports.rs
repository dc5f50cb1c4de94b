//! Writes `import` blocks for the objects that are only named. Ids and addresses come from run
//! code, so each is quoted or checked, and none can add to the configuration.

use std::collections::HashSet;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::hcl::is_identifier;
use crate::journal::{Operation, Unplaced};

const HEADER: &str = "\
# Objects that a lost apply may have made or changed, and that the state does not record.
# Check each block: some types cannot be imported, or take another id than the one that they show.
# A block does nothing while the state has an object at its address, such as a replaced one.
";

/// Providers give these ids to objects that have none. An import of `none` into a
/// `random_password` would make that word the password.
const PLACEHOLDER_IDS: [&str; 3] = ["", "-", "none"];

/// How many of an object's possible addresses a comment names.
const MAX_NAMED: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Import {
    pub to: String,
    pub id: String,
}

/// Returns what can be imported, and a file with a block for each and a comment for all else.
pub(super) fn imports_for(unplaced: &[Unplaced]) -> (Vec<Import>, String) {
    let (mut imports, mut taken) = (Vec::new(), HashSet::new());
    let mut file = if unplaced.is_empty() { String::new() } else { HEADER.to_owned() };
    for result in unplaced {
        let outcome = import_of(result).and_then(|import| {
            let is_first = taken.insert(import.to.clone());
            is_first.then_some(import).ok_or("another block has this address")
        });
        match outcome {
            Ok(import) => {
                let (to, id) = (&import.to, quoted(&import.id));
                let _ = write!(file, "\nimport {{\n  to = {to}\n  id = {id}\n}}\n");
                imports.push(import);
            }
            Err(reason) => file.push_str(&comment(result, reason)),
        }
    }
    (imports, file)
}

fn import_of(result: &Unplaced) -> Result<Import, &'static str> {
    let id = result.id.as_ref().filter(|id| !PLACEHOLDER_IDS.contains(&id.as_str()));
    match (result.operation, result.addresses.as_slice(), id) {
        (Operation::Update | Operation::Delete, ..) => Err("the next plan's refresh looks at it"),
        (_, _, None) if !result.finished => Err("if the object exists, import or delete it"),
        (_, _, None) => Err("it has no id to import it by, or that is secret"),
        (_, [to], Some(id)) if is_address(to) => Ok(Import { to: to.clone(), id: id.clone() }),
        (_, [] | [_], _) => Err("its address is not known"),
        _ => Err("it has one of several addresses, so find out which"),
    }
}

fn comment(result: &Unplaced, reason: &str) -> String {
    let progress = if result.finished { "finished" } else { "was only begun" };
    let mut lines =
        vec![format!("{}: the {} {progress}; {reason}.", result.resource_type, result.operation)];
    lines
        .extend(result.addresses.iter().take(MAX_NAMED).map(|address| format!("  to = {address}")));
    if result.addresses.len() > MAX_NAMED {
        lines.push("  or another, which `outrider recover --json` lists".to_owned());
    }
    lines.extend(result.id.iter().map(|id| format!("  id = {}", quoted(id))));
    lines.iter().fold("\n".to_owned(), |text, line| {
        text + "# " + &line.replace(char::is_control, " ") + "\n"
    })
}

/// An HCL string with exactly this text.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            // HCL parsers disagree on a sign that stands before a doubled one.
            '{' if quoted.ends_with("$$") || quoted.ends_with("%%") => quoted.push_str("\\u007b"),
            '{' if quoted.ends_with('$') => quoted.push_str("${"),
            '{' if quoted.ends_with('%') => quoted.push_str("%{"),
            _ if c.is_control() => _ = write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// Whether `text` is nothing but names between dots, each with at most one literal key.
fn is_address(mut text: &str) -> bool {
    loop {
        let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        let rest = rest.strip_prefix('[').map_or(Some(rest), after_key);
        let Some(rest) = rest.filter(|_| is_identifier(name)) else { return false };
        match rest.strip_prefix('.') {
            Some(next) => text = next,
            None => return rest.is_empty(),
        }
    }
}

/// What follows a literal key and its closing bracket.
fn after_key(text: &str) -> Option<&str> {
    let Some(string) = text.strip_prefix('"') else {
        let (index, rest) = text.split_once(']')?;
        return (!index.is_empty() && index.bytes().all(|c| c.is_ascii_digit())).then_some(rest);
    };
    let mut escaped = false;
    for (index, c) in string.char_indices() {
        let signs = |sign| string[..index].chars().rev().take_while(|c| *c == sign).count();
        match c {
            _ if c.is_control() => return None,
            _ if escaped && !"nrtuU\"\\".contains(c) => return None,
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => return string[index + 1..].strip_prefix(']'),
            '{' if ![0, 2].contains(&(signs('$') + signs('%'))) => return None,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn created(addresses: &[&str], id: Option<&str>) -> Unplaced {
        Unplaced {
            resource_type: "t".into(),
            operation: Operation::Create,
            finished: true,
            addresses: addresses.iter().map(ToString::to_string).collect(),
            id: id.map(Into::into),
        }
    }

    #[test]
    fn only_a_creation_with_one_plain_address_and_a_real_id_is_imported() {
        let keyed = r#"module.m[0].t.a["b \"]\" $${c}"]"#;
        let (imports, file) = imports_for(&[
            created(&[keyed], Some("1")),
            created(&[keyed], Some("2")),
            created(&["t.a[0]", "t.a[1]"], Some("3")),
            created(&["t.b"], Some("none")),
            created(&["t.c"], None),
            created(&["t.d\n}\nresource \"x\" \"y\" {"], Some("4\nlocals {}")),
            created(&["t.e[\"${file(0)}\"]"], Some("5")),
            created(&["t.f[local.x]"], Some("6")),
            Unplaced { operation: Operation::Update, ..created(&["t.g"], Some("7")) },
        ]);
        assert_eq!(imports, [Import { to: keyed.into(), id: "1".into() }]);
        assert_eq!(::hcl::parse(&file).unwrap().blocks().count(), 1);
        assert!(file.contains("#   to = t.a[0]\n#   to = t.a[1]\n#   id = \"3\"\n"), "{file}");
    }

    #[test]
    fn a_comment_names_only_a_few_of_many_look_alikes() {
        let (_, file) = imports_for(&[created(&["t.a[0]"; 100], Some("1"))]);
        assert_eq!(file.matches("to = ").count(), MAX_NAMED);
        assert!(file.contains("or another"), "{file}");
    }

    proptest! {
        #[test]
        fn any_id_reads_back_as_itself(id in "[$%{}\"\\\\\n\r\ta é]{1,12}") {
            let text = format!("id = {}\n", quoted(&id));
            let body = crate::hcl::Body::native(&text);
            prop_assert_eq!(body.attribute("id").and_then(|it| it.as_string()), Some(id));
        }
    }
}
