//! A provider's answer to the schema call. Protocols 5 and 6 number these fields alike.

use std::collections::HashSet;

use super::grpc::{Field, field, fields};
use super::mentions::Mentions;

const RESOURCES: usize = 2;
const DATA_SOURCES: usize = 3;
const DIAGNOSTICS: usize = 4;
const CAPABILITIES: usize = 6;
/// The fields for ephemeral resources, list resources and actions. These are few and small, and
/// always kept.
const OTHER_TYPES: [usize; 3] = [8, 9, 11];
const SCHEMA_CALL_IS_OPTIONAL: usize = 2;
const MAP_KEY: usize = 1;

/// Whether the answer has no diagnostics, and declares that the provider works without the schema
/// call.
pub fn may_be_remembered(schema: &[u8]) -> bool {
    let optional = field(schema, CAPABILITIES).and_then(|all| field(all, SCHEMA_CALL_IS_OPTIONAL));
    optional == Some(&[1]) && field(schema, DIAGNOSTICS).is_none()
}

pub struct Narrowed<'a> {
    pub schema: Vec<u8>,
    pub omitted: Vec<&'a str>,
}

/// The schema without the resources and data sources that nothing mentions. `None` if a declared
/// type looks misspelt, since the engine then needs them all to suggest a correction.
pub fn narrowed<'a>(schema: &'a [u8], mentions: &Mentions) -> Option<Narrowed<'a>> {
    let fields = fields(schema)?;
    let names: HashSet<_> = fields.iter().filter_map(type_name).collect();
    let prefixes: HashSet<_> = names.iter().map(|name| prefix(name)).collect();
    if mentions.declared().any(|name| prefixes.contains(prefix(name)) && !names.contains(name)) {
        return None;
    }
    let is_needed = |field: &&Field| {
        ![RESOURCES, DATA_SOURCES].contains(&field.number)
            || type_name(field).is_none_or(|name| mentions.may_include(name))
    };
    let (kept, omitted) = fields.iter().partition::<Vec<_>, _>(is_needed);
    Some(Narrowed {
        schema: kept.into_iter().flat_map(|field| field.encoded).copied().collect(),
        omitted: omitted.into_iter().filter_map(type_name).collect(),
    })
}

fn type_name<'a>(entry: &Field<'a>) -> Option<&'a str> {
    let mut maps = [RESOURCES, DATA_SOURCES].into_iter().chain(OTHER_TYPES);
    maps.find(|map| *map == entry.number)?;
    str::from_utf8(field(entry.value, MAP_KEY)?).ok()
}

fn prefix(name: &str) -> &str {
    name.split_once('_').map_or(name, |(prefix, _)| prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(number: usize, value: &[u8]) -> Vec<u8> {
        [&[(number << 3 | 2) as u8, value.len() as u8], value].concat()
    }

    fn schema(types: &[(usize, &str)]) -> Vec<u8> {
        let entry = |(map, name): &(_, &str)| message(*map, &message(MAP_KEY, name.as_bytes()));
        types.iter().flat_map(entry).collect()
    }

    #[test]
    fn only_unmentioned_resources_and_data_sources_are_left_out() {
        let kept = [(2, "x_a"), (3, "x_a"), (2, "x"), (2, "x_with-dash"), (8, "x_c"), (15, "x_d")];
        let all = [schema(&kept), schema(&[(2, "x_b"), (3, "x_a_b")])].concat();
        let narrow = |text: &str| narrowed(&all, &Mentions::in_text(text));
        let narrowed = narrow("resource x_a a {}\nresource y_b b { c = x_z }").unwrap();
        assert_eq!((narrowed.schema, narrowed.omitted), (schema(&kept), vec!["x_b", "x_a_b"]));
        assert!(narrow("resource \"x_a\" \"a\" {}\ndata \"x_bb\" \"b\" {}").is_none());
    }

    #[test]
    fn an_answer_is_remembered_only_if_the_provider_allows_it_and_reports_nothing() {
        let [allows, silent] = [&b"\x08\x01\x10\x01"[..], b"\x08\x01"].map(|all| message(6, all));
        assert!(may_be_remembered(&allows));
        assert!(!may_be_remembered(&silent) && !may_be_remembered(b""));
        assert!(!may_be_remembered(&[allows, message(4, b"a warning")].concat()));
    }
}
