//! What can be told of Terragrunt's files without evaluating them.

use std::ops::Range;

use super::tokens::{Kind, Token, Tokens};
use super::{Body, Expression, without_bom};

pub(crate) const UNIT_FILE: &str = "terragrunt.hcl";
pub(crate) const JSON_UNIT_FILE: &str = "terragrunt.hcl.json";
pub(crate) const STACK_FILE: &str = "terragrunt.stack.hcl";

/// A path, as a unit or a file that it includes has written it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub anchor: Anchor,
    /// Relative to the anchor. If the rest is computed, it ends at the last directory that is not.
    pub path: String,
    pub is_whole: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Anchor {
    Unit,
    /// The directory of the file in which the path is written.
    OwnFile,
    Repository,
    /// The nearest directory above the unit that holds this name.
    Holding(String),
}

impl Place {
    /// Reads the expression with which `text` begins, if that is a path in the repository.
    pub fn of(text: &str) -> Option<Self> {
        let Some(inside) = text.strip_prefix('"') else {
            let (anchor, path, rest) = anchor_of(text)?;
            let is_whole = rest.trim().is_empty();
            return Some(Self { anchor, path, is_whole });
        };
        let (anchor, start, rest) = match inside.strip_prefix("${") {
            Some(call) => {
                let (anchor, start, rest) = anchor_of(call)?;
                (anchor, start, rest.trim_start().strip_prefix('}')?)
            }
            None => (Anchor::Unit, String::new(), inside),
        };
        let (literal, end) = rest.split_at(rest.find(['"', '\\', '\n', '$', '%', '*', '?'])?);
        let is_whole = end.starts_with(['"', '?']);
        let known = if is_whole { literal } else { literal.rsplit_once('/').map_or("", |it| it.0) };
        let is_elsewhere =
            rest.len() == inside.len() && (literal.starts_with('/') || literal.contains(':'));
        (!is_elsewhere).then(|| Self { anchor, path: start + known, is_whole })
    }
}

/// Reads the call with which `text` begins. Returns where it leads, and the text after it.
fn anchor_of(text: &str) -> Option<(Anchor, String, &str)> {
    let (function, rest) = text.split_once('(')?;
    let anchor = match function.trim() {
        "get_terragrunt_dir" | "get_original_terragrunt_dir" => Anchor::Unit,
        "get_parent_terragrunt_dir" | "path_relative_from_include" => Anchor::OwnFile,
        "get_repo_root" | "get_path_to_repo_root" => Anchor::Repository,
        "find_in_parent_folders" => {
            let (name, rest) = searched_name(rest)?;
            return Some((Anchor::Holding(name.clone()), name, rest));
        }
        "dirname" => {
            let (name, rest) =
                searched_name(rest.trim_start().strip_prefix("find_in_parent_folders(")?)?;
            let path = name.rsplit_once('/').map_or("", |it| it.0).to_owned();
            return Some((Anchor::Holding(name), path, rest.trim_start().strip_prefix(')')?));
        }
        _ => return None,
    };
    Some((anchor, String::new(), rest.split_once(')')?.1))
}

/// Reads the arguments of `find_in_parent_folders`, and returns the text after them too.
fn searched_name(text: &str) -> Option<(String, &str)> {
    let (arguments, rest) = text.split_once(')')?;
    let name = match arguments.split(',').next()?.trim() {
        "" => UNIT_FILE.to_owned(),
        first => Expression::native(first).as_string()?,
    };
    Some((name, rest))
}

/// The most that is read of one expression, so that a file is read in time proportional to its size.
const MAX_PLACE_BYTES: usize = 1024;

/// Every path that the file names, but for those of other units that it depends on.
pub(super) fn places_in(text: &str) -> Vec<Place> {
    let (text, mut places) = (without_bom(text), Vec::new());
    let (mut tokens, mut previous) = (Tokens::new(text), [None::<Token>; 2]);
    while let Some(token) = tokens.next() {
        let after = |name: &str| previous[0].is_some_and(|it| it.text == name);
        let is_value = previous[1].is_some_and(|it| it.is("="));
        let is_argument = previous[1].is_some_and(|it| it.is("("));
        let rest = &text[token.start..text.floor_char_boundary(token.start + MAX_PLACE_BYTES)];
        if is_value && (after("config_path") || after("paths")) {
            tokens.find(|next| next.kind == Kind::Newline && next.depth <= token.depth);
        } else if token.kind == Kind::OpenString {
            let is_path = ["\"../", "\"./", "\"${"].iter().any(|start| rest.starts_with(start))
                || (is_argument && after("read_terragrunt_config"));
            places.extend(Place::of(rest).filter(|_| is_path));
        } else if token.kind == Kind::Name && (is_value || token.text == "find_in_parent_folders") {
            places.extend(Place::of(rest));
        }
        previous = [previous[1], Some(token)];
    }
    places
}

/// The expressions with which a file names the files that it includes.
pub(crate) fn includes<'a>(file: &Body<'a>) -> Vec<&'a str> {
    let blocks = [file.blocks("include", 0), file.blocks("include", 1)].concat();
    blocks.iter().filter_map(|block| Some(block.body().attribute("path")?.source())).collect()
}

/// The expressions with which a file names the units that it depends on.
pub(crate) fn dependencies<'a>(file: &Body<'a>) -> Vec<&'a str> {
    let mut paths = Vec::new();
    for body in file.blocks("dependency", 1).iter().map(|block| block.body()) {
        if body.attribute("enabled").is_none_or(|it| it.source() != "false") {
            paths.extend(body.attribute("config_path").map(Expression::source));
        }
    }
    for block in file.blocks("dependencies", 0) {
        paths.extend(block.body().attribute("paths").into_iter().flat_map(elements));
    }
    paths
}

/// The elements of a list that is written out, or else the whole expression.
fn elements(list: Expression<'_>) -> Vec<&str> {
    let source = list.source();
    if !source.starts_with('[') {
        return vec![source];
    }
    let (mut found, mut element) = (Vec::new(), None::<Range<usize>>);
    for token in Tokens::new(source).filter(|token| token.kind != Kind::Newline) {
        if token.depth == 0 || (token.depth == 1 && token.is(",")) {
            found.extend(element.take().map(|range| &source[range]));
        } else {
            element = Some(element.map_or(token.start, |range| range.start)..token.end());
        }
    }
    found
}

/// The file without the `mock_outputs` of its `dependency` blocks, if it has any. Lines keep their
/// numbers.
pub(crate) fn without_mocks(text: &str) -> Option<String> {
    let (mut kept, mut from) = (String::new(), 0);
    for block in Body::of_file(UNIT_FILE, text).blocks("dependency", 1) {
        let body = block.body();
        for (name, value) in body.attributes().filter(|(name, _)| *name == "mock_outputs") {
            // Both are slices of `text`.
            let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
            let (start, end) = (offset(name), offset(value.source()) + value.source().len());
            kept += &text[from..start];
            kept.extend(text[start..end].matches('\n'));
            from = end;
        }
    }
    (from > 0).then(|| kept + &text[from..])
}
