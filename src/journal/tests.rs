//! Replays of made-up journals, for the orders of events that a real engine seldom gives.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::record::*;
use super::*;

const PROVIDER: &str = "provider[\"example.com/a/t\"]";

/// MessagePack for a flat object, in which `?` stands for an unknown value.
fn packed(value: &Value) -> Vec<u8> {
    let member = |(name, value): (&String, &Value)| match value.as_str().unwrap() {
        "?" => (name.as_str().into(), rmpv::Value::Ext(0, vec![0])),
        text => (name.as_str().into(), text.into()),
    };
    let value = value.as_object().map(|members| members.iter().map(member).collect());
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &value.map_or(rmpv::Value::Nil, rmpv::Value::Map))
        .unwrap();
    bytes
}

#[derive(Default)]
struct Journal {
    records: Vec<Record>,
    answers: u64,
}

impl Journal {
    fn change(&mut self, address: &str, action: Action, before: Value, after: Value) -> &mut Self {
        let bytes = |value: &Value| if value.is_null() { Vec::new() } else { packed(value) };
        self.records.push(Record::Change(Change {
            address: address.to_owned(),
            deposed: String::new(),
            provider: PROVIDER.to_owned(),
            action: action.into(),
            arrives: false,
            before: bytes(&before),
            after: bytes(&after),
            sensitive_paths: "[]".to_owned(),
        }));
        if !before.is_null() {
            let address = Address::parse(address).unwrap();
            let object =
                json!({"attributes": before, "index_key": address.index_key()}).to_string();
            let fingerprint = serde_json::from_str::<Object>(&object).unwrap().fingerprint();
            self.records.push(Record::Stored(Stored { address: address.clone(), fingerprint }));
            self.records.push(Record::Prior(Prior { address, object }));
        }
        self
    }

    /// Plans `t.a[0]` and so on, which look alike.
    fn alike(count: usize) -> Self {
        let mut journal = Self::default();
        for index in 0..count {
            journal.change(
                &format!("t.a[{index}]"),
                Action::Create,
                Value::Null,
                json!({"v": "?"}),
            );
        }
        journal
    }

    fn answer(&mut self, prior: Value, new: Value, failed: bool) -> &mut Self {
        self.records.push(Record::Answer(Answer {
            resource_type: "t".to_owned(),
            prior: packed(&prior),
            planned: packed(&new),
            new: packed(&new),
            failed,
            ..Answer::default()
        }));
        self.records.extend((!failed).then_some(Record::Released(self.answers)));
        self.answers += 1;
        self
    }

    fn says(&mut self, address: &str, event: Event) -> &mut Self {
        let (address, event) = (address.to_owned(), event.into());
        self.records.push(Record::Progress(Progress { address, event, ..Progress::default() }));
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let header = Header { format: FORMAT, lineage: "l".to_owned(), ..Header::default() };
        let is_outline =
            |it: &Record| matches!(it, Record::Change(_) | Record::Prior(_) | Record::Stored(_));
        let (outline, events): (Vec<_>, Vec<_>) =
            self.records.iter().cloned().partition(is_outline);
        let middle = [Record::EndOfOutline(()), Record::Schemas(Schemas::default())];
        let all = [Record::Header(header)].into_iter().chain(outline).chain(middle).chain(events);
        all.flat_map(Record::into_bytes).collect()
    }

    /// Replays onto a state with these objects, by resource name.
    fn onto(&self, objects: &[(&str, Value)]) -> Replay {
        let resource = |(name, object): &(&str, Value)| json!({"mode": "managed", "type": "t", "name": name, "provider": PROVIDER, "instances": [object]});
        let resources: Vec<_> = objects.iter().map(resource).collect();
        let state = json!({"version": 4, "serial": 1, "lineage": "l", "resources": resources});
        replay(&self.bytes(), Some(state.to_string().as_bytes()), 2).unwrap()
    }
}

/// Each object of the recovered state, as its name, key and value, with `!` if it is tainted and `~`
/// if it is deposed.
fn objects(replay: &Replay) -> Vec<String> {
    let Some(state) = &replay.state else { return Vec::new() };
    let state: Value = serde_json::from_slice(state).unwrap();
    let mut found = Vec::new();
    for resource in state["resources"].as_array().unwrap() {
        for object in resource["instances"].as_array().unwrap() {
            let key = object["index_key"].as_u64().map_or(String::new(), |key| key.to_string());
            let marks = [("status", "!"), ("deposed", "~")].into_iter();
            let marks: String =
                marks.filter(|it| object[it.0].is_string()).map(|it| it.1).collect();
            let (name, value) = (resource["name"].as_str(), object["attributes"]["v"].as_str());
            found.push(format!("{}{key}={}{marks}", name.unwrap(), value.unwrap()));
        }
    }
    found
}

fn v(value: &str) -> Value {
    json!({"v": value})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() })]

    /// Each step answers one resource. Its message comes after that many more answers, or never.
    #[test]
    fn wherever_it_is_cut_every_answer_is_at_its_own_address_or_listed(
        order in Just(Vec::from_iter(0..6usize)).prop_shuffle(),
        delays in prop::collection::vec(prop_oneof![4 => Just(0usize), 1 => 1..3usize, 1 => Just(99)], 6),
    ) {
        let mut journal = Journal::alike(8);
        for (step, index) in order.iter().enumerate() {
            journal.says(&format!("t.a[{index}]"), Event::Creating);
            journal.answer(Value::Null, v(&index.to_string()), false);
            for due in (0..=step).rev().filter(|earlier| earlier + delays[*earlier] == step) {
                journal.says(&format!("t.a[{}]", order[due]), Event::Created);
            }
        }
        let bytes = journal.bytes();
        for length in 0..=bytes.len() {
            let mut rest = &bytes[..length];
            let answers = std::iter::from_fn(|| Record::take(&mut rest));
            let answers = answers.filter(|it| matches!(it, Record::Answer(_))).count();
            let replay = replay(&bytes[..length], None, 1).unwrap();
            for object in objects(&replay) {
                prop_assert_eq!(&object[1..2], &object[3..]);
            }
            let listed = replay.unplaced.iter().filter(|it| it.finished).count();
            prop_assert_eq!(replay.placed.len() + listed, answers);
        }
        if delays.iter().all(|delay| *delay == 0) {
            prop_assert_eq!(journal.onto(&[]).placed.len(), order.len());
        }
    }
}

#[test]
fn two_answers_with_late_messages_stay_unplaced_and_spoil_no_later_one() {
    let mut journal = Journal::alike(3);
    journal.answer(Value::Null, v("0"), false).answer(Value::Null, v("1"), false);
    journal.says("t.a[1]", Event::Created).says("t.a[0]", Event::Created);
    journal.answer(Value::Null, v("2"), false).says("t.a[2]", Event::Created);

    let replay = journal.onto(&[]);

    assert_eq!(objects(&replay), ["a2=2"]);
    let candidates: Vec<_> = replay.unplaced.iter().map(|it| it.addresses.join(" ")).collect();
    assert_eq!(candidates, ["t.a[0] t.a[1]"; 2]);
}

#[test]
fn a_failed_creation_is_tainted_if_it_left_an_object_and_is_not_listed_if_it_left_none() {
    let mut journal = Journal::default();
    for name in ["left", "begun"] {
        journal.change(&format!("t.{name}"), Action::Create, Value::Null, v(name));
        journal.says(&format!("t.{name}"), Event::Creating);
    }
    journal.answer(Value::Null, v("left"), true);
    journal
        .change("t.none", Action::Create, Value::Null, v("none"))
        .says("t.none", Event::Creating);
    journal.records.push(Record::Answer(Answer {
        resource_type: "t".to_owned(),
        prior: packed(&Value::Null),
        planned: packed(&v("none")),
        new: packed(&Value::Null),
        failed: true,
        ..Answer::default()
    }));

    let replay = journal.onto(&[]);

    assert_eq!(objects(&replay), ["left=left!"]);
    let listed: Vec<_> =
        replay.unplaced.iter().map(|it| (&*it.addresses[0], it.finished)).collect();
    assert_eq!(listed, [("t.begun", false)]);
}

#[test]
fn a_state_that_is_newer_than_the_journal_keeps_what_it_has() {
    let mut journal = Journal::default();
    journal.change("t.first", Action::DeleteThenCreate, v("old"), v("new"));
    journal.change("t.last", Action::CreateThenDelete, v("old too"), v("new too"));
    journal.change("t.gone", Action::Delete, v("gone"), Value::Null);
    journal.change("t.stuck", Action::Delete, v("stuck"), Value::Null);
    journal.change("t.other", Action::Create, Value::Null, v("other"));
    journal.answer(v("old"), Value::Null, false).answer(Value::Null, v("other"), false);

    let replay = journal.onto(&[
        ("first", json!({"attributes": v("new")})),
        ("last", json!({"attributes": v("new too")})),
        ("stuck", json!({"attributes": v("changed by a failed deletion")})),
        ("untouched", json!({"attributes": v("as ever")})),
    ]);

    let expected = ["first=new", "last=new too", "other=other", "stuck=stuck", "untouched=as ever"];
    assert_eq!(objects(&replay), expected);
    assert_eq!(replay.placed.len(), 1);
}

#[test]
fn an_object_that_the_plan_found_to_be_gone_is_not_taken_for_its_successor() {
    let stale = json!({"attributes": v("stale")});
    let fingerprint = serde_json::from_str::<Object>(&stale.to_string()).unwrap().fingerprint();
    let mut journal = Journal::default();
    for name in ["made", "begun", "renamed"] {
        let address = Address::parse(&format!("t.{name}")).unwrap();
        journal.records.push(Record::Stored(Stored { address, fingerprint: fingerprint.clone() }));
    }
    journal.change("t.made", Action::Create, Value::Null, v("made"));
    journal.change("t.begun", Action::Create, Value::Null, v("begun"));
    journal.says("t.begun", Event::Creating).answer(Value::Null, v("made"), false);

    let replay = journal.onto(&["made", "begun", "renamed"].map(|name| (name, stale.clone())));

    assert_eq!(objects(&replay), ["made=made"]);
    assert_eq!(replay.unplaced[0].addresses, ["t.begun"]);
}

#[test]
fn a_state_of_another_lineage_and_a_later_format_are_refused() {
    let other = json!({"version": 4, "serial": 1, "lineage": "other", "resources": []}).to_string();
    let refusal = replay(&Journal::alike(1).bytes(), Some(other.as_bytes()), 2).err().unwrap();
    assert!(refusal.message().contains("lineage"), "{refusal}");
    let later = Record::Header(Header { format: FORMAT + 1, ..Header::default() }).into_bytes();
    assert!(replay(&later, None, 1).err().unwrap().message().contains("format"));
}
