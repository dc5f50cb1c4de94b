//! One line of the process's own log.

use serde_json::{Map, Value};
use tracing::{Level, Metadata};

use super::layer::Fields;
use crate::logs::Secrets;

pub struct Line {
    time: jiff::Timestamp,
    level: Level,
    module: &'static str,
    message: String,
    fields: Fields,
}

impl Line {
    /// Masks the values before anything escapes them.
    pub fn new(metadata: &Metadata<'static>, mut fields: Fields, secrets: &Secrets) -> Self {
        fields.0.iter_mut().for_each(|(_, value)| *value = secrets.mask(value));
        Self {
            time: jiff::Timestamp::now(),
            level: *metadata.level(),
            module: metadata.target().split("::").nth(1).unwrap_or("outrider"),
            message: fields.take("message").unwrap_or_default(),
            fields,
        }
    }

    pub fn json(self) -> String {
        let own = [
            ("@level", self.level.as_str().to_lowercase()),
            ("@message", self.message),
            ("@module", self.module.to_owned()),
            ("@timestamp", format!("{:.6}", self.time)),
        ];
        let all = own.into_iter().chain(self.fields.0);
        let object: Map<_, _> = all.map(|(name, value)| (name.to_owned(), value.into())).collect();
        format!("{}\n", Value::Object(object))
    }

    /// Text from outside can neither pass for a line of its own nor steer a terminal.
    pub fn text(self) -> String {
        let Self { time, level, module, message, fields } = self;
        let message = message.replace(|c: char| c.is_control() && c != '\n', " ");
        let mut line = format!("{time:.3} [{level}] {module}: {}", message.replace('\n', "\n    "));
        for (name, value) in fields.0 {
            line += &match value.contains(|c: char| c.is_whitespace() || c.is_control()) {
                true => format!(" {name}={value:?}"),
                false => format!(" {name}={value}"),
            };
        }
        line + "\n"
    }
}
