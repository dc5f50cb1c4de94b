//! Engine versions, and constraints on them.

use std::fmt;

use semver::{Prerelease, Version};

/// The version setting that makes a workspace follow its `.terraform-version` or
/// `.opentofu-version`.
pub(crate) const FROM_FILE: &str = "from-file";
const MAX_BYTES: usize = 255;

/// A workspace's or a job's version of its engine.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pin {
    Exact(Version),
    Range(Constraint),
    FromFile,
}

impl Pin {
    /// A bare `1.9` is refused as ambiguous: the engines would take it for 1.9.0, and most people
    /// for 1.9.x.
    pub fn parse(text: &str) -> Option<Self> {
        let text = Some(text.trim()).filter(|text| text.len() <= MAX_BYTES)?;
        if text == FROM_FILE {
            return Some(Self::FromFile);
        }
        if let Ok(version) = text.strip_prefix('v').unwrap_or(text).parse() {
            return Some(Self::Exact(version));
        }
        Constraint::parse(text).filter(|_| text.contains(['=', '<', '>'])).map(Self::Range)
    }
}

/// Conditions in the syntax of `required_version`, such as `~> 1.9, != 1.9.3`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Constraint {
    text: String,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq)]
struct Condition {
    operator: &'static str,
    bound: Version,
    /// How many of the bound's numbers were written.
    written: usize,
}

impl Constraint {
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_BYTES || text.contains(char::is_control) {
            return None;
        }
        let conditions = text.split(',').map(Condition::parse).collect::<Option<_>>()?;
        Some(Self { text: text.trim().to_owned(), conditions })
    }

    /// The release that the constraint names with `=`, or with no operator.
    pub fn exact(&self) -> Option<&Version> {
        let condition = self.conditions.iter().find(|it| ["=", ""].contains(&it.operator))?;
        Some(&condition.bound)
    }

    /// A prerelease counts as its release, as it does when an engine checks `required_version`.
    pub fn admits(&self, version: &Version) -> bool {
        let release = Version::new(version.major, version.minor, version.patch);
        self.conditions.iter().all(|condition| condition.admits(&release))
    }
}

impl Condition {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (operator, rest) = ["~>", ">=", "<=", "!=", ">", "<", "=", ""]
            .into_iter()
            .find_map(|operator| Some((operator, text.strip_prefix(operator)?.trim_start())))?;
        let rest = rest.strip_prefix('v').unwrap_or(rest);
        let (numbers, prerelease) = rest.split_once('-').unwrap_or((rest, ""));
        let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
        let mut numbers: Vec<u64> = numbers.split('.').map(number).collect::<Option<_>>()?;
        let written = Some(numbers.len()).filter(|count| *count <= 3)?;
        numbers.resize(3, 0);
        let pre = Prerelease::new(prerelease).ok()?;
        let bound = Version { pre, ..Version::new(numbers[0], numbers[1], numbers[2]) };
        Some(Self { operator, bound, written })
    }

    fn admits(&self, version: &Version) -> bool {
        let Self { operator, bound, written } = self;
        match *operator {
            "~>" => {
                let [fixed, found] = [bound, version].map(|it| [it.major, it.minor]);
                version >= bound && fixed[..written - 1] == found[..written - 1]
            }
            ">=" => version >= bound,
            "<=" => version <= bound,
            "!=" => version != bound,
            ">" => version > bound,
            "<" => version < bound,
            _ => version == bound,
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_means_what_it_does_to_the_engines() {
        for (text, admitted, refused) in [
            ("~> 1.9", "1.15.5", "2.0.0"),
            ("~> 1.9", "1.9.0", "1.8.9"),
            ("~>1.9.2", "1.9.8", "1.10.0"),
            ("~> 1", "2.1.0", "0.15.0"),
            ("1.9", "1.9.0", "1.9.1"),
            ("= v1.9.1", "1.9.1-rc1", "1.9.0"),
            (" >= 1.5, < 1.10, != 1.9.8 ", "1.9.7", "1.9.8"),
            ("> 1.9", "1.9.1", "1.9.0"),
            ("<= 1.9", "1.9.0", "1.9.1"),
        ] {
            let constraint = Constraint::parse(text).unwrap();
            assert!(constraint.admits(&admitted.parse().unwrap()), "{text} {admitted}");
            assert!(!constraint.admits(&refused.parse().unwrap()), "{text} {refused}");
        }
    }

    #[test]
    fn what_is_no_pin() {
        for text in ["", "1.9", "~>", "^1.9", "1.x", ">= 1,", "> 1 < 2", "../1.9.0", "= 1.2.3.4"] {
            assert_eq!(Pin::parse(text), None, "{text}");
        }
    }
}
