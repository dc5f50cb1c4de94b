//! Tries a site's jobs where they would run. A probe is a copy of a job that runs once, with other
//! arguments and variables of its own, and is then purged.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::cluster::Cluster;
use super::jobs::{AGENT, Job, PROXY, SERVER};
use super::record::{Items, REGISTRY, Site, write_variable};
use super::tasks::{Allocation, PAUSE, allocations, register};
use crate::checks::Finding;
use crate::nomad::{ClientStatus, Nomad};
use crate::problem::{Explain, Problem, Result};

/// Long enough to pull an image.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
const OUTPUT_READS: usize = 10;
const MEMORY_MB: u64 = 256;

struct Probe {
    nomad: Nomad,
    job: Value,
    variables: Vec<(String, Items)>,
}

impl Probe {
    async fn of(
        cluster: &Cluster,
        original: &Job,
        variables: Vec<(&str, Items)>,
        arguments: &[&str],
    ) -> Result<Self> {
        let (mut job, id) = (original.parse(cluster).await?, format!("{}-probe", original.id));
        (job["ID"], job["Name"], job["Type"]) = (json!(id), json!(id), json!("batch"));
        for block in ["ParameterizedJob", "Update", "Spreads"] {
            job[block].take();
        }
        let group = &mut job["TaskGroups"][0];
        for block in
            ["Count", "Update", "Services", "Disconnect", "MaxClientDisconnect", "ShutdownDelay"]
        {
            group[block].take();
        }
        group["RestartPolicy"] = json!({"Attempts": 0, "Mode": "fail"});
        group["ReschedulePolicy"] = json!({"Attempts": 0, "Unlimited": false});
        // The real job has the fixed ports.
        if let Some(network) = group["Networks"].get_mut(0) {
            let ports = [network["ReservedPorts"].take(), network["DynamicPorts"].take()];
            let ports = ports.iter().filter_map(Value::as_array).flatten();
            network["DynamicPorts"] = ports.map(|port| json!({"Label": port["Label"]})).collect();
        }
        let name = |it: &Value| it["Name"].as_str().unwrap_or_default().to_owned();
        let registry = format!("{REGISTRY}/{id}/{}/{}", name(group), name(&group["Tasks"][0]));
        let own_path = |path: &str| {
            if path == REGISTRY { registry.clone() } else { path.replace(original.id, &id) }
        };

        let task = &mut group["Tasks"][0];
        task["Config"]["args"] = json!(arguments);
        task["Resources"] = json!({"CPU": 100, "MemoryMB": MEMORY_MB});
        let mut templates = task["Templates"].as_array().cloned().unwrap_or_default();
        templates.retain_mut(|template| {
            let text = template["EmbeddedTmpl"].as_str().unwrap_or_default();
            let rename = |text: String, (path, _): &(&str, _)| {
                text.replace(&format!("{path:?}"), &format!("{:?}", own_path(path)))
            };
            let renamed = variables.iter().fold(text.to_owned(), rename);
            // It would wait for ever for a variable that the probe does not get.
            let is_fed = renamed != text || !text.contains("nomadVar");
            template["EmbeddedTmpl"] = renamed.into();
            is_fed
        });
        task["Templates"] = templates.into();
        let variables =
            variables.into_iter().map(|(path, items)| (own_path(path), items)).collect();
        Ok(Self { nomad: cluster.at(&original.namespace), job, variables })
    }

    /// The server's job, starting no agents.
    async fn of_server(site: &Site, cluster: &Cluster, arguments: &[&str]) -> Result<Self> {
        let mut probe =
            Self::of(cluster, &Job::server(site, cluster, 0), site.server_variables(), arguments)
                .await?;
        if let Some(env) = probe.job["TaskGroups"][0]["Tasks"][0]["Env"].as_object_mut() {
            let is_for_agents = |name: &str| {
                name.starts_with("TFE_RUN_PIPELINE_")
                    || ["OUTRIDER_MAX_AGENTS", "OUTRIDER_REQUIRE_IDENTITY"].contains(&name)
            };
            env.retain(|name, _| !is_for_agents(name));
            env.insert("TFE_RUN_PIPELINE_DRIVER".to_owned(), json!("none"));
        }
        Ok(probe)
    }

    fn on_every_node(mut self) -> Self {
        self.job["Type"] = json!("sysbatch");
        self.job["TaskGroups"][0]["ReschedulePolicy"].take();
        // A probe must not evict anything.
        self.job["Priority"] = json!(1);
        self
    }

    async fn run(&self) -> Result<Vec<Finding>> {
        for (path, items) in &self.variables {
            write_variable(&self.nomad, path, items).await?;
        }
        let job = register(&self.nomad, &self.job, Value::Null).await?;
        let ended = loop {
            let is_evaluated = job.is_evaluated().await?;
            let mut all = allocations(&self.nomad, &job.id).await?;
            all.retain(|allocation| allocation.create_index > job.since);
            if is_evaluated && !all.iter().any(Allocation::is_live) {
                break all;
            }
            sleep(PAUSE).await;
        };
        if ended.is_empty() {
            return Err(job
                .placement_failure()
                .await?
                .unwrap_or_else(|| Problem::new("no node can run it")));
        }
        Ok(join_all(ended.iter().map(|it| self.findings_of(it)))
            .await
            .into_iter()
            .flatten()
            .collect())
    }

    async fn findings_of(&self, allocation: &Allocation) -> Vec<Finding> {
        let lacks_cause = |found: &[Finding]| {
            allocation.client_status != ClientStatus::Complete
                && !found.iter().any(|it| matches!(it, Finding::Failed(_)))
        };
        // Nomad may report a task's end before it has stored the last of its output.
        let mut found = Vec::new();
        for _ in 0..OUTPUT_READS {
            found = Finding::read_all(&allocation.output(&self.nomad, "stdout").await);
            if !lacks_cause(&found) {
                break;
            }
            sleep(PAUSE).await;
        }
        let node = &allocation.node_name;
        let mut findings: Vec<_> =
            found.into_iter().map(|it| it.about(&format!("on {node}"))).collect();
        if lacks_cause(&findings) {
            findings.push(Finding::failed(allocation.explain(&self.nomad).await));
        } else if findings.is_empty() {
            findings.push(Finding::passed(format!("on {node}: it runs")));
        }
        findings
    }
}

/// Runs a probe of the servers, the proxy and, `with_agents`, each pool.
pub async fn probe(
    site: &Site,
    cluster: &Cluster,
    has_data: bool,
    with_agents: bool,
) -> Result<Vec<Finding>> {
    let check = ["check", "--no-canary", "--existing"];
    let mut probes = vec![(
        "server".to_owned(),
        Probe::of_server(site, cluster, &check[..2 + usize::from(has_data)]).await?,
    )];
    let registry = Vec::from_iter(site.registry_variable());
    if let Some(proxy) = Job::proxy(site, cluster) {
        probes.push((
            "proxy".to_owned(),
            Probe::of(cluster, &proxy, registry.clone(), &["-v"]).await?.on_every_node(),
        ));
    }
    for pool in site.values.pools().into_iter().filter(|_| with_agents) {
        let probe = Probe::of(
            cluster,
            &Job::agent(site, cluster, pool),
            registry.clone(),
            &["agent", "--check"],
        )
        .await?;
        probes.push((format!("pool {pool}"), probe.on_every_node()));
    }
    let run = async |(subject, probe): &(String, Probe)| {
        let late = |_| {
            Err(Problem::new(format!(
                "its probe has not ended in {}",
                humantime::format_duration(PATIENCE)
            )))
        };
        let findings = tokio::time::timeout(PATIENCE, probe.run()).await.unwrap_or_else(late);
        let findings = findings.unwrap_or_else(|problem| vec![Finding::failed(problem)]);
        findings
            .into_iter()
            .map(|finding| no_stray_setting(site, finding).about(subject))
            .collect::<Vec<_>>()
    };
    Ok(join_all(probes.iter().map(run)).await.into_iter().flatten().collect())
}

/// A running server only warns of a setting that has no effect. Here there is time to correct it.
fn no_stray_setting(site: &Site, finding: Finding) -> Finding {
    let is_about = |problem: &Problem, name: &str| {
        problem.message().contains(&format!(" {name} has no effect"))
    };
    match finding {
        Finding::Warning(problem)
            if site.values.under("server.settings").any(|(name, _)| is_about(&problem, name)) =>
        {
            Finding::Failed(problem)
        }
        other => other,
    }
}

/// Copies the data of the stopped single server, whose job was `single`, into the site's storage.
pub async fn copy_data(site: &Site, cluster: &Cluster, single: &Value) -> Result<()> {
    let (old_group, data_dir) = (
        &single["TaskGroups"][0],
        &single["TaskGroups"][0]["Tasks"][0]["Env"]["OUTRIDER_DATA_DIR"],
    );
    let mut probe = Probe::of_server(
        site,
        cluster,
        &["server", "--copy-from", data_dir.as_str().unwrap_or_default()],
    )
    .await?;
    for block in ["NodePool", "Constraints"] {
        probe.job[block] = single[block].clone();
    }
    let group = &mut probe.job["TaskGroups"][0];
    group["Volumes"] = old_group["Volumes"].clone();
    for block in ["VolumeMounts", "Resources"] {
        group["Tasks"][0][block] = old_group["Tasks"][0][block].clone();
    }
    let copied = probe.run().await.and_then(|findings| crate::checks::enforce(&findings));
    copied.explain(format_args!("cannot copy the data of {SERVER}"))
}

/// Purges whatever probes have left in these namespaces, their copies of the secrets above all.
pub async fn clear_away<'a>(
    cluster: &Cluster,
    namespaces: impl IntoIterator<Item = &'a str>,
) -> Result<()> {
    let is_probe = |name: &&str| {
        name.split('/').any(|part| part.starts_with("outrider-") && part.ends_with("-probe"))
    };
    for nomad in namespaces.into_iter().map(|namespace| cluster.at(namespace)) {
        for variable in nomad.list::<Value>("/v1/vars").await? {
            if let Some(path) = variable["Path"].as_str().filter(is_probe) {
                nomad.delete(&format!("/v1/var/{path}"), &[]).await?;
            }
        }
        for job in [SERVER, PROXY, AGENT] {
            nomad.delete(&format!("/v1/job/{job}-probe"), &[("purge", "true")]).await?;
        }
    }
    Ok(())
}
