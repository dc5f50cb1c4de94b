//! Writes to Nomad, and remembers what was there before.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::jobs::{AGENT, Job, SERVER};
use super::progress;
use super::record::{
    Items, PASSWORD, PREVIOUS_PASSWORD, REGISTRY, REGISTRY_ITEMS, SERVER_SECRETS, read_variable,
    write_variable,
};
use super::rollout::{await_healthy, await_stopped};
use super::tasks::register;
use crate::nomad::Nomad;
use crate::problem::Result;

pub struct Writer<'a> {
    pub cluster: &'a Cluster,
    variables: Vec<(Nomad, &'static str, Items)>,
    /// `None` for a job that was not running.
    jobs: Vec<(Nomad, &'static str, Option<Value>)>,
    policy: Option<Value>,
}

impl<'a> Writer<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, variables: Vec::new(), jobs: Vec::new(), policy: None }
    }

    /// Makes what was written so far final.
    pub fn forget(&mut self) {
        *self = Self::new(self.cluster);
    }

    pub fn has_written(&self) -> bool {
        !self.variables.is_empty() || !self.jobs.is_empty() || self.policy.is_some()
    }

    /// Without items, the variable is deleted.
    pub async fn variable(
        &mut self,
        namespace: &str,
        (path, mut items): (&'static str, Items),
    ) -> Result<()> {
        let nomad = self.cluster.at(namespace);
        let mut old = read_variable(&nomad, path).await?.unwrap_or_default().items;
        if path == REGISTRY {
            // Other jobs of the namespace may keep items there.
            items.extend(
                old.clone()
                    .into_iter()
                    .filter(|(name, _)| !REGISTRY_ITEMS.contains(&name.as_str())),
            );
        }
        if old == items {
            return Ok(());
        }
        // The first secrets stay, since their password may be the only key to a database by then.
        if path != SERVER_SECRETS || !old.is_empty() {
            // A new server may have changed the encryption password already.
            if let Some(new) = items.get(PASSWORD).filter(|new| old.get(PASSWORD) != Some(new)) {
                old.insert(PREVIOUS_PASSWORD.to_owned(), new.clone());
            }
            self.variables.push((self.cluster.at(namespace), path, old));
        }
        write_variable(&nomad, path, &items).await
    }

    pub async fn policy(&mut self, rules: String) -> Result<()> {
        let (nomad, name) = (&self.cluster.nomad, self.cluster.namespace());
        let path = format!("/v1/acl/policy/{name}");
        let old: Option<Value> = nomad.find(&path).await?;
        if old.as_ref().is_some_and(|old| old["Rules"] == rules) {
            return Ok(());
        }
        self.policy = self.policy.take().or(old);
        let policy =
            json!({"Name": name, "Rules": rules, "JobACL": {"Namespace": name, "JobID": SERVER}});
        nomad.put(&path, &[], &policy).await.map(drop)
    }

    /// Registers the job, and waits until it is healthy. Nomad leaves an unchanged one alone.
    pub async fn job(&mut self, job: &Job) -> Result<()> {
        let (nomad, parsed) = (self.cluster.at(&job.namespace), job.parse(self.cluster).await?);
        self.remember(&nomad, job.id).await?;
        let submission =
            json!({"Source": job.source, "Variables": job.variables, "Format": "hcl2"});
        let registered = register(&nomad, &parsed, submission).await?;
        if job.id == AGENT { Ok(()) } else { await_healthy(&registered).await }
    }

    /// Stops a job, and returns what it was.
    pub async fn stop(&mut self, namespace: &str, id: &'static str) -> Result<Option<Value>> {
        let nomad = self.cluster.at(namespace);
        let old = self.remember(&nomad, id).await?;
        nomad.delete(&format!("/v1/job/{id}"), &[]).await?;
        await_stopped(&nomad, id).await.map(|()| old)
    }

    async fn remember(&mut self, nomad: &Nomad, id: &'static str) -> Result<Option<Value>> {
        let old: Option<Value> = nomad.find(&format!("/v1/job/{id}")).await?;
        if !self
            .jobs
            .iter()
            .any(|(at, known, _)| (at.namespace(), *known) == (nomad.namespace(), id))
        {
            self.jobs.push((
                self.cluster.at(nomad.namespace()),
                id,
                old.clone().filter(|job| job["Stop"] != true),
            ));
        }
        Ok(old)
    }

    /// Puts back what there was. The variables come first, since the tasks that start read them.
    pub async fn undo(self) -> Result<()> {
        for (nomad, path, items) in self.variables.iter().rev() {
            write_variable(nomad, path, items).await?;
        }
        if let Some(policy) = &self.policy {
            self.cluster
                .nomad
                .put(&format!("/v1/acl/policy/{}", self.cluster.namespace()), &[], policy)
                .await?;
        }
        let mut outcome = Ok(());
        for (nomad, id, old) in self.jobs.iter().rev() {
            let put_back = async {
                let Some(old) = old else {
                    progress::detail(format_args!("stopping {id} in {}", nomad.namespace()));
                    nomad
                        .delete(&format!("/v1/job/{id}"), &[("no_shutdown_delay", "true")])
                        .await?;
                    return await_stopped(nomad, id).await;
                };
                progress::detail(format_args!("putting back {id} in {}", nomad.namespace()));
                let registered = register(nomad, old, Value::Null).await?;
                if *id == AGENT { Ok(()) } else { await_healthy(&registered).await }
            };
            outcome = outcome.and(put_back.await);
        }
        outcome
    }
}
