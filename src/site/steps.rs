//! The order in which a site is changed, so that every request and agent finds a server throughout.

use std::collections::BTreeSet;
use std::time::Duration;

use super::certificate::joint_trust;
use super::cluster::Cluster;
use super::jobs::{self, AGENT, Job, PROXY, SERVER};
use super::record::{
    Items, PASSWORD, PROXY_CERTIFICATE, REGISTRY, SERVER_CERTIFICATE, SERVER_SECRETS, Site,
    read_variable,
};
use super::tasks::PAUSE;
use super::undo::Writer;
use super::{access, pools, probes, progress};
use crate::client::{Api, canary};
use crate::net::Network;
use crate::problem::{Problem, Result};

/// Within this time a server starts the agent of a job that is due.
const DISPATCH_TIME: Duration = Duration::from_secs(2);

pub struct Steps<'a> {
    cluster: &'a Cluster,
    network: &'a Network,
    previous: &'a Site,
    with_canary: bool,
    writer: Writer<'a>,
    created_pools: Vec<String>,
    /// Whether the new servers have taken over.
    has_new_servers: bool,
    /// The client of a canary that is under way.
    canary: Option<Api>,
    /// Whether the data has moved to PostgreSQL, from where there is no way back.
    pub has_moved: bool,
}

impl<'a> Steps<'a> {
    pub fn new(
        cluster: &'a Cluster,
        network: &'a Network,
        previous: &'a Site,
        with_canary: bool,
    ) -> Self {
        Self {
            cluster,
            network,
            previous,
            with_canary,
            writer: Writer::new(cluster),
            created_pools: Vec::new(),
            has_new_servers: false,
            canary: None,
            has_moved: false,
        }
    }

    pub async fn reach(&mut self, site: &Site) -> Result<()> {
        let previous = self.previous;
        if !previous.values.pools().is_subset(&site.values.pools()) {
            let api = access::api(previous, &self.cluster.nomad, self.network).await?;
            pools::require_unused(previous, site, &api).await?;
        }
        if previous.is_installed && previous.values.get("hostname") != site.values.get("hostname") {
            // The end of a plan may start an apply, which would get the old address too.
            while self.outwait_agents("know only the old address").await? {
                tokio::time::sleep(DISPATCH_TIME).await;
            }
        } else if let (Some(old), Some(new)) = (&previous.certificate, &site.certificate)
            && previous.is_installed
            && previous.ca != site.ca
            && old != new
        {
            progress::step("Trusting the old CAs and the new ones");
            let ca = joint_trust([(old, &previous.ca), (new, &site.ca)]);
            let trusting = Site { ca: ca.clone(), ..previous.clone() };
            self.store_proxy_variable(&trusting).await?;
            self.roll_out(&trusting).await?;
            self.outwait_agents("trust only the old CAs").await?;
            self.deploy(&Site { ca, ..site.clone() }).await?;
            progress::step("Ending the trust in the old CAs");
        }
        self.deploy(site).await?;
        self.remove_leftovers(site).await?;
        site.save(&self.cluster.nomad).await
    }

    async fn deploy(&mut self, site: &Site) -> Result<()> {
        if self.previous.is_installed
            && self.previous.values.is_single()
            && !site.values.is_single()
            && !self.has_moved
        {
            self.move_data(site).await?;
        }
        self.roll_out(site).await?;
        let api = access::api(site, &self.cluster.nomad, self.network).await?;
        pools::store(site, &api, &mut self.created_pools).await?;
        if self.with_canary {
            progress::step(format_args!(
                "Running a canary apply through {}, for up to two minutes",
                api.address
            ));
            let findings = pools::check(site, self.canary.insert(api)).await;
            self.canary = None;
            progress::findings(&findings?)?;
        }
        Ok(())
    }

    /// The servers come before the agents, since an agent may be older than its server but not newer.
    async fn roll_out(&mut self, site: &Site) -> Result<()> {
        let (cluster, pools) = (self.cluster, site.values.pools());
        self.store_server_variables(site).await?;
        if cluster.has_acls {
            let of_both = [self.previous, site]
                .map(|it| it.values.pools().into_iter().map(|pool| it.values.namespace_of(pool)));
            let namespaces: BTreeSet<_> = of_both.into_iter().flatten().collect();
            self.writer.policy(jobs::policy(namespaces, &cluster.version)).await?;
        }
        let (known, new): (Vec<_>, Vec<_>) =
            pools.into_iter().partition(|pool| self.previous.values.pools().contains(pool));
        self.register_agents(site, &new).await?;

        progress::step("Waiting for healthy servers");
        self.writer.job(&server_job(site, cluster).await?).await?;
        self.has_new_servers = true;
        if let Some(proxy) = Job::proxy(site, cluster) {
            progress::step("Waiting for the proxy");
            self.store_proxy_variable(site).await?;
            self.writer.job(&proxy).await?;
        }
        access::await_answer(site, &access::api(site, &cluster.nomad, self.network).await?).await?;
        self.register_agents(site, &known).await
    }

    async fn store_server_variables(&mut self, site: &Site) -> Result<()> {
        for variable in site.server_variables() {
            self.writer.variable(self.cluster.namespace(), variable).await?;
        }
        Ok(())
    }

    async fn store_proxy_variable(&mut self, site: &Site) -> Result<()> {
        let Some(variable) = site.proxy_variable() else { return Ok(()) };
        self.writer.variable(self.cluster.namespace(), variable).await
    }

    async fn register_agents(&mut self, site: &Site, pools: &[&str]) -> Result<()> {
        for pool in pools {
            let job = Job::agent(site, self.cluster, pool);
            if let Some(registry) = site.registry_variable() {
                self.writer.variable(&job.namespace, registry).await?;
            }
            self.writer.job(&job).await?;
        }
        Ok(())
    }

    /// Waits for the agents that are at work now, and returns whether there were any. Each reads its
    /// settings once, at its start.
    async fn outwait_agents(&self, which: &str) -> Result<bool> {
        let at_work = async || {
            let (values, mut children) = (&self.previous.values, BTreeSet::new());
            for pool in values.pools() {
                let found = self.cluster.at(values.namespace_of(pool)).live_children(AGENT).await?;
                children.extend(found.into_iter().map(|child| child.id));
            }
            Ok::<_, Problem>(children)
        };
        let old = at_work().await?;
        if !old.is_empty() {
            progress::step(format_args!("Waiting for the agents at work, which {which}"));
            old.iter().for_each(progress::detail);
        }
        while !at_work().await?.is_disjoint(&old) {
            tokio::time::sleep(PAUSE).await;
        }
        Ok(!old.is_empty())
    }

    /// Agents at work wait for the new servers, as in any outage.
    async fn move_data(&mut self, site: &Site) -> Result<()> {
        progress::step("Stopping the server, and copying its data");
        let single = self.writer.stop(self.cluster.namespace(), SERVER).await?;
        let single = single.ok_or_else(|| {
            Problem::new(format!("Nomad has no job {SERVER}")).hint("run `outrider install` first")
        })?;
        probes::copy_data(site, self.cluster, &single).await?;
        self.store_server_variables(site).await?;
        site.save(&self.cluster.nomad).await?;
        self.writer.forget();
        self.has_moved = true;
        Ok(())
    }

    async fn remove_leftovers(&mut self, site: &Site) -> Result<()> {
        let (cluster, old) = (self.cluster, &self.previous.values);
        for pool in old.pools().difference(&site.values.pools()) {
            progress::step(format_args!("Removing the pool {pool}"));
            pools::delete(&access::api(site, &cluster.nomad, self.network).await?, pool).await?;
            self.writer.stop(old.namespace_of(pool), AGENT).await?;
        }
        if cluster.has_acls {
            let namespaces =
                site.values.pools().into_iter().map(|pool| site.values.namespace_of(pool));
            self.writer
                .policy(jobs::policy(namespaces.collect::<BTreeSet<_>>(), &cluster.version))
                .await?;
        }
        if site.values.get("hostname").is_none() {
            if old.get("hostname").is_some() {
                self.writer.stop(cluster.namespace(), PROXY).await?;
            }
            for path in [SERVER_CERTIFICATE, PROXY_CERTIFICATE] {
                self.writer.variable(cluster.namespace(), (path, Items::new())).await?;
            }
        }
        if old.get("registry_username").is_some() && site.registry_variable().is_none() {
            let of_pools = old.pools().into_iter().map(|pool| old.namespace_of(pool));
            for namespace in of_pools.chain([cluster.namespace()]) {
                self.writer.variable(namespace, (REGISTRY, Items::new())).await?;
            }
        }
        Ok(())
    }

    /// Whether a rollback would take the site down, as after a migration of the database.
    pub async fn old_servers_cannot_return(&self, site: &Site) -> bool {
        let previous = self.previous;
        let is_new = |key| previous.values.get(key) != site.values.get(key);
        let may_matter = is_new("image") || is_new("binary") || previous.secrets != site.secrets;
        if !(previous.is_installed && self.has_new_servers && may_matter) || self.has_moved {
            return false;
        }
        progress::step("Trying whether the old servers can still start");
        let findings = probes::probe(previous, self.cluster, true, false).await;
        findings.is_ok_and(|findings| progress::findings(&findings).is_err())
    }

    /// Takes back what was done to reach `site`. Returns whether there was anything to undo.
    pub async fn undo(self, site: &Site) -> Result<bool> {
        let (previous, cluster) = (self.previous, self.cluster);
        if let Some(api) = &self.canary
            && let Err(problem) = canary::clear_away(api).await
        {
            progress::detail(format_args!("warning: a canary's workspace is left: {problem}"));
        }
        if !self.writer.has_written() {
            return Ok(false);
        }
        progress::step("Rolling back");
        self.writer.undo().await?;
        if !previous.is_installed {
            return Ok(true);
        }
        if previous.secrets.get(PASSWORD) != site.secrets.get(PASSWORD) {
            // Only a server that starts puts the key back under the old password.
            Writer::new(cluster).job(&server_job(previous, cluster).await?).await?;
        }
        let api = access::api(previous, &cluster.nomad, self.network).await?;
        access::await_answer(previous, &api).await?;
        for id in &self.created_pools {
            api.delete(&["agent-pools", id]).await?;
        }
        pools::store(previous, &api, &mut Vec::new()).await.map(|()| true)
    }
}

async fn server_job(site: &Site, cluster: &Cluster) -> Result<Job> {
    let secrets = read_variable(&cluster.nomad, SERVER_SECRETS).await?.unwrap_or_default();
    Ok(Job::server(site, cluster, secrets.modify_index))
}
