//! The module registry's pages in Chromium.

use super::browser::Browser;
use crate::server::harness::Site;

const README: &str = r#"# Network

Makes a **network** with `subnets`. See [the guide](https://example.test/guide), or write to <team@example.test>.

[![build](https://example.test/badge.svg)](https://example.test/ci) ![a diagram](docs/diagram.png)

<script>document.title = "taken"</script>

[one](javascript:alert(1)) [two](JaVa&#x53;cript:alert(1)) [three](data:text/html,x) [four](//example.test)
[five](app/sign-out) <javascript:alert(1)> <img src="https://example.test/x" onerror="alert(1)">

## Usage

```hcl
module "network" { source = "a source that is much wider than the screen of any phone, and then some more" }
```

<!-- BEGIN_TF_DOCS -->
| Name | Description | Type | Default | Required |
|------|-------------|------|---------|:--------:|
| <a name="input_cidr"></a> [cidr](#input\_cidr) | The range<br>of addresses | `string` | n/a | yes |
"#;

const MAIN: &str = r#"
variable "cidr" {
  type        = string
  description = "The <b>range</b> of addresses"
}
variable "subnets" {
  type = map(object({
    size   = number
    public = optional(bool, false)
  }))
  default = { app = { size = 24 } }
}
variable "password" {
  default   = "not-for-a-page"
  sensitive = true
}
output "id" {
  value       = var.cidr
  description = "The network's id"
}
"#;

#[test]
fn a_modules_readme_is_inert_and_its_page_names_its_users() {
    let site = Site::start(&[]);
    site.scratch.write("net/README.md", README.replace('\n', "\r\n"));
    site.scratch.write("net/main.tf", MAIN);
    for version in ["1.0.0", "1.1.0"] {
        let line = format!("module publish network/aws {version} net");
        site.outrider_as(&site.api, &line).succeeds();
    }
    let call = "module \"net\" {\n  source = \"outrider.internal/default/network/aws\"\n  \
                version = \"1.0.0\"\n  cidr = \"x\"\n}\n";
    site.project("tofu", "payments", call).run(&["apply", "-auto-approve"]).succeeds();

    let browser = Browser::start();
    browser.open(&format!("{}/app", site.address));
    browser.see("#token", "").type_in(&format!("{}\n", site.api.token));
    browser.click(".top nav a", "Modules");
    browser.see("tr", "1.1.0");
    browser.inspect("modules");
    browser.click(".lead a", "network");
    browser.see(".readme strong", "network");
    browser.see(".readme pre", "<script>");
    browser.see(".usage", "outrider.internal/default/network/aws");
    assert_eq!(browser.texts(".readme a"), ["the guide", "team@example.test", "build"]);
    assert!(browser.all("main img, main script, main [onerror]").is_empty());
    browser.inspect("module");
    for (section, shown) in [
        ("Inputs", "The <b>range</b> of addresses"),
        ("Outputs", "The network's id"),
        ("Versions", "1.0.0"),
        ("Workspaces", "payments"),
    ] {
        browser.click(".sections a", section);
        browser.see(".sections [aria-current]", section);
        browser.see("tr", shown);
        assert!(!browser.source().contains("not-for-a-page"));
        browser.inspect(&format!("module-{}", section.to_lowercase()));
    }
    browser.click("td.end a", "1.0.0");
    browser.see("a.button", "The latest is 1.1.0");
    assert_eq!(browser.violations(), [""; 0]);
}
