//! All that a principal can ask for, and the rule for each. `permissions.txt` shows the outcome.

use serde::Serialize;

use crate::server::model::Access;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::VariantArray)]
pub enum Action {
    /// Also to see any user, and to manage anybody's tokens.
    ManageUsers,
    ManagePools,
    ManageVariableSets,
    ManageSshKeys,
    ManageIdentityKeys,
    ReadAuditTrail,
    ListRoutes,
    /// Either hands a workspace's code something that is not the workspace's own.
    AssignPoolOrSshKey,
    /// To choose a webhook's URL inside the server's network.
    SendToPrivateNetwork,
    /// To make a token that expires later than the one in use.
    OutlastOwnToken,
    ManageTokens,
    /// To read the workspace's own document, with which a CLI begins.
    FindWorkspace,
    /// With its runs, logs, and variables and outputs that are not sensitive.
    ReadWorkspace,
    QueueRun,
    /// To discard or cancel one's own run, until it is confirmed.
    WithdrawRun,
    CheckDrift,
    ReadState,
    ReadStateHistory,
    /// In outputs and in JSON plans.
    ReadSensitiveValues,
    ApplyRun,
    /// To discard or cancel any run.
    StopRun,
    SetCurrentConfiguration,
    ReadApplyOnlyVariables,
    WriteState,
    RollBackState,
    /// Also to break one's own lock, or that of a plan which awaits confirmation.
    Lock,
    BreakAnyLock,
    ForceCancelRun,
    CreateWorkspace,
    UpdateWorkspace,
    DeleteWorkspace,
    ManageVariables,
    ManageWebhooks,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Operator,
    /// An operator, or the tokens' user. A limited token may not, or it could make a wider one.
    OwnerOfTokens,
    /// This right on the workspace.
    Right(Access),
    /// That right, or a job that may read the workspace's state.
    RightOrStateReader(Access),
    /// The right to apply, or one of the workspace's apply jobs.
    StateWriter,
}

impl Action {
    pub fn rule(self) -> Rule {
        match self {
            Self::ManageUsers
            | Self::ManagePools
            | Self::ManageVariableSets
            | Self::ManageSshKeys
            | Self::ManageIdentityKeys
            | Self::ReadAuditTrail
            | Self::ListRoutes
            | Self::AssignPoolOrSshKey
            | Self::SendToPrivateNetwork
            | Self::OutlastOwnToken => Rule::Operator,
            Self::ManageTokens => Rule::OwnerOfTokens,
            Self::FindWorkspace => Rule::RightOrStateReader(Access::Read),
            Self::ReadWorkspace => Rule::Right(Access::Read),
            Self::QueueRun
            | Self::WithdrawRun
            | Self::CheckDrift
            | Self::ReadStateHistory
            | Self::ReadSensitiveValues => Rule::Right(Access::Plan),
            Self::ReadState => Rule::RightOrStateReader(Access::Plan),
            Self::ApplyRun
            | Self::StopRun
            | Self::SetCurrentConfiguration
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
