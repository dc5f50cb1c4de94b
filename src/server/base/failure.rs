//! Why a request was not carried out.

use std::error::Error;
use std::io::ErrorKind;

use crate::problem::Problem;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

const SQLITE_FULL: &str = "13";
/// SQLite cannot grow the journal's index, which it finds out after it has flushed the commit.
const SQLITE_IOERR_SHMSIZE: &str = "4874";
const POSTGRES_FULL: &str = "53100";
const POSTGRES_BAD_CHARACTER: &str = "22021";

/// The `code` of a failure to read what is stored, if no later attempt can succeed.
const DAMAGED: &str = "damaged";

#[derive(Debug, thiserror::Error)]
#[error("`{0}` cannot be decrypted: it was changed or cut short in storage")]
pub struct Damaged(pub String);

/// The kind of a failure. `http::errors` maps each kind to an HTTP status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    BadRequest,
    Unauthenticated,
    Forbidden,
    NotFound,
    WrongMethod,
    TooSlow,
    Conflict,
    TooLarge,
    /// The request is well formed, but its values are not acceptable.
    Invalid,
    Locked,
    Throttled,
    Internal,
    /// The same request may succeed a little later.
    Unavailable,
    DiskFull,
}

/// A refused or failed request. `detail` is shown to the client, and names the cause and the
/// remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub kind: FailureKind,
    pub code: Option<&'static str>,
    pub detail: String,
    /// Whether a commit that failed this way is certain never to take effect, even after a crash.
    pub rules_out_commit: bool,
}

impl Failure {
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, code: None, detail: detail.into(), rules_out_commit: false }
    }

    pub fn unauthorized(detail: impl Into<String>) -> Self {
        Self::new(FailureKind::Unauthenticated, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(FailureKind::Forbidden, detail)
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(FailureKind::NotFound, format!("there is no such {what}"))
    }

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(FailureKind::Conflict, detail)
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(FailureKind::Invalid, detail)
    }

    pub fn too_large(what: &str, limit: u64) -> Self {
        let detail = format!("{what} is larger than the limit of {} MiB", limit >> 20);
        Self::new(FailureKind::TooLarge, detail)
    }

    /// Whether the request is at fault, and not the server.
    pub fn is_refusal(&self) -> bool {
        !matches!(
            self.kind,
            FailureKind::Internal | FailureKind::Unavailable | FailureKind::DiskFull
        )
    }

    pub fn is_disk_full(&self) -> bool {
        self.kind == FailureKind::DiskFull
    }

    /// Whether what was asked for is damaged or gone, so that trying again is of no use.
    pub fn is_damage(&self) -> bool {
        self.code == Some(DAMAGED)
    }

    /// A failure of the database or the blob store, which is also logged for the operator.
    pub fn storage(error: impl Error + 'static) -> Self {
        let first: &(dyn Error + 'static) = &error;
        let causes = || std::iter::successors(Some(first), |error| (*error).source());
        let (full, code) =
            (causes().any(means_full), causes().any(means_damage).then_some(DAMAGED));
        let cause = Problem::from(error);
        tracing::error!("storage failed: {cause}");
        if full {
            Self::new(
                FailureKind::DiskFull,
                "the server's disk is full, so this request changed nothing; \
                 free space in its data directory and try again",
            )
        } else {
            let detail = format!("the server's storage failed: {cause}");
            Self { code, ..Self::new(FailureKind::Internal, detail) }
        }
    }
}

fn means_damage(error: &(dyn Error + 'static)) -> bool {
    // An I/O error does not give the error that it wraps as its source.
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    error.is::<Damaged>()
        || wrapped.is_some_and(|wrapped| wrapped.is::<Damaged>())
        || matches!(error.downcast_ref(), Some(object_store::Error::NotFound { .. }))
}

fn means_full(error: &(dyn Error + 'static)) -> bool {
    if let Some(sqlx::Error::Database(error)) = error.downcast_ref() {
        let code = error.code();
        return matches!(code.as_deref(), Some(SQLITE_FULL | SQLITE_IOERR_SHMSIZE | POSTGRES_FULL));
    }
    error.downcast_ref::<std::io::Error>().is_some_and(|error| {
        use ErrorKind::*;
        matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
    })
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some(POSTGRES_BAD_CHARACTER) => Self::invalid("a name or a search may not hold NUL"),
            Some(SQLITE_FULL) => Self { rules_out_commit: true, ..Self::storage(error) },
            _ => match Self::storage(error) {
                full if full.is_disk_full() => full,
                // The driver's message names hosts and users, and unauthenticated clients can get
                // here.
                other => Self::new(other.kind, "the server's database failed; its log says why"),
            },
        }
    }
}
