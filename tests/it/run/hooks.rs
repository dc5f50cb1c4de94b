//! Hooks, as `tfc-agent` documents them.

use crate::support::*;

#[test]
fn hooks_run_in_order_and_export_to_their_own_job() {
    let folder = Folder::with(&format!(
        "variable \"from_hook\" {{}}\noutput \"a\" {{ value = var.from_hook }}\n{}",
        provisioned("a", None, "echo \"apply $PLAN_ONLY$APPLY_ONLY\" >> GATES/order")
    ));
    folder.hook("pre-plan", "test ! -e .terraform && echo pre-plan >> GATES/order\nprintf 'TF_VAR_from_hook=a=b\\r\\nPLAN_ONLY=p\\n' >> \"$TFC_AGENT_ENV\"");
    folder.hook("post-plan", "echo \"post-plan $PLAN_ONLY\" >> GATES/order");
    folder.hook(
        "pre-apply",
        "echo APPLY_ONLY=a > \"$TFC_AGENT_ENV\"; echo said in the hook > /dev/stderr",
    );
    folder.hook("post-apply", "echo post-apply >> GATES/order");

    folder.apply().finish().succeeds().says("said in the hook");

    assert_eq!(folder.read("gates/order"), "pre-plan\npost-plan p\napply a\npost-apply\n");
    assert_eq!(folder.output("a"), "a=b");
}

#[test]
fn a_failing_hook_fails_the_run_and_post_hooks_run_after_a_failure() {
    let folder = Folder::with("resource \"terraform_data\" \"a\" {}");
    folder.hook("pre-apply", "exit 3");
    folder.hook("post-apply", "echo cleaning up");
    folder
        .apply()
        .finish()
        .exits(1)
        .says("the pre-apply hook exited with status 3")
        .says("cleaning up")
        .never_says("Creating");

    folder.hook("pre-apply", "true");
    folder.hook("post-apply", "exit 4");
    folder.apply().finish().exits(1).says("the post-apply hook exited with status 4");
    assert_eq!(resources(&folder.state()), ["a"]);
}

#[test]
fn a_hook_has_a_time_limit_and_its_own_wins() {
    let folder = Folder::with("");
    folder.hook("pre-plan", HANG);
    let limits = [("TFC_AGENT_HOOK_TIMEOUT", "600"), ("TFC_AGENT_HOOK_PRE_PLAN_TIMEOUT", "1")];
    folder.plan().envs(limits).finish().exits(1).says("the pre-plan hook timed out after 1s");
    folder.plan().env("TFC_AGENT_HOOK_TIMEOUT", "601").finish().exits(2).says("1 to 600 seconds");
}

#[test]
fn a_hook_that_cannot_run_is_not_passed_over() {
    let folder = Folder::with("");
    let hook = "home/.tfc-agent/hooks/terraform-pre-plan";
    folder.write(hook, "#!/bin/sh\n");
    folder.plan().finish().exits(1).says("chmod +x");
    folder.hook("pre-plan", "");
    folder.write(hook, "#!/bin/sh\r\n");
    folder.plan().finish().exits(1).says("Unix line endings");
}

#[test]
fn a_link_in_place_of_the_exports_is_not_followed() {
    let folder = Folder::with("");
    let outside = folder.write("outside", "LEAK=1\n");
    folder.hook("pre-plan", &format!("ln -sf {outside:?} \"$TFC_AGENT_ENV\""));
    folder.plan().finish().exits(1).says("cannot read what the pre-plan hook exported");
}
