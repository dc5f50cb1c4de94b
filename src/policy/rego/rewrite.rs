//! Rewrites a file's text where `regorus` would read it otherwise than OPA. Each statement keeps its
//! line.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use regorus::unstable::{BoolOp, Expr, Ref, Span};
use serde_json::json;

use super::builtins::MEMBERS;
use super::metadata;
use super::syntax::{File, Parts};
use crate::problem::Result;

enum Piece {
    New(String),
    /// A part of the file, with the edits inside it.
    Old(Range<u32>),
}
use Piece::{New, Old};

/// What replaces each part of the file, by its start, its end and the order of adding. So the edit of
/// a whole comes before those of its parts.
#[derive(Default)]
struct Edits(BTreeMap<(u32, Reverse<u32>, usize), Vec<Piece>>);

pub fn for_regorus(file: &File) -> Result<String> {
    let mut edits = Edits::default();
    for rule in &file.module.policy {
        let Parts { calls, iterated, negations } = Parts::of_rule(rule);
        for (span, negated) in &negations {
            edits.evaluate_operands_first(span, negated);
        }
        // A plan has null for each list that is not set. In OPA null has no members, where
        // `regorus` would end the evaluation.
        for span in &iterated {
            let whole = Old(span.start..span.end);
            edits.add(span, vec![New(format!(" {MEMBERS}(")), whole, New(")".into())]);
        }
        for call in &calls {
            let span = &call.span;
            if metadata::FUNCTIONS.contains(&call.name.as_str()) {
                // Unlike a literal, a call can stand wherever this one did.
                let value = json!(metadata::value(&call.name, file, rule)?.to_string());
                edits.add(span, vec![New(format!("json.unmarshal({value})"))]);
            } else if (call.name.as_str(), call.arguments) == ("walk", 1) {
                // `regorus` walks only if the result is the second argument.
                let pair = format!("[__path{0}, __value{0}]", span.start);
                let unclosed = Old(span.start..span.end - 1);
                edits.add(
                    span,
                    vec![New(format!("[{pair} | ")), unclosed, New(format!(", {pair})][_]"))],
                );
            }
        }
    }
    let (text, mut written) = (file.source.contents(), String::new());
    edits.write(text, 0..text.len() as u32, &mut written);
    Ok(written)
}

impl Edits {
    fn add(&mut self, span: &Span, pieces: Vec<Piece>) {
        self.0.insert((span.start, Reverse(span.end), self.0.len()), pieces);
    }

    /// In OPA, `not f(x.y)` fails if `x.y` is undefined, since that is evaluated before the `not`.
    /// Policies rely on it to pass over a resource that is being destroyed, whose `after` is null.
    fn evaluate_operands_first(&mut self, statement: &Span, negated: &Expr) {
        let mut operands = Vec::new();
        match negated {
            Expr::Call { params, .. } => find_operands(params, &mut operands),
            Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } | Expr::AssignExpr { lhs, rhs, .. } => {
                [lhs, rhs].into_iter().for_each(|side| find_within(side, &mut operands));
            }
            Expr::BoolExpr { lhs, rhs, .. } => find_operands([lhs, rhs], &mut operands),
            Expr::Membership { key, value, collection, .. } => {
                find_operands(key.iter().chain([value, collection]), &mut operands);
            }
            term => find_within(term, &mut operands),
        }
        if operands.is_empty() {
            return;
        }
        operands.sort_by_key(|operand| operand.start);
        let (mut pieces, mut rest, mut at) =
            (vec![New("[true | ".into())], Vec::new(), statement.start);
        for operand in operands {
            let name = format!("__operand{}", operand.start);
            rest.extend([Old(at..operand.start), New(format!(" {name}"))]);
            at = operand.end;
            pieces.extend([New(format!("{name} := ")), Old(operand), New("; ".into())]);
        }
        pieces.extend(rest.into_iter().chain([Old(at..statement.end), New("] != []".into())]));
        self.add(statement, pieces);
    }

    /// Writes a part of `text`, and uses up the edits in it.
    fn write(
        &mut self,
        text: &str,
        Range { start: mut at, end }: Range<u32>,
        written: &mut String,
    ) {
        loop {
            let next = self.0.range((at, Reverse(u32::MAX), 0)..).next().map(|(key, _)| *key);
            let Some(key @ (from, Reverse(to), _)) = next.filter(|key| key.1.0 <= end) else {
                break;
            };
            *written += &text[at as usize..from as usize];
            for piece in self.0.remove(&key).into_iter().flatten() {
                match piece {
                    New(new) => *written += &new,
                    Old(part) => self.write(text, part, written),
                }
            }
            at = to;
        }
        *written += &text[at as usize..end as usize];
    }
}

/// Finds those of `terms`, or of their members, that may be undefined.
fn find_operands<'a>(terms: impl IntoIterator<Item = &'a Ref<Expr>>, found: &mut Vec<Range<u32>>) {
    for term in terms {
        match term.as_ref() {
            Expr::Var { span, .. } if span.text() == "_" => {}
            Expr::Var { span, .. } | Expr::RefDot { span, .. } | Expr::RefBrack { span, .. } => {
                found.push(span.start..span.end);
            }
            other => find_within(other, found),
        }
    }
}

/// Like [`find_operands`], for a term that itself stays under the `not` if it is a reference.
fn find_within(term: &Expr, found: &mut Vec<Range<u32>>) {
    match term {
        Expr::RefDot { refr, .. } => find_within(refr, found),
        Expr::RefBrack { refr, index, .. } => {
            find_within(refr, found);
            find_operands([index], found);
        }
        Expr::Array { items, .. } | Expr::Set { items, .. } => find_operands(items, found),
        Expr::Object { fields, .. } => {
            find_operands(fields.iter().flat_map(|(_, key, value)| [key, value]), found);
        }
        Expr::Call { span, .. }
        | Expr::ArithExpr { span, .. }
        | Expr::BinExpr { span, .. }
        | Expr::BoolExpr { span, .. }
        | Expr::Membership { span, .. } => found.push(span.start..span.end),
        _ => {}
    }
}
