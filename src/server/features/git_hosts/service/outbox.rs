//! Queues statuses and comments in the transaction that causes them. Content that is unchanged sends
//! nothing, and newer content replaces what has not left yet.

use serde::{Deserialize, Serialize};

use super::comment::{Audience, Report, render};
use super::hosts::{HostStatus, StatusState};
use crate::server::base::{Db, Failure, RepositoryId, Result, fingerprint, to_body};
use crate::server::features::git_hosts::queries::{chores, connections, messages, repositories};
use crate::server::features::git_hosts::records::{Chore, Connection, Kind};

/// GitHub's limit, which is the lowest of the three.
const MAX_DESCRIPTION_CHARS: usize = 140;
const GITHUB_COMMENT_BYTES: usize = 65_536;
/// GitLab and Gitea take four times as much, which a browser then takes long to draw.
const COMMENT_BYTES: usize = 250_000;

#[derive(Clone)]
pub struct Status {
    pub commit: String,
    pub name: String,
    pub state: StatusState,
    pub description: String,
    /// The page that it links to, relative to the server's address.
    pub path: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Status(HostStatus),
    Comment(Comment),
}

#[derive(Serialize, Deserialize)]
pub struct Comment {
    pub number: u64,
    /// Which text is sent is decided at the last moment, since a repository can be made public.
    pub private_text: String,
    pub public_text: String,
    /// There is nothing to say, unless an earlier comment has to be corrected.
    pub is_empty: bool,
}

/// The comment's first line, by which it is found again.
pub fn marker(repository: &RepositoryId) -> String {
    format!("<!-- outrider {repository} -->")
}

pub async fn queue_status(db: &mut Db, repository: &RepositoryId, status: Status) -> Result<()> {
    let Some(connection) = recipient(db, repository).await? else { return Ok(()) };
    let Status { commit, name, state, description, path } = status;
    // GitHub refuses a character of four bytes here.
    let mut chars = description.lines().next().unwrap_or_default().chars();
    let mut description: String = (chars.by_ref().filter(|c| !c.is_control() && c.len_utf8() < 4))
        .take(MAX_DESCRIPTION_CHARS - 1)
        .collect();
    description.extend(chars.next().map(|_| '…'));
    let subject = format!("status {commit} {name}");
    let url = path.map(|path| format!("{}/{}", connection.origin, path.trim_start_matches('/')));
    let description = description.trim().to_owned();
    let status = HostStatus { commit, name, state, description, url };
    queue(db, repository, &subject, Message::Status(status)).await
}

/// Sets the one comment of a pull request.
pub async fn queue_comment(
    db: &mut Db,
    repository: &RepositoryId,
    number: u64,
    report: &Report,
) -> Result<()> {
    let Some(connection) = recipient(db, repository).await? else { return Ok(()) };
    let marker = marker(repository);
    let limit =
        if connection.kind() == Kind::GitHub { GITHUB_COMMENT_BYTES } else { COMMENT_BYTES };
    let [private_text, public_text] = [false, true].map(|is_public| {
        render(report, &Audience { marker: &marker, origin: &connection.origin, limit, is_public })
    });
    let is_empty = report.rows.is_empty() && report.note.is_none();
    let comment = Comment { number, private_text, public_text, is_empty };
    queue(db, repository, &format!("comment {number}"), Message::Comment(comment)).await
}

/// The repository's connection, unless it has gone or takes no messages.
async fn recipient(db: &mut Db, repository: &RepositoryId) -> Result<Option<Connection>> {
    repositories::hold(db, repository).await?;
    let Some(repository) = repositories::find(db, repository).await? else { return Ok(None) };
    let connection = connections::get(db, &repository.connection).await?;
    Ok(Some(connection).filter(|connection| connection.kind() != Kind::Plain))
}

async fn queue(
    db: &mut Db,
    repository: &RepositoryId,
    subject: &str,
    message: Message,
) -> Result<()> {
    let content = to_body(&message)?;
    let digest = fingerprint(&content);
    let content = db.seal(&format!("{repository} {subject}"), &content.into());
    if messages::put(db, repository, subject, &digest, &content).await? {
        chores::want(db, repository, Chore::Send).await?;
    }
    Ok(())
}

impl Message {
    pub fn open(db: &Db, repository: &RepositoryId, outgoing: &messages::Outgoing) -> Result<Self> {
        let content =
            db.unseal(&format!("{repository} {}", outgoing.subject), &outgoing.content)?;
        serde_json::from_str(content.expose()).map_err(Failure::storage)
    }
}
