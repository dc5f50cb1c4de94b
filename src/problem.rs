//! A failure as a person reads it: what failed, why, and what to do about it.

use std::error::Error;
use std::fmt;

/// An error that is only ever shown. Errors that callers branch on have types of their own.
#[derive(Clone, PartialEq, Eq)]
pub struct Problem {
    message: String,
    hint: Option<String>,
}

pub type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    /// Sets the remedy, unless one is set: the code nearest to a failure knows its remedy best.
    #[must_use]
    pub fn hint(mut self, remedy: impl Into<String>) -> Self {
        self.hint.get_or_insert_with(|| remedy.into());
        self
    }

    /// Puts what failed in front of the message, which becomes its cause.
    #[must_use]
    pub fn within(mut self, what_failed: impl fmt::Display) -> Self {
        self.message = format!("{what_failed}: {}", self.message);
        self
    }

    /// Appends a consequence of the failure to the message.
    #[must_use]
    pub fn also(mut self, consequence: impl fmt::Display) -> Self {
        self.message = format!("{}; {consequence}", self.message);
        self
    }

    /// What failed and why, without the remedy.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl<E: Error> From<E> for Problem {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| (*cause).source()) {
            let cause = cause.to_string();
            // Many errors repeat their source in their own text.
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(message)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Turns any failed result into a [`Problem`].
pub trait Explain<T> {
    /// Says what failed; the error becomes the cause.
    fn explain(self, what_failed: impl fmt::Display) -> Result<T>;

    /// Adds the remedy.
    fn hint(self, remedy: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<Problem>> Explain<T> for Result<T, E> {
    fn explain(self, what_failed: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().within(what_failed))
    }

    fn hint(self, remedy: impl Into<String>) -> Result<T> {
        self.map_err(|error| error.into().hint(remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_what_failed_then_the_cause_then_the_nearest_remedy() {
        let failed: Result<(), _> = Err(std::io::Error::other("disk full"));
        let problem =
            failed.hint("free space").explain("cannot save").hint("try again").unwrap_err();
        assert_eq!(problem.to_string(), "cannot save: disk full\nhint: free space");
    }
}
