//! Messages for Slack and Microsoft Teams. Users' text goes only into elements that have no markup,
//! so it can neither link nor mention anyone.

use serde::Serialize;
use serde_json::{Value, json};

use crate::server::base::{Failure, Result};
use crate::server::features::webhooks::records::Format;

const LINK_TEXT: &str = "Open the run";

/// A message as it is sent to a generic webhook.
pub trait Message: Serialize {
    fn summary(&self) -> Summary;
}

/// What a person in a chat reads of a message.
pub struct Summary {
    pub title: String,
    pub lines: Vec<String>,
    pub link: Option<String>,
}

pub fn body_of(message: &impl Message, format: Format) -> Result<String> {
    match format {
        Format::Generic => serde_json::to_string(message).map_err(Failure::storage),
        Format::Slack => Ok(slack(&message.summary()).to_string()),
        Format::MicrosoftTeams => Ok(teams(&message.summary()).to_string()),
    }
}

fn slack(summary: &Summary) -> Value {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let plain = |text: &String| json!({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}});
    let link = |url: &String| json!({"type": "section", "text": {"type": "mrkdwn", "text": format!("<{}|{LINK_TEXT}>", escaped(url))}});
    let texts = [&summary.title].into_iter().chain(&summary.lines).map(plain);
    // Slack shows `text` in its own notifications.
    json!({"text": escaped(&summary.title), "blocks": Value::from_iter(texts.chain(summary.link.iter().map(link)))})
}

fn teams(summary: &Summary) -> Value {
    let block = |text: &String, weight| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, "weight": weight}]});
    let lines = summary.lines.iter().map(|line| block(line, "Default"));
    let action = |url| json!({"type": "Action.OpenUrl", "title": LINK_TEXT, "url": url});
    let card = json!({
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": Value::from_iter([block(&summary.title, "Bolder")].into_iter().chain(lines)),
        "actions": Value::from_iter(summary.link.iter().map(action)),
    });
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}
