//! What everything else stands on: storage, settings, signing, wake-ups, errors, the audit trail and tasks.

mod audit;
mod context;
mod data_dir;
mod failure;
mod ids;
mod metrics;
mod names;
mod notifier;
mod private_file;
mod settings;
mod signing;
mod store;
mod tasks;
mod text;
mod tls;

pub use audit::{Actor, AuditEntry, AuditEvent};
pub use context::Context;
pub use data_dir::DataDir;
pub use failure::{Damaged, Failure, FailureKind, Result};
pub use ids::{
    ApprovalRuleId, BlobId, ConfigurationId, ConnectionId, GrantId, ModuleId, ModuleVersionId,
    PolicyVersionId, PoolId, ProjectId, RepositoryId, SshKeyId, StateVersionId, TeamId, TokenId,
    UpdateId, UserId,
};
pub use metrics::METRICS;
pub use names::{GENERIC_HOST, HOSTNAME, ORGANIZATION, ORGANIZATION_ID, SECRETS, SERVICES};
pub use notifier::{Topic, woken};
pub use private_file::write_private_file;
pub use settings::{
    Deadlines, GitLimits, LONGEST_AGENT_HOLD, LONGEST_HOLD, MAX_AGENT_DOCUMENT_BYTES,
    MAX_CONFIGURATION_BYTES, MAX_DOCUMENT_BYTES, MAX_EXPORT_BYTES, MAX_INLINE_STATE_BYTES,
    MAX_SNAPSHOT_BYTES, MAX_STATE_BYTES, MAX_WAITING_RUNS, Retention, Settings, period,
};
pub use signing::{Signer, UrlPurpose, fingerprint};
pub use store::{
    BlobHold, Bucket, Database, Db, Download, Encryption, Filter, Listing, NewBlob, Objects,
    Origin, Page, Password, Sealed, Storage, Store, from_body, from_column, is_object_name,
    like_literal, like_part, searchable, to_body,
};
pub use tasks::Tasks;
pub use text::{
    check_description, check_free, check_label, check_name, check_tags, name_taken, shortened,
};
pub use tls::{Certificate, CertificateFiles, read_certificates};
