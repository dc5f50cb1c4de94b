//! Compares a generated page of the manual with the one that is checked in.

use std::fs;

use crate::support::repository;

const UPDATE: &str = "OUTRIDER_UPDATE_REFERENCE=1 scripts/test --test it reference::";

/// Fails unless the file at `path` is `page`. With `OUTRIDER_UPDATE_REFERENCE`, writes it first.
#[track_caller]
pub fn assert_is_current(path: &str, page: &str) {
    let page = format!("<!-- Do not edit. Generate this page with: {UPDATE} -->\n\n{page}");
    let file = repository().join(path);
    if std::env::var_os("OUTRIDER_UPDATE_REFERENCE").is_some() {
        // The test of links reads this file meanwhile, so it must never be half written.
        let draft = file.with_extension("draft");
        fs::write(&draft, &page).unwrap();
        fs::rename(draft, &file).unwrap();
    }
    let stored = fs::read_to_string(file).unwrap();
    let difference = stored.lines().zip(page.lines()).find(|(old, new)| old != new);
    assert!(
        stored == page,
        "{path} is out of date; run `{UPDATE}`\nfirst changed line, old and new: {difference:#?}"
    );
}

/// A Markdown table, without the columns that are empty in every row.
pub fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> String {
    let columns: Vec<_> = (0..N).filter(|&n| rows.iter().any(|row| !row[n].is_empty())).collect();
    let line = |cells: [&str; N]| {
        let cells: Vec<_> = columns.iter().map(|&n| cells[n].replace('|', "\\|")).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let body: String = rows.iter().map(|row| line(row.each_ref().map(String::as_str))).collect();
    format!("{}|{}\n{body}", line(headings), "---|".repeat(columns.len()))
}
