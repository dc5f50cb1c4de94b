//! Copies one thing, again and again. A change at the source follows unless the same field was
//! changed here, and nothing is ever deleted.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::ledger::Record;
use super::pass::{Pass, planned_id};
use super::report::Section;
use crate::client::{Resource, Route};
use crate::problem::{Problem, Result};

const GONE: &str = "gone at the source since it was copied; remove it here if it is to go";

/// Attributes, and relationships to one resource.
pub(super) type Fields = BTreeMap<&'static str, Value>;

pub(super) struct Thing<'a> {
    /// Its key in the ledger.
    pub key: String,
    /// How a report names it.
    pub subject: String,
    /// Its type in the API.
    pub kind: &'static str,
    /// Where it is created.
    pub collection: Route<'a>,
    /// The route to which its id is added to change it, if that is not its type.
    pub item: Option<Route<'a>>,
    pub fields: Fields,
    /// The fields without which it cannot exist.
    pub required: &'a [&'a str],
    /// What is sent only to create it.
    pub initial: Fields,
    /// Whether something that was here under its name may stand for it. If not, nothing can, and so
    /// it is a failure if it cannot be created.
    pub may_share: bool,
}

/// Those of `names` that the original has.
pub(super) fn fields_of(original: &Resource, names: &[&'static str]) -> Fields {
    let field = |name: &&'static str| Some((*name, original.attributes.get(name)?.clone()));
    names.iter().filter_map(field).collect()
}

pub(super) fn has_name(original: &Resource) -> impl Fn(&Resource) -> bool {
    |other| other.text("name").to_lowercase() == original.text("name").to_lowercase()
}

fn is_link(value: &Value) -> bool {
    value.get("data").is_some()
}

/// Equal for values that mean the same. The ledger keeps no value, since a URL may be a secret.
pub(super) fn digest(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            Vec::from_iter(BTreeSet::from_iter(items.iter().map(digest))).concat()
        }
        link if is_link(link) => return digest(&link["data"]["id"]),
        other => other.to_string(),
    };
    hex::encode(&Sha256::digest(text)[..16])
}

fn digests(fields: &Fields) -> BTreeMap<String, String> {
    fields.iter().map(|(name, value)| ((*name).to_owned(), digest(value))).collect()
}

/// The digest of what `copy` has for a field.
fn shown(copy: &Resource, name: &str, wanted: &Value) -> String {
    if is_link(wanted) {
        digest(&json!(copy.related(name)))
    } else {
        digest(&copy.attributes[name])
    }
}

fn document(kind: &str, fields: &Fields) -> Value {
    let (links, attributes): (BTreeMap<&str, &Value>, BTreeMap<&str, &Value>) =
        fields.iter().map(|(name, value)| (*name, value)).partition(|(_, value)| is_link(value));
    json!({"type": kind, "attributes": attributes, "relationships": links})
}

impl Pass<'_> {
    /// Returns the copy, unless it was deleted here or this server refuses it. `here` is what this
    /// server has of its kind.
    pub async fn copy(
        &self,
        thing: &Thing<'_>,
        here: &[Resource],
        is_namesake: impl Fn(&Resource) -> bool,
    ) -> Result<Option<Resource>> {
        self.notes().seen.insert(thing.key.clone());
        let record = self.ledger.get(&thing.key);
        let known = record.as_ref().and_then(|it| here.iter().find(|copy| copy.id == it.copy));
        let found = known.or_else(|| here.iter().find(|other| is_namesake(other)));
        let (copy, record) = match (found, record) {
            (Some(found), Some(record)) if known.is_some() || record.copy.is_empty() => {
                (found.clone(), record)
            }
            (Some(found), record) if thing.may_share || record.is_some() => {
                (found.clone(), Record::default())
            }
            (Some(_), _) => {
                return Err(Problem::new("one of this name is here already, and is no copy")
                    .hint("rename or delete one of the two"));
            }
            (None, Some(record)) if !record.copy.is_empty() => {
                self.note(Section::Kept, "deleted here, and so not copied again", &thing.subject);
                return Ok(None);
            }
            (None, _) => match self.create(thing).await? {
                Some(created) => created,
                None => return Ok(None),
            },
        };
        self.update(thing, copy, record).await.map(Some)
    }

    /// If this server refuses a field, it creates the thing with only the required ones.
    async fn create(&self, thing: &Thing<'_>) -> Result<Option<(Resource, Record)>> {
        let mut fewest = thing.fields.clone();
        fewest.retain(|name, _| thing.required.contains(name));
        let mut refusal = None;
        for fields in [&thing.fields, &fewest] {
            let (there, subject) = (digests(fields), thing.subject.clone());
            let mut record = Record { subject, here: there.clone(), there, ..Record::default() };
            // Otherwise a pass that follows an interruption could not tell it from a namesake.
            if !thing.may_share {
                self.ledger.put(&thing.key, record.clone()).await?;
            }
            let all = thing.initial.iter().chain(fields).map(|(name, it)| (*name, it.clone()));
            let mut data = document(thing.kind, &all.collect());
            let copy = if self.is_dry {
                data["id"] = json!(planned_id(&thing.key));
                Ok(Resource::of(data)?)
            } else {
                self.write(Method::POST, thing.collection, data).await?
            };
            match copy {
                Ok(copy) => {
                    let now = |(name, it): (&&str, _)| ((*name).to_owned(), shown(&copy, name, it));
                    record.here = thing.fields.iter().map(now).collect();
                    self.tell(format!("create {}", thing.subject));
                    return Ok(Some((copy, record)));
                }
                Err(problem) => refusal = Some(problem),
            }
        }
        let cause = refusal.as_ref().map_or("", Problem::message);
        if !thing.may_share {
            return Err(Problem::new(format!("this server refuses it with {cause}")));
        }
        self.leave_behind(format!("what this server refuses with {cause}"), &thing.subject);
        Ok(None)
    }

    async fn update(
        &self,
        thing: &Thing<'_>,
        mut copy: Resource,
        mut record: Record,
    ) -> Result<Resource> {
        (record.copy, record.subject) = (copy.id.clone(), thing.subject.clone());
        let mut changes = Fields::new();
        for (&name, wanted) in &thing.fields {
            let (there, here) = (digest(wanted), shown(&copy, name, wanted));
            if record.there.get(name) == Some(&there) {
                continue;
            }
            if there == here {
                record.there.insert(name.to_owned(), there);
                record.here.insert(name.to_owned(), here);
            } else if record.here.get(name) == Some(&here) {
                changes.insert(name, wanted.clone());
            } else {
                let remark = format!("`{name}`, which was set here and is otherwise at the source");
                self.note(Section::Kept, remark, &thing.subject);
            }
        }
        let id = copy.id.clone();
        let route = [thing.item.unwrap_or(&[thing.kind]), &[id.as_str()]].concat();
        let mut batches = Vec::from_iter((!changes.is_empty()).then_some(changes));
        while let Some(batch) = batches.pop() {
            let names = Vec::from_iter(batch.keys().copied()).join("`, `");
            if !self.is_dry {
                match self.write(Method::PATCH, &route, document(thing.kind, &batch)).await? {
                    Ok(changed) => copy = changed,
                    // One field that is refused must not keep the others back.
                    Err(_) if batch.len() > 1 => {
                        batches.extend(batch.into_iter().rev().map(|field| Fields::from([field])));
                        continue;
                    }
                    Err(problem) => {
                        let cause = problem.message();
                        let remark = format!("`{names}`, which this server refuses with {cause}");
                        self.leave_behind(remark, &thing.subject);
                        continue;
                    }
                }
            }
            for (name, wanted) in &batch {
                record.there.insert((*name).to_owned(), digest(wanted));
                record.here.insert((*name).to_owned(), shown(&copy, name, wanted));
            }
            self.tell(format!("set `{names}` of {}", thing.subject));
        }
        self.ledger.put(&thing.key, record).await.map(|()| copy)
    }

    /// The inner error is a refusal, which no repetition would change.
    async fn write(
        &self,
        method: Method,
        route: Route<'_>,
        data: Value,
    ) -> Result<Result<Resource>> {
        match self.api.offer(method, route, data).await? {
            Ok(mut answer) => Resource::of(answer["data"].take()).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Adds the members of a relationship that no pass has added before, and returns their ids.
    /// So one that was removed here stays removed.
    pub async fn add_members(&self, members: Members<'_>) -> Result<Vec<String>> {
        let Members { route, method, subject, wanted, present } = members;
        let key = route.join(":");
        let mut record = self.ledger.get(&key).unwrap_or_default();
        let is_gone = |id: &&String| !wanted.iter().any(|it| it.id == **id) && present.contains(id);
        for id in record.there.keys().filter(is_gone) {
            self.note(Section::Kept, GONE, &format!("{} in {subject}", record.there[id]));
        }
        let is_new = |it: &&Member| !record.there.contains_key(&it.id) && !present.contains(&it.id);
        let new = Vec::from_iter(wanted.iter().filter(is_new));
        if !new.is_empty() {
            let data = Value::from_iter(new.iter().map(|member| member.data.clone()));
            if !self.is_dry
                && let Err(refusal) = self.api.offer(method, route, data).await?
            {
                let remark = format!("what this server refuses with {}", refusal.message());
                self.leave_behind(remark, &subject);
                return Ok(Vec::new());
            }
            let names = Vec::from_iter(new.iter().map(|member| member.name.as_str()));
            self.tell(format!("add {} to {subject}", names.join(", ")));
        }
        let added = new.into_iter().map(|member| member.id.clone()).collect();
        if !wanted.is_empty() {
            record.there.extend(wanted.into_iter().map(|member| (member.id, member.name)));
            self.ledger.put(&key, record).await?;
        }
        Ok(added)
    }

    /// Reports the copies under this prefix of the ledger whose originals were not seen.
    pub fn note_gone(&self, prefix: &str, here: &[Resource]) {
        for (key, record) in self.ledger.beginning_with(prefix) {
            let is_here = here.iter().any(|it| it.id == record.copy);
            if is_here && !self.notes().seen.contains(&key) {
                self.note(Section::Kept, GONE, &record.subject);
            }
        }
    }
}

pub(super) struct Members<'a> {
    /// The relationship's route here, and the method that adds to it.
    pub route: Route<'a>,
    pub method: Method,
    pub subject: String,
    pub wanted: Vec<Member>,
    /// The ids of those that it has.
    pub present: Vec<String>,
}

pub(super) struct Member {
    pub id: String,
    pub name: String,
    /// How a request names it.
    pub data: Value,
}

impl Member {
    pub fn new(kind: &str, id: String, name: &str) -> Self {
        Self { data: json!({"type": kind, "id": id}), id, name: name.to_owned() }
    }
}
