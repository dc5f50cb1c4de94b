//! Lets in whom an identity provider vouches for. Handlers and other features call only this.

mod cli_login;
mod issuers;
mod provider;
mod sign_in;
mod trusts;

pub use cli_login::{
    LOGIN_CLIENT, LOGIN_PORTS, LoginRequest, TOKEN_DAYS, fetch_login_token, grant_login,
    offers_cli_login,
};
pub use issuers::Issuers;
pub use provider::{delete_provider, get_provider, save_provider};
pub use sign_in::{begin_sign_in, callback_url, finish_sign_in};
pub use trusts::{create_trust, delete_trust, list_trusts, trade_identity};
