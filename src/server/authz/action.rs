//! All that a principal can ask for, and the rule for each. `permissions.txt` shows the outcome.

use serde::Serialize;

use crate::server::model::Access;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::VariantArray)]
pub enum Action {
    /// Manage users, see any user, and manage anybody's tokens.
    ManageUsers,
    /// Manage teams and their members, and grant rights on projects and workspaces.
    ManageTeams,
    /// Manage projects, move workspaces between them, and name the organization.
    ManageProjects,
    /// Name the identity provider, and the pipelines whose identities are trusted.
    ManageSignOn,
    ManagePools,
    ManageVariableSets,
    ManagePolicies,
    ManageSshKeys,
    /// Connect to Git hosts, let a workspace follow any repository, and link anybody's account.
    ManageGitConnections,
    ManageIdentityKeys,
    /// Publish and delete modules.
    PublishModules,
    /// List, read and download modules.
    ReadModules,
    /// Download all data, or replace it.
    BackUpAndRestore,
    /// Copy states from another server with their own times, and hold a copy until its cut-over.
    Migrate,
    ReadAuditTrail,
    ListRoutes,
    /// Assign a pool or an SSH key, either of which gives a workspace's code outside access.
    AssignPoolOrSshKey,
    /// Choose a webhook URL inside the server's network.
    SendToPrivateNetwork,
    /// Make a token that expires later than the one in use.
    OutlastOwnToken,
    ManageTokens,
    /// Link an account on a Git host to one's own user, with proof that it is one's own.
    LinkOwnGitAccount,
    /// Read the workspace's own document, which is a CLI's first request.
    FindWorkspace,
    /// Read the workspace with its runs, its logs, and its non-sensitive variables and outputs.
    ReadWorkspace,
    /// Read the current state's outputs, without the sensitive values.
    ReadOutputs,
    /// Approve a plan, as a member of a team that a rule names.
    ApproveRun,
    /// Let a plan that has failed its policies be applied.
    OverridePolicies,
    QueueRun,
    CommentOnRun,
    /// Read the uploaded files, which may hold secrets.
    ReadConfiguration,
    /// Discard or cancel one's own run, until it is confirmed.
    WithdrawRun,
    CheckDrift,
    ReadState,
    ReadStateHistory,
    /// Read the outputs' sensitive values too.
    ReadSensitiveOutputs,
    /// Read sensitive values in JSON plans.
    ReadSensitiveValues,
    ApplyRun,
    /// Discard or cancel any run.
    StopRun,
    SetCurrentConfiguration,
    /// Download an upload as it is, even the files that pages withhold for their secrets.
    DownloadConfiguration,
    ReadApplyOnlyVariables,
    WriteState,
    RollBackState,
    /// Lock the workspace, or break one's own lock or that of a plan which awaits confirmation.
    Lock,
    BreakAnyLock,
    ForceCancelRun,
    CreateWorkspace,
    UpdateWorkspace,
    DeleteWorkspace,
    ManageVariables,
    ManageWebhooks,
}

/// Who is allowed an action.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Operator,
    /// An operator, or the tokens' user. A limited token may not, or it could make a wider one.
    OwnerOfTokens,
    /// An operator, or a team that manages modules, with a token that is not limited.
    ModulePublisher,
    /// Anyone who may publish modules or read some workspace, or the code of any run.
    ModuleReader,
    /// Anyone with this right on the workspace.
    Right(Access),
    /// Anyone with this right on the workspace, or a job that may read its state.
    RightOrStateReader(Access),
    /// Anyone with this right on the workspace, or a job that may read at least its outputs.
    RightOrOutputsReader(Access),
    /// A user who may read the workspace, with a token that is neither limited nor a team's.
    ReaderInPerson,
    /// With such a token, an operator, or a user whose grant there has `policy-overrides`.
    PolicyOverrider,
    /// Anyone with the right to apply, or one of the workspace's apply jobs.
    StateWriter,
}

impl Action {
    pub fn rule(self) -> Rule {
        match self {
            Self::ManageUsers
            | Self::ManageTeams
            | Self::ManageProjects
            | Self::ManageSignOn
            | Self::ManagePools
            | Self::ManageVariableSets
            | Self::ManagePolicies
            | Self::ManageSshKeys
            | Self::ManageGitConnections
            | Self::ManageIdentityKeys
            | Self::BackUpAndRestore
            | Self::Migrate
            | Self::ReadAuditTrail
            | Self::ListRoutes
            | Self::AssignPoolOrSshKey
            | Self::SendToPrivateNetwork
            | Self::OutlastOwnToken => Rule::Operator,
            Self::PublishModules => Rule::ModulePublisher,
            Self::ReadModules => Rule::ModuleReader,
            Self::ManageTokens | Self::LinkOwnGitAccount => Rule::OwnerOfTokens,
            Self::FindWorkspace | Self::ReadOutputs => Rule::RightOrOutputsReader(Access::Read),
            Self::ReadSensitiveOutputs => Rule::RightOrOutputsReader(Access::Plan),
            Self::ReadWorkspace => Rule::Right(Access::Read),
            Self::ApproveRun => Rule::ReaderInPerson,
            Self::OverridePolicies => Rule::PolicyOverrider,
            Self::QueueRun
            | Self::CommentOnRun
            | Self::ReadConfiguration
            | Self::WithdrawRun
            | Self::CheckDrift
            | Self::ReadStateHistory
            | Self::ReadSensitiveValues => Rule::Right(Access::Plan),
            Self::ReadState => Rule::RightOrStateReader(Access::Plan),
            Self::ApplyRun
            | Self::StopRun
            | Self::SetCurrentConfiguration
            | Self::DownloadConfiguration
            | Self::ReadApplyOnlyVariables
            | Self::RollBackState
            | Self::Lock => Rule::Right(Access::Apply),
            Self::WriteState => Rule::StateWriter,
            Self::BreakAnyLock
            | Self::ForceCancelRun
            | Self::CreateWorkspace
            | Self::UpdateWorkspace
            | Self::DeleteWorkspace
            | Self::ManageVariables
            | Self::ManageWebhooks => Rule::Right(Access::Admin),
        }
    }
}
