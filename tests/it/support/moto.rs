//! `moto`, which plays AWS for the real provider.

use super::{Launch, Running, clean_command, tools};

pub struct Moto {
    pub address: String,
    _process: Running,
}

impl Moto {
    pub fn start_on(host: &str) -> Self {
        let mut command = clean_command(tools().join("python/bin/moto_server"));
        let mut process = command.args(["--host", host, "--port", "0"]).start();
        let output = process.wait_for("Press CTRL+C");
        let address =
            output.split("Running on ").nth(1).unwrap().split_whitespace().next().unwrap();
        Self { address: address.to_owned(), _process: process }
    }
}

/// The provider's block for EC2 at `endpoint`.
pub fn aws_provider(endpoint: &str) -> String {
    format!(
        r#"
provider "aws" {{
  region                      = "us-east-1"
  access_key                  = "moto"
  secret_key                  = "moto"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {{ ec2 = {endpoint:?} }}
}}
"#
    )
}
