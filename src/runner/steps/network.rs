//! The steps' part in the network rules: opens the registries, and reports what the run contacted.

use std::fmt::Write;

use crate::egress::{Destination, Opening};
use crate::protocol::{MAX_REPORTED_HOSTS, NetworkMode};
use crate::runner::workbench::Workbench;

/// The public registries, and where they send the engine for providers and modules.
const PUBLIC_SOURCES: [&str; 7] = [
    "registry.terraform.io",
    "releases.hashicorp.com",
    "registry.opentofu.org",
    "github.com",
    "codeload.github.com",
    "objects.githubusercontent.com",
    "release-assets.githubusercontent.com",
];

/// Lets the run reach the public registries, the job's and the operator's own sources, until the
/// result is dropped. Use it only around a command that runs none of the configuration's code, since
/// anybody can receive data at GitHub.
pub fn open_registries(bench: &Workbench<'_>) -> Option<Opening> {
    let public = PUBLIC_SOURCES.iter().map(|host| format!("https://{host}"));
    let private = bench.context.job.registries.iter().flat_map(|registry| match &registry.url {
        Some(url) => vec![url.clone()],
        None => registry.hosts.iter().map(|host| format!("https://{host}")).collect(),
    });
    let urls = public.chain(private).chain(bench.installation.source_urls());
    Some(bench.egress.as_ref()?.open(urls.filter_map(|url| Destination::of_url(&url)).collect()))
}

/// Writes the list of contacts to the log, and hands it to the job's source. Only the first call does.
pub fn report(bench: &mut Workbench<'_>) {
    let is_first = !std::mem::replace(&mut bench.has_reported_network, true);
    let Some(egress) = bench.egress.as_ref().filter(|_| is_first) else { return };
    let context = bench.context;
    let report = egress.report(context.secrets);
    let mut text = format!("\nNetwork ({}):", report.mode);
    if report.contacts.is_empty() {
        text.push_str(" nothing was contacted");
    }
    for contact in &report.contacts {
        let times =
            if contact.count > 1 { format!(", {} times", contact.count) } else { String::new() };
        let reason = contact.reason.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        let _ = write!(text, "\n  {} {}{times}{reason}", contact.result, contact.host);
    }
    if report.omitted > 0 {
        let _ = write!(
            text,
            "\n  and {} more attempts, since {MAX_REPORTED_HOSTS} hosts are listed for each result",
            report.omitted
        );
    }
    if !report.sufficient.is_empty() {
        let _ = write!(text, "\nThese rules would have sufficed: {}", report.sufficient_flags());
    } else if report.mode == NetworkMode::Observe {
        text.push_str("\nIt needed no rule.");
    }
    context.log.line(&text);
    context.source().note_network(report);
}
