//! Names the variables that came with a run, so that an approver learns of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::server::model::{Category, RunVariable};

/// Those that overrule a stored variable are all named, whatever their number.
const MAX_OTHERS: usize = 100;
const MAX_NAME_CHARS: usize = 255;

/// Each name, with whether it overrules a stored variable. Of `all`, a later one overrules an earlier.
pub fn names(all: &[RunVariable]) -> BTreeMap<String, bool> {
    let (mut stored, mut own) = (BTreeSet::new(), BTreeMap::new());
    for RunVariable { variable, category, own: is_own, .. } in all {
        let key = variable.key.as_str();
        match category {
            _ if *is_own => drop(own.insert(key, stored.contains(key))),
            Category::Terraform => {
                stored.insert(key);
                own.remove(key);
            }
            Category::Env => stored.extend(key.strip_prefix("TF_VAR_")),
            Category::Backend => {}
        }
    }
    let (overruling, others): (Vec<_>, Vec<_>) =
        own.into_iter().partition(|(_, overrules)| *overrules);
    let more =
        (others.len() > MAX_OTHERS).then(|| format!("(and {} more)", others.len() - MAX_OTHERS));
    let named = overruling
        .into_iter()
        .chain(others.into_iter().take(MAX_OTHERS))
        .chain(more.as_deref().map(|more| (more, false)));
    named.map(|(key, overrules)| (key.chars().take(MAX_NAME_CHARS).collect(), overrules)).collect()
}
