//! One line of the process's own log.

use serde_json::{Map, Value};
use tracing::Level;

use super::fields::Fields;
use crate::logs::Secrets;

pub struct Line {
    time: jiff::Timestamp,
    level: Level,
    module: &'static str,
    message: String,
    fields: Vec<(&'static str, String)>,
}

impl Line {
    /// Masks the values first, because the masker might not recognize a secret once it is escaped.
    pub fn new(level: Level, target: &'static str, mut fields: Fields, secrets: &Secrets) -> Self {
        Self {
            time: jiff::Timestamp::now(),
            level,
            module: target.split("::").nth(1).unwrap_or("outrider"),
            message: secrets.mask(&fields.take("message").unwrap_or_default()),
            fields: fields.masked(secrets),
        }
    }

    pub fn json(self) -> String {
        let own = [
            ("@level", self.level.as_str().to_lowercase()),
            ("@message", self.message),
            ("@module", self.module.to_owned()),
            ("@timestamp", format!("{:.6}", self.time)),
        ];
        let all = own.into_iter().chain(self.fields);
        let object: Map<_, _> = all.map(|(name, value)| (name.to_owned(), value.into())).collect();
        format!("{}\n", Value::Object(object))
    }

    /// Indents a message's later lines and drops control characters, so that text from outside can
    /// neither forge a log line nor steer a terminal.
    pub fn text(self) -> String {
        let Self { time, level, module, message, fields } = self;
        let message = message.replace(|c: char| c.is_control() && c != '\n', " ");
        let mut line = format!("{time:.3} [{level}] {module}: {}", message.replace('\n', "\n    "));
        for (name, value) in fields {
            if value.contains(|c: char| c.is_whitespace() || c.is_control()) {
                line += &format!(" {name}={value:?}");
            } else {
                line += &format!(" {name}={value}");
            }
        }
        line + "\n"
    }
}
