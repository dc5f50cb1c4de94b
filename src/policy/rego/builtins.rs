//! The built-ins that `regorus` lacks, and those that it refuses arguments for which OPA takes.
//!
//! A built-in that fails is undefined, and so is the rule around it. A policy that would have had a
//! message then passes, so no failure may be left that OPA does not have too.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use regex::{Captures, Regex};
use regorus::unstable::{BUILTINS, Expr, Ref, Span};
use regorus::{Engine, Value};
use sha2::Digest;

use super::patterns;
use super::syntax::{located, source};
use crate::problem::Result;

/// A function that is undefined where it gives `None`.
type Function = fn(&[Value]) -> Option<Value>;

/// The function that gives a collection as it is, and is undefined for anything else.
pub const MEMBERS: &str = "__outrider_members";

/// Each has its name, and its number of arguments.
const SUPPLIED: &[(&str, u8, Function)] = &[
    (MEMBERS, 1, |it| {
        matches!(it[0], Value::Array(_) | Value::Set(_) | Value::Object(_)).then(|| it[0].clone())
    }),
    ("all", 1, |it| Some(items(&it[0])?.iter().all(|it| **it == true.into()).into())),
    ("any", 1, |it| Some(items(&it[0])?.contains(&&true.into()).into())),
    ("set_diff", 2, |it| Some(it[0].as_set().ok()?.difference(it[1].as_set().ok()?).into())),
    ("to_number", 1, to_number),
    ("crypto.md5", 1, digest::<md5::Md5>),
    ("crypto.sha1", 1, digest::<sha1::Sha1>),
    ("crypto.sha256", 1, digest::<sha2::Sha256>),
    ("net.cidr_contains_matches", 2, cidr_contains_matches),
    ("net.cidr_intersects", 2, cidr_intersects),
    ("net.cidr_merge", 1, cidr_merge),
    ("net.cidr_overlap", 2, |it| Some(cidr(&it[0])?.contains(&cidr_or_address(&it[1])?).into())),
];

/// Gives the pattern, for the `regex` crate, and the text to match. `None` for other than texts.
type Operands = fn(&[Value]) -> Option<(String, &str)>;

/// The built-ins that say whether a text matches. Those of `regorus` take only small patterns.
const MATCHERS: &[(&str, u8, Operands)] = &[
    ("glob.match", 3, glob_operands),
    ("re_match", 2, regex_operands),
    ("regex.match", 2, regex_operands),
];

/// The other built-ins that take a pattern, each with the arguments that are text, the pattern first.
const SEARCHERS: &[(&str, &[usize])] = &[
    ("regex.find_all_string_submatch_n", &[0, 1]),
    ("regex.find_n", &[0, 1]),
    ("regex.is_valid", &[0]),
    ("regex.replace", &[1, 0, 2]),
    ("regex.split", &[0, 1]),
    ("regex.template_match", &[0, 1]),
];

pub fn exists(name: &str) -> bool {
    name == "print"
        || BUILTINS.contains_key(name)
        || SUPPLIED.iter().any(|it| it.0 == name)
        || MATCHERS.iter().any(|it| it.0 == name)
}

pub fn add_to(engine: &mut Engine) -> Result<()> {
    for &(name, count, function) in SUPPLIED {
        let call = move |given: Vec<Value>| Ok(function(&given).unwrap_or(Value::Undefined));
        engine.add_extension(name.into(), count, Box::new(call)).map_err(located)?;
    }
    let nowhere = Span { source: source("built-in", "?")?, line: 1, col: 1, start: 0, end: 1 };
    let unusable =
        |name: &str, pattern: &Value| format!("`{name}` cannot use the pattern {pattern}");
    for &(name, count, operands) in MATCHERS {
        let (span, mut compiled) = (nowhere.clone(), HashMap::new());
        let call = move |given: Vec<Value>| {
            let Some((pattern, text)) = operands(&given) else { return Ok(Value::Undefined) };
            match compiled.entry(pattern).or_insert_with_key(|pattern| Regex::new(pattern)) {
                Ok(regex) => Ok(regex.is_match(text).into()),
                Err(_) => Err(span.error(&unusable(name, &given[0]))),
            }
        };
        engine.add_extension(name.into(), count, Box::new(call)).map_err(located)?;
    }
    for &(name, texts) in SEARCHERS {
        let (span, count) = (nowhere.clone(), BUILTINS.get(name).map_or(0, |it| it.1));
        let call = move |mut given: Vec<Value>| {
            let pattern = given[texts[0]].clone();
            if texts.iter().any(|&at| text(&given[at]).is_none()) {
                return Ok(call_original(&span, name, &given).unwrap_or(Value::Undefined));
            }
            // A template has braces of its own.
            if let Some(pattern) = text(&pattern).filter(|_| name != "regex.template_match") {
                given[texts[0]] = patterns::from_regex(pattern).into();
            }
            call_original(&span, name, &given).ok_or_else(|| span.error(&unusable(name, &pattern)))
        };
        engine.add_extension(name.into(), count, Box::new(call)).map_err(located)?;
    }
    let sprintf = move |given: Vec<Value>| {
        let formatted = call_original(&nowhere, "sprintf", &given);
        Ok(formatted.or_else(|| format_each_verb(&nowhere, &given)).unwrap_or(Value::Undefined))
    };
    engine.add_extension("sprintf".into(), 2, Box::new(sprintf)).map_err(located)
}

fn call_original(span: &Span, name: &str, given: &[Value]) -> Option<Value> {
    // A built-in looks at its arguments' expressions only to say where an error is.
    let stand_in = Ref::new(Expr::Null { span: span.clone(), value: Value::Null, eidx: 0 });
    let result = BUILTINS.get(name)?.0(span, &vec![stand_in; given.len()], given, false);
    result.ok().filter(|value| *value != Value::Undefined)
}

/// `sprintf` for what `regorus` refuses: padding on the right, and values that do not fit their verbs.
fn format_each_verb(span: &Span, given: &[Value]) -> Option<Value> {
    static VERB: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new("%([-+# 0]*)([0-9]{0,4})((?:\\.[0-9]+)?[a-zA-Z%])"));
    let mut values = given[1].as_array().ok()?.iter();
    let formatted = VERB.as_ref().ok()?.replace_all(text(&given[0])?, |found: &Captures| {
        let (whole, [flags, width, verb]) = found.extract();
        let Some(value) = (verb != "%").then(|| values.next()).flatten() else {
            return whole.replace("%%", "%");
        };
        let with = |verb| {
            call_original(span, "sprintf", &[format!("%{verb}").into(), vec![value.clone()].into()])
        };
        let shown = with(verb).or_else(|| with("v"));
        let (shown, width) =
            (shown.as_ref().and_then(text).unwrap_or(whole), width.parse().unwrap_or(0));
        if flags.contains('-') { format!("{shown:<width$}") } else { format!("{shown:>width$}") }
    });
    Some(formatted.as_ref().into())
}

fn regex_operands(given: &[Value]) -> Option<(String, &str)> {
    Some((patterns::from_regex(text(&given[0])?), text(&given[1])?))
}

fn glob_operands(given: &[Value]) -> Option<(String, &str)> {
    let delimiters: String = match &given[1] {
        Value::Null => String::new(),
        Value::Array(none) if none.is_empty() => ".".into(),
        some => items(some)?.into_iter().map(text).collect::<Option<_>>()?,
    };
    Some((patterns::from_glob(text(&given[0])?, &delimiters), text(&given[2])?))
}

/// Unlike JSON, Go takes `08`, `+1` and `.5` for numbers.
fn to_number(given: &[Value]) -> Option<Value> {
    match &given[0] {
        Value::Null => Some(0_i64.into()),
        Value::Bool(is_set) => Some(i64::from(*is_set).into()),
        Value::String(text) => {
            let fraction = || text.parse::<f64>().ok().filter(|it| it.is_finite()).map(Value::from);
            text.parse::<i128>().ok().map(Value::from).or_else(fraction)
        }
        other => other.as_number().is_ok().then(|| other.clone()),
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_string().ok().map(AsRef::as_ref)
}

/// The members of an array or a set.
pub fn items(value: &Value) -> Option<Vec<&Value>> {
    match value {
        Value::Array(array) => Some(array.iter().collect()),
        Value::Set(set) => Some(set.iter_sorted().collect()),
        _ => None,
    }
}

fn digest<Hash: Digest>(given: &[Value]) -> Option<Value> {
    Some(hex::encode(Hash::digest(text(&given[0])?)).into())
}

fn cidr(value: &Value) -> Option<IpNet> {
    text(value)?.parse().ok()
}

fn cidr_or_address(value: &Value) -> Option<IpNet> {
    cidr(value).or_else(|| Some(text(value)?.parse::<IpAddr>().ok()?.into()))
}

fn cidr_intersects(given: &[Value]) -> Option<Value> {
    let (one, other) = (cidr(&given[0])?, cidr(&given[1])?);
    Some((one.contains(&other) || other.contains(&one)).into())
}

fn cidr_merge(given: &[Value]) -> Option<Value> {
    // A bare IPv4 address stands for the network of its class.
    let of_class = |value: &Value| {
        let address: std::net::Ipv4Addr = text(value)?.parse().ok()?;
        let length = match address.octets()[0] {
            ..128 => 8,
            128..192 => 16,
            _ => 24,
        };
        IpNet::new(address.into(), length).ok()
    };
    let networks = items(&given[0])?.into_iter().map(|it| cidr(it).or_else(|| of_class(it)));
    let merged = IpNet::aggregate(&networks.collect::<Option<_>>()?);
    Some(BTreeSet::from_iter(merged.iter().map(|it| Value::from(it.to_string()))).into())
}

/// The pairs of keys at which a range of the first argument contains a member of the second.
fn cidr_contains_matches(given: &[Value]) -> Option<Value> {
    let by_key = |value: &Value| -> Option<Vec<(Value, Value)>> {
        let members: Vec<(Value, &Value)> = match value {
            Value::Array(array) => array.iter().enumerate().map(|(i, it)| (i.into(), it)).collect(),
            Value::Set(set) => set.iter().map(|it| (it.clone(), it)).collect(),
            Value::Object(object) => object.iter().map(|(key, it)| (key.clone(), it)).collect(),
            _ => vec![(value.clone(), value)],
        };
        // A member may be an array that begins with the range.
        let range = |it: &Value| it.as_array().map_or(Some(it), |array| array.first()).cloned();
        members.into_iter().map(|(key, it)| Some((key, range(it)?))).collect()
    };
    let (mut pairs, members) = (BTreeSet::new(), by_key(&given[1])?);
    for (outer_key, outer) in by_key(&given[0])? {
        for (inner_key, inner) in &members {
            if cidr(&outer)?.contains(&cidr_or_address(inner)?) {
                pairs.insert(Value::from(vec![outer_key.clone(), inner_key.clone()]));
            }
        }
    }
    Some(pairs.into())
}
