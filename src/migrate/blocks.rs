//! Points `cloud` and `backend "remote"` blocks at this server. Only the two values change, and
//! every other byte of the file stays.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::cli_config::syntax::quote;
use crate::hcl::{Body, Expression, is_module_file};
use crate::problem::{Explain, Result};

/// The host of a block that names none.
const DEFAULT_HOST: &str = "app.terraform.io";
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A server and an organization, as a block names them.
pub(crate) struct Address {
    pub host: String,
    pub organization: String,
}

#[derive(Default)]
pub(crate) struct FileEdit {
    pub path: PathBuf,
    text: String,
    replacements: Vec<(Range<usize>, String)>,
    /// Each change, for a person.
    pub changes: Vec<String>,
    /// What is left to a person.
    pub remarks: Vec<String>,
    /// The workspaces that the edited blocks name.
    pub workspaces: Vec<String>,
}

/// The files beneath `root` that have something to change, or to remark on.
pub(crate) fn find_edits(root: &Path, old: &Address, new: &Address) -> Result<Vec<FileEdit>> {
    // That leaves out `.git`, and the modules that `init` has fetched.
    let is_own = |it: &walkdir::DirEntry| {
        it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut edits = Vec::new();
    for entry in walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_own) {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !entry.file_type().is_file() || !is_module_file(&name) {
            continue;
        }
        let mut edit = FileEdit { path: entry.path().to_owned(), ..FileEdit::default() };
        if entry.metadata()?.len() > MAX_FILE_BYTES {
            edit.remarks
                .push(format!("it is larger than {} MiB, and was not read", MAX_FILE_BYTES >> 20));
        } else if let Ok(text) = String::from_utf8(fs_err::read(entry.path())?) {
            edit.examine(&name, &text, old, new);
            edit.text = text;
        } else {
            edit.remarks.push("it is not UTF-8, and was not read".to_owned());
        }
        if !edit.changes.is_empty() || !edit.remarks.is_empty() {
            edits.push(edit);
        }
    }
    Ok(edits)
}

/// Where in `text` an expression of it is.
fn span(text: &str, value: Expression) -> Range<usize> {
    let start = value.source().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.source().len()
}

impl FileEdit {
    fn examine(&mut self, name: &str, text: &str, old: &Address, new: &Address) {
        let file = Body::of_file(name, text);
        for settings in file.blocks("terraform", 0) {
            let settings = settings.body();
            let remote =
                settings.blocks("backend", 1).into_iter().filter(|it| it.labels == ["remote"]);
            for block in settings.blocks("cloud", 0).into_iter().chain(remote) {
                self.examine_block(text, &block.body(), old, new);
            }
        }
        // A module's source has a path after the host, and resolves here without an edit.
        let quoted = quote(&old.host).to_ascii_lowercase();
        for (at, _) in text.to_ascii_lowercase().match_indices(&quoted) {
            if !self.replacements.iter().any(|(range, _)| range.contains(&at)) {
                let line = text[..at].matches('\n').count() + 1;
                self.remarks
                    .push(format!("line {line} still names {}; change it yourself", old.host));
            }
        }
        if let Some(fault) = file.fault().filter(|_| !self.changes.is_empty()) {
            *self = Self { path: std::mem::take(&mut self.path), ..Self::default() };
            self.remarks.push(format!("it was left alone, since it has a fault at {fault}"));
        }
    }

    fn examine_block(&mut self, text: &str, block: &Body, old: &Address, new: &Address) {
        let (host, organization) = (block.attribute("hostname"), block.attribute("organization"));
        let is = |value: Option<Expression>, name: &str| {
            value.map(|it| it.as_string().map(|text| text.eq_ignore_ascii_case(name)))
        };
        let names_old_host =
            is(host, &old.host).unwrap_or((old.host == DEFAULT_HOST).then_some(true));
        let names_old_organization = is(organization, &old.organization);
        if names_old_host == Some(false) || names_old_organization == Some(Some(false)) {
            return;
        }
        let by_hand = format!(
            "a block does not spell out where it points; where that is set, as in TF_CLOUD_HOSTNAME \
             or -backend-config, give the hostname {} and the organization {}",
            new.host, new.organization
        );
        let (Some(true), Some(Some(true)), Some(organization)) =
            (names_old_host, names_old_organization, organization)
        else {
            return self.remarks.push(by_hand);
        };
        let at = span(text, organization);
        match host {
            Some(host) => self.replace(span(text, host), "hostname", host.source(), &new.host),
            None => match line_before(text, at.start, &new.host) {
                Some((start, line)) => {
                    self.changes.push(format!("hostname = {} is added", quote(&new.host)));
                    self.replacements.push((start..start, line));
                }
                None => return self.remarks.push(by_hand),
            },
        }
        self.replace(at, "organization", organization.source(), &new.organization);
        if block.attribute("token").is_some() {
            self.remarks.push(
                "remove `token` from the block, or the old server's is sent to the new one"
                    .to_owned(),
            );
        }
        let names = block.blocks("workspaces", 0).into_iter();
        self.workspaces.extend(names.filter_map(|it| it.body().attribute("name")?.as_string()));
    }

    fn replace(&mut self, range: Range<usize>, name: &str, old: &str, new: &str) {
        let new = quote(new);
        if old != new {
            self.changes.push(format!("{name} = {old} becomes {new}"));
        }
        self.replacements.push((range, new));
    }

    pub fn write(mut self) -> Result<()> {
        if fs_err::read(&self.path)? != self.text.as_bytes() {
            let changed = std::io::Error::other("it has changed meanwhile");
            return Err(changed).explain(self.path.display()).hint("repeat the command");
        }
        self.replacements.sort_by_key(|(range, _)| range.start);
        for (range, new) in self.replacements.into_iter().rev() {
            self.text.replace_range(range, &new);
        }
        Ok(fs_err::write(&self.path, self.text)?)
    }
}

/// A line for `hostname` in the style of the line of `organization`, whose value begins at `value`,
/// and the offset at which it goes.
fn line_before(text: &str, value: usize, host: &str) -> Option<(usize, String)> {
    let start = text[..value].rfind('\n')? + 1;
    let (indent, between) = text[start..value].split_once("organization")?;
    let ending = if text[..start].ends_with("\r\n") { "\r\n" } else { "\n" };
    let line = format!("{indent}hostname    {between}{}{ending}", quote(host));
    indent.trim().is_empty().then_some((start, line))
}
