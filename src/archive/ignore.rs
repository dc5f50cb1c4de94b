//! `.terraformignore`, as the stock CLI reads it. It differs from Git's dialect: a pattern with a
//! slash in the middle matches at any depth, and only a trailing slash also matches a directory's
//! content.

use std::io::{ErrorKind, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use crate::problem::{Problem, Result};

const DEFAULTS: &str = ".terraform/\n!.terraform/modules/\n.git/\n";
pub const MAX_IGNORE_BYTES: u64 = 1 << 20;

pub struct Rules(Vec<Rule>);

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Included,
    /// Excluded, but a later rule may still include something below it.
    Excluded,
    ExcludedForGood,
}

struct Rule {
    includes: bool,
    tokens: Vec<Token>,
}

enum Token {
    Literal(char),
    Class {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
    /// `*`
    WithinName,
    /// `**/`
    Directories,
    /// `**` at the end
    Anything,
}

impl Rules {
    pub fn of(root: &Path) -> Result<Self> {
        let mut text = Vec::new();
        match fs_err::File::open(root.join(".terraformignore")) {
            Ok(file) => drop(file.take(MAX_IGNORE_BYTES + 1).read_to_end(&mut text)?),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        if text.len() as u64 > MAX_IGNORE_BYTES {
            return Err(Problem::new(".terraformignore is larger than the limit of 1 MiB")
                .hint("name directories or patterns rather than each file"));
        }
        Ok(Self::parse(&String::from_utf8_lossy(&text)))
    }

    pub fn parse(text: &str) -> Self {
        let lines = DEFAULTS.lines().chain(text.trim_start_matches('\u{feff}').lines());
        Self(lines.filter_map(Rule::parse).collect())
    }

    pub fn judge(&self, path: &Path, is_directory: bool) -> Verdict {
        let mut path: Vec<char> = path.to_string_lossy().chars().collect();
        match self.last_match(&path) {
            Verdict::Included if is_directory => {
                path.push('/');
                self.last_match(&path)
            }
            Verdict::Included => Verdict::Included,
            _ => Verdict::Excluded,
        }
    }

    fn last_match(&self, path: &[char]) -> Verdict {
        match self.0.iter().rposition(|rule| rule.matches(path)).map(|at| &self.0[at..]) {
            Some([rule, later @ ..]) if !rule.includes => {
                if later.iter().any(|rule| rule.includes) {
                    Verdict::Excluded
                } else {
                    Verdict::ExcludedForGood
                }
            }
            _ => Verdict::Included,
        }
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let line = line.trim();
        let pattern = line.strip_prefix('!').unwrap_or(line);
        if pattern.is_empty() || line.starts_with('#') {
            return None;
        }
        let below = if pattern.ends_with('/') { "**" } else { "" };
        let pattern = match pattern.strip_prefix('/') {
            Some(anchored) => format!("{anchored}{below}"),
            None => format!("**/{pattern}{below}"),
        };
        let mut rest = pattern.as_str();
        let tokens = std::iter::from_fn(|| Token::take(&mut rest)).collect();
        Some(Self { includes: line.starts_with('!'), tokens })
    }

    fn matches(&self, path: &[char]) -> bool {
        // `reached[n]` says whether the tokens so far can match the first `n` characters of the
        // path.
        let mut reached = vec![false; path.len() + 1];
        reached[0] = true;
        for token in &self.tokens {
            let Some(first) = reached.iter().position(|&reached| reached) else { return false };
            let mut before = reached[first];
            reached[first] = !matches!(token, Token::Literal(_) | Token::Class { .. });
            for (at, &c) in path.iter().enumerate().skip(first) {
                let already = reached[at + 1];
                reached[at + 1] = match token {
                    Token::Literal(literal) => before && c == *literal,
                    Token::Class { negated, ranges } => {
                        before && ranges.iter().any(|range| range.contains(&c)) != *negated
                    }
                    Token::WithinName => already || (reached[at] && c != '/'),
                    Token::Directories => already || c == '/',
                    Token::Anything => true,
                };
                before = already;
            }
        }
        reached[path.len()]
    }
}

impl Token {
    fn take(pattern: &mut &str) -> Option<Self> {
        if let Some(rest) = pattern.strip_prefix("**") {
            *pattern = rest.strip_prefix('/').unwrap_or(rest);
            return Some(if pattern.is_empty() { Self::Anything } else { Self::Directories });
        }
        if let Some((class, rest)) = pattern.strip_prefix('[').and_then(|p| p.split_once(']')) {
            *pattern = rest;
            return Some(Self::class(class));
        }
        let mut chars = pattern.chars();
        let token = match chars.next()? {
            '*' => Self::WithinName,
            '?' => Self::class("^/"),
            '\\' => Self::Literal(chars.next().unwrap_or('\\')),
            c => Self::Literal(c),
        };
        *pattern = chars.as_str();
        Some(token)
    }

    fn class(text: &str) -> Self {
        let members: Vec<char> = text.strip_prefix('^').unwrap_or(text).chars().collect();
        let (mut rest, mut ranges) = (members.as_slice(), Vec::new());
        while let [low, after @ ..] = rest {
            let high;
            (high, rest) = match after {
                ['-', high, after @ ..] => (high, after),
                _ => (low, after),
            };
            ranges.push(*low..=*high);
        }
        Self::Class { negated: text.starts_with('^'), ranges }
    }
}
