use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn variables(name: &str, text: &str) -> Vec<String> {
    let blocks = Body::of_file(name, text).blocks("variable", 1);
    blocks.into_iter().map(|block| block.labels.concat()).collect()
}

#[test]
fn a_block_is_found_after_any_value_and_never_inside_one() {
    let deep = format!("{}1{}", "[\"${".repeat(20_000), "}\"]".repeat(20_000));
    for value in [
        "{ for k, n in m : k => n > 0\n ? \"a\"\n : \"b\" }",
        "<<END\nEND IF;\n}\nvariable \"no\" {}\n  END  ",
        "<<-A\n ${<<B\nA\nB\n}A\n$${ \" \\\n A",
        "5 % 0 # {",
        "\"} \\\" $${ $$${ %%{ ${ \"}\" /* } */ } \\\\\" // \"",
        "\"%{~ if a\n}#%{ endif ~}\"",
        "provider::x::f(a[*].b.0, é...) /*\nvariable \"no\" {}\n*/",
        &deep,
    ] {
        let text = format!(
            "\u{feff}locals {{\n  a = {value}\n}}\nvariable \"p\" {{ b = 1 }}\nvariable q {{}}"
        );
        for text in [text.replace('\n', "\r\n"), text] {
            assert_eq!(Body::of_file("a.tf", &text).fault(), None, "{value:.80}");
            assert_eq!(variables("a.tf", &text), ["p", "q"], "{value:.80}");
        }
    }
}

#[test]
fn a_fault_has_its_line_and_hides_no_later_line() {
    for line in ["a = \"open", "a = ]", "a =", "two words", "= 1", "b {} c", "a = 1;"] {
        let text = format!("\n{line}\nvariable \"p\" {{}}\n");
        assert_eq!(Body::native(&text).fault().map(|fault| fault.line), Some(2), "{line}");
        assert_eq!(variables("a.tf", &text), ["p"], "{line}");
    }
    for rest in ["a = [", "a = <<EOT\nx", "/* a", "b {", &format!("a = {}", "(".repeat(200_000))] {
        assert_eq!(Body::native(&format!("\n{rest}\n")).fault().map(|it| it.line), Some(2));
    }
}

#[test]
fn json_may_repeat_names_use_lists_and_nest_deeply() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let text = format!(
        r#"[{{"variable": {{"p": {{"default": {deep}}}, "//": "note"}}, "variable": [{{"q": [{{}}]}}]}}]"#
    );
    assert_eq!(Body::of_file("a.tf.json", &text).fault(), None);
    assert_eq!(variables("a.tf.json", &text), ["p", "q"]);
    assert_eq!(Body::of_file("a.tf.json", "{\n\"a\": }").fault().map(|it| it.line), Some(2));
}

#[test]
fn only_a_literal_is_a_string() {
    for (source, value) in [
        (r#""a\n\"\u00e9\U0001F600 $${b} \\""#, Some("a\n\"é😀 ${b} \\")),
        ("(\n\"\"\n)", Some("")),
        ("<<-T\n  a\\n\n\n   b\n  T", Some("a\\n\n\n b\n")),
        ("\"a${b}\"", None),
        ("\"a\" == \"b\"", None),
        ("\"a", None),
        ("a", None),
    ] {
        assert_eq!(Expression::native(source).as_string().as_deref(), value, "{source}");
    }
}

#[test]
fn literals_are_values_and_not_keys() {
    let native = "{ \"k\" = \"a\", \"l\": [c ? \"b\" : \"c${\"d\"}\", 12], m = <<T\ne\nf\nT\n}";
    assert_eq!(Expression::native(native).literals(), ["a", "b", "c", "d", "12", "e\nf\n"]);
    let json = r#"{"k": "a\/\"", "l" : [1.5, "${b", "\ud800"], "m": "open"#;
    assert_eq!(Expression::json(json).literals(), ["a/\"", "1.5", "${b", "\\ud800", "open"]);
}

#[test]
fn a_reference_goes_on_after_an_index() {
    let written = |value: Expression| {
        let steps =
            |it: Reference| Vec::from_iter(it.into_iter().map(|it| it.unwrap_or("*".into())));
        Vec::from_iter(value.references().into_iter().map(|it| steps(it).join(".")))
    };
    let native = "f(a.b[c.d[[0][0]]].e, g.*.h, i.0.j).k # l.m\n + \"n.o ${p[*].q}\"";
    assert_eq!(
        written(Expression::native(native)),
        ["f", "a.b.*.e", "c.d.*", "g.*.h", "i.*.j", "p.*.q"]
    );
    assert_eq!(written(Expression::json(r#"{"a": "//${\nb.c[\"d\"]}"}"#)), ["a", "b.c.*", "d"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5), cases: 2000, failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_is_fatal(
        text in r#"(a|é|1|\.| |\n|\r|=|:|,|\?|"|\\|\\u|\$|%|~|\{|\}|\[|\]|\(|\)|<<a\n|\na\n|#|/\*|\*/|for|in|\xa0){0,30}"#,
    ) {
        for name in ["a.tf", "a.tf.json"] {
            let body = Body::of_file(name, &text);
            body.blocks("a", 0).iter().chain(&body.blocks("a", 1)).for_each(|block| drop(block.body()));
        }
        for value in [Expression::native(&text), Expression::json(&text)] {
            drop((value.as_string(), value.literals(), value.references()));
        }
        if check_constant(&text).is_ok() {
            prop_assert_eq!(Body::native(&format!("a = {text}\n")).fault(), None);
        }
    }
}
