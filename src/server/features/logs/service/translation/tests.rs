use serde_json::{Value, json};

use super::*;

/// The translation, by a reader to whom the log comes `step` bytes at a time.
fn translate(log: &str, dialect: Dialect, drawing: Drawing, step: usize) -> String {
    let (mut position, mut out, log) = (Position::default(), Vec::new(), log.as_bytes());
    for end in (0..log.len()).step_by(step).chain([log.len()]) {
        while let Some(bytes) =
            position.advance(&log[position.stored as usize..end], dialect, drawing)
        {
            out.extend(bytes);
        }
    }
    assert_eq!(position.translated, out.len() as u64);
    String::from_utf8(out).unwrap()
}

fn messages(log: &str, drawing: Drawing) -> Vec<Value> {
    let text = translate(log, Dialect::Messages, drawing, log.len());
    assert_eq!(translate(log, Dialect::Messages, drawing, 7), text);
    let lines = text.trim_matches(['\x02', '\x03']).lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn printed(log: &str, drawing: Drawing) -> Vec<String> {
    let text = |message: &Value| message["@message"].as_str().unwrap().to_owned();
    messages(log, drawing).iter().map(text).collect()
}

#[test]
fn every_line_is_a_message_without_colours() {
    let long = "é".repeat(PART_BYTES + 1);
    let log = format!("\x02  {{\"a\": 1}}\nnull\r\n\x1b[31mred\x1b[0m\n\nx{long}\nunended\x03");
    let expected = ["  {\"a\": 1}", "null", "red", "", &format!("x{long}"), "unended"];
    assert_eq!(printed(&log, Drawing::AsText), expected);
}

#[test]
fn a_framed_error_is_one_diagnostic() {
    let log = "\x1b[31m╷\x1b[0m\n│ Error: No\n│ \n│   on [bold]\n│ \n│ See [default].\n╵\n";
    let detail = "  on [bold]\n\n See [default].";
    let diagnostic = json!({"severity": "error", "summary": "No", "detail": detail});
    assert_eq!(
        messages(log, Drawing::AsText),
        [json!({"type": "diagnostic", "diagnostic": diagnostic})]
    );
}

#[test]
fn the_plan_is_left_out_only_for_a_cli_that_draws_it() {
    let plan = "Terraform used the selected providers to generate the following execution\n\
        plan. Resource actions are indicated with the following symbols:\n  + create\n\n\
        Terraform will perform the following actions:\n\n-/+ resource {\n    }\n\n\
        Plan: 1 to add, 0 to change, 0 to destroy.\n";
    let log = format!("\x02before\n{plan}Running the hook\n  indented\n\x03");
    assert_eq!(printed(&log, Drawing::Undecided), ["before"]);
    assert_eq!(printed(&log, Drawing::ByCli), ["before", "Running the hook", "  indented"]);
    assert_eq!(printed(&log, Drawing::AsText).len(), 3 + plan.lines().count());
}

#[test]
fn what_a_hook_prints_is_never_taken_for_the_plan() {
    let scan = "──────\n main.tf:3\nPlan: allowed\nDone\n";
    let plan = "Changes to Outputs:\n  + a = 1\n\n";
    let before = format!("Outrider 1.0.0: plan of run-a\nRunning the pre-plan hook\n{scan}");
    let after = format!("Running the post-plan hook\n{scan}{plan}");
    // A plan is started again when its agent is lost.
    let log = format!("{before}{plan}{after}").repeat(2);
    let expected = format!("{before}{after}").repeat(2);
    assert_eq!(printed(&log, Drawing::ByCli), expected.lines().collect::<Vec<_>>());
}

#[test]
fn text_is_not_taken_for_a_style_or_a_message() {
    let log = "\x1b[1;32m+\x1b[0m [default] [_red_] a[0]\n {\"a\": 1}\n";
    assert_eq!(
        translate(log, Dialect::Bracketed, Drawing::ByCli, 1),
        "[green][bold]+[reset] [[reset]default] [[reset]_red_] a[0]\n {\"a\": 1}\n"
    );
    assert_eq!(
        translate(log, Dialect::Coloured, Drawing::ByCli, 1),
        "\x1b[1;32m+\x1b[0m [default] [_red_] a[0]\n\
         {\"type\":\"log\",\"@message\":\" {\\\"a\\\": 1}\"}\n"
    );
}
