//! Turns a failure into a status and a JSON:API error.

use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::jsonapi::Document;
use crate::server::base::Failure;

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let error = json!({
            "status": self.status.as_str(),
            "title": self.status.canonical_reason(),
            "code": self.code,
            "detail": self.detail,
        });
        (self.status, Document(json!({"errors": [error]}))).into_response()
    }
}
