//! What the server does with plans. Handlers and other features call only this.

mod exports;
mod redaction;
