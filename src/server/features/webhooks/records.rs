//! Webhooks and their messages, as they are stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::{WorkspaceId, id_type};
use crate::server::base::{ProjectId, Sealed};

id_type!(WebhookId, "nc");
id_type!(DeliveryId, "nd");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trigger {
    #[serde(rename = "run:created")]
    Created,
    #[serde(rename = "run:planning")]
    Planning,
    #[serde(rename = "run:needs_attention")]
    NeedsAttention,
    #[serde(rename = "run:applying")]
    Applying,
    #[serde(rename = "run:completed")]
    Completed,
    #[serde(rename = "run:errored")]
    Errored,
    #[serde(rename = "assessment:drifted")]
    Drifted,
    #[serde(rename = "assessment:failed")]
    CheckFailed,
}

/// Whose events a webhook gets: a workspace's, a project's, or with neither those of the whole site.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub workspace: Option<WorkspaceId>,
    pub project: Option<ProjectId>,
}

/// The shape of a webhook's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Generic,
    Slack,
    MicrosoftTeams,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub id: WebhookId,
    #[serde(flatten)]
    pub source: Source,
    pub name: String,
    #[serde(default)]
    pub format: Format,
    pub enabled: bool,
    pub triggers: BTreeSet<Trigger>,
    /// The URL is encrypted, since it often holds a credential.
    pub url: Sealed,
    /// The key that signs what is sent.
    pub token: Sealed,
    /// An operator chose the URL, so it may lead into a private network.
    pub may_be_private: bool,
    /// The server's URL as the webhook's author saw it, for links in messages.
    pub origin: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub last_attempt: Option<Attempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub sent_at: Timestamp,
    pub code: Option<u16>,
    /// Why the attempt failed, if it did. It never quotes the receiver.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub id: DeliveryId,
    pub webhook: WebhookId,
    pub created_at: Timestamp,
    pub payload: String,
}
