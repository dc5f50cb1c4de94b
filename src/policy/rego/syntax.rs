//! Parses Rego of either version, and finds the parts that are checked or rewritten.

use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroUsize};

use regorus::PolicyLengthConfig;
use regorus::unstable::{Expr, Literal, Module, Parser, Query, Ref, Rule, RuleHead, Source, Span};
use regorus::utils::get_path_string;

use crate::problem::{Problem, Result};

/// The size of a set is limited as a whole, so a file and a line need no limits of their own.
pub const LENGTHS: PolicyLengthConfig = PolicyLengthConfig {
    max_col: NonZeroU32::new(1 << 30).unwrap(),
    max_file_bytes: NonZeroUsize::new(1 << 30).unwrap(),
    max_lines: NonZeroUsize::new(1 << 30).unwrap(),
};

pub struct File {
    pub source: Source,
    pub module: Module,
    /// The package's path, such as `data.terraform`.
    pub package: String,
    pub is_v0: bool,
}

impl File {
    /// Reads the file as Rego v1, or else as v0. What is valid in both means the same in both.
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let source = source(path, text)?;
        let attempt = |is_v0| {
            let module = parser(&source, is_v0)?.parse().map_err(located)?;
            let package = get_path_string(&module.package.refr, Some("data")).map_err(located)?;
            Ok(Self { source: source.clone(), module, package, is_v0 })
        };
        let line_of = |problem: &Problem| {
            problem.message().strip_prefix(path)?.split(':').nth(1)?.parse::<u32>().ok()
        };
        // The version that got further into the file is the one that it was written in.
        attempt(false).or_else(|as_v1: Problem| {
            attempt(true).map_err(|as_v0| std::cmp::max_by_key(as_v0, as_v1, line_of))
        })
    }

    /// The path of one of the file's rules, such as `data.terraform.deny`.
    pub fn path_of(&self, rule: &Rule) -> Result<String> {
        let (Rule::Default { refr, .. }
        | Rule::Spec {
            head:
                RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. } | RuleHead::Func { refr, .. },
            ..
        }) = rule;
        get_path_string(refr, Some(&self.package)).map_err(located)
    }
}

pub fn parse_query(text: &str) -> Result<Ref<Query>> {
    parser(&source("query", text)?, false)?.parse_user_query().map_err(located)
}

pub fn source(path: &str, text: &str) -> Result<Source> {
    let (bytes, lines) = (LENGTHS.max_file_bytes, LENGTHS.max_lines);
    Source::from_contents_with_limits(path.into(), text.into(), bytes, lines).map_err(located)
}

fn parser(source: &Source, is_v0: bool) -> Result<Parser<'_>> {
    let mut parser = Parser::new(source).map_err(located)?;
    parser.set_max_col(LENGTHS.max_col);
    if !is_v0 {
        parser.enable_rego_v1().map_err(located)?;
    }
    Ok(parser)
}

/// Turns an error that `regorus` has drawn beneath its line of source into `FILE:LINE: cause`.
pub fn located(error: impl Display) -> Problem {
    let text = format!("{error:#}");
    let place = text.split_once("--> ").and_then(|(_, rest)| rest.lines().next()?.rsplit_once(':'));
    match place.zip(text.rsplit_once("\nerror: ")) {
        Some(((place, _), (_, cause))) => Problem::new(format!("{place}: {}", cause.trim())),
        None => Problem::new(text.trim()),
    }
}

pub struct Call {
    /// The function, as it is written.
    pub name: String,
    pub span: Span,
    pub arguments: usize,
}

/// What a rule or a query has in it, at any depth.
#[derive(Default)]
pub struct Parts {
    pub calls: Vec<Call>,
    /// Each `xs` of a `some x in xs`, unless it is surely a collection.
    pub iterated: Vec<Span>,
    /// Each statement that begins with `not`, and what it negates.
    pub negations: Vec<(Span, Ref<Expr>)>,
}

impl Parts {
    pub fn of_rule(rule: &Rule) -> Self {
        let mut parts = Self::default();
        match rule {
            Rule::Default { value, .. } => parts.visit(value),
            Rule::Spec { head, bodies, .. } => {
                match head {
                    RuleHead::Set { refr, key, .. } => parts.visit_all(key.iter().chain([refr])),
                    RuleHead::Compr { refr, assign, .. } | RuleHead::Func { refr, assign, .. } => {
                        parts.visit_all(assign.iter().map(|it| &it.value).chain([refr]));
                    }
                }
                for body in bodies {
                    parts.visit_all(body.assign.iter().map(|it| &it.value));
                    parts.visit_query(&body.query);
                }
            }
        }
        parts
    }

    pub fn visit_query(&mut self, query: &Query) {
        for statement in &query.stmts {
            self.visit_all(statement.with_mods.iter().map(|it| &it.r#as));
            match &statement.literal {
                Literal::SomeVars { .. } => {}
                Literal::SomeIn { key, value, collection, .. } => {
                    if let Expr::Var { span, .. }
                    | Expr::RefDot { span, .. }
                    | Expr::RefBrack { span, .. }
                    | Expr::Call { span, .. } = collection.as_ref()
                    {
                        self.iterated.push(span.clone());
                    }
                    self.visit_all(key.iter().chain([value, collection]));
                }
                Literal::Expr { expr, .. } => self.visit(expr),
                Literal::NotExpr { span, expr } => {
                    self.negations.push((span.clone(), expr.clone()));
                    self.visit(expr);
                }
                Literal::Every { domain, query, .. } => {
                    self.visit(domain);
                    self.visit_query(query);
                }
            }
        }
    }

    fn visit_all<'a>(&mut self, expressions: impl IntoIterator<Item = &'a Ref<Expr>>) {
        expressions.into_iter().for_each(|expression| self.visit(expression));
    }

    fn visit(&mut self, expression: &Expr) {
        match expression {
            Expr::String { .. }
            | Expr::RawString { .. }
            | Expr::Number { .. }
            | Expr::Bool { .. }
            | Expr::Null { .. }
            | Expr::Var { .. } => {}
            Expr::Array { items, .. } | Expr::Set { items, .. } => self.visit_all(items),
            Expr::Object { fields, .. } => {
                self.visit_all(fields.iter().flat_map(|(_, key, value)| [key, value]));
            }
            Expr::ArrayCompr { term, query, .. } | Expr::SetCompr { term, query, .. } => {
                self.visit(term);
                self.visit_query(query);
            }
            Expr::ObjectCompr { key, value, query, .. } => {
                self.visit_all([key, value]);
                self.visit_query(query);
            }
            Expr::Call { span, fcn, params, .. } => {
                let name = get_path_string(fcn, None).unwrap_or_else(|_| fcn.span().text().into());
                self.calls.push(Call { name, span: span.clone(), arguments: params.len() });
                self.visit_all(params);
            }
            Expr::UnaryExpr { expr: inner, .. } | Expr::RefDot { refr: inner, .. } => {
                self.visit(inner);
            }
            Expr::RefBrack { refr: lhs, index: rhs, .. }
            | Expr::BinExpr { lhs, rhs, .. }
            | Expr::BoolExpr { lhs, rhs, .. }
            | Expr::ArithExpr { lhs, rhs, .. }
            | Expr::AssignExpr { lhs, rhs, .. } => self.visit_all([lhs, rhs]),
            Expr::Membership { key, value, collection, .. } => {
                self.visit_all(key.iter().chain([value, collection]));
            }
        }
    }
}
