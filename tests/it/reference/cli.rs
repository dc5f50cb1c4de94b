//! Generates the reference of commands, flags and variables from the program's `--help`.

use super::generated::{assert_is_current, table};
use crate::support::{Launch, Scratch};

const INTRODUCTION: &str = "# Commands, flags and variables

Look up a flag here, or ask the program, as in `outrider workspace create --help`. [Settings](settings.md) explains how
flags and variables combine, and lists the variables that have no flag.
";

/// What one `--help` prints.
#[derive(Default)]
struct Help {
    usage: String,
    /// The summary above the usage, and the notes below the flags.
    paragraphs: Vec<String>,
    sections: Vec<Section>,
}

#[derive(Clone, PartialEq)]
struct Section {
    heading: String,
    entries: Vec<Entry>,
}

/// A command, an argument or a flag.
#[derive(Clone, PartialEq)]
struct Entry {
    name: String,
    text: String,
}

impl Help {
    fn of(scratch: &Scratch, command: &str) -> Self {
        let words = command.split(' ').skip(1);
        let printed = scratch.outrider().args(words).arg("--help").finish().succeeds().stdout;
        let mut help = Self::default();
        printed.lines().filter(|line| !line.trim().is_empty()).for_each(|line| help.read(line));
        for section in &mut help.sections {
            section.entries.retain(|entry| !["help", "-h, --help"].contains(&entry.name.as_str()));
        }
        help
    }

    fn read(&mut self, line: &str) {
        let words = line.trim();
        let indent = line.len() - line.trim_start().len();
        if let Some(usage) = line.strip_prefix("Usage: ") {
            usage.clone_into(&mut self.usage);
        } else if let Some(heading) = line.strip_suffix(':').filter(|_| indent == 0) {
            self.sections.push(Section { heading: heading.to_owned(), entries: Vec::new() });
        } else if indent == 0 {
            self.paragraphs.push(words.to_owned());
        } else {
            self.sections
                .last_mut()
                .expect("an indented line follows a heading")
                .read(indent, words);
        }
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.sections.iter().flat_map(|section| &section.entries)
    }
}

impl Section {
    /// A name is indented by at most six spaces. Its text is beside it, or deeper on later lines.
    fn read(&mut self, indent: usize, words: &str) {
        if indent <= 6 {
            let (name, text) = words.split_once("  ").unwrap_or((words, ""));
            self.entries.push(Entry { name: name.to_owned(), text: text.trim().to_owned() });
            return;
        }
        let text = &mut self.entries.last_mut().expect("a text follows a name").text;
        if let Some((value, meaning)) = words.strip_prefix("- ").and_then(|it| it.split_once(':')) {
            *text += &format!("<br>`{value}`: {}", meaning.trim());
        } else if words != "Possible values:" {
            *text += &format!(" {words}");
        }
    }

    fn lists_commands(&self) -> bool {
        self.heading == "Commands"
    }
}

impl Entry {
    fn row(&self) -> [String; 4] {
        let mut text = self.text.replace("[possible values: true, false]", "");
        let variable = take_note(&mut text, "env").map(|name| format!("`{name}`"));
        let default = take_note(&mut text, "default");
        let meaning = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let name = format!("`{}`", self.name);
        [name, variable.unwrap_or_default(), default.unwrap_or_default(), meaning]
    }
}

/// Cuts a note such as `[default: 5s]` out of `text`, and returns its value.
fn take_note(text: &mut String, label: &str) -> Option<String> {
    let (before, rest) = text.split_once(&format!("[{label}: "))?;
    let (value, after) = rest.split_once(']')?;
    let value = value.to_owned();
    *text = format!("{before}{after}");
    Some(value)
}

fn link(command: &str) -> String {
    format!("[`{command}`](#{})", command.replace(' ', "-"))
}

struct Page {
    scratch: Scratch,
    text: String,
    /// Each table of flags so far, with its command. A repeated table becomes a link.
    shown: Vec<(Section, String)>,
}

impl Page {
    /// Adds `command` and those beneath it, without the flags that it inherits from `parent`.
    fn add_command(&mut self, command: &str, parent: &Help) {
        let help = Help::of(&self.scratch, command);
        let level = if command.split(' ').count() > 2 { "###" } else { "##" };
        let (summary, notes) = help.paragraphs.split_first().expect("each command has a summary");
        let usage = &help.usage;
        self.text += &format!("\n{level} `{command}`\n\n{summary}.\n\n```text\n{usage}\n```\n");
        for note in notes {
            self.text += &format!("\n{note}\n");
        }

        let (commands, flags): (Vec<_>, Vec<_>) =
            help.sections.iter().cloned().partition(Section::lists_commands);
        let commands: Vec<_> = commands.into_iter().flat_map(|section| section.entries).collect();
        let name = |entry: &Entry| format!("{command} {}", entry.name);
        if !commands.is_empty() {
            let rows: Vec<_> =
                commands.iter().map(|it| [link(&name(it)), it.text.clone()]).collect();
            self.text += &format!("\n{}", table(["Command", "Purpose"], &rows));
        }
        for mut section in flags {
            section.entries.retain(|entry| !parent.entries().any(|inherited| inherited == entry));
            // Names without any text add nothing to the usage.
            if section.entries.iter().any(|entry| !entry.text.is_empty()) {
                self.add_flags(command, section);
            }
        }
        for entry in &commands {
            self.add_command(&name(entry), &help);
        }
    }

    fn add_flags(&mut self, command: &str, section: Section) {
        let heading = &section.heading;
        let earlier = self.shown.iter().find(|(shown, _)| *shown == section);
        if let Some((_, owner)) = earlier.filter(|_| section.entries.len() > 1) {
            self.text += &format!("\n**{heading}:** as for {}.\n", link(owner));
            return;
        }
        let rows: Vec<_> = section.entries.iter().map(Entry::row).collect();
        self.text += &format!("\n{}", table([heading, "Variable", "Default", "Meaning"], &rows));
        self.shown.push((section, command.to_owned()));
    }
}

#[test]
fn the_page_of_commands_says_what_the_help_says() {
    let mut page = Page { scratch: Scratch::new(), text: INTRODUCTION.into(), shown: Vec::new() };
    page.add_command("outrider", &Help::default());
    assert!(
        page.text.contains("| `--lease <DURATION>` | `OUTRIDER_LEASE` | 1m |"),
        "{}",
        page.text
    );
    assert_is_current("docs/reference/cli.md", &page.text);
}
