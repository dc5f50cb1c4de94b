//! A configuration version as the API shows it.

use serde::Serialize;

use crate::server::base::UrlPurpose;
use crate::server::http::Client;
use crate::server::http::jsonapi::Resource;
use crate::server::model::Configuration;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ConfigurationAttributes {
    status: &'static str,
    speculative: bool,
    provisional: bool,
    auto_queue_runs: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    upload_url: Option<String>,
}

pub fn configuration_resource(configuration: &Configuration) -> Resource<ConfigurationAttributes> {
    let attributes = ConfigurationAttributes {
        status: match (&configuration.archive, &configuration.error) {
            (Some(_), _) => "uploaded",
            (None, Some(_)) => "errored",
            (None, None) => "pending",
        },
        speculative: configuration.speculative,
        provisional: configuration.provisional,
        auto_queue_runs: configuration.queues_as.is_some(),
        upload_url: None,
    };
    Resource::new("configuration-versions", &configuration.id, attributes)
}

/// A configuration version with its upload URL. Only its creator gets this, because with the URL
/// a reader could put code into another user's run.
pub fn uploadable(
    configuration: &Configuration,
    client: &Client,
) -> Resource<ConfigurationAttributes> {
    let url = client.signed_url(UrlPurpose::UploadConfiguration, configuration.id.as_str());
    let mut resource = configuration_resource(configuration);
    resource.attributes.upload_url = Some(url);
    resource
}
