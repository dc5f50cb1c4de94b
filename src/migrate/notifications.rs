//! Copies notification configurations, which Outrider calls webhooks.

use serde_json::{Value, json};

use super::pass::Pass;
use super::source::not_shown;
use super::thing::{Fields, Thing, fields_of};
use crate::client::Resource;
use crate::problem::Result;

const REQUIRED: [&str; 3] = ["name", "url", "destination-type"];
const OTHERS: [&str; 4] = ["enabled", "triggers", "token", "delivery-responses"];
const TRIGGERS: [&str; 8] = [
    "run:created",
    "run:planning",
    "run:needs_attention",
    "run:applying",
    "run:completed",
    "run:errored",
    "assessment:drifted",
    "assessment:failed",
];

/// `kind` is that of their owner. They stay off unless the owner `is_live` here.
pub(super) async fn copy_notifications(
    pass: &Pass<'_>,
    kind: &str,
    original_owner: &Resource,
    owner: &Resource,
    is_live: bool,
) -> Result<()> {
    let route = [kind, original_owner.id.as_str(), "notification-configurations"];
    let originals = match pass.source.find_list(&route, &[], |it| it).await? {
        Some(originals) => originals,
        None if kind == "projects" => return Ok(()),
        None => return Err(not_shown(&route)),
    };
    let collection = [kind, owner.id.as_str(), "notification-configurations"];
    let (here, prefix) = (pass.here(&collection, &[]).await?, format!("{}:webhook:", owner.id));
    for original in &originals {
        let name = original.text("name");
        let subject = format!("notification {name} of {}", owner.text("name"));
        if original.text("destination-type") == "email" {
            pass.leave_behind("notifications by email, which Outrider does not send", &subject);
            continue;
        }
        pass.leave_unknown("notification", &subject, &original.attributes, &[&REQUIRED, &OTHERS]);
        if original.text("destination-type") == "generic" {
            let remark = "keys that sign notifications, which cannot be read; if a receiver checks \
                          one, set it with `outrider webhook update --key-file`";
            pass.leave_behind(remark, &subject);
        }
        let triggers = original.attributes["triggers"].as_array().into_iter().flatten();
        let (known, unknown): (Vec<_>, Vec<_>) =
            triggers.filter_map(Value::as_str).partition(|trigger| TRIGGERS.contains(trigger));
        for trigger in unknown {
            pass.leave_behind(format!("the notification's trigger `{trigger}`"), &subject);
        }
        let mut fields = fields_of(original, &REQUIRED);
        fields.insert("triggers", json!(known));
        fields.insert("enabled", json!(is_live && original.is("enabled")));
        let thing = Thing {
            key: format!("{prefix}{}", original.id),
            subject,
            kind: "notification-configurations",
            collection: &collection,
            item: None,
            fields,
            required: &REQUIRED,
            initial: Fields::new(),
            may_share: true,
        };
        pass.copy(&thing, &here, |other| other.text("name") == name).await?;
    }
    pass.note_gone(&prefix, &here);
    Ok(())
}
