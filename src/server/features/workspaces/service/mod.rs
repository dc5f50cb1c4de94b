//! What the server does with workspaces. Handlers and other features call only this.

mod deletion;
mod locks;
mod manage;
