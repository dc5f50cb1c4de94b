//! What the mirror can tell of commits: their order, their differences and their merges.

use std::collections::BTreeSet;

use super::cache::Mirror;
use super::objects::ObjectId;
use super::program::LOCAL_TIMEOUT;
use crate::server::base::Result;

pub enum Merge {
    Tree(ObjectId),
    /// The files that conflict.
    Conflict(Vec<String>),
    /// The two have no commit in common.
    Unrelated,
}

impl Mirror {
    pub async fn has(&self, commit: &ObjectId) -> Result<bool> {
        let name = format!("{commit}^{{commit}}");
        self.answers("rev-parse", &["--verify", "--quiet", &name]).await
    }

    /// The tree at `path` in a commit, if a directory is there. The root's path is empty.
    pub async fn directory(&self, commit: &ObjectId, path: &str) -> Result<Option<ObjectId>> {
        if path.is_empty() {
            return Ok(Some(commit.clone()));
        }
        let name = format!("{commit}:{path}/");
        let git = self.git("rev-parse", &["--verify", "--quiet", &name]);
        let printed = git.finish(LOCAL_TIMEOUT).await?.stdout;
        Ok(String::from_utf8_lossy(&printed).trim().parse().ok())
    }

    /// Whether `commit` is `tip`, or in its history.
    pub async fn is_in(&self, commit: &ObjectId, tip: &ObjectId) -> Result<bool> {
        let question = ["--is-ancestor", commit.as_str(), tip.as_str()];
        Ok(self.has(commit).await? && self.answers("merge-base", &question).await?)
    }

    async fn answers(&self, verb: &'static str, arguments: &[&str]) -> Result<bool> {
        let output = self.git(verb, arguments).finish(LOCAL_TIMEOUT).await?;
        match output.code {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => Err(output.failure(verb)),
        }
    }

    /// The commits at which a branch may have stood between `from` and `tip`: the newest `limit`,
    /// oldest first. The last is `tip`.
    pub async fn steps(
        &self,
        from: &ObjectId,
        tip: &ObjectId,
        limit: usize,
    ) -> Result<Vec<ObjectId>> {
        let (range, limit) = (format!("{from}..{tip}"), format!("--max-count={limit}"));
        let arguments = ["--first-parent", "--ancestry-path", "--reverse", &limit, &range];
        let listed = self.git("rev-list", &arguments).run().await?;
        let listed = String::from_utf8_lossy(&listed);
        let before = listed.lines().filter(|line| *line != tip.as_str()).map(str::parse);
        before.chain([Ok(tip.clone())]).collect()
    }

    /// The first paragraph of a commit's message.
    pub async fn subject(&self, commit: &ObjectId) -> Result<String> {
        let printed = self.git("log", &["-1", "--format=%s", commit.as_str()]).run().await?;
        Ok(String::from_utf8_lossy(&printed).trim().replace(char::is_control, " "))
    }

    /// The paths that differ between two commits or trees. A rename gives both of its paths.
    pub async fn changed_paths(&self, from: &ObjectId, to: &ObjectId) -> Result<BTreeSet<String>> {
        let options = ["-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"];
        let arguments = [&options[..], &[from.as_str(), to.as_str()]].concat();
        Ok(fields(&self.git("diff-tree", &arguments).run().await?).collect())
    }

    pub async fn merge(&self, base: &ObjectId, head: &ObjectId) -> Result<Merge> {
        let options = ["--write-tree", "-z", "--name-only", "--no-messages"];
        let arguments = [&options[..], &[base.as_str(), head.as_str()]].concat();
        let output = self.git("merge-tree", &arguments).finish(LOCAL_TIMEOUT).await?;
        let mut printed = fields(&output.stdout);
        match (output.code, printed.next()) {
            (Some(0), Some(tree)) => Ok(Merge::Tree(tree.parse()?)),
            (Some(1), Some(_)) => Ok(Merge::Conflict(printed.collect())),
            _ if output.stderr.contains("unrelated histories") => Ok(Merge::Unrelated),
            _ => Err(output.failure("merge-tree")),
        }
    }
}

fn fields(printed: &[u8]) -> impl Iterator<Item = String> {
    let fields = printed.split(|&byte| byte == 0).filter(|field| !field.is_empty());
    fields.map(|field| String::from_utf8_lossy(field).into_owned())
}
