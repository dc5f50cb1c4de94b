//! The file with the values of sensitive variables, which no server gives out.

use std::collections::BTreeMap;

use crate::hcl::{Body, Expression};
use crate::problem::{Problem, Result};
use crate::protocol::Secret;

pub(super) const WORKSPACE: &str = "workspace";
pub(super) const SET: &str = "varset";
const CATEGORIES: [&str; 2] = ["terraform", "env"];
const SHAPE: &str = "write it as `workspace \"NAME\" { env { KEY = \"VALUE\" } }`, each block on \
                     lines of its own; `varset` may stand for `workspace`, and `terraform` for `env`";

/// One variable of a workspace or a set.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub kind: &'static str,
    pub owner: String,
    pub category: String,
    pub key: String,
}

impl std::fmt::Display for Slot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.category == "env" { "environment variable" } else { "variable" };
        write!(f, "{kind} {} of {} {}", self.key, self.kind, self.owner)
    }
}

struct Given {
    source: Secret,
    /// What a variable that is not HCL gets, if the expression is a string, a number or a Boolean.
    text: Option<Secret>,
}

#[derive(Default)]
pub(crate) struct Secrets(BTreeMap<Slot, Given>);

impl Secrets {
    /// Reads HCL, or JSON if the text begins with `{`. An error quotes no value.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n");
        let body =
            Body::of_file(if text.trim_start().starts_with('{') { ".json" } else { "" }, &text);
        let mut secrets = Self::default();
        require_only(&body, &[WORKSPACE, SET], 1)?;
        for kind in [WORKSPACE, SET] {
            for block in body.blocks(kind, 1) {
                let owner = block.labels.concat();
                let added = secrets.add(kind, &owner, &block.body());
                added.map_err(|problem| problem.within(format_args!("in {kind} {owner}")))?;
            }
        }
        Ok(secrets)
    }

    fn add(&mut self, kind: &'static str, owner: &str, body: &Body) -> Result<()> {
        require_only(body, &CATEGORIES, 0)?;
        for category in CATEGORIES {
            for block in body.blocks(category, 0) {
                let values = block.body();
                if values.fault().is_some() || values.native_blocks().next().is_some() {
                    let cause = format!("`{category}` has more than lines of `KEY = VALUE`");
                    return Err(Problem::new(cause).hint(SHAPE));
                }
                for (key, value) in values.attributes().filter(|(_, it)| it.source() != "null") {
                    let (owner, category) = (owner.to_owned(), category.to_owned());
                    let slot = Slot { kind, owner, category, key: key.to_owned() };
                    if self.0.insert(slot, Given::of(value)).is_some() {
                        return Err(Problem::new(format!("{key} is there twice")).hint("keep one"));
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.0.keys()
    }

    /// An HCL variable gets the expression as it is written.
    pub(super) fn value(&self, slot: &Slot, is_hcl: bool) -> Result<Option<&Secret>> {
        let Some(given) = self.0.get(slot) else { return Ok(None) };
        let value = if is_hcl { Some(&given.source) } else { given.text.as_ref() };
        value.map(Some).ok_or_else(|| {
            Problem::new("the file of secrets does not give it a plain string")
                .hint("put it in double quotes, and write `${` as `$${` and `\\` as `\\\\`")
        })
    }
}

impl Given {
    fn of(value: Expression) -> Self {
        let source = value.source();
        let is_word =
            source.parse::<bool>().is_ok() || source.parse::<serde_json::Number>().is_ok();
        let text = value.as_string().or_else(|| is_word.then(|| source.to_owned()));
        // JSON has no templates, and HCL would see one in each of these.
        let source = if value.is_json() {
            source.replace("${", "$${").replace("%{", "%%{")
        } else {
            source.to_owned()
        };
        Self { source: source.into(), text: text.map(Secret::from) }
    }
}

/// Fails unless the body has only blocks of these kinds, each with this many labels.
fn require_only(body: &Body, kinds: &[&str], labels: usize) -> Result<()> {
    if let Some(fault) = body.fault() {
        return Err(Problem::from(fault).hint(SHAPE));
    }
    let attributes = body.attributes().map(|(name, value)| (name, value.is_json()));
    let blocks = body.native_blocks().map(|(name, block)| (name, block.labels.len() == labels));
    match attributes.chain(blocks).find(|(name, fits)| !fits || !kinds.contains(name)) {
        Some((name, _)) => {
            Err(Problem::new(format!("`{name:.40}` has no meaning there")).hint(SHAPE))
        }
        None => Ok(()),
    }
}
