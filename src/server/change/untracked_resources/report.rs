//! Writes the report on resources that an apply may have created, and that its state lacks.

use std::collections::HashSet;
use std::fmt::Write;

use super::log::{Creation, Creations, resource_type};
use crate::journal::{Operation, Unplaced};
use crate::server::model::Inventory;

const MAX_LISTED: usize = 10_000;
/// What a log has in place of a secret.
const MASK: &str = "***";

/// Lists the creations that the state `after` the apply does not record. Those that are
/// `restorable` from the journal are kept apart, so that nobody deletes them.
pub fn checked_report(
    creations: Creations,
    before: &Inventory,
    after: &Inventory,
    restorable: &HashSet<String>,
) -> String {
    let (restored, untracked): (Vec<_>, Vec<_>) = (creations.finish().into_iter())
        .filter(|(address, creation)| !is_recorded(address, creation, before, after))
        .partition(|(address, _)| restorable.contains(address));
    let (planned, logged): (Vec<_>, Vec<_>) =
        untracked.into_iter().partition(|(_, creation)| *creation == Creation::Planned);
    let found = match (logged.is_empty(), restored.is_empty()) {
        (true, true) => "The state holds every resource that the log shows as created or begun.",
        (true, false) => "The state holds all others that the log shows as created or begun.",
        (false, _) => {
            "These resources may exist outside the state; unless the recovery restores them, \
             import or delete each one that does:"
        }
    };
    let mut report = String::new();
    if !restored.is_empty() {
        let restored = list(&restored);
        report =
            format!("The recovery restores these from the journal; leave them be:{restored}\n");
    }
    let caveat = if planned.is_empty() { "." } else { ", so these may have begun too:" };
    let (logged, planned) = (list(&logged), list(&planned));
    format!(
        "{report}{found}{logged}\nThe log itself may lack the last moments of the apply{caveat}{planned}"
    )
}

/// Lists all creations, for when the state cannot be read. The text says so, or a reader might
/// delete resources that the state holds.
pub fn unchecked_report(creations: Creations, cause: &str, where_to_look: &str) -> String {
    let all = list(&Vec::from_iter(creations.finish()));
    format!(
        "The server cannot read the state, since {cause}. So it cannot tell which of the resources \
         in the log were saved. Before you act on one, look for it in {where_to_look}:{all}"
    )
}

/// The creations that were begun, without those that the `states` before and after show as saved.
pub fn unplaced(
    mut creations: Creations,
    states: Option<(&Inventory, &Inventory)>,
) -> Vec<Unplaced> {
    creations.forget_planned();
    let is_untracked = |(address, creation): &(String, Creation)| {
        states.is_none_or(|(before, after)| !is_recorded(address, creation, before, after))
    };
    let result = |(address, creation): (String, Creation)| Unplaced {
        resource_type: resource_type(&address).to_owned(),
        operation: Operation::Create,
        finished: creation != Creation::Begun,
        id: creation.id().filter(|id| !id.contains(MASK)).map(str::to_owned),
        addresses: vec![address],
    };
    creations.finish().into_iter().filter(is_untracked).map(result).collect()
}

/// Whether the state holds the created object. A replaced resource's address is in the state all
/// along, so the object there has to be the new one.
fn is_recorded(address: &str, creation: &Creation, before: &Inventory, after: &Inventory) -> bool {
    let logged_id = creation.id();
    after.ids(address).iter().any(|id| {
        !before.ids(address).contains(id) || (logged_id.is_some() && id.as_deref() == logged_id)
    })
}

fn list(untracked: &[(String, Creation)]) -> String {
    let mut text = String::new();
    for (address, creation) in untracked.iter().take(MAX_LISTED) {
        let _ = match creation {
            Creation::Finished(Some(identity)) => {
                write!(text, "\n  {address} (created) [{identity}]")
            }
            Creation::Finished(None) => write!(text, "\n  {address} (created)"),
            Creation::Begun => write!(text, "\n  {address} (begun)"),
            Creation::Planned => write!(text, "\n  {address} (planned)"),
        };
    }
    if untracked.len() > MAX_LISTED {
        let _ = write!(text, "\n  and {} more", untracked.len() - MAX_LISTED);
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn inventory(resources: Value) -> Inventory {
        Inventory::read(json!({"version": 4, "resources": resources}).to_string().as_bytes())
            .unwrap()
    }

    fn resource(name: &str, id: &str) -> Value {
        json!({"mode": "managed", "type": "t", "name": name, "instances": [{"attributes": {"id": id}}]})
    }

    #[test]
    fn lists_what_the_log_has_and_the_state_lacks_wherever_the_log_is_cut() {
        let log = "\x1b[1m  # t.unseen\x1b[0m will be created\n  # t.lost will be created\n\
            # t.tainted is tainted, so must be \x1b[1m\x1b[31mreplaced\x1b[0m\n\
            # t.saved will be created\n  # t.edited will be updated in-place\n\
            \x1b[0m\x1b[1mt.saved: Creating...\x1b[0m\x1b[0m\n\
            t.saved: Creation complete after 0s [id=1]\n\
            \x1b[0m\x1b[1mt.lost: Creation complete after 1m2s [id=a]b]\x1b[0m\r\n\
            t.replaced: Creation complete after 0s [id=new]\n\
            t.same_name: Creation complete after 0s [id=bucket]\n\
            module.m[0].t.keyed[\"a: \\\"b\\\" $${c}\"]: Creating...\n\
            module.m[0].t.keyed[\"é: Creating...\"]: Creating...\n\
            t.noisy (local-exec): t.fake: Creating...\n\
            t.noisy (local-exec): Creating...\n\
            t.slow[3]: Still creating... [10s elapsed]";
        let before =
            inventory(json!([resource("replaced", "old"), resource("same_name", "bucket")]));
        let after = inventory(json!([
            resource("saved", "1"),
            resource("replaced", "old"),
            resource("same_name", "bucket"),
            {"module": "module.m[0]", "mode": "managed", "type": "t", "name": "keyed",
             "instances": [{"index_key": "a: \"b\" ${c}", "attributes": {}}]},
        ]));
        for cut in 0..log.len() {
            let mut creations = Creations::default();
            creations.feed(&log.as_bytes()[..cut]);
            creations.feed(&log.as_bytes()[cut..]);
            let report = checked_report(creations, &before, &after, &HashSet::new());
            let listed: Vec<_> =
                report.lines().filter_map(|line| line.strip_prefix("  ")).collect();
            let expected = [
                "module.m[0].t.keyed[\"é: Creating...\"] (begun)",
                "t.lost (created) [id=a]b]",
                "t.replaced (created) [id=new]",
                "t.slow[3] (begun)",
                "t.tainted (planned)",
                "t.unseen (planned)",
            ];
            assert_eq!(listed, expected);
        }
    }
}
