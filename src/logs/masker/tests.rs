use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn knowing(values: &[&str]) -> Secrets {
    let secrets = Secrets::default();
    values.iter().for_each(|value| secrets.add(value));
    secrets
}

fn streamed(secrets: &Secrets, text: &str, step: usize) -> String {
    let mut masker = Masker::new(secrets.clone());
    let mut out: Vec<u8> = text.as_bytes().chunks(step).flat_map(|c| masker.push(c)).collect();
    out.extend(masker.finish());
    String::from_utf8_lossy(&out).into_owned()
}

#[test]
fn masks_the_spellings_that_real_encoders_produce() {
    let secrets = knowing(&["p@ss w/ö\"<&>${x}~*\\"]);
    for spelling in [
        r#"p@ss w/ö"<&>${x}~*\"#,
        r#"p%40ss+w%2F%C3%B6%22%3C%26%3E%24%7Bx%7D~%2A%5C"#,
        r#"p%40ss%20w%2f%c3%b6%22%3c%26%3e%24%7bx%7d~%2a%5c"#,
        r#"p%40ss%20w/%C3%B6%22%3C%26%3E%24%7Bx%7D~%2A%5C"#,
        r#"p%40ss%20w%2F%C3%B6%22%3C%26%3E%24%7Bx%7D~*%5C"#,
        r#"p@ss w/ö\"<&>${x}~*\\"#,
        r#"p@ss w/ö\"<&>$${x}~*\\"#,
        r#"p@ss w/ö\"\u003c\u0026\u003e${x}~*\\"#,
        r#"p@ss w/ö\\\"\\u003c\\u0026\\u003e${x}~*\\\\"#,
        r#"p@ss w/\u00f6\"<&>${x}~*\\"#,
    ] {
        assert_eq!(secrets.mask(&format!("[{spelling}]")), "[***]", "{spelling}");
    }
}

#[test]
fn masks_each_line_of_a_value_but_not_its_punctuation() {
    let secrets = knowing(&["{\r\n  \"key\": \"hunter2\"\r\n}]},\r\n", "ab\ncd", "abc"]);
    assert_eq!(secrets.mask("x: {\nx:   \"key\": \"hunter2\"\nx: }]},"), "x: {\nx:   ***\nx: }]},");
    assert_eq!(secrets.mask("ab\ncd, ab, abc"), "***, ab, abc");
}

#[test]
fn masks_credentials_in_urls_that_it_was_never_told() {
    let secrets = Secrets::default();
    let token = format!("git::https://{}@host/x", "t".repeat(40));
    for (text, masked) in [
        ("clone 'https://bob:p@ss@host/a@b' failed", "clone 'https://bob:***@host/a@b' failed"),
        ("redis://:pw@host", "redis://:***@host"),
        (&token, "git::https://***@host/x"),
        ("ssh://git@host:22/x http://host:80/a@b", "ssh://git@host:22/x http://host:80/a@b"),
    ] {
        assert_eq!(secrets.mask(text), masked);
        assert_eq!(streamed(&secrets, text, 1), masked);
    }
}

#[test]
fn holds_back_only_what_could_start_a_secret() {
    let mut masker = Masker::new(knowing(&["hunter2", &"line one\nline two\n".repeat(40)]));
    assert_eq!(masker.push(b"a whole row\n"), b"a whole row\n");
    assert_eq!(masker.push(b"a line\n"), b"a ");
    assert_eq!(masker.push(b"of text\n"), b"line\nof text\n");
    assert_eq!(masker.push(b"the hunt"), b"the ");
    assert_eq!(masker.push(b"ing ends\n"), b"hunting ends\n");
}

fn provisioner_line(resource: &str, text: &str) -> String {
    format!("\x1b[0m\x1b[1m{resource} (local-exec):\x1b[0m \x1b[0m{}\n", text.trim_end())
}

#[test]
fn masks_a_value_that_the_engine_breaks_across_lines() {
    let secrets = knowing(&["correct horse battery"]);
    let [a, b] = ["a", "b"].map(|resource| move |text| provisioner_line(resource, text));
    for (text, masked) in [
        (
            [a("key correct ho"), b("rse"), a("rse battery!")].concat(),
            [a("key ***"), b("rse"), a("***!")].concat(),
        ),
        ("│ is correct horse\n│ battery.".into(), "│ is ***\n│ ***.".into()),
        ("is correct\nhorse\nbattery".into(), "is ***\n***\n***".into()),
        ("is correct\nhorse\nshoe".into(), "is correct\nhorse\nshoe".into()),
    ] {
        assert_eq!(secrets.mask(&text), masked);
        assert_eq!(streamed(&secrets, &text, 1), masked);
    }
}

#[test]
fn masks_a_large_value() {
    let secret: String = (0..30_000_u64).map(|n| format!("{:x}/", n * n * 7919)).collect();
    let secrets = knowing(&[&secret]);
    let text = format!("<{secret}> <{}>", STANDARD.encode(&secret));
    assert_eq!(streamed(&secrets, &text, 8192), "<***> <***>");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn hides_exactly_the_bytes_of_overlapping_secrets(
        values in vec("[ab]{4,7}", 1..5), text in "[ab ]{0,80}", step in 1..9_usize,
    ) {
        let is_hidden = |at: usize| values.iter().any(|value| {
            (at.saturating_sub(value.len() - 1)..=at).any(|from| text[from..].starts_with(value))
        });
        let mut expected: Vec<_> =
            (0..text.len()).map(|at| if is_hidden(at) { "***" } else { &text[at..=at] }).collect();
        expected.dedup_by(|a, b| *a == "***" && *b == "***");
        let secrets = knowing(&values.iter().map(String::as_str).collect::<Vec<_>>());
        prop_assert_eq!(streamed(&secrets, &text, step), expected.concat());
    }

    #[test]
    fn the_cuts_between_writes_change_nothing(
        value in "[a:/@\n]{4,9}", text in "(a|://|:|/|@|\n){0,60}", step in 1..9_usize,
    ) {
        let secrets = knowing(&[&value]);
        prop_assert_eq!(streamed(&secrets, &text, step), secrets.mask(&text));
    }

    #[test]
    fn however_a_provisioner_pauses_no_four_bytes_of_a_value_show_in_a_row(
        value in "([A-Z]{2,9} ?){2,40}", pause in 1..90_usize, lead in 0..3000_usize, step in 1..99_usize,
    ) {
        let printed = format!("{}{value}", "-".repeat(lead));
        let (first, rest) = printed.split_at(lead + pause.min(value.len()));
        let parts = [first.as_bytes()].into_iter().chain(rest.as_bytes().chunks(pause));
        let lines = parts.map(|part| provisioner_line("a", &String::from_utf8_lossy(part)));
        let text = lines.collect::<Vec<_>>().join("b: still creating\n");
        let secrets = knowing(&[&value]);
        let masked = streamed(&secrets, &text, step);
        prop_assert_eq!(&masked, &secrets.mask(&text));
        let shown: String = masked.chars().filter(|c| c.is_ascii_uppercase() || *c == '*').collect();
        prop_assert!(shown.split('*').all(|run| run.len() < 4), "{masked}");
    }

    #[test]
    fn any_value_vanishes_raw_and_as_json(value in "[a-z]{2}(\\PC|\t){0,150}[a-z]{2}", step in 1..99_usize) {
        let text = format!("\n{value}\n{}", serde_json::to_string(&value).unwrap());
        prop_assert_eq!(streamed(&knowing(&[&value]), &text, step), "\n***\n\"***\"");
    }

    #[test]
    fn wrapped_base64_leaves_no_two_groups_of_a_value(
        value in "[!-~]{12,200}", before in 0..60_usize, url_safe: bool, width in 15..20_usize,
    ) {
        let plain = format!("{}{value}\n", "\0".repeat(before));
        let encoded = if url_safe { URL_SAFE_NO_PAD.encode(plain) } else { STANDARD.encode(plain) };
        let lines: Vec<_> = encoded.as_bytes().chunks(width * 4).map(String::from_utf8_lossy).collect();
        let masked = knowing(&[&value]).mask(&lines.join("\n(local-exec): "));
        for at in (before.div_ceil(3)..(before + value.len()) / 3 - 1).map(|group| group * 4) {
            prop_assert!(!masked.contains(&encoded[at..at + 8]), "{masked}");
        }
    }
}

#[test]
fn the_layout_of_a_plan_stays_readable_however_it_is_cut() {
    let secrets = knowing(&["postgres", "create", "postgres-1234"]);
    secrets.keep_readable("terraform_data.postgres");
    let text = "  # terraform_data.postgres will be created\n      + postgres_user = \"postgres\"\n\
                terraform_data.postgres-1234 create postgres";
    let masked = "  # terraform_data.postgres will be created\n      + postgres_user = \"***\"\n\
                  terraform_data.*** *** ***";
    for step in 1..=text.len() {
        assert_eq!(streamed(&secrets, text, step), masked, "{step}");
    }
}

#[test]
fn of_a_credential_only_the_keys_are_masked_alone() {
    let secrets = Secrets::default();
    secrets.add_credential(r#"{"project": "shop-123456", "key": "a1b2c3d4e5f6g7h8"}"#);
    assert_eq!(secrets.mask("shop-123456 a1b2c3d4e5f6g7h8"), "shop-123456 ***");
}

#[test]
fn a_refused_value_is_masked_around_what_the_engine_underlines() {
    let secrets = Secrets::default();
    secrets.add_if_refused(Expression::native("Tr0ub4dor&horse#staple"));
    secrets.add_if_refused(Expression::native("{ region = true }"));
    let quoted = "region: Tr0ub4dor\x1b[4m&\x1b[0mhorse#staple";
    assert_eq!(secrets.mask(quoted), "region: ***\x1b[4m&\x1b[0m***#***");
}

#[test]
fn a_short_number_is_masked_only_as_a_whole_value() {
    let secrets = Secrets::default();
    for source in ["\"73914\"", "2468", "{ port = \"5432\" }"] {
        secrets.add_expression(Expression::native(source));
    }
    assert_eq!(secrets.mask("73914 2468 5432"), "*** *** 5432");
}

#[test]
fn a_field_that_is_named_as_a_secret_is_masked_however_short() {
    let secrets = Secrets::default();
    secrets
        .add_credential(r#"{"clientSecret": "a&b\u0026c", "token_uri": "uris", "bypass": "none"}"#);
    secrets.add_value("users:\n- {token: tok-1, db_pass: 'two words'}\n  use_token: true\n");
    secrets.add_expression(Expression::native("{ pin = 4821, port = 5432, a1b2c3d4e5f6g7h8 = 1 }"));
    for hidden in ["a&b&c", "tok-1", "two words", "4821", "a1b2c3d4e5f6g7h8"] {
        assert_eq!(secrets.mask(hidden), "***", "{hidden}");
    }
    assert_eq!(secrets.mask("uris none true 5432"), "uris none true 5432");
}

#[test]
fn a_plain_part_shows_inside_a_longer_word_unless_it_is_the_secret() {
    let secrets = Secrets::default();
    secrets.add_expression(Expression::native(r#"{ a = "main", b = "prod", password = "fish" }"#));
    secrets.add_expression(Expression::native(r#"["word"]"#));
    secrets.add_value("word");
    secrets.keep_readable("var.db");
    let text = "production domain prod-main \x1b[1mmain \\nmain swordfish main";
    let masked = "production domain ***-*** \x1b[1m*** \\n*** s*** ***";
    for step in 1..=text.len() {
        assert_eq!(streamed(&secrets, text, step), masked, "{step}");
    }
}
