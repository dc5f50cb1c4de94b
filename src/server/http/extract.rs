//! What a handler can take from its request, once the guard has admitted it.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;

use crate::server::authz::Caller;
use crate::server::base::Control;
use crate::server::model::Workspace;

pub type Shared = State<Arc<Control>>;

/// For a route that needs a token.
pub type Asker = Extension<Caller>;

/// For a route whose need is about a workspace.
pub type Subject = Extension<Workspace>;
