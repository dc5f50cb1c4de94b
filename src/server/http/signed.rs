//! What the routes of signed URLs share.

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use axum::response::{IntoResponse, Response};

use super::body::Named;
use crate::server::base::{Download, UrlPurpose};

/// The signed part of such a URL.
pub type Grant = Named<String>;

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let headers = [
            (CONTENT_TYPE, "application/octet-stream".to_owned()),
            (CONTENT_LENGTH, self.size.to_string()),
        ];
        (headers, Body::from_stream(self.bytes)).into_response()
    }
}

/// The route's path for the URLs that [`Signer::url`] makes.
pub fn signed_path(purpose: UrlPurpose) -> String {
    format!("/signed/{}/{{grant}}", purpose.name())
}

/// Sends the client to a signed URL. It is the body too, since terrasnek returns only that.
pub fn redirect(url: String) -> Response {
    (StatusCode::FOUND, [(LOCATION, url.clone())], url).into_response()
}
