//! The operator's settings for running a job, shared by `outrider agent` and `outrider run`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access as Permission, access};

use super::network::network;
use super::settings::{names, setting, text};
use crate::cache::EngineSources;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{EngineKind, EnvVar};
use crate::runner::{EngineChoice, HookTimeouts, MAX_HOOK_TIMEOUT, Settings, own_directory};
use crate::sandbox::{Access, Grant, User, make_landlock_optional};

/// Runs always get these variables from the agent's environment. They hold no secret.
const ALWAYS_PASSED: [&str; 2] = ["TZ", "AWS_EC2_METADATA_DISABLED"];

#[derive(Debug, clap::Args)]
pub struct RunnerArgs {
    /// The engine: terraform, tofu, or the path of either [default: the one on PATH, Terraform first]
    #[arg(long, env = "OUTRIDER_ENGINE", value_name = "ENGINE", value_parser = engine_choice)]
    pub engine: Option<EngineChoice>,
    /// How long one policy may take
    #[arg(long, env = "OUTRIDER_POLICY_TIMEOUT", value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
    policy_timeout: Duration,

    #[command(flatten, next_help_heading = "Sandbox")]
    sandbox: SandboxArgs,
    #[command(flatten, next_help_heading = "Directories")]
    directories: DirectoryArgs,
    #[command(flatten, next_help_heading = "Network")]
    network: NetworkArgs,
    #[command(flatten, next_help_heading = "Hooks")]
    hooks: HookArgs,
}

#[derive(Debug, clap::Args)]
struct SandboxArgs {
    /// Let runs read and execute PATH; repeatable
    #[arg(long, env = "OUTRIDER_ALLOW_READ", value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Let runs read and write PATH; repeatable
    #[arg(long, env = "OUTRIDER_ALLOW_WRITE", value_name = "PATH")]
    allow_write: Vec<PathBuf>,
    /// Let runs connect to the Unix socket PATH; repeatable
    #[arg(long, env = "OUTRIDER_ALLOW_SOCKET", value_name = "PATH")]
    allow_socket: Vec<PathBuf>,
    /// Give runs this variable of the agent's own environment; repeatable, or a list such as A,B
    #[arg(long, env = "OUTRIDER_PASS_ENV", value_name = "NAME")]
    pass_env: Vec<String>,
    /// Whom runs run as when started as root [default: 65534:65534]
    #[arg(long, env = "OUTRIDER_RUN_AS", value_name = "UID:GID", value_parser = user)]
    run_as: Option<User>,
    /// On a kernel without Landlock 2 or later, run with the sandbox's other layers
    #[arg(long, env = "OUTRIDER_LANDLOCK_OPTIONAL")]
    landlock_optional: bool,
    /// Run without a sandbox: run code can then do all that this process can
    #[arg(long, env = "OUTRIDER_NO_SANDBOX")]
    no_sandbox: bool,
}

#[derive(Debug, clap::Args)]
struct DirectoryArgs {
    /// Holds work directories and hooks/ [default: ~/.tfc-agent]
    #[arg(long, env = "TFC_AGENT_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The node's cache of engines and providers [default: DATA_DIR/cache]
    #[arg(long, env = "TFC_AGENT_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The size beyond which unused cache entries are evicted
    #[arg(long, env = "OUTRIDER_CACHE_SIZE", value_name = "SIZE", default_value = "10GiB", value_parser = byte_count)]
    cache_size: u64,
    /// Where state is kept until it is stored; it should outlive the task [default: DATA_DIR/rescue]
    #[arg(long, env = "OUTRIDER_RESCUE_DIR", value_name = "DIR")]
    rescue_dir: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
struct NetworkArgs {
    /// PEM certificates to trust beside the system's, for the agent, the engine and git
    #[arg(long, env = "OUTRIDER_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A private key for modules over SSH, for jobs that bring none
    #[arg(long, env = "OUTRIDER_SSH_KEY_FILE", value_name = "FILE")]
    ssh_key_file: Option<PathBuf>,
    /// The keys of the hosts that serve modules over SSH
    #[arg(long, env = "OUTRIDER_SSH_KNOWN_HOSTS_FILE", value_name = "FILE")]
    ssh_known_hosts_file: Option<PathBuf>,
    /// Stands in for Terraform's release site
    #[arg(long, env = "OUTRIDER_TERRAFORM_MIRROR", value_name = "URL")]
    terraform_mirror: Option<String>,
    /// Stands in for OpenTofu's release site
    #[arg(long, env = "OUTRIDER_TOFU_MIRROR", value_name = "URL")]
    tofu_mirror: Option<String>,
    /// OpenPGP keys that replace the built-in ones for checking engine releases
    #[arg(long, env = "OUTRIDER_SIGNING_KEYS", value_name = "FILE")]
    signing_keys: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
struct HookArgs {
    /// How many seconds a hook may take, at most 600
    #[arg(long, env = "TFC_AGENT_HOOK_TIMEOUT", value_name = "SECONDS", default_value = "60", value_parser = hook_timeout)]
    hook_timeout: Duration,
    #[arg(long, hide = true, env = "TFC_AGENT_HOOK_PRE_PLAN_TIMEOUT", value_parser = hook_timeout)]
    hook_pre_plan_timeout: Option<Duration>,
    #[arg(long, hide = true, env = "TFC_AGENT_HOOK_POST_PLAN_TIMEOUT", value_parser = hook_timeout)]
    hook_post_plan_timeout: Option<Duration>,
    #[arg(long, hide = true, env = "TFC_AGENT_HOOK_PRE_APPLY_TIMEOUT", value_parser = hook_timeout)]
    hook_pre_apply_timeout: Option<Duration>,
    #[arg(long, hide = true, env = "TFC_AGENT_HOOK_POST_APPLY_TIMEOUT", value_parser = hook_timeout)]
    hook_post_apply_timeout: Option<Duration>,
}

impl RunnerArgs {
    /// Warnings about settings that will have no effect. The caller logs them once the log has
    /// started.
    pub(super) fn warnings(&self) -> Vec<String> {
        let passed = self.sandbox.passed_names().into_iter().flatten();
        passed
            .filter(|name| setting(name).is_none())
            .map(|name| format!("{name} is not passed to runs, since it is unset or empty here"))
            .collect()
    }

    /// Checks the settings, and makes the data directory.
    pub fn into_settings(self, colour: bool) -> Result<Settings> {
        let Self { engine, policy_timeout, sandbox, directories, network: site, hooks } = self;
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let operator_home = variable("HOME");
        let data_dir = match &directories.data_dir {
            Some(directory) => std::path::absolute(directory)?,
            None => default_data_dir(operator_home.as_deref())?,
        };
        let beneath_data_dir = |given: Option<PathBuf>, name| {
            std::path::absolute(given.unwrap_or_else(|| data_dir.join(name)))
        };
        if sandbox.landlock_optional {
            make_landlock_optional();
        }
        let network = network(site.ca_file);
        let passed = ALWAYS_PASSED.into_iter().chain(sandbox.passed_names()?);
        let own = |timeout: Option<Duration>| timeout.unwrap_or(hooks.hook_timeout);
        let settings = Settings {
            cache_dir: beneath_data_dir(directories.cache_dir, "cache")?,
            cache_bytes: directories.cache_size,
            rescue_dir: beneath_data_dir(directories.rescue_dir, "rescue")?,
            data_dir,
            engine,
            engine_sources: EngineSources {
                terraform_mirror: site.terraform_mirror,
                tofu_mirror: site.tofu_mirror,
                signing_keys: site.signing_keys,
            },
            cli_config: setting("TF_CLI_CONFIG_FILE")
                .map(PathBuf::from)
                .or_else(|| variable("TERRAFORM_CONFIG")),
            client: network.client()?,
            network,
            ssh_key_file: site.ssh_key_file,
            ssh_known_hosts_file: site.ssh_known_hosts_file,
            sandbox: !sandbox.no_sandbox,
            run_as: sandbox.run_as,
            grants: sandbox.grants(operator_home.as_deref())?,
            operator_home,
            task_secrets_dir: variable("NOMAD_SECRETS_DIR"),
            passed_environment: passed
                .filter_map(|name| {
                    Some(EnvVar {
                        key: name.to_owned(),
                        value: text(name)?.into(),
                        sensitive: false,
                    })
                })
                .collect(),
            hook_timeouts: HookTimeouts {
                pre_plan: own(hooks.hook_pre_plan_timeout),
                post_plan: own(hooks.hook_post_plan_timeout),
                pre_apply: own(hooks.hook_pre_apply_timeout),
                post_apply: own(hooks.hook_post_apply_timeout),
            },
            policy_timeout,
            colour,
        };
        fs_err::create_dir_all(&settings.data_dir)
            .map_err(Problem::from)
            .and_then(|()| own_directory(&settings.work_dir(), 0o700))
            .hint("set TFC_AGENT_DATA_DIR to a directory that this user can write to")?;
        Ok(settings)
    }
}

impl SandboxArgs {
    fn passed_names(&self) -> Result<Vec<&str>> {
        let passed: Vec<_> = self.pass_env.iter().flat_map(|list| names(list)).collect();
        let is_plain = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        for name in &passed {
            // Only the start is quoted, since the rest may be a value.
            if let Some((start, _)) = name.split_once(|c| !is_plain(c)) {
                return Err(Problem::new(format!(
                    "OUTRIDER_PASS_ENV (--pass-env) takes names alone, and `{start}...` is none"
                ))
                .hint("list whole names, as in A,B, without values, quotes or wildcards"));
            }
        }
        Ok(passed)
    }

    fn grants(&self, home: Option<&Path>) -> Result<Vec<Grant>> {
        let lists = [
            (&self.allow_read, Access::Read, "read"),
            (&self.allow_write, Access::Write, "write"),
            (&self.allow_socket, Access::Socket, "socket"),
        ];
        let mut grants = Vec::new();
        for (paths, access, flag) in lists {
            for path in paths.iter().flat_map(|given| listed_paths(given, home)) {
                let path = std::path::absolute(path)?;
                path.metadata()
                    .explain(format_args!("cannot grant `{}`", path.display()))
                    .hint(format!("create it, or take it out of --allow-{flag}"))?;
                grants.push(Grant::new(path, access));
            }
        }
        Ok(grants)
    }
}

/// `given` itself if it exists, and otherwise the paths that it lists with commas or on several lines.
fn listed_paths(given: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    // No shell expands the tilde in a job file, or after `=`.
    let expand = |path: &Path| match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    };
    let Some(list) = given.to_str().filter(|_| !expand(given).exists()) else {
        return vec![expand(given)];
    };
    let items = list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
    items.map(|item| expand(Path::new(item))).collect()
}

/// `~/.tfc-agent`, or a directory in `/tmp` for a user without a writable home, as a Nomad task's
/// often is.
fn default_data_dir(home: Option<&Path>) -> Result<PathBuf> {
    if let Some(home) =
        home.filter(|home| home.is_absolute() && access(*home, Permission::WRITE_OK).is_ok())
    {
        return Ok(home.join(".tfc-agent"));
    }
    let directory = PathBuf::from(format!("/tmp/outrider.{}", rustix::process::geteuid().as_raw()));
    own_directory(&directory, 0o755).hint("set TFC_AGENT_DATA_DIR")?;
    Ok(directory)
}

fn engine_choice(text: &str) -> Result<EngineChoice, String> {
    match text {
        "terraform" => Ok(EngineChoice::OnPath(EngineKind::Terraform)),
        "tofu" | "opentofu" => Ok(EngineChoice::OnPath(EngineKind::Tofu)),
        path if Path::new(path).is_file() => Ok(EngineChoice::Program(path.into())),
        _ => Err("expected terraform, tofu, or the path of an executable file".to_owned()),
    }
}

fn user(text: &str) -> Result<User, String> {
    let (uid, gid) = text.split_once(':').unwrap_or((text, text));
    match (uid.parse(), gid.parse()) {
        // To the kernel, the largest number means "leave the user as it is".
        (Ok(uid), Ok(gid)) if uid != 0 && uid != u32::MAX && gid != u32::MAX => {
            Ok(User { uid, gid })
        }
        _ => {
            Err("expected the numbers of a user other than root and of a group, such as 1000:1000"
                .to_owned())
        }
    }
}

fn byte_count(text: &str) -> Result<u64, String> {
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let unit = match text[digits..].trim().to_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = text[..digits]
        .parse::<u64>()
        .ok()
        .zip(unit)
        .and_then(|(count, unit)| count.checked_mul(unit));
    bytes.ok_or_else(|| "expected a whole size such as 500MiB or 10GiB".to_owned())
}

fn hook_timeout(text: &str) -> Result<Duration, String> {
    let timeout = text
        .parse()
        .ok()
        .map(Duration::from_secs)
        .filter(|timeout| !timeout.is_zero() && *timeout <= MAX_HOOK_TIMEOUT);
    timeout.ok_or_else(|| format!("expected 1 to {} seconds", MAX_HOOK_TIMEOUT.as_secs()))
}
