//! What the server does with approvals. Handlers and other features call only this.

mod approve;
mod rules;

pub use approve::{add_review_approvals, approve, why_not_approver};
pub use rules::{NamedRule, add_rule, delete_rule, rules_on, rules_over};
