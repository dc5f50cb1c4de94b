//! Says why an export failed.
//!
//! `opentelemetry-otlp` leaves the collector's reason out of its errors, and gives it only in
//! `tracing` events of its own.

use tonic::Code;
use tracing::Metadata;

use super::fields::Fields;

const LAST_GRPC_STATUS: i32 = Code::Unauthenticated as i32;

/// Whether the event is the exporter's report of a failed or partly rejected export.
pub fn is_report(event: &Metadata<'_>) -> bool {
    event.target() == "opentelemetry-otlp"
        && ["Client.ExportFailed", "Client.PartialSuccess"]
            .iter()
            .any(|ending| event.name().ends_with(ending))
}

/// `None` if the collector took every record, and only had a remark.
pub fn reason(mut report: Fields) -> Option<String> {
    if let Some(name) = report.take("grpc_code") {
        let mut codes = (0..=LAST_GRPC_STATUS).map(Code::from_i32);
        let code = codes.find(|code| format!("{code:?}") == name).unwrap_or(Code::Unknown);
        let message = report.take("grpc_message").unwrap_or_default();
        return Some(match code {
            // The client itself gives these codes to a failed connection and to a timeout.
            Code::Unavailable | Code::Cancelled | Code::Unknown => {
                format!("the collector is unavailable: {message}")
            }
            _ => format!("the collector answered gRPC status {}: {message}", code as i32),
        });
    }
    let rejected = report.take("rejected_spans").or_else(|| report.take("rejected_data_points"));
    let rejected = rejected.filter(|count| count != "0")?;
    let message = report.take("error_message").unwrap_or_default();
    Some(format!("the collector rejected {rejected} records: {message}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reason_for(fields: [(&'static str, &str); 2]) -> Option<String> {
        let mut report = Fields::default();
        for (name, value) in fields {
            report.set(name, value.to_owned());
        }
        reason(report)
    }

    #[test]
    fn a_failed_connection_is_not_called_an_answer() {
        let reason = reason_for([("grpc_code", "Unavailable"), ("grpc_message", "no route")]);
        assert_eq!(reason.unwrap(), "the collector is unavailable: no route");
    }

    #[test]
    fn a_partial_success_is_a_failure_only_if_records_were_rejected() {
        let rejecting = |count| reason_for([("rejected_spans", count), ("error_message", "old")]);
        assert_eq!(rejecting("2").unwrap(), "the collector rejected 2 records: old");
        assert_eq!(rejecting("0"), None);
    }
}
